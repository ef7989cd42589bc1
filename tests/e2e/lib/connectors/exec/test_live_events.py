"""Webhooks and pushed events for a source that is a program."""

import json
import socket
import urllib.request

import pytest

from harness import Sync, eventually, pipeline_config
from harness.connectors import as_program, command_map, install
from harness.webhooks import SECRET, post, signed

PROGRAM = """#!/usr/bin/python3 -S
import json, os, sys
def send(kind, **payload):
    print(json.dumps({"type": kind, kind: payload}))
if sys.argv[1] == "spec":
    send("spec", config={})
elif sys.argv[1] == "discover":
    send("catalog", streams=[{"name": "seen", "primary_key": [["id"]]}])
elif sys.argv[1] == "check":
    send("connection_status", status="succeeded")
elif sys.argv[1] == "read" and "deaf" not in json.load(open(sys.argv[3])):
    for event in map(json.loads, sys.stdin):
        if os.path.exists(json.load(open(sys.argv[3]))["broken"]):
            send("stream_status", stream="seen", status="error", error="not now")
        else:
            send("record", stream="seen", data=event)
"""
EVENT = {"id": "evt_1", "type": "thing.made"}


@pytest.fixture
def live(programs, sqlite):
    install(programs.folder / "node_modules/.bin", "source-live", PROGRAM)
    config = {"webhook_secret": SECRET, "poll_interval": 3600,
              "broken": str(programs.folder / "broken")}
    return {"source": {"type": "live", "live": config}, "destination": sqlite.config()}


def test_a_signed_webhook_is_kept_until_the_program_has_taken_it(live, daemon, programs, sqlite):
    daemon.create("live", live)
    daemon.reaches("live", "ready")
    assert post(daemon, {**EVENT, "id": "evt_forged"}, secret="whsec_other").status == 401
    broken = programs.file("broken", "")
    assert post(daemon, EVENT).status == 200
    eventually(lambda: "given events" in str(daemon.get("/pipelines/live")["last_error"]),
               "the failure")
    broken.unlink()
    eventually(lambda: sqlite.query("SELECT id FROM @seen") == [("evt_1",)], "the event")


@pytest.mark.parametrize("size", [1, 200_000])
def test_events_that_a_program_never_reads_are_not_called_applied(live, daemon, size):
    live["source"]["live"]["deaf"] = True
    eof = daemon.api("POST", "/pipeline_handle_events", {
        "pipeline": live, "events": [{**EVENT, "text": "x" * size}]}).messages[-1]["eof"]
    assert eof["status"] == "failed" and eof["error"]["code"] == "events_unread"


def test_a_follower_takes_webhooks_for_a_program(live, programs, stripe, sqlite):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    follower = Sync(programs, stripe, sqlite).start_with(live, "--follow", "--webhook-listen",
                                                         address)
    eventually(lambda: '"progress"' in follower.stdout, "the first read")
    body = json.dumps(EVENT).encode()
    urllib.request.urlopen(urllib.request.Request(f"http://{address}/", body, signed(body))).close()
    eventually(lambda: sqlite.count("seen") == 1, "the event")


def test_pushed_events_prove_no_synced_through(new_daemon, programs, stripe, account, sqlite):
    host = new_daemon("syncd", *command_map(programs)).start()
    pushed, _ = account.seed("customer", 2)
    pipeline = pipeline_config(stripe, sqlite, ["customer"])
    event = {"id": "evt_1", "type": "customer.updated", "created": account.clock.now(),
             "data": {"object": {"id": pushed, "object": "customer"}}}
    eof = host.api("POST", "/pipeline_sync_batch", {
        "pipeline": {**pipeline, "source": as_program(pipeline["source"])},
        "stdin": [{"type": "source_input", "source_input": event}]}, expect=200).json
    assert eof["status"] == "succeeded" and "synced_through" not in json.dumps(eof)
    assert sqlite.query("SELECT id FROM @customer") == [(pushed,)]
