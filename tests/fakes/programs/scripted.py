"""A connector of either side that does what its config says.

The config has, by command, Python statements to run in place of the usual answer. The file that
`trace` names gets a line for each command.
"""

import json
import os
import sys
from typing import Any

STREAM = {"name": "thing", "primary_key": [["id"]]}
SPEC = {
    "config": {
        "type": "object",
        "required": ["level"],
        "properties": {"token": {"type": "string", "x-secret": True}, "trace": {"type": "string"},
                       "level": {"type": "integer", "default": 1},
                       **{name: {} for name in ("read", "write", "check", "setup", "discover",
                                                "streams")}},
    },
    "source_state_stream": {"type": "object", "required": ["at"]},
}


def send(kind: str, **payload: Any) -> None:
    print(json.dumps({"type": kind, kind: payload}), flush=True)


def row(number: int, **fields: Any) -> None:
    send("record", stream="thing", data={"id": f"thing_{number}", **fields})


def state(number: int) -> None:
    send("source_state", stream="thing", data={"at": number})


def load(path: str) -> Any:
    with open(path) as file:
        return json.load(file)


def main(command: str, *flags: str) -> None:
    given = {flag[2:]: load(path) for flag, path in zip(flags[::2], flags[1::2])}
    config = given.get("config", {})
    if "trace" in config:
        with open(config["trace"], "a") as trace:
            print(json.dumps({"command": command, "group": os.getpgrp(), "arguments": sys.argv,
                              **given}), file=trace)
    if command in config:
        exec("import signal, subprocess, time\n" + config[command],
             {**globals(), "given": given, "config": config})
    elif command == "spec":
        send("spec", **SPEC)
    elif command == "check":
        send("connection_status", status="succeeded")
    elif command == "discover":
        send("catalog", streams=config.get("streams", [STREAM]))
    elif command == "write":
        for line in sys.stdin:
            print(line, end="", flush=True)
    elif command != "read":
        print("USAGE scripted spec|check|discover|read|write")
        sys.exit(f"Unknown command `{command}`")


if __name__ == "__main__":
    main(*sys.argv[1:])
