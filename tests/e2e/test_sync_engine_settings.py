"""Keys, flags and schemas that Stripe's Sync Engine takes."""

import json

import pytest

from harness import Sync, eventually
from harness.connectors import command_map


def test_its_stream_keys_are_accepted(programs, stripe, account, postgres):
    account.seed("customer", 2)
    sync = Sync(programs, stripe, postgres)
    config = sync.config([{"name": "customer", "cursor_field": ["created"], "fields": [],
                           "destination_sync_mode": "overwrite"}])
    config["destination"]["postgres"]["port"] = 5432
    sync.start_with(config).wait(0)
    postgres.assert_exact(account, "customer")


def test_no_streams_are_the_default_ones(daemon, programs, paused):
    def tables(pipeline):
        return programs.run(programs.syncd, "schema", "-c", "-", stdin=json.dumps(pipeline)).stdout

    daemon.create("all", paused)
    assert daemon.api("PATCH", "/pipelines/all", {"streams": []}, expect=200).json["streams"] == []
    del paused["streams"]
    assert tables({**paused, "streams": []}) == tables(paused)
    daemon.api("PATCH", "/pipelines/all", {"default_streams": False}, expect=400)


def test_its_flags_are_accepted(programs, stripe, account, sqlite):
    account.seed("customer", 5)
    sync = Sync(programs, stripe, sqlite)
    run = sync(["customer"], "--stripe-rate-limit", "500", "--backfill-limit", "3", "--plain")
    assert sqlite.count("customer") == 3
    assert run.stderr.endswith("3 writes\n") and "\x1b" not in run.stderr
    assert "above 0" in sync(["customer"], "--stripe-rate-limit", "fast", expect=2).stderr
    sync.start(["customer"], "--websocket")
    eventually(lambda: any("stripecli" in each.path for each in stripe.requests), "a session")


@pytest.mark.parametrize("limit", [1, 2])
def test_batches_of_a_full_refresh_end(daemon, account, sqlite, pipeline, limit):
    account.seed("customer", 220)
    account.seed("product", 3)
    body = {"state_limit": limit, "pipeline": pipeline(sqlite, [
        {"name": name, "sync_mode": "full_refresh"} for name in ("customer", "product")])}
    for _ in "load", "refresh":
        for _ in range(30):
            eof = daemon.api("POST", "/pipeline_sync_batch", body, expect=200).json
            body["state"] = eof["ending_state"]
            if not eof["has_more"]:
                break
        assert eof["status"] == "succeeded"
        sqlite.assert_exact(account, "customer", "product")


def test_a_type_that_may_be_null_keeps_its_column(programs, stripe, postgres):
    null, text, whole = {"type": "null"}, {"type": "string"}, {"type": "integer"}
    columns = {"a": ({"anyOf": [whole, null]}, "bigint"), "b": ({"oneOf": [null, text]}, "text"),
               "c": ({"type": ["null", "boolean"]}, "boolean"), "d": ({"type": ["string"]}, "text"),
               "e": ({"anyOf": [{"anyOf": [whole, {"type": "number"}]}, null]}, "numeric"),
               "f": ({"anyOf": [text, whole, null]}, "jsonb"), "g": ({"anyOf": [null]}, "jsonb")}
    stream = {"name": "thing", "primary_key": [["id"]],
              "json_schema": {"properties": {name: each[0] for name, each in columns.items()}}}
    Sync(programs, stripe, postgres).start_with(
        {"source": {"type": "scripted", "scripted": {"streams": [stream], "read": "row(1)"}},
         "destination": postgres.config()}, *command_map(programs)).wait(0)
    for name, (_, wanted) in columns.items():
        assert postgres.query(f"SELECT pg_typeof({name})::text FROM @thing") == [(wanted,)]


def test_a_read_has_a_state_between_two_records_with_one_id(daemon, account, sqlite, pipeline):
    account.seed("product", 220)
    account.seed("price", 30)
    waiting = set()
    body = {"pipeline": pipeline(sqlite, ["product", "price"])}
    for message in daemon.api("POST", "/pipeline_read", body, expect=200).messages:
        if message.get("source_state", {}).get("stream") == "product":
            waiting.clear()
        elif message.get("record", {}).get("stream") == "product":
            assert message["record"]["data"]["id"] not in waiting
            waiting.add(message["record"]["data"]["id"])
