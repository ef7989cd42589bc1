"""Several daemons on one Postgres store."""

import os
import signal
import struct
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import psycopg2
import pytest

from fakes.stripe import API_KEY
from harness import Sqlite, eventually
from harness.servers import Cable, start_pooler
from harness.traffic import Gate, busiest
from harness.webhooks import SECRET, post


def owner_pids(store):
    return {int(owner.split("-")[0]) for (owner,) in store.query(
        "SELECT owner FROM syncd.jobs WHERE state = 'running'")}


@pytest.mark.parametrize("pooled", [False, True])
def test_any_daemon_steers_a_pipeline_that_another_runs(
        stripe, account, programs, new_daemon, store, pipeline, postgres, pooled):
    url = start_pooler(programs, store.url) if pooled else store.url
    # With such a lease, no renewal brings the news.
    daemons = [new_daemon(name, *store.flags(url), "--lease", "1d", "--time-slice", "1d")
               for name in "ab"]
    for daemon in daemons:
        daemon.process = daemon.spawn()
    for daemon in daemons:
        daemon.await_health()
    assert sum(daemon.log.count("applied migration 0001") for daemon in daemons) == 1

    def bystander():
        [pid] = eventually(lambda: owner_pids(store), "a run")
        return next(daemon for daemon in daemons if daemon.process.pid != pid)

    customer = account.add("customer")
    account.seed("charge", 300)
    config = pipeline(postgres, ["customer", "charge"], webhook_secret=SECRET, poll_events=False)
    with closing(Gate(stripe, "/v1/charges")) as gate:
        daemons[0].create("live", config)
        postgres.becomes_exact(account, "customer")
        gate.wait()
        assert post(bystander(), account.update("customer", customer, {"name": "A"})).status == 200
        postgres.becomes_exact(account, "customer")
        bystander().ctl("pipeline", "pause", "live")
        daemons[0].reaches("live", "paused")
        daemons[1].ctl("pipeline", "start", "live")
        daemons[1].reaches("live", "backfill")
        answer = bystander().api("POST", "/pipelines/live/setup", expect=200)
        assert answer.messages[-1]["eof"]["status"] == "succeeded"
        account.seed("product", 2)
        bystander().api("PATCH", "/pipelines/live",
                        {"streams": [{"name": "customer"}, {"name": "product"}]}, expect=200)
        daemons[0].reaches("live", "ready")
    postgres.assert_exact(account, "customer", "product")
    assert not [line for daemon in daemons for line in daemon.log.splitlines() if '"error"' in line]


def test_a_routine_poll_calls_no_other_daemon(stripe, new_daemon, store, pipeline, sqlite):
    def calls():
        listener.cursor().execute("SELECT")
        return {each.payload for each in listener.notifies}

    daemon = new_daemon("a", *store.flags()).start()
    with closing(psycopg2.connect(store.url)) as listener:
        listener.autocommit = True
        listener.cursor().execute("LISTEN syncd")
        daemon.create("one", pipeline(sqlite, ["customer"], poll_interval=1))
        daemon.reaches("one", "ready")
        assert "" in calls()
        listener.notifies.clear()
        stripe.requests.clear()
        eventually(lambda: len(stripe.requests_to("/v1/events")) > 6, "probes, and then a run")
        assert not calls()


def test_a_store_needs_its_key_and_hides_its_password(
        programs, new_daemon, store, pipeline, sqlite):
    def refusal(*flags):
        process = new_daemon("refused", *flags).spawn().wait()
        assert process.returncode and "hunter2" not in process.stderr, process
        return process.stderr

    server = urlsplit(store.url)
    assert "--key-file" in refusal("--store", store.url)
    assert not (programs.folder / "refused/key").exists()
    for url, words in ((f"postgres://u:hunter2@127.0.0.1:{server.port}/db", "authentication"),
                       (f"postgres://u:hunter2@127.0.0.1:{server.port}/my@db", "--store"),
                       ("mysql://u:hunter2@127.0.0.1/db", "--store")):
        assert words in refusal(*store.flags(url))

    daemon = new_daemon("a", "--key-file", store.key_file).start({"SYNCD_STORE": store.url})
    daemon.create("one", pipeline(sqlite, ["customer"], poll_interval=1))
    seen = [Path(f"/proc/{pid}/{part}").read_text()
            for pid in daemon.workers for part in ("environ", "cmdline")]
    assert seen and server.password not in "".join([*seen, daemon.log, str(daemon.get("/status"))])
    assert store.query("SELECT id FROM syncd.pipelines") == [("one",)]
    store.key_file.write_text("ab" * 32)
    assert "does not hold the key" in refusal(*store.flags())


def test_daemons_share_an_accounts_budget(stripe, account, new_daemon, store, pipeline, postgres):
    streams, rate = ["coupon", "tax_rate", "product"], 10  # small objects, as only pages count
    daemons = [new_daemon(name, *store.flags(), "--workers", "1").start() for name in "abc"]
    for stream in streams:
        account.seed(stream, 1800)
    for daemon, stream in zip(daemons, streams):
        daemon.create(stream, {**pipeline(postgres, [stream], rate_limit=rate),
                               "desired_status": "paused"})
    for daemon, stream in zip(daemons, streams):
        daemon.api("PATCH", f"/pipelines/{stream}", {"desired_status": "active"}, expect=200)
    for stream in streams:
        daemons[0].reaches(stream, "ready")
    postgres.assert_exact(account, *streams)
    assert busiest(stripe.requests, 3) <= 3 * rate + 12


def test_a_frozen_daemon_is_taken_over_with_its_locks_and_then_refused(
        account, new_daemon, store, pipeline, postgres):
    customer = account.add("customer")
    frozen = new_daemon("a", *store.flags(), "--lease", "3").start()
    frozen.create("one", pipeline(postgres, ["customer"], poll_interval=1))
    frozen.reaches("one", "ready")
    with closing(psycopg2.connect(postgres.url)) as blocker:
        blocker.cursor().execute(f"LOCK {postgres.table('customer')} IN SHARE MODE")
        account.update("customer", customer, {"name": "stale"})
        eventually(lambda: postgres.query(
            "SELECT 1 FROM pg_locks WHERE relation = ?::regclass AND NOT granted",
            postgres.table("customer")), "a write that waits")
        frozen.process.signal_group(signal.SIGSTOP)
    account.update("customer", customer, {"name": "fresh"})
    heir = new_daemon("b", *store.flags(), "--lease", "3").start()
    postgres.becomes_exact(account, "customer")
    heir.ctl("pipeline", "pause", "one")
    heir.reaches("one", "paused")

    def written():
        return [*(store.query(f"SELECT * FROM syncd.{table} ORDER BY 1")
                  for table in ("pipelines", "jobs", "checkpoints", "logs")),
                postgres.query("SELECT * FROM @customer"),
                postgres.query("SELECT * FROM @_runners")]

    before = written()
    frozen.process.signal_group(signal.SIGCONT)
    eventually(lambda: frozen.get("/status")["workers"]["busy"] == 0, "the old run to end")
    frozen.stop()
    assert written() == before


def test_a_daemon_that_froze_within_a_statement_loses_its_locks(
        account, new_daemon, store, pipeline, sqlite):
    daemon = new_daemon("a", *store.flags(), "--lease", "5").start()
    daemon.create("one", pipeline(sqlite, ["customer"], poll_interval=1))
    with closing(psycopg2.connect(store.url, application_name="syncd", sslmode="disable",
                                  options="-c statement_timeout=8s")) as frozen:
        frozen.cursor().execute("SELECT FROM syncd.pipelines FOR NO KEY UPDATE;"
                                " SET LOCAL idle_in_transaction_session_timeout = '3s'")
        # A whole Parse and the start of a Bind: no time-out of the server's ends this.
        os.write(frozen.fileno(), struct.pack("!ci12sci", b"P", 16, b"\0SELECT 1", b"B", 1000))
        eventually(lambda: daemon.api("PATCH", "/pipelines/one", {"labels": {"a": "b"}}).status
                   == 200, "the lock to go")
        account.create("customer")
        daemon.reaches("one", "ready")
        sqlite.becomes_exact(account, "customer")


def test_a_daemon_outlasts_a_store_that_hangs(
        account, cleanup, new_daemon, store, pipeline, sqlite):
    cable = cleanup.enter_context(closing(Cable(store.url)))
    daemon = new_daemon("a", *store.flags(f"{cable.url}?connect_timeout=2"),
                        "--lease", "5").start()
    daemon.create("one", pipeline(sqlite, ["customer"], poll_interval=1))
    daemon.reaches("one", "ready")
    cable.plugged.clear()
    account.create("customer")
    daemon.get("/health")
    assert "the store failed" in daemon.api("GET", "/pipelines", expect=503).text
    cable.plugged.set()
    eventually(lambda: daemon.api("GET", "/pipelines").status == 200, "the store")
    daemon.api("PATCH", "/pipelines/one", {"labels": {"still": "here"}}, expect=200)
    sqlite.becomes_exact(account, "customer")


def test_both_kinds_of_store_have_the_same_columns(new_daemon, store):
    new_daemon("shared", *store.flags()).start()
    local = Sqlite(new_daemon("local").start().data_dir / "store.db")
    assert sorted(local.query(
        "SELECT t.name, c.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c"
        " WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%'")) == sorted(store.query(
            "SELECT table_name, column_name FROM information_schema.columns"
            " WHERE table_schema = 'syncd' AND table_name NOT IN ('budgets', 'probers')"))


def test_a_column_that_a_newer_daemon_adds_fails_no_prepared_statement(new_daemon, store):
    daemon = new_daemon("a", *store.flags()).start()
    daemon.api("GET", "/pipelines", expect=200)
    store.query("ALTER TABLE syncd.pipelines ADD COLUMN novelty text")
    daemon.api("GET", "/pipelines", expect=200)


def test_the_apis_queries_run_on_postgres(stripe, account, new_daemon, store, pipeline, sqlite):
    account.seed("customer", 3)
    daemon = new_daemon("a", *store.flags()).start()
    daemon.api("POST", "/credentials", {"id": "key", "type": "stripe", "stripe": {
        "api_key": API_KEY}}, expect=201)
    config = pipeline(sqlite, ["customer"], api_key=None, credential_id="key")
    daemon.create("a_live", {**config, "labels": {"team": "it's $id"}})
    daemon.create("Z-paused", {**config, "streams": [{"name": "coupon"}],
                               "desired_status": "paused"})
    daemon.reaches("a_live", "ready")
    daemon.ctl("pipeline", "verify", "a_live")
    for query, ids in (("", ["Z-paused", "a_live"]), ("starting_after=Z-paused", ["a_live"]),
                       ("label=team%3Dit's%20$id&status=ready&credential=key", ["a_live"]),
                       ("stale=3600", [])):
        assert [each["id"] for each in daemon.get(f"/pipelines?{query}")["data"]] == ids
    for path in ("/ready", "/status", "/metrics", "/credentials", "/jobs?starting_after=9",
                 *(f"/pipelines/a_live/{part}" for part in ("status", "history", "logs?after=1"))):
        daemon.api("GET", path, expect=200)
    daemon.api("PATCH", "/credentials/key", {"stripe": {"api_key": stripe.add_key("rk_live_2")}},
               expect=200)
    daemon.api("DELETE", "/credentials/key", expect=409)
    daemon.ctl("pipeline", "delete", "a_live", "--yes")
    daemon.ctl("pipeline", "wait", "a_live", "--for", "deleted")
    assert "store failed" not in daemon.log
