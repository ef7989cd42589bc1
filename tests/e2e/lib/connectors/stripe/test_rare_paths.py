"""What seldom happens in a read of Stripe, and could cost a row if it were handled wrongly."""

from threading import Barrier

import pytest

from fakes.stripe import Refusal, Response
from harness.marks import on_sqlite

pytestmark = on_sqlite
FAMILY = ["invoice", "line_item"]


def refusal(status, **details):
    return Refusal(status, "No.", **details).response


def answer_once(stripe, response, suffix, with_cursor=False):
    """Answers for the platform alone. Gives a list that is empty once the response is used."""
    answers = [response]
    stripe.before = lambda request: (
        answers.pop() if answers and request.path.endswith(suffix) and not request.acting_as
        and with_cursor == ("starting_after" in request.query) else None)
    return answers


@pytest.mark.parametrize("suffix, response, status", [
    ("/lines", Response(200, b"{}"), 0), ("/lines", refusal(403), 1),
    ("/v1/events", Response(200, b"{}"), 0), ("/v1/accounts", Response(200, b"{}"), 0),
    ("/v1/accounts", refusal(403), 1)])
def test_a_bad_answer_is_made_up_for(stripe, account, sync, destination, suffix, response, status):
    shop = stripe.connect("acct_Shop")
    for each in (account, shop):
        each.seed("line_item", 15, parent=each.add("invoice"))
    unused = answer_once(stripe, response, suffix)
    sync(FAMILY, connected_accounts="all", expect=status)
    assert not unused
    if status:
        sync(FAMILY, connected_accounts="all")
    for each in (account, shop):
        destination.assert_exact(each, *FAMILY)


@pytest.mark.parametrize("suffix", ["/lines", "/v1/invoices", "/v1/events", "/v1/accounts"])
def test_a_page_with_no_id_to_go_on_from_is_asked_again(stripe, account, sync, destination, suffix):
    if suffix == "/v1/events":  # the first poll only asks for the time
        sync(["coupon"])
    account.seed("line_item", 15, parent=account.add("invoice"))
    unused = answer_once(stripe, Response(200, b'{"data": [{}], "has_more": true}'), suffix)
    sync(FAMILY, connected_accounts="all")
    assert not unused
    destination.assert_exact(account, *FAMILY)


def test_an_object_that_comes_with_no_id_is_fetched_again(stripe, account, sync, destination):
    customer = account.add("customer")
    sync(["customer"], revalidate_objects=True)
    account.clock.skip(5)
    account.update("customer", customer, {"name": "New"})
    account.clock.skip(5)
    unused = answer_once(stripe, Response(200, b"{}"), customer)
    sync(["customer"], revalidate_objects=True)
    assert not unused
    destination.assert_exact(account, "customer")


def test_compressed_pages_that_must_wait_for_room_arrive_whole(stripe, account, sync, destination):
    streams = ["charge", "coupon", "customer", "product"]
    for name in streams:
        account.seed(name, 3, {"metadata": {"note": "x" * (1 << 20)}})
    together = Barrier(len(streams))
    stripe.after = lambda request, response: len(response.body) > 1 << 20 and together.wait(60)
    stripe.compresses = True
    sync(streams)
    destination.assert_exact(account, *streams)
    assert [len(stripe.requests_to(f"/v1/{name}s")) for name in streams] == [1] * len(streams)


def test_children_are_listed_again_if_their_cursor_vanishes(stripe, account, sync, destination):
    account.seed("line_item", 130, parent=account.add("invoice"))
    unused = answer_once(stripe, refusal(400, param="starting_after"), "/lines", True)
    sync(FAMILY)
    assert not unused
    destination.assert_exact(account, *FAMILY)


def test_a_limited_load_counts_no_row_twice_after_a_lost_cursor(stripe, account, sync, destination):
    newest = account.seed("customer", 200)[-150:]
    unused = answer_once(stripe, refusal(400, param="starting_after"), "/v1/customers", True)
    sync(["customer"], backfill_limit=150)
    assert not unused
    assert {row["id"] for row in destination.rows("customer")} == set(newest)


def test_connected_accounts_beyond_the_first_page_are_found(stripe, sync, destination):
    shops = [stripe.connect(f"acct_{number}Shop") for number in range(101)]
    for shop in shops:
        shop.add("coupon")
    unused = answer_once(stripe, refusal(400, param="starting_after"), "/v1/accounts", True)
    sync(["coupon"], connected_accounts="all", poll_events=False)
    assert not unused
    assert {row["_account_id"] for row in destination.rows("coupon")} == {s.id for s in shops}


def test_an_object_that_cannot_be_fetched_holds_up_no_other(stripe, account, sync, destination):
    stuck, other = account.seed("customer", 2)
    sync(["customer"], revalidate_objects=True)
    before = destination.row("customer", stuck)
    account.clock.skip(5)
    for each in (stuck, other):
        account.update("customer", each, {"name": "New"})
    stripe.before = lambda request: (refusal(400) if request.path.endswith((stuck, "/customers"))
                                     else None)
    assert stuck in sync(["customer"], revalidate_objects=True, expect=1).stderr
    assert destination.row("customer", stuck) == before
    assert destination.row("customer", other)["name"] == "New"


def test_answers_that_wait_in_their_sockets_all_arrive(stripe, account, sync, destination):
    streams = ["customer", "product", "coupon", "price"]
    for name in streams:
        account.seed(name, 4, {"metadata": {"text": "x" * 1_000_000}})
    sync(streams)
    destination.assert_exact(account, *streams)


def test_a_tie_is_noticed_in_a_poll_too_long_to_remember(account, sync, destination):
    customer = account.add("customer")
    sync(["customer"])
    tie, stale = account.clock.now() + 5, account.get("customer", customer)
    account.update("customer", customer, {"name": "Last"}, event=None)
    for _ in range(2):
        account.emit("customer.updated", stale, at=tie)
    for number in range(10_099):  # so a page ends between the two, and then the poll forgets
        account.emit("customer.deleted", {"id": f"cus_{number}", "object": "customer"}, at=tie + 1)
    account.clock.skip(10)
    sync(["customer"])
    destination.assert_exact(account, "customer")


def test_full_refresh_finds_changes_that_have_no_event(account, sync, destination):
    streams = [{"name": "customer", "sync_mode": "full_refresh"}]
    changed, gone, _ = account.seed("customer", 3)
    sync(streams)
    account.clock.skip(5)
    account.update("customer", changed, {"name": "New"}, event=None)
    account.delete("customer", gone, event=None)
    account.clock.skip(5)
    sync(streams)
    destination.assert_exact(account, "customer")


@pytest.mark.parametrize("state, code", [
    ('{"format": 99}', "state_too_new"), ("{", "bad_checkpoint"),
    ('{"look": 9223372036854775807}', "bad_checkpoint")])
def test_a_checkpoint_that_cannot_be_used_stops_the_run(account, sync, destination, state, code):
    account.seed("customer", 2)
    sync(["customer"])
    destination.query("UPDATE _checkpoints SET state = ? WHERE key = '@global'", state)
    assert sync(["customer"], expect=1).eof["error"]["code"] == code
    destination.assert_exact(account, "customer")


def test_a_pushed_event_of_the_other_mode_changes_nothing(daemon, account, destination, pipeline):
    events = [account.update("customer", each, {"name": "New"})
              for each in account.seed("customer", 2)]
    events[0] = {**events[0], "livemode": False}
    daemon.api("POST", "/pipeline_handle_events",
               {"pipeline": pipeline(destination, ["customer"]), "events": events}, expect=200)
    assert [row["id"] for row in destination.rows("customer")] == account.ids("customer")[1:]
