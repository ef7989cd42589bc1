"""Ways in which paging loses rows, and bounded or killed runs that must add up."""

import itertools
import threading

import pytest

from fakes.stripe import DAY, STREAMS
from harness import TIMEOUT, eventually
from harness.marks import ideal_account, on_sqlite


def run_until_done(sync, streams, flag, limits, **source):
    runs = []
    for limit in itertools.islice(limits, 60):
        runs.append(sync(streams, flag, str(limit), **source))
        if not runs[-1].eof["has_more"]:
            return runs
    pytest.fail("the runs make no progress")


@on_sqlite
def test_crowded_seconds_with_strict_cursors(stripe, account, sync, destination):
    stripe.lister.strict_cursors = True
    stripe.latency = 0.05  # slow enough for windows to be split
    account.seed("product", 1500)
    for second in (account.created, account.created + 365 * DAY, stripe.clock.now() - DAY):
        account.seed("product", 330, start=second, end=second)
    sync(["product"])
    destination.assert_exact(account, "product")


@on_sqlite
def test_objects_older_than_the_account_or_made_this_second(stripe, account, sync, destination):
    stripe.clock.freeze()
    account.seed("charge", 250)
    for second in (1, account.created - 900 * DAY, stripe.clock.now()):
        account.add("charge", at=second)
    sync(["charge"])
    destination.assert_exact(account, "charge")


@on_sqlite
@pytest.mark.parametrize("stream", ["product", "invoiceitem", "billing_meter", "terminal_location"])
def test_the_cursors_object_is_deleted_between_pages(stripe, account, sync, destination, stream):
    account.seed(stream, 450)
    deleted = []

    def delete_the_cursor(request):
        cursor = request.query.get("starting_after")
        if request.path == STREAMS[stream].path and cursor and not deleted:
            deleted.append(cursor)
            account.delete(stream, cursor)

    stripe.before = delete_the_cursor
    sync([stream])
    assert deleted
    assert {row["id"] for row in destination.rows(stream)} - {*deleted} == {*account.ids(stream)}


@on_sqlite
def test_the_cursors_object_is_deleted_between_runs(account, sync, destination):
    account.seed("product", 900)
    assert sync(["product"], "--state-limit", "2", rate_limit=10).eof["has_more"]
    for row in destination.rows("product"):
        account.delete("product", row["id"])
    sync(["product"])
    destination.assert_exact(account, "product")


@on_sqlite
def test_a_cursor_that_needs_escaping(account, sync, destination):
    for number in range(210):
        account.add("coupon", {"id": f"50% off/{number} é&limit=1#+"})
    sync(["coupon"])
    destination.assert_exact(account, "coupon")


@on_sqlite
def test_a_parent_is_deleted_before_its_children_are_read(stripe, account, sync, destination):
    gone, kept = account.seed("invoice", 2)
    for invoice in (gone, kept):
        account.seed("line_item", 12, parent=invoice)

    def delete_the_parent(request):
        if gone in request.path and gone in account.ids("invoice"):
            account.delete("invoice", gone)

    stripe.before = delete_the_parent
    sync(["invoice", "line_item"])
    sync(["invoice", "line_item"])
    assert account.ids("invoice") == [kept]
    destination.assert_exact(account, "invoice", "line_item")


@on_sqlite
@pytest.mark.parametrize("stream, rows", [
    ("charge", 900), ("invoiceitem", 900), ("quote", 900), ("v2_money_management_transaction", 180),
    ("v2_core_account", 180)])
@ideal_account
def test_state_limited_runs_add_up(stripe, account, sync, destination, stream, rows):
    stripe.lister.strict_cursors = True
    account.seed(stream, rows)
    runs = run_until_done(sync, [stream], "--state-limit", itertools.repeat(3), rate_limit=20)
    assert (runs[0].eof["reason"], runs[-1].eof["reason"]) == ("state_limit", "complete")
    destination.assert_exact(account, stream)


def test_time_limited_runs_add_up(stripe, account, sync, destination):
    account.synthesize("charge", 4000)  # two seconds' worth, at the rate below
    # The limit grows, since a busy machine can spend a whole second on starting.
    runs = run_until_done(sync, ["charge"], "--time-limit", itertools.count(1, 0.25), rate_limit=20)
    assert (runs[0].eof["reason"], runs[-1].eof["reason"]) == ("time_limit", "complete")
    destination.assert_exact(account, "charge")


def test_kills_lose_nothing_and_little_is_read_again(stripe, account, sync, destination):
    pages = 60
    account.synthesize("charge", pages * 100)
    for allowed in (20, 15):
        served, killed = itertools.count(), threading.Event()

        def stall(request, served=served, killed=killed, allowed=allowed):
            if request.path == "/v1/charges" and next(served) >= allowed:
                killed.wait(TIMEOUT)

        stripe.before = stall
        target = destination.count("charge") + 800
        run = sync.start(["charge"], rate_limit=50)
        eventually(lambda: destination.count("charge") >= target, f"{target} rows")
        assert run.kill().returncode == -9
        killed.set()

    stripe.before = lambda request: None
    missing = pages - destination.count("charge") // 100
    stripe.requests.clear()
    sync(["charge"], rate_limit=50)
    destination.assert_exact(account, "charge")
    assert len(stripe.requests_to("/v1/charges")) < missing + 30


def test_a_later_run_does_not_list_again(stripe, account, sync, destination):
    account.seed("customer", 350)
    sync(["customer"])
    stripe.requests.clear()
    sync(["customer"])
    assert not [each for each in stripe.requests if each.path.startswith("/v1/customers")]
    destination.assert_exact(account, "customer")


@on_sqlite
def test_no_state_loads_from_nothing(account, sync, destination):
    [customer] = account.seed("customer", 1)
    sync(["customer"])
    account.clock.skip(10)
    account.update("customer", customer, {"name": "Unannounced"}, event=None)
    sync(["customer"], "--no-state")
    destination.assert_exact(account, "customer")


@on_sqlite
def test_polls_that_follow_each_other_leave_room_for_the_last_page_of_a_limit(
        stripe, account, sync):
    account.seed("customer", 450)
    stripe.latency = 0.15
    run = sync(["customer"], "--state-limit", "2", poll_interval=0.1, timeout=20)
    assert run.eof["reason"] == "state_limit"
