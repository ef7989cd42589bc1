#!/usr/bin/env python3
"""A destination program that keeps the newest version of each row in one SQLite table."""

import json
import sqlite3
import sys

command, flags = sys.argv[1], sys.argv[2:]
given = {flag[2:]: json.load(open(path)) for flag, path in zip(flags[::2], flags[1::2])}

if command == "spec":
    print(json.dumps({"type": "spec", "spec": {"config": {"required": ["path"]}}}))
elif command == "check":
    print(json.dumps({"type": "connection_status", "connection_status": {"status": "succeeded"}}))
elif command == "write":
    keys = {entry["stream"]["name"]: entry["stream"]["primary_key"]
            for entry in given["catalog"]["streams"]}
    shelf = sqlite3.connect(given["config"]["path"], timeout=60)
    shelf.execute("CREATE TABLE IF NOT EXISTS shelf "
                  "(stream, key, stamp, data, UNIQUE (stream, key))")
    for line in sys.stdin:
        message = json.loads(line)
        if record := message.get("record"):
            data, deleted = record["data"], record.get("recordDeleted", False)
            # A deleted row stays, with no data, so that an older record cannot bring it back.
            key = repr([data[path[0]] for path in keys[record["stream"]]])
            shelf.execute("INSERT INTO shelf VALUES (?, ?, ?, ?) ON CONFLICT (stream, key) "
                          "DO UPDATE SET stamp = excluded.stamp, data = excluded.data "
                          "WHERE excluded.stamp >= stamp + (data IS NULL)",
                          (record["stream"], key, data["_updated_at"],
                           None if deleted else json.dumps(data)))
        else:
            shelf.commit()
        print(line, end="", flush=True)
else:
    sys.exit(f"Unknown command {command}")
