"""Stored rows that must go, come back or be mended, though Stripe announces nothing."""

import json

import pytest

from harness import eventually
from harness.marks import on_postgres, on_sqlite

SECRET = "left-out@example.com"
DISCREET = {"name": "customer", "exclude_fields": ["email"]}


def marking(sync, streams, *flags, expect=0, **source):
    config = sync.config(streams, **source)
    config["destination"][config["destination"]["type"]]["on_delete"] = "mark"
    return sync.start_with(config, *flags).wait(expect)


def stored_text(destination):
    return json.dumps([destination.query(f"SELECT * FROM @{name}")
                       for name in destination.tables()], default=str)


@pytest.mark.parametrize("entry", [DISCREET, {"name": "customer", "fields": ["name"]}],
                         ids=["excluded", "not listed"])
def test_an_exclusion_reaches_rows_marked_as_deleted(stripe, account, sync, destination, entry):
    shop = stripe.connect("acct_1Shop")
    ids = [(each, each.seed("customer", 210, {"email": SECRET, "name": "Ada"}))
           for each in (account, shop)]
    marking(sync, ["customer"], connected_accounts="all")
    for each, customers in ids:
        for customer in (min(customers), max(customers)):
            each.delete("customer", customer)
    marking(sync, ["customer"], connected_accounts="all")
    marking(sync, [entry], connected_accounts="all")
    assert SECRET not in stored_text(destination)
    assert destination.value("SELECT count(*) FROM @customer WHERE _deleted_at IS NOT NULL") == 4
    assert all(row["name"] == "Ada" and row["_account_id"] and row["_updated_at"]
               for row in destination.rows("customer"))


def test_an_exclusion_reaches_the_accounts_of_an_earlier_pipeline(stripe, daemon, pipeline,
                                                                  destination):
    def load(pipeline_id, entry):
        daemon.create(pipeline_id, {**pipeline(destination, [entry], connected_accounts="all"),
                                    "destination": destination.config(on_delete="mark")})
        daemon.reaches(pipeline_id, "ready")

    shop = stripe.connect("acct_1Shop")
    customer = shop.add("customer", {"email": SECRET})
    load("old", "customer")
    shop.delete("customer", customer)
    daemon.ctl("pipeline", "sync", "old")
    daemon.ctl("pipeline", "delete", "old", "--yes")
    load("new", DISCREET)
    assert destination.count("customer") == 1 and SECRET not in stored_text(destination)


@pytest.mark.parametrize("between", [["customer"], ["product"]], ids=["lifted", "removed"])
def test_excluded_fields_stay_out_after_a_revert(account, sync, destination, between):
    def load(streams):
        config = {**sync.config(streams), "id": "books"}
        config["destination"][destination.kind]["on_delete"] = "mark"
        sync.start_with(config).wait(0)

    gone, _ = account.seed("customer", 2, {"email": SECRET})
    load([DISCREET])
    load(["customer"])
    account.delete("customer", gone)
    load(between)
    load([DISCREET])
    assert destination.count("customer") == 2 and SECRET not in stored_text(destination)


@on_sqlite
def test_scrubbed_fields_return_with_the_revert(stripe, account, sync, destination):
    account.seed("customer", 3, {"email": SECRET})
    sync(["customer"])
    saved = destination.query("SELECT * FROM _checkpoints")
    sync([DISCREET])
    # As if the run had been killed between the scrub and its first checkpoint.
    for row in saved:
        destination.query("REPLACE INTO _checkpoints VALUES (?, ?, ?, ?, ?)", *row)
    sync(["customer"])
    destination.assert_exact(account, "customer")


@on_postgres
def test_an_exclusion_reaches_owed_rows_and_waits_for_its_table(account, sync, destination):
    account.add("customer", {"email": SECRET})
    sync(["customer"])
    destination.query("ALTER TABLE @customer ADD CHECK (name IS DISTINCT FROM 'refused'),"
                      " ALTER email SET NOT NULL")
    account.create("customer", {"name": "refused", "email": SECRET})
    sync(["customer"], expect=1)
    owed = sync([DISCREET], expect=1).eof["run_progress"]["owed"]
    assert "the removal of excluded fields" in [each["what"] for each in owed]
    destination.query("ALTER TABLE @customer ALTER email DROP NOT NULL")
    sync([DISCREET], expect=1)
    assert SECRET not in stored_text(destination)


@pytest.mark.parametrize("loss", ["DELETE FROM @customer", "DROP TABLE @customer"])
def test_a_lost_table_is_loaded_again(stripe, account, sync, destination, loss):
    shop = stripe.connect("acct_1Shop")
    shop.seed("customer", 5)
    account.seed("product", 2)
    sync(["customer", "product"], connected_accounts="all")
    destination.query(loss)
    shop.create("customer")
    stripe.requests.clear()
    sync(["customer", "product"], connected_accounts="all")
    destination.assert_exact(shop, "customer")
    assert not stripe.requests_to("/v1/products")


@pytest.mark.parametrize("loss", ["DELETE FROM @charge", "DROP TABLE @charge"])
def test_a_default_stream_that_lost_its_rows_and_its_permission_fails(stripe, account, sync,
                                                                      destination, loss):
    account.seed("charge", 2)
    sync()
    destination.query(loss)
    stripe.withdraw("charge")
    for _ in range(2):
        assert sync(expect=1).eof["run_progress"]["streams"]["charge"]["status"] == "errored"
    stripe.grant("charge")
    sync()
    destination.assert_exact(account, "charge")


def test_a_table_that_stripe_empties_is_not_loaded_again(stripe, account, sync, destination):
    only = account.add("customer")
    sync(["customer"])
    account.delete("customer", only)
    sync(["customer"])
    stripe.requests.clear()
    sync(["customer"])
    assert not stripe.requests_to("/v1/customers")


@on_postgres
@pytest.mark.parametrize("changes", [True, False], ids=["busy", "quiet"])
def test_a_run_that_follows_notices_a_truncation(account, sync, destination, changes):
    account.seed("customer", 5)
    sync.start(["customer"], "--follow", poll_interval=1)
    destination.becomes_exact(account, "customer")
    destination.query("TRUNCATE @customer")
    if changes:
        account.create("customer")
    destination.becomes_exact(account, "customer")


@on_postgres
def test_a_daemon_is_not_green_over_a_truncated_table(stripe, account, daemon, pipeline,
                                                      destination):
    def admits_it():
        status = daemon.get("/pipelines/books/status")
        assert status["status"] != "ready" and not status["synced_through"], status

    account.seed("customer", 5)
    daemon.create("books", pipeline(destination, ["customer"], poll_interval=1))
    daemon.reaches("books", "ready")
    outage = stripe.refuse("/v1/customers")
    destination.query("TRUNCATE @customer")
    eventually(admits_it)
    outage.end()
    destination.becomes_exact(account, "customer")
    daemon.reaches("books", "ready")


def test_a_repair_mends_restored_rows_and_future_stamps(stripe, account, sync, destination):
    def verify(*flags, expect=0):
        config = sync.config(["customer"], events_overlap=1)
        sync.start_with(config, *flags, command="verify").wait(expect)

    gone, edited, _ = account.seed("customer", 3)
    sync(["customer"])
    columns = "id, _account_id, _raw_data, _updated_at"
    destination.query(f"CREATE TABLE @dump AS SELECT {columns} FROM @customer")
    stripe.clock.skip(60)
    account.delete("customer", gone)
    account.update("customer", edited, {"name": "Ada"})
    sync(["customer"])
    destination.query("DELETE FROM @customer")
    destination.query(f"INSERT INTO @customer ({columns}) SELECT * FROM @dump")
    destination.query("UPDATE @customer SET _updated_at = '2100-01-01' WHERE id = ?", edited)
    stripe.clock.skip(600)
    verify(expect=1)
    verify("--repair")
    destination.assert_exact(account, "customer")
