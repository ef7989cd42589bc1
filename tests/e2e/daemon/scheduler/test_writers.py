"""A daemon knows its destination by what that holds, and yields it to another writer."""

import json
from contextlib import closing
from urllib.parse import urlsplit

from fakes.stripe.clock import rfc3339
from harness import Sync, eventually
from harness.servers import Cable


def load(daemon, config):
    daemon.create("books", config)
    daemon.reaches("books", "ready")


def test_another_address_of_one_database_reloads_nothing(stripe, account, daemon, pipeline,
                                                         postgres):
    customer, *_ = account.seed("customer", 150)
    load(daemon, pipeline(postgres, ["customer"], poll_interval=1))
    stripe.requests.clear()
    url = postgres.url + ("&" if urlsplit(postgres.url).query else "?") + "connect_timeout=20"
    daemon.api("PATCH", "/pipelines/books", {"destination": postgres.config(url=url)}, expect=200)
    daemon.ctl("pipeline", "wait", "books")
    account.update("customer", customer, {"name": "Ada"})
    postgres.becomes_exact(account, "customer")
    assert not stripe.pages_of("/v1/customers")
    assert daemon.get("/pipelines/books/status")["warning"] is None
    daemon.ctl("pipeline", "delete", "books", "--yes", "--drop-data")


def test_two_stores_do_not_take_a_pipeline_from_each_other(account, new_daemon, pipeline,
                                                           destination):
    def stops(daemon):
        assert daemon.reaches("books", "error")["last_error"]["code"] == "another_writer"
        assert not daemon.get("/jobs?state=queued")["data"]

    config = pipeline(destination, ["customer"], poll_interval=1)
    first, second = (new_daemon(name).start() for name in ("first", "second"))
    load(first, config)
    load(second, config)
    stops(first)
    verify = first.api("POST", "/pipelines/books/verify?wait=false").json
    assert verify["waiting_on"] == first.get("/pipelines/books/status")["last_error"]["message"]
    first.ctl("job", "cancel", str(verify["id"]))
    first.ctl("pipeline", "label", "books", "team=billing")
    stops(first)
    account.create("customer")
    destination.becomes_exact(account, "customer")
    assert second.reaches("books", "ready")["last_error"] is None

    first.ctl("pipeline", "start", "books")
    first.ctl("pipeline", "wait", "books")
    stops(second)
    assert "left as it is" in second.ctl("pipeline", "delete", "books", "--yes", expect=1).stderr
    account.create("customer")
    destination.becomes_exact(account, "customer")


def test_a_run_with_no_daemon_stops_the_pipeline(programs, stripe, daemon, pipeline, sqlite):
    load(daemon, pipeline(sqlite, ["customer"]))
    Sync(programs, stripe, sqlite).start_with({"id": "books", **pipeline(sqlite, ["customer"])}
                                              ).wait(0)
    daemon.ctl("job", "retry", str(daemon.get("/jobs?state=queued")["data"][0]["id"]))
    assert "syncd sync" in daemon.reaches("books", "error")["last_error"]["message"]


def test_a_database_that_is_gone_for_seconds_costs_seconds(account, daemon, pipeline, postgres,
                                                           store):
    name = urlsplit(store.url).path[1:]
    config = {**pipeline(postgres, ["customer"], poll_interval=1),
              "destination": postgres.config(url=store.url)}
    load(daemon, config)

    def rename(old, new):
        postgres.query("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = ?",
                       old)
        postgres.query(f"ALTER DATABASE {old} RENAME TO {new}")

    rename(name, f"{name}_away")
    try:
        daemon.reaches("books", "error")
    finally:
        rename(f"{name}_away", name)
    daemon.reaches("books", "ready")


def test_waiting_for_ready_outlasts_a_transient_error(cleanup, daemon, pipeline, postgres):
    cable = cleanup.enter_context(closing(Cable(postgres.url)))
    load(daemon, {**pipeline(postgres, ["customer"], poll_interval=1),
                  "destination": postgres.config(url=cable.url)})
    cable.refusing = True
    cable.cut()
    eventually(lambda: daemon.get("/pipelines/books")["failing_since"] is not None)
    told = daemon.ctl("pipeline", "wait", "books", "--timeout", "0.3", expect=1).stderr
    assert "ready (retrying)" in told
    cable.refusing = False
    daemon.ctl("pipeline", "wait", "books")


def test_another_engines_state_is_not_believed(account, daemon, pipeline, postgres):
    missing, wrong, gone, *_ = account.seed("customer", 150)
    stamp = account.clock.now() - 60
    rows = [{**row, "_updated_at": stamp, **({"name": "wrong"} if row["id"] == wrong else {})}
            for row in account.truth("customer") if row["id"] != missing]
    postgres.query(f"""
        CREATE SCHEMA {postgres.schema};
        CREATE TABLE @customer (
            _raw_data jsonb NOT NULL,
            _updated_at timestamptz NOT NULL DEFAULT now(),
            id text GENERATED ALWAYS AS (_raw_data ->> 'id') STORED,
            _account_id text GENERATED ALWAYS AS (_raw_data ->> '_account_id') STORED,
            PRIMARY KEY (id, _account_id))""")
    postgres.query("INSERT INTO @customer (_raw_data, _updated_at) SELECT value, to_timestamp(?) "
                   "FROM jsonb_array_elements(?)", stamp, json.dumps(rows))
    account.delete("customer", gone, event=None)
    finished = {"accounted_range": {"gte": rfc3339(account.created), "lt": rfc3339(stamp)},
                "remaining": []}
    load(daemon, {**pipeline(postgres, ["customer"]),
                  "sync_state": {"source": {"streams": {"customer": finished}, "global": {}}}})
    postgres.assert_exact(account, "customer")
