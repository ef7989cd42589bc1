"""Reads that go on from a state which is behind in some way, and must leave nothing out."""

import json

from fakes.stripe import DAY, Refusal, Response
from harness import eventually
from harness.marks import on_sqlite

pytestmark = on_sqlite


def test_of_streams_that_share_a_listing_the_one_behind_sets_the_pace(account, sync, destination):
    invoice = account.add("invoice")
    lines = account.seed("line_item", 2, parent=invoice)
    sync(["invoice", "line_item"])
    account.update("invoice", invoice, {"description": "drifted"}, event=None)
    account.delete("line_item", lines[0], parent=invoice, event=None)
    destination.query("UPDATE _checkpoints SET state = json_set(state, '$.listed_at', ?)"
                      " WHERE key = 'line_item'", account.clock.now() - 8 * DAY)
    account.clock.skip(5)
    sync(["invoice", "line_item"])
    destination.assert_exact(account, "invoice", "line_item")


def test_a_short_sweep_remembers_what_is_pending(stripe, account, machine, new_daemon, pipeline,
                                                 destination):
    def swept_after_a_pause():
        latest = account.add("balance_transaction", at=account.clock.now() + 1)
        machine.skip(15 * 60)
        eventually(lambda: destination.row("balance_transaction", latest) or False)

    stripe.clock.skip(DAY - stripe.clock.now() % DAY)  # a new day would make the sweep a long one
    now = account.clock.now()
    account.seed("balance_transaction", 350, start=now - 90 * DAY, end=now - 60 * DAY)
    pending = account.add("balance_transaction", {"status": "pending", "available_on": now + 7200},
                          at=now - 10 * DAY)
    daemon = new_daemon("syncd", "--lease", "1d").start(machine.env)
    daemon.create("live", pipeline(destination, ["balance_transaction"], poll_interval=0.3))
    daemon.reaches("live", "ready")
    swept_after_a_pause()
    account.update("balance_transaction", pending, {"status": "available"}, event=None)
    machine.skip(7200)
    destination.becomes_exact(account, "balance_transaction")


def test_a_verify_of_connected_accounts_goes_on_after_a_failure(stripe, account, daemon, pipeline,
                                                                destination):
    """One account is done by then, with a stream left out. The other is half way."""
    def interfere(request):
        if (request.acting_as, request.path) == (done.id, "/v1/products"):
            raise Refusal(403, "No permission.")
        if request.acting_as == halfway.id and request.path == "/v1/customers":
            if "starting_after" not in request.query:
                first_pages.append(request)
            elif not failed:
                failed.append(request)
                return Response(200, b"{}")

    done, halfway = stripe.connect("acct_done"), stripe.connect("acct_halfway")
    missing = [done.seed("customer", 2)[0], halfway.seed("customer", 150)[0]]
    first_pages, failed = [], []
    daemon.create("books", pipeline(destination, ["customer", "product"], connected_accounts="all",
                                    events_overlap=2, max_segments_per_stream=1))
    daemon.reaches("books", "ready")
    destination.query("DELETE FROM @customer WHERE id IN (?, ?)", *missing)
    stripe.before = interfere
    answer = daemon.ctl("pipeline", "verify", "books", "-o", "json", expect=1)
    found = json.loads(answer.stdout)["streams"]
    assert failed and len(first_pages) == 1
    assert sorted(found["customer"]["samples"]["missing"]) == sorted(missing)
    assert "left out 1 connected account " in found["product"]["message"]


def test_a_verify_takes_no_change_during_it_for_a_difference(stripe, account, daemon, pipeline,
                                                             destination):
    def change_meanwhile(request, response):
        if request.path == "/v1/customers" and not served:
            served.append(request)
            account.clock.skip(5)
            account.update("customer", changed, {"name": "New"})
            account.delete("customer", gone)
            destination.becomes_exact(account, "customer")

    (changed, gone), served = account.seed("customer", 2), []
    daemon.create("books", pipeline(destination, ["customer"], poll_interval=0.2, events_overlap=2))
    daemon.reaches("books", "ready")
    stripe.after = change_meanwhile
    answer = daemon.ctl("pipeline", "verify", "books", "-o", "json")
    found = json.loads(answer.stdout)["streams"]["customer"]
    assert served and [found[kind] for kind in ("missing", "different", "extra")] == [0, 0, 0]
