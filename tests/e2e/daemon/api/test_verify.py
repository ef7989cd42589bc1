"""Verify and resync: jobs that list a loaded pipeline's streams again."""

import json
from datetime import datetime

import pytest

from fakes.stripe import Response
from harness import eventually

KINDS = ("missing", "different", "extra")


@pytest.fixture
def load(daemon, pipeline):
    def create(destination, streams=("customer",), **source):
        daemon.create("books", pipeline(destination, streams, **{"events_overlap": 2, **source}))
        daemon.reaches("books", "ready")

    return create


def verify(daemon, *flags, expect=0):
    done = daemon.ctl("pipeline", "verify", "books", "-o", "json", *flags, expect=expect)
    return json.loads(done.stdout)["streams"]


def counts(stream):
    return [stream[kind] for kind in KINDS]


def ask(daemon, what="verify?", expect=202):
    return daemon.api("POST", f"/pipelines/books/{what}&wait=false".replace("?&", "?"),
                      expect=expect).json


def damage(account, destination, stream, ids, change, parent=None):
    """Makes the three rows missing, different and extra, without an event."""
    destination.query(f"DELETE FROM @{stream} WHERE id = ?", ids[0])
    account.update(stream, ids[1], change, parent=parent, event=None)
    account.delete(stream, ids[2], parent=parent, event=None)


def test_differences_are_found_and_repaired(account, daemon, load, destination):
    customers, subscription = account.seed("customer", 250), account.add("subscription")
    items = account.seed("subscription_item", 4, parent=subscription)
    streams = ["customer", "subscription", "subscription_item"]
    load(destination, streams)
    clean = verify(daemon)
    assert clean["customer"]["checked"] == len(account.ids("customer"))
    assert [counts(clean[name]) for name in streams] == [[0, 0, 0]] * 3

    damage(account, destination, "customer", customers, {"name": "drifted"})
    damage(account, destination, "subscription_item", items, {"quantity": 77}, subscription)
    found = verify(daemon, expect=1)
    for name, ids in (("customer", customers), ("subscription_item", items)):
        assert [found[name]["samples"][kind] for kind in KINDS] == [[each] for each in ids[:3]]
    assert destination.row("customer", customers[0]) is None
    assert daemon.get("/pipelines/books/status")["verify"]["streams"] == found

    table = daemon.ctl("pipeline", "verify", "books", "--repair").stdout
    assert f"customer, extra: {customers[2]}" in table
    destination.assert_exact(account, *streams)
    events = [each["event"] for each in daemon.get("/pipelines/books/history")["data"]]
    assert events[:3] == ["verify_finished", "verify_begun", "verify_requested"]


def test_a_change_in_flight_is_no_difference(account, daemon, load, sqlite):
    changed, deleted, *_ = account.seed("customer", 20)
    load(sqlite, events_overlap=5, poll_interval=3600)
    account.update("customer", changed, {"name": "on its way"}, lag=2)
    account.delete("customer", deleted, lag=2)
    account.create("customer", lag=2)
    *_, eof = daemon.api("POST", "/pipelines/books/verify", expect=200).messages
    assert eof["eof"]["status"] == "succeeded"
    assert counts(eof["eof"]["streams"]["customer"]) == [0, 0, 0]


def test_it_resumes_after_a_kill(stripe, account, daemon, load, sqlite):
    customers = account.seed("customer", 3000)
    load(sqlite, backfill_concurrency=1, max_segments_per_stream=1)
    damage(account, sqlite, "customer", customers[-3:], {"name": "drifted"})
    stripe.latency, before = 0.15, len(stripe.requests_to("/v1/customers"))
    client = daemon.start_ctl("pipeline", "verify", "books", "-o", "json")
    eventually(lambda: len(stripe.requests_to("/v1/customers")) >= before + 20, "20 pages")
    daemon.restart()
    assert counts(json.loads(client.wait(1).stdout)["streams"]["customer"]) == [1, 1, 1]
    assert len(stripe.requests_to("/v1/customers")) < before + 45


def test_attaching_conflicts_and_canceling(stripe, account, daemon, load, sqlite):
    account.seed("customer", 1000)
    load(sqlite, ["customer", "product"])
    typo = ask(daemon, "verify?streams=custmer", 400)["error"]
    assert "custmer" in typo["message"] and "customer" in typo["hint"]
    ask(daemon, "verify?streams=charge", 400)
    ask(daemon, "resync?created_after=2026-02-01&created_before=2026-01-01", 400)
    daemon.api("POST", "/pipelines/books/verify", {"repair": True}, expect=400)

    stripe.latency = 1
    job = ask(daemon, "verify?streams=product,customer")["id"]
    assert ask(daemon, "verify?streams=customer,product")["id"] == job
    assert f"job cancel {job}" in ask(daemon, "resync?", 409)["error"]["hint"]
    daemon.ctl("job", "cancel", str(job))
    assert daemon.get(f"/jobs/{job}")["state"] == "canceled"
    daemon.ctl("job", "cancel", str(job), expect=1)

    job = ask(daemon)["id"]
    daemon.ctl("pipeline", "pause", "books")
    stripe.latency = 0
    assert "paused" in daemon.get(f"/jobs/{job}")["waiting_on"]
    daemon.ctl("pipeline", "start", "books")
    eventually(lambda: daemon.get(f"/jobs/{job}")["state"] == "done", "the job")
    daemon.ctl("pipeline", "pause", "books")
    assert ask(daemon, expect=409)["error"]["code"] == "paused"


def test_a_revoked_key_fails_it(stripe, daemon, load, sqlite):
    load(sqlite)
    stripe.revoke_key()
    assert "key" in daemon.ctl("pipeline", "verify", "books", expect=1).stderr
    assert daemon.get("/pipelines/books/status")["verify"]["state"] == "failed"


def test_resync_works_in_place(stripe, account, daemon, load, destination):
    customers = account.seed("customer", 500)
    load(destination)
    destination.query("CREATE VIEW @names AS SELECT id, name FROM @customer")
    destination.query("CREATE INDEX by_name ON @customer (name)")
    if destination.kind == "postgres":
        destination.query("GRANT SELECT ON @customer TO pg_monitor")
    damage(account, destination, "customer", customers, {"name": "drifted"})
    stripe.latency = 0.1
    client = daemon.start_ctl("pipeline", "resync", "books")
    sizes = set()
    eventually(lambda: sizes.add(destination.value("SELECT count(*) FROM @names"))
               or client.returncode is not None, "its end")
    client.wait(0)
    assert min(sizes) >= 498
    destination.assert_exact(account, "customer")
    destination.query("DROP INDEX @by_name")
    if destination.kind == "postgres":
        assert destination.value("SELECT has_table_privilege('pg_monitor', ?, 'SELECT')",
                                 destination.table("customer"))


def test_resync_of_a_time_range(stripe, account, daemon, load, sqlite):
    now = stripe.clock.now()
    ids = [account.add("customer", at=now - age) for age in (9000, 6000, 3000)]
    load(sqlite)
    for each in ids:
        account.update("customer", each, {"name": "drifted"}, event=None)
    daemon.ctl("pipeline", "resync", "books", "--from", str(now - 6000), "--to", str(now - 3000))
    assert [row["id"] for row in sqlite.rows("customer") if row["name"] == "drifted"] == [ids[1]]
    shown = daemon.get("/pipelines/books/status")["resync"]["request"]["time_range"]
    assert {bound: datetime.fromisoformat(time).timestamp() for bound, time in shown.items()} == {
        "gte": now - 6000, "lt": now - 3000}


def test_connected_accounts_are_verified(stripe, account, daemon, load, destination):
    shop = stripe.connect("acct_shop")
    account.seed("customer", 10)
    customers = shop.seed("customer", 10)
    load(destination, connected_accounts="all")
    assert daemon.get("/pipelines/books/status")["accounts"]["loaded"] == 1
    assert "connected=1" in daemon.ctl("pipeline", "describe", "books").stdout
    damage(shop, destination, "customer", customers, {"name": "drifted"})
    assert counts(verify(daemon, "--repair")["customer"]) == [1, 1, 1]
    destination.assert_exact(shop, "customer")
    destination.assert_exact(account, "customer")


def test_it_tells_of_connected_accounts_that_it_cannot_read(stripe, daemon, load, sqlite):
    def deny(request):
        if (request.acting_as, request.path) == (denying.id, "/v1/customers"):
            return Response.json({"error": {"message": "No permission."}}, 403)

    denying, leaving = stripe.connect("acct_denying"), stripe.connect("acct_leaving")
    load(sqlite, ["customer", "product"], connected_accounts="all")
    assert "message" not in verify(daemon)["customer"]
    stripe.before = deny
    stripe.disconnect(leaving.id)
    found = verify(daemon, expect=1)
    assert "left out 2 connected accounts" in found["customer"]["message"]
    assert "left out 1 connected account " in found["product"]["message"]


@pytest.mark.parametrize("kind", ["verify", "resync"])
def test_it_looks_for_new_connected_accounts(stripe, daemon, load, sqlite, kind):
    load(sqlite, connected_accounts="all")
    seller = stripe.connect("acct_seller")
    seller.seed("customer", 3)
    stripe.withdraw("account")
    assert "could not be listed" in daemon.ctl("pipeline", kind, "books", expect=1).stderr
    stripe.grant("account")
    daemon.ctl("pipeline", kind, "books")
    sqlite.assert_exact(seller, "customer")


def test_signed_links_in_expanded_objects_are_no_difference(account, daemon, load, sqlite):
    def change(link, metadata):
        charge = {"id": "ch_1", "object": "charge", "receipt_url": link, "metadata": metadata}
        account.update("customer", customer, {"last_charge": charge}, event=None)

    customer = account.add("customer")
    change("https://pay.example/1", {"pdf": "a"})
    load(sqlite)
    change("https://pay.example/2", {"pdf": "a"})
    assert counts(verify(daemon)["customer"]) == [0, 0, 0]
    change("https://pay.example/2", {"pdf": "b"})
    assert counts(verify(daemon, expect=1)["customer"]) == [0, 1, 0]


def test_marked_rows_and_those_out_of_range_are_no_difference(stripe, account, daemon, pipeline,
                                                              destination):
    now = stripe.clock.now()
    _, deleted, vanished = [account.add("customer", at=now - age) for age in (9000, 3000, 2000)]
    config = pipeline(destination, [{"name": "customer", "time_range": {"gte": now - 6000}}],
                      events_overlap=2, poll_interval=0.2)
    config["destination"][destination.kind]["on_delete"] = "mark"
    daemon.create("books", config)
    daemon.reaches("books", "ready")
    account.delete("customer", deleted)
    account.delete("customer", vanished, event=None)
    assert verify(daemon, "--repair")["customer"]["samples"]["extra"].count(vanished) == 1
    assert counts(verify(daemon)["customer"]) == [0, 0, 0]
    assert destination.value("SELECT count(_deleted_at) FROM @customer") == 2


def test_a_skipped_stream_is_no_difference(stripe, account, daemon, load, sqlite):
    account.seed("charge", 3)
    stripe.denied.add("charge")
    load(sqlite, None)
    found = verify(daemon)
    assert (found["charge"]["status"], found["customer"]["status"]) == ("skipped", "completed")


def test_what_is_newer_than_the_last_sweep_is_in_flight(stripe, account, daemon, load, sqlite):
    old, *_ = account.seed("balance_transaction", 3)
    load(sqlite, ["balance_transaction"])
    sqlite.query("DELETE FROM @balance_transaction WHERE id = ?", old)
    stripe.clock.skip(5)
    account.add("balance_transaction", at=stripe.clock.now())
    assert verify(daemon, expect=1)["balance_transaction"]["samples"]["missing"] == [old]
    verify(daemon, "--repair")
    sqlite.assert_exact(account, "balance_transaction")
