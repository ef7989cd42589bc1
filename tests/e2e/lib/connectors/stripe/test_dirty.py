"""Events that only say which objects changed: what following them costs, and what goes first."""

import json
import signal
import threading
import time
from datetime import datetime

import pytest
from fakes.stripe import DAY, OLD_API_VERSION, Refusal
from fakes.stripe.faults import too_many
from harness import eventually
from harness.backlog import announce_copies
from harness.marks import ideal_account, on_sqlite

HOUR = 3600


def loaded(stripe, sync, streams, **source):
    sync(streams, **source)
    stripe.clock.skip(600)
    stripe.requests.clear()


def fetches(stripe, path):
    return [each for each in stripe.requests if each.path.startswith(path)]


def edit(stripe, account, stream, ids, per_second=100):
    for number, object_id in enumerate(ids):
        account.update(stream, object_id, {"metadata": {"edited": "yes"}})
        stripe.clock.skip(number % per_second == 0)
    stripe.clock.skip(120)


def checkpoint(destination):
    return {key: json.loads(state)
            for key, state in destination.query("SELECT key, state FROM @_checkpoints")}


def test_a_bulk_edit_is_fetched_by_listing(stripe, account, sync, destination):
    customers = account.seed("customer", 600)
    loaded(stripe, sync, ["customer"])
    account.random.shuffle(customers)
    edit(stripe, account, "customer", customers[:400])
    hidden = account.create("customer", {"test_clock": account.add("test_helpers_test_clock")})
    account.delete("customer", customers[0], event=None)
    sync(["customer"])
    destination.assert_exact(account, "customer")
    assert {each.path.rpartition("/")[2] for each in fetches(stripe, "/v1/customers/")} >= {
        hidden, customers[0]}
    assert len(fetches(stripe, "/v1/customers")) <= 6 + 2 + 1


@on_sqlite
def test_children_come_with_their_parents(stripe, account, sync, destination):
    streams = ["invoice", "line_item"]
    invoices = account.seed("invoice", 150)
    lines = [account.add("line_item", parent=each) for each in invoices]
    account.seed("line_item", 12, parent=invoices[7])
    loaded(stripe, sync, streams)
    for line, invoice in zip(lines, invoices):
        account.update("line_item", line, {"amount": 1}, parent=invoice)
    stripe.clock.skip(5)
    sync(streams)
    destination.assert_exact(account, *streams)
    assert len(fetches(stripe, "/v1/invoices")) == 2 + 1


@on_sqlite
def test_archived_prices_are_found_in_the_second_pass(stripe, account, sync, destination):
    prices = account.seed("price", 80, {"active": True})
    loaded(stripe, sync, ["price"])
    for price in prices:
        account.update("price", price, {"active": False})
    stripe.clock.skip(5)
    sync(["price"])
    destination.assert_exact(account, "price")
    assert len(fetches(stripe, "/v1/prices")) == 2


def test_a_row_gives_the_time_that_an_event_lacks(stripe, account, sync, destination):
    charges = account.seed("charge", 60)
    loaded(stripe, sync, ["charge"])
    for charge in charges:
        account.dispute(charge)
    stripe.clock.skip(5)
    sync(["charge"])
    destination.assert_exact(account, "charge")
    assert len(fetches(stripe, "/v1/charges")) == 1


def test_a_change_whose_row_is_newer_costs_no_request(stripe, account, sync, destination):
    streams = ["invoice", "line_item"]
    invoice = account.add("invoice")
    account.add("line_item", parent=invoice)
    loaded(stripe, sync, streams)
    account.update("invoice", invoice, {"description": "first"}, lag=30)
    stripe.clock.skip(5)
    account.update("invoice", invoice, {"description": "second"})
    for _ in range(2):
        stripe.clock.skip(20)
        sync(streams)
    destination.assert_exact(account, *streams)
    assert len(fetches(stripe, "/v1/invoices")) == 1


@on_sqlite
def test_a_backlog_survives_a_kill_and_holds_the_watermark(stripe, account, sync, destination):
    customers = account.seed("customer", 450)
    loaded(stripe, sync, ["customer"])
    changed_at = stripe.clock.now()
    edit(stripe, account, "customer", customers)
    release = threading.Event()
    stripe.before = lambda request: request.path == "/v1/customers" and release.wait(30) and None
    run = sync.start(["customer"])
    eventually(lambda: checkpoint(destination)["@global"]["events_cursor"] > changed_at + 60)
    run.signal(signal.SIGKILL)
    run.wait()
    assert sum(key.startswith("@dirty.") for key in checkpoint(destination)) == 3

    stripe.clock.skip(600)
    report = sync(["customer"], "--time-limit", "1").eof["run_progress"]
    through = report["streams"]["customer"]["synced_through"]
    assert datetime.fromisoformat(through).timestamp() < changed_at
    release.set()
    sync(["customer"])
    destination.assert_exact(account, "customer")
    assert not any(key.startswith("@dirty.") for key in checkpoint(destination))


@on_sqlite
def test_a_connected_account_keeps_a_backlog_too(stripe, sync, destination):
    seller = stripe.connect("acct_seller")
    customers = seller.seed("customer", 300)
    loaded(stripe, sync, ["customer"], connected_accounts=[seller.id])
    edit(stripe, seller, "customer", customers)
    release = threading.Event()
    stripe.before = lambda request: request.path == "/v1/customers" and release.wait(30) and None
    run = sync.start(["customer"], connected_accounts=[seller.id])
    eventually(lambda: "@dirty.acct_seller.2" in checkpoint(destination))
    run.kill()
    release.set()
    sync(["customer"], connected_accounts=[seller.id])
    destination.assert_exact(seller, "customer")
    assert len(fetches(stripe, "/v1/customers")) <= 3 + 2


@on_sqlite
def test_a_backlog_beyond_the_bound_collapses_into_ranges(stripe, account, sync, destination):
    count, config = 18000, sync.config([{"name": "customer", "fields": ["created"]}])
    account.add("customer")
    sync.start_with(config).wait(0)
    event = account.update("customer", account.ids("customer")[0], {"name": "Model"})
    stripe.clock.skip(DAY)
    announce_copies(account, "customer", event, count, seconds=count // 50)
    release = threading.Event()
    stripe.before = lambda request: request.path == "/v1/customers" and release.wait(60) and None
    stripe.requests.clear()
    run = sync.start_with(config)
    eventually(lambda: "chains" not in (state := checkpoint(destination)["@global"]).get("poll", {})
               and state.get("dirty", {}).get("ranges"))
    run.kill()
    release.set()
    sync.start_with(config).wait(0)
    assert destination.count("customer") == 1 + count
    assert len(stripe.requests) <= 1.2 * 2 * count / 100


@on_sqlite
def test_news_goes_before_a_long_poll(stripe, account, sync, destination):
    customers = account.seed("customer", 250)
    loaded(stripe, sync, ["customer"])
    edit(stripe, account, "customer", customers[1:])
    release = threading.Event()
    stripe.before = lambda request: "starting_after" in request.query and release.wait(30) and None
    run = sync.start(["customer"])
    eventually(lambda: any("starting_after" in each.query for each in stripe.requests))
    account.update("customer", customers[0], {"name": "News"})
    eventually(lambda: destination.row("customer", customers[0])["name"] == "News")
    release.set()
    run.wait(0)
    destination.assert_exact(account, "customer")


@on_sqlite
def test_news_does_not_wait_for_a_slow_fetch(stripe, account, sync, destination):
    slow, other = account.seed("customer", 2)
    loaded(stripe, sync, ["customer"])
    edit(stripe, account, "customer", [slow])
    release = threading.Event()
    stripe.before = lambda request: request.path.endswith(slow) and release.wait(60) and None
    run = sync.start(["customer"], poll_interval=0.2)
    eventually(lambda: fetches(stripe, "/v1/customers"))
    account.update("customer", other, {"name": "News"})
    try:
        eventually(lambda: destination.row("customer", other)["name"] == "News", timeout=15)
    finally:
        release.set()
    run.wait(0)
    destination.assert_exact(account, "customer")


@on_sqlite
def test_a_run_polls_however_many_polls_are_unfinished(stripe, account, sync, destination):
    customer = account.add("customer")
    loaded(stripe, sync, ["customer"])
    release = threading.Event()

    def pile_up(request):
        if "starting_after" in request.query:
            release.wait(60)
        elif request.path == "/v1/events" and not release.is_set():
            for _ in range(101):
                account.emit("ping.sent", {"object": "ping"})

    stripe.before = pile_up
    run = sync.start(["customer"], "--follow", poll_interval=0.1)
    eventually(lambda: len(checkpoint(destination)["@global"].get("poll", {}).get("chains", []))
               >= 48)
    run.kill()
    release.set()
    stripe.clock.skip(10)
    edit(stripe, account, "customer", [customer])
    sync(["customer"])
    destination.assert_exact(account, "customer")


@on_sqlite
def test_an_object_that_keeps_changing_is_stored_meanwhile(stripe, account, sync, destination):
    hot = account.add("customer", {"balance": 0})
    loaded(stripe, sync, ["customer"])
    stripe.latency = 0.1
    sync.start(["customer"], "--follow", poll_interval=0.2)
    seen = set()
    for balance in range(1, 600):
        for _ in range(2):
            account.update("customer", hot, {"balance": balance})
        seen.add(destination.row("customer", hot)["balance"])
        if len(seen) > 3:
            break
        time.sleep(0.05)
    assert len(seen) > 3


@on_sqlite
def test_a_refused_list_leaves_single_fetches(stripe, account, sync, destination):
    customers = account.seed("customer", 30)
    loaded(stripe, sync, ["customer"])
    edit(stripe, account, "customer", customers)

    def refuse(request):
        if request.path == "/v1/customers":
            raise Refusal(400, "Something is off.")

    stripe.before = refuse
    sync(["customer"])
    destination.assert_exact(account, "customer")
    assert len(fetches(stripe, "/v1/customers")) <= 36


@on_sqlite
@pytest.mark.parametrize("lag", [300, HOUR])
def test_only_the_minute_of_a_late_event_is_applied_again(stripe, account, sync, destination, lag):
    late, *others = account.seed("customer", 4)
    loaded(stripe, sync, ["customer"])
    account.update("customer", late, {"name": "Late"}, lag=lag)
    for other in others:
        stripe.clock.skip(70)
        account.update("customer", other, {"name": "On time"})
    sync(["customer"])
    stripe.clock.skip(70)
    sync(["customer"])
    stripe.requests.clear()
    for _ in range(3):
        stripe.clock.skip(HOUR + 1)
        sync(["customer"])
    destination.assert_exact(account, "customer")
    assert [each.path for each in fetches(stripe, "/v1/customers")] == [f"/v1/customers/{late}"]
    assert len(stripe.requests_to("/v1/events")) == 3 + 1  # the polls, and the minute


@on_sqlite
def test_the_check_for_late_events_goes_by_stripes_clock(stripe, account, sync, destination):
    customer = account.add("customer")
    loaded(stripe, sync, ["customer"])
    account.update("customer", customer, {"name": "Late"}, lag=600)
    for seconds in 300, 2 * HOUR:
        stripe.clock.skip(seconds)
        sync(["customer"])
    destination.assert_exact(account, "customer")


@on_sqlite
def test_a_busy_overlap_is_not_read_by_every_poll(stripe, account, sync, destination):
    late, busy = account.seed("customer", 2)
    loaded(stripe, sync, ["customer"])
    account.update("customer", late, {"name": "Late"}, lag=40)
    stripe.clock.skip(1)
    for balance in range(650):
        account.update("customer", busy, {"balance": balance})
    stripe.clock.skip(3)
    release = threading.Event()
    stripe.before = lambda request: "starting_after" in request.query and release.wait(30) and None
    sync.start(["customer"], "--follow", poll_interval=0.1)
    eventually(lambda: len(stripe.requests_to("/v1/events")) > 4, "polls to overtake the first")
    release.set()
    eventually(lambda: ["starting_after" in each.query
                        for each in stripe.requests_to("/v1/events")][-15:] == [False] * 15)
    assert sum("starting_after" in each.query for each in stripe.requests) == 6
    for _ in range(10):
        polls = len(stripe.requests_to("/v1/events"))
        stripe.clock.skip(10)
        eventually(lambda: len(stripe.requests_to("/v1/events")) > polls + 1)
    destination.becomes_exact(account, "customer")


@on_sqlite
def test_the_cursor_moves_while_each_poll_overtakes_the_last(stripe, account, sync, destination):
    account.add("customer")
    loaded(stripe, sync, ["customer"])
    batches, is_over = [set()], threading.Event()

    def stay_busy(request):
        """Each poll finds six more pages, and its second page waits for the next poll."""
        if request.path != "/v1/events":
            return
        if "starting_after" not in request.query and "created[lt]" not in request.query:
            events = [account.emit("ping.sent", {"object": "ping"}) for _ in range(610)]
            batches.append({event["id"] for event in events})
            stripe.clock.skip(10)
        eventually(lambda: request.query.get("starting_after") not in batches[-1] or
                   is_over.is_set())
        if "starting_after" in request.query:
            time.sleep(0.02)  # so that the new poll is answered first

    stripe.before = stay_busy
    began = stripe.clock.now()
    sync.start(["customer"], "--follow", poll_interval=0.3, events_overlap=30)
    try:
        eventually(lambda: checkpoint(destination)["@global"]["events_cursor"] > began + 60,
                   timeout=20)
    finally:
        is_over.set()


@on_sqlite
@ideal_account
def test_a_late_payload_does_not_undo_a_relist(stripe, account, sync, destination):
    assert account.api_version != OLD_API_VERSION
    customer = account.add("customer", {"name": "Same"})
    loaded(stripe, sync, ["customer"])
    account.update("customer", customer, {"name": "Brief"}, lag=1800)
    account.update("customer", customer, {"name": "Same"}, event=None)
    stripe.clock.skip(600)
    sync(["customer"], reconcile_interval=600)
    stripe.clock.skip(HOUR)
    sync(["customer"])
    destination.assert_exact(account, "customer")


@on_sqlite
@pytest.mark.parametrize("reason, lasts", [("global-rate", True), ("endpoint-rate", False)])
def test_a_429_on_the_accounts_limit_slows_later_runs(stripe, account, sync, destination, reason,
                                                      lasts):
    refusals = [too_many(reason)]

    def refuse_once(request):
        if request.path == "/v1/customers" and refusals:
            raise refusals.pop()

    stripe.before = refuse_once
    sync(["customer"])
    stripe.clock.skip(600)
    sync(["customer"])
    assert (checkpoint(destination)["@global"].get("slow_until", 0) > stripe.clock.now()) == lasts
