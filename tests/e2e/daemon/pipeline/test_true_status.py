"""A daemon's green signals are true, and its failures stay in sight."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg2
import pytest

from fakes.stripe import API_KEY
from harness import Sqlite, eventually
from harness.webhooks import SECRET, post


def status(daemon):
    return daemon.get("/pipelines/books/status")


def load(daemon, config):
    daemon.create("books", config)
    daemon.reaches("books", "ready")


def metric(daemon, name):
    found = re.search(rf'^syncd_{name}{{pipeline="books"}} (\d+)',
                      daemon.api("GET", "/metrics").text, re.MULTILINE)
    return found and int(found[1])


def test_drift_shows_until_it_is_repaired(account, daemon, pipeline, sqlite):
    account.seed("customer", 10)
    account.seed("product", 2)
    load(daemon, pipeline(sqlite, ["customer", "product"]))
    assert status(daemon)["drift"] is None
    sqlite.query("DELETE FROM customer WHERE id IN (SELECT id FROM customer LIMIT 3)")
    daemon.ctl("pipeline", "verify", "books", expect=1)
    daemon.ctl("pipeline", "verify", "books", "--streams", "product")
    assert status(daemon)["drift"]["rows"] == metric(daemon, "pipeline_drift_rows") == 3
    for words in (["status"], ["pipeline", "describe", "books"]):
        assert "3 rows differ" in daemon.ctl(*words).stdout
    daemon.ctl("pipeline", "verify", "books", "--repair")
    assert status(daemon)["drift"] is metric(daemon, "pipeline_drift_rows") is None


def test_refused_webhooks_are_a_warning(account, daemon, pipeline, sqlite):
    load(daemon, pipeline(sqlite, ["customer"], webhook_secret=SECRET, poll_events=False))
    event = account.update("customer", account.add("customer"), {"name": "Ada"})
    daemon.api("POST", "/webhooks/books", event, expect=401)
    assert status(daemon)["warning"] is None, "what is not signed at all is not from Stripe"
    assert post(daemon, event, "books", secret="whsec_rolled").status == 401
    warning = status(daemon)["warning"]
    assert "webhook_secret" in warning["hint"] and metric(daemon, "pipeline_warning") == 1
    assert warning["message"] in daemon.ctl("status").stdout
    assert post(daemon, event, "books").status == 200
    assert status(daemon)["warning"] is None


def test_a_failure_shows_through_a_start_and_a_pause(stripe, daemon, pipeline, sqlite):
    def failure():
        found = status(daemon)
        return found["failing_since"], found["last_error"]["code"]

    load(daemon, pipeline(sqlite, ["customer"], poll_interval=1))
    stripe.revoke_key()
    daemon.reaches("books", "error")
    first = failure()
    daemon.ctl("pipeline", "start", "books")
    assert failure() == first
    daemon.reaches("books", "error")
    daemon.ctl("pipeline", "pause", "books")
    daemon.reaches("books", "paused")
    assert failure() == first and daemon.get("/status")["problems"]["failing"] == 0


@pytest.mark.parametrize("streams, accounts", [(["customer", "product"], None),
                                               (["customer"], "all")])
def test_an_edit_that_asks_for_more_rows_withdraws_the_claim(stripe, daemon, pipeline, sqlite,
                                                             streams, accounts):
    load(daemon, pipeline(sqlite, ["customer"]))
    daemon.ctl("pipeline", "pause", "books")
    daemon.reaches("books", "paused")
    assert status(daemon)["synced_through"]
    daemon.api("PATCH", "/pipelines/books", pipeline(sqlite, streams, connected_accounts=accounts),
               expect=200)
    found = status(daemon)
    assert found["synced_through"] is found["streams"]["customer"]["synced_through"] is None
    daemon.ctl("pipeline", "start", "books")
    eventually(lambda: bool(status(daemon)["synced_through"]), "a new claim")


def test_a_brief_refusal_of_the_key_costs_seconds(stripe, account, daemon, pipeline, sqlite):
    load(daemon, pipeline(sqlite, ["customer"], poll_interval=1))
    stripe.revoke_key()
    daemon.reaches("books", "error")
    stripe.add_key(API_KEY)
    assert daemon.reaches("books", "ready")["failing_since"] is None


def test_a_rotation_to_the_same_dead_key_fails(stripe, daemon, pipeline, sqlite):
    keys = {"stripe": {"api_key": API_KEY}}
    daemon.api("POST", "/credentials", {"id": "key", "type": "stripe", **keys}, expect=201)
    load(daemon, pipeline(sqlite, ["customer"], api_key=None, credential_id="key"))
    daemon.api("PATCH", "/credentials/key", keys, expect=200)
    stripe.revoke_key()
    daemon.api("PATCH", "/credentials/key", keys, expect=400)


@pytest.mark.parametrize("kind", ["verify", "resync"])
def test_a_job_fails_on_a_stream_that_it_was_told_to_read(stripe, daemon, pipeline, sqlite, kind):
    stripe.denied.add("charge")
    load(daemon, pipeline(sqlite))
    assert status(daemon)["streams"]["charge"]["status"] == "skipped"
    assert "charge" in daemon.ctl("pipeline", kind, "books", "--streams", "charge,customer",
                                  expect=1).stderr
    assert status(daemon)[kind]["state"] == "failed"


def test_a_body_is_not_ignored(daemon, paused):
    daemon.create("books", paused)
    for route in ("sync", "sync_batch", "verify", "setup"):
        refusal = daemon.api("POST", f"/pipelines/books/{route}", {"streams": []}, expect=400)
        assert refusal.json["error"]["field"] == "body"
    daemon.api("DELETE", "/pipelines/books", {"drop_data": True}, expect=400)
    assert daemon.api("POST", "/pipelines/books/sync_batch", {}).json["status"] == "succeeded"


def test_every_stale_pipeline_is_accounted_for(daemon, paused):
    for number in range(25):
        daemon.api("PUT", f"/pipelines/pipe{number}?skip_check=true", paused, expect=201)
    store = Sqlite(daemon.data_dir / "store.db")
    store.query("UPDATE pipelines SET desired_status = 'active',"
                " synced_through = (unixepoch() - 3600) * 1000")
    store.query("UPDATE pipelines SET source_interval_ms = 3600 * 1000 WHERE id = 'pipe0'")
    store.query("UPDATE pipelines SET unsynced_since = synced_through, synced_through = NULL"
                " WHERE id = 'pipe1'")
    assert {each["id"] for each in daemon.get("/status")["stale"]} == {
        f"pipe{number}" for number in range(1, 25)}
    assert "4 more are stale" in daemon.ctl("status").stdout


def test_a_read_only_store_is_not_ready(new_daemon, store):
    def set_read_only(value):
        cursor.execute(f"ALTER DATABASE {connection.info.dbname}"
                       f" SET default_transaction_read_only = {value}")
        cursor.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                       " WHERE datname = current_database() AND pid <> pg_backend_pid()"
                       " AND application_name LIKE 'syncd%'")

    daemon = new_daemon("a", *store.flags()).start()
    daemon.get("/ready")
    with closing(psycopg2.connect(store.url)) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        set_read_only("on")
        eventually(lambda: daemon.api("GET", "/ready").status == 503)
        set_read_only("off")
    eventually(lambda: daemon.get("/ready"))


def test_a_webhook_that_the_store_refuses_holds_up_no_other(new_daemon, store, pipeline, sqlite):
    daemon = new_daemon("a", *store.flags()).start()
    daemon.create("live", {**pipeline(sqlite, ["customer"], webhook_secret=SECRET),
                           "desired_status": "paused"})
    store.query("ALTER TABLE syncd.inbox ADD CHECK (event_id <> 'evt_7')")
    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda n: post(daemon, {"id": f"evt_{n}", "type": "x"}), range(32))
    assert [n for n, answer in enumerate(answers) if answer.status != 200] == [7]
