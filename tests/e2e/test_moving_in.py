"""Taking over the pipeline file, the state and the tables that Stripe's Sync Engine leaves."""

import json

import pytest

from fakes.stripe import DAY
from fakes.stripe.clock import rfc3339
from harness import Sync

STREAMS = ["customer", "balance_transaction", "product", "coupon"]


def make_table(postgres, account, stream, ids, stamp):
    postgres.query(f"""
        CREATE SCHEMA IF NOT EXISTS {postgres.schema};
        CREATE TABLE @{stream} (
            _raw_data jsonb NOT NULL,
            _last_synced_at timestamptz,
            _updated_at timestamptz NOT NULL DEFAULT now(),
            id text GENERATED ALWAYS AS (_raw_data ->> 'id') STORED,
            _account_id text GENERATED ALWAYS AS (_raw_data ->> '_account_id') STORED,
            created bigint GENERATED ALWAYS AS ((_raw_data ->> 'created')::bigint) STORED,
            PRIMARY KEY (id, _account_id),
            CONSTRAINT chk_{stream}__account_id
                CHECK (_raw_data ->> '_account_id' = '{account.id}'))""")
    rows = [{**row, "_updated_at": stamp} for row in account.truth(stream) if row["id"] in ids]
    postgres.query(f"INSERT INTO @{stream} (_raw_data, _updated_at) SELECT value, to_timestamp(?) "
                   "FROM jsonb_array_elements(?)", stamp, json.dumps(rows))


@pytest.mark.parametrize("by", ["sync", "daemon", "caller"])
def test_its_state_is_not_believed(by, request, programs, stripe, account, postgres, pipeline):
    until = account.clock.now()
    span = {"start": until - 90 * DAY, "end": until - 40 * DAY}
    customers, transactions, products, _ = (
        account.seed(stream, count, **span) for stream, count in zip(STREAMS, (150, 150, 150, 2)))
    make_table(postgres, account, "customer", customers[:-20], until)
    postgres.query("UPDATE @customer SET _raw_data = _raw_data || '{\"name\": \"old\"}'")
    make_table(postgres, account, "balance_transaction", transactions, until)
    make_table(postgres, account, "product", products[50:], until)
    accounted = {"gte": rfc3339(account.created), "lt": rfc3339(until)}
    # It has lost customers, its cursor in the products is ahead, and the coupons have no table.
    states = {stream: {"accounted_range": accounted, "remaining": []} for stream in STREAMS}
    states["product"]["remaining"] = [{**accounted, "cursor": products[10]}]
    saved = {"id": "pipe_old", "desired_status": "active", "status": "ready",
             **pipeline(postgres, STREAMS, account_id=account.id, account_created=account.created),
             "sync_state": {"source": {"streams": states, "global": {}}, "destination": {},
                            "sync_run": {"run_id": "old", "progress": {}}}}

    account.clock.skip(3600)
    account.update("customer", customers[0], {"name": "changed during the move"})
    account.delete("customer", customers[1])
    account.create("product")
    account.add("balance_transaction", at=account.clock.now())
    account.clock.skip(3600)
    if by == "sync":
        for _ in range(2):
            Sync(programs, stripe, postgres).start_with(saved).wait(0)
    elif by == "daemon":
        path = programs.file("saved.json", saved)
        request.getfixturevalue("daemon").ctl("pipeline", "create", "-f", path)
    else:
        del states["coupon"]
        body = {"pipeline": saved, "state": saved["sync_state"]}
        request.getfixturevalue("daemon").api("POST", "/pipeline_sync", body, expect=200)
    postgres.becomes_exact(account, *STREAMS)


def test_what_is_no_state_is_refused(daemon, paused):
    body = {"id": "one", **paused, "sync_state": {"customer": {"remaining": []}}}
    assert daemon.api("POST", "/pipelines", body, expect=400).json["error"]["field"] == "sync_state"
    assert not daemon.get("/pipelines")["data"]
