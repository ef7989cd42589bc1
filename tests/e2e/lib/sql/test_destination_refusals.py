"""A row, a table or an account that the destination refuses costs only itself."""

import json
from contextlib import closing, contextmanager
from datetime import datetime

import psycopg2
import pytest

from fakes.stripe import DAY
from harness import eventually
from harness.marks import on_postgres, on_sqlite

STREAMS = ["charge", "customer"]
RAISES = ("CREATE TRIGGER mine BEFORE INSERT ON @customer WHEN new._raw_data ->> 'name' = 'refused'"
          " BEGIN SELECT RAISE({}, 'not this one'); END")
CALLS = """CREATE FUNCTION @refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {}; END $$;
           CREATE CONSTRAINT TRIGGER mine AFTER INSERT OR UPDATE ON @customer {} FOR EACH ROW
           WHEN (new.name = 'refused') EXECUTE FUNCTION @refuse()"""
CHECK = "ALTER TABLE @customer ADD CONSTRAINT mine CHECK (name IS DISTINCT FROM 'refused')"
UNCHECK = "ALTER TABLE @customer DROP CONSTRAINT mine"


def refuse_the_name(destination):
    destination.query(CHECK if destination.kind == "postgres" else RAISES.format("ABORT"))


def allow_the_name(destination):
    destination.query(UNCHECK if destination.kind == "postgres" else "DROP TRIGGER mine")


@contextmanager
def locked(postgres, table):
    with closing(psycopg2.connect(postgres.url)) as holder:
        holder.cursor().execute(f"LOCK {postgres.table(table)}")
        yield


def statuses(run):
    return {name: each["status"] for name, each in run.eof["run_progress"]["streams"].items()}


def seconds(time):
    return datetime.fromisoformat(time).timestamp()


@pytest.mark.parametrize("destination, obstacle, removal, cause", [
    ("postgres", CHECK, UNCHECK, "constraint"),
    ("postgres", CALLS.format("RAISE 'not this one'", "INITIALLY DEFERRED"),
     "DROP TRIGGER mine ON @customer", "trigger_refused"),
    ("postgres", CALLS.format("DELETE FROM no_such_audit_table", ""),
     "DROP TRIGGER mine ON @customer", "trigger_refused"),
    ("sqlite", RAISES.format("ABORT"), "DROP TRIGGER mine", "trigger_refused"),
    ("sqlite", RAISES.format("ROLLBACK"), "DROP TRIGGER mine", "trigger_refused"),
], indirect=["destination"], ids=["check", "deferred", "broken", "abort", "rollback"])
def test_refused_rows_are_owed(stripe, account, sync, destination, obstacle, removal, cause):
    sync(STREAMS)
    destination.query(obstacle)
    account.seed("customer", 120)
    bad = {account.add("customer", {"name": "refused"}) for _ in range(2)}
    account.seed("charge", 5)
    run = sync(STREAMS, "--no-state", expect=1)
    assert statuses(run) == {"charge": "completed", "customer": "errored"}
    assert {(each["what"], each["error"]["code"]) for each in run.eof["run_progress"]["owed"]} == {
        (each, cause) for each in bad}
    assert "GRANT" not in run.stderr.upper()
    assert {row["id"] for row in destination.rows("customer")} == {*account.ids("customer")} - bad

    sync(STREAMS, expect=1)
    destination.query(removal)
    stripe.requests.clear()
    sync(STREAMS)
    destination.assert_exact(account, *STREAMS)
    assert not stripe.requests_to("/v1/customers") and destination.count("_owed") == 0


def test_a_later_change_or_a_deletion_settles_a_refused_row(stripe, account, sync, destination):
    renamed, deleted = account.seed("customer", 2)
    sync(["customer"])
    refuse_the_name(destination)
    for each in (renamed, deleted):
        account.update("customer", each, {"name": "refused"})
    sync(["customer"], expect=1)
    account.update("customer", renamed, {"name": "Ada"})
    account.delete("customer", deleted)
    sync(["customer"])
    destination.assert_exact(account, "customer")


def test_an_owed_row_that_stripe_has_lost_is_not_written(stripe, account, sync, destination):
    sync(["customer"])
    refuse_the_name(destination)
    lost = account.create("customer", {"name": "refused"})
    sync(["customer"], expect=1)
    account.delete("customer", lost, event=None)
    stripe.clock.skip(8 * DAY)
    sync(["customer"])
    allow_the_name(destination)
    sync(["customer"])
    assert destination.count("customer") == 0


def test_a_table_that_refused_every_row_gets_them_all(account, sync, destination):
    sync(["customer"])
    refuse_the_name(destination)
    account.seed("customer", 450, {"name": "refused"})
    owed = sync(["customer"], "--no-state", expect=1).eof["run_progress"]["owed"]
    assert [line["count"] for line in owed] == [1, 1, 1, 1, 446]
    allow_the_name(destination)
    sync(["customer"])
    destination.assert_exact(account, "customer")


@on_postgres
def test_a_child_stays_while_its_new_version_is_owed(stripe, account, sync, destination):
    invoice = account.add("invoice")
    line, _ = account.seed("line_item", 2, parent=invoice)
    sync(["invoice", "line_item"])
    destination.query("ALTER TABLE @line_item ADD CHECK (amount <> 13)")
    stripe.clock.skip(60)
    account.update("line_item", line, {"amount": 13}, parent=invoice)
    sync(["invoice", "line_item"], expect=1)
    assert destination.count("line_item") == 2


@on_postgres
def test_a_row_that_postgres_cannot_store_is_named(account, sync, destination):
    account.seed("coupon", 3)
    account.add("coupon", {"id": "".join(f"{hash(str(n)):x}" for n in range(1000))})
    [line] = sync(["coupon"], expect=1).eof["run_progress"]["owed"]
    assert line["error"]["code"] == "too_large" and destination.count("coupon") == 3


def test_a_resync_fails_on_a_row_that_it_could_not_write(account, daemon, pipeline, destination):
    daemon.create("books", pipeline(destination, STREAMS))
    daemon.reaches("books", "ready")
    refuse_the_name(destination)
    bad = account.add("customer", {"name": "refused"})
    assert bad in daemon.ctl("pipeline", "resync", "books", expect=1).stderr
    allow_the_name(destination)
    daemon.ctl("pipeline", "resync", "books")
    destination.assert_exact(account, "customer")


@on_sqlite
def test_the_daemon_holds_its_claim_back_and_mends_the_row(stripe, account, daemon, pipeline,
                                                           destination):
    def status():
        return daemon.get("/pipelines/books/status")

    bad, charge = account.add("customer"), account.add("charge")
    daemon.create("books", pipeline(destination, STREAMS, poll_interval=1))
    daemon.reaches("books", "ready")
    refuse_the_name(destination)
    changed_at = account.update("customer", bad, {"name": "refused"})["created"]
    eventually(lambda: bad in json.dumps(status()), "the row to be named")
    account.update("charge", charge, {"description": "later"})
    destination.becomes_exact(account, "charge")
    eventually(lambda: seconds(status()["streams"]["charge"]["synced_through"]) > changed_at + 1)
    assert seconds(status()["synced_through"]) <= changed_at
    daemon.restart()
    allow_the_name(destination)
    destination.becomes_exact(account, "customer")
    eventually(lambda: status()["status"] == "ready" and not status()["last_error"])


@on_postgres
def test_a_locked_table_stalls_only_its_stream(stripe, account, sync, destination):
    changed, vanished = account.seed("customer", 2)
    sync(STREAMS)
    account.update("customer", changed, {"name": "Ada"})
    account.delete("customer", vanished, event=None)
    account.create("charge")
    stripe.clock.skip(8 * DAY)
    with locked(destination, "customer"):
        run = sync(STREAMS, expect=1)
        destination.assert_exact(account, "charge")
    assert statuses(run) == {"charge": "completed", "customer": "errored"}
    assert run.eof["reason"] != "error" and "lock" in run.stderr
    sync(STREAMS)
    destination.assert_exact(account, *STREAMS)


@on_postgres
def test_a_daemon_follows_other_streams_past_a_locked_table(account, daemon, pipeline, destination):
    customer, charge = account.add("customer"), account.add("charge")
    daemon.create("books", pipeline(destination, STREAMS, poll_interval=1))
    daemon.reaches("books", "ready")
    with locked(destination, "customer"):
        account.update("customer", customer, {"name": "Ada"})
        eventually(lambda: customer in json.dumps(daemon.get("/pipelines/books/status")))
        account.update("charge", charge, {"description": "later"})
        destination.becomes_exact(account, "charge")
    destination.becomes_exact(account, "customer")
    daemon.reaches("books", "ready")


@on_postgres
def test_a_verify_goes_on_past_a_locked_table(account, sync, destination):
    for stream in STREAMS:
        account.seed(stream, 3)
    sync(STREAMS)
    with locked(destination, "customer"):
        run = sync.start_with(sync.config(STREAMS), command="verify").wait(1)
    found = run.eof["run_progress"]["source"]["job"]["streams"]
    assert (found["charge"]["status"], found["charge"]["checked"]) == ("completed", 3)
    assert found["customer"]["status"] == "errored" and "lock" in found["customer"]["message"]
    sync.start_with(sync.config(STREAMS), command="verify").wait(0)


def test_an_account_that_another_pipeline_owns_stops_only_itself(stripe, account, sync,
                                                                 destination):
    def run(name, *shops, expect=0):
        config = sync.config(["customer"], connected_accounts=[each.id for each in shops])
        return sync.start_with({**config, "id": name}).wait(expect)

    taken, free = stripe.connect("acct_1Taken"), stripe.connect("acct_2Free")
    for each in (account, taken, free):
        each.seed("customer", 3)
    key = stripe.add_key("sk_live_taken", account=taken)
    rival = {**sync.config(["customer"], api_key=key), "id": "rival"}
    sync.start_with(rival).wait(0)
    assert '"rival"' in run("platform", taken, free, expect=1).stderr
    for each in (account, free):
        destination.assert_exact(each, "customer")

    run("platform", free)
    assert destination.count("_owed") == 0
    taken.create("customer")
    run("platform", taken, expect=1)
    destination.query("DELETE FROM @_pipelines WHERE pipeline_id = 'rival'")
    run("platform", taken)
    destination.assert_exact(taken, "customer")
    own_key = stripe.add_key("sk_live_free", account=free)
    sync.start_with({**sync.config(["customer"], api_key=own_key), "id": "free"}).wait(0)
