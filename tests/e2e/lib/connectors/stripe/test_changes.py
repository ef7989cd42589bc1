"""Changes that other tools lose: out of order, with no event, or about what lists hide."""

import threading

import pytest
from fakes.stripe import DAY, Refusal
from harness.idle import run_on_schedule
from harness.marks import ideal_account, on_sqlite

YEAR = 365 * DAY


def retrieves(stripe, path):
    return [each for each in stripe.requests if each.path.startswith(path + "/")]


def test_an_older_event_that_arrives_last_changes_nothing(stripe, account, sync, destination):
    kept, customer = account.seed("customer", 2)
    draft, item, product = (account.add(name) for name in ("invoice", "invoiceitem", "product"))
    line = account.add("line_item", parent=draft)
    streams = ["customer", "invoice", "line_item", "invoiceitem", "product"]
    sync(streams)

    account.update("customer", kept, {"name": "Older"}, lag=40)
    account.update("line_item", line, {"amount": 1}, parent=draft, lag=40)
    account.update("invoiceitem", item, {"amount": 1}, event="invoiceitem.created", lag=40)
    for stream, object_id in [("customer", customer), ("product", product)]:
        account.update(stream, object_id, {"name": "Older"}, lag=40)
    stripe.clock.skip(5)
    account.update("customer", kept, {"name": "Newer"})
    for stream, object_id in [("customer", customer), ("invoice", draft), ("invoiceitem", item),
                              ("product", product)]:
        account.delete(stream, object_id)
    sync(streams)
    stripe.clock.skip(40)
    sync(streams)
    destination.assert_exact(account, *streams)


def test_a_slow_page_does_not_undo_a_change(stripe, account, sync, destination):
    changed, deleted, _ = account.seed("customer", 3)
    polled_since = threading.Semaphore(0)

    def hold_the_page_until_its_changes_are_applied(request, response):
        if request.path == "/v1/customers":
            account.update("customer", changed, {"name": "Newer"})
            account.delete("customer", deleted)
            while polled_since.acquire(blocking=False):
                pass
            for _ in range(3):
                assert polled_since.acquire(timeout=30)
        elif request.path == "/v1/events":
            polled_since.release()

    stripe.after = hold_the_page_until_its_changes_are_applied
    sync(["customer"], poll_interval=0.1)
    destination.assert_exact(account, "customer")


def test_a_gap_beyond_the_events_is_closed_by_a_relist(stripe, account, sync, destination):
    customers, invoice = account.seed("customer", 150), account.add("invoice")
    account.seed("line_item", 3, parent=invoice)
    streams = ["customer", "line_item"]
    sync(streams, reconcile_interval=YEAR)

    stripe.clock.skip(100)
    account.update("customer", customers[0], {"name": "In the gap"})
    account.delete("customer", customers[1])
    account.delete("invoice", invoice)
    stripe.clock.skip(31 * DAY)
    sync(streams, reconcile_interval=YEAR)
    destination.assert_exact(account, *streams)


@on_sqlite
def test_a_quiet_account_that_is_polled_is_not_listed_again(stripe, account, sync):
    account.seed("customer", 5)
    for _ in range(3):
        sync(["customer"], reconcile_interval=YEAR)
        stripe.clock.skip(20 * DAY)
    assert len(stripe.requests_to("/v1/customers")) == 1


def test_a_relist_keeps_what_lists_hide(stripe, account, sync, destination):
    account.seed("customer", 3)
    method = account.add("payment_method")
    inline = account.add("price", {"active": False}, listed=False)
    account.add("subscription_item", {"price": account.get("price", inline)},
                parent=account.add("subscription"))
    streams = ["customer", "payment_method", "price", "subscription"]
    sync(streams)

    account.create("customer", {"test_clock": account.add("test_helpers_test_clock")})
    account.detach_payment_method(method)
    sync(streams)
    stripe.clock.skip(8 * DAY)
    stripe.requests.clear()
    sync(streams)
    assert len(stripe.requests_to("/v1/customers")) == 1
    destination.assert_exact(account, *streams)


@on_sqlite
def test_a_relist_that_cannot_finish_deletes_nothing(stripe, account, sync, destination):
    account.seed("customer", 250)
    sync(["customer"])

    def refuse_later_pages(request):
        if request.path == "/v1/customers" and len(stripe.requests_to(request.path)) > listed + 1:
            raise Refusal(403, "The provided key does not have the required permissions.")

    listed = len(stripe.requests_to("/v1/customers"))
    stripe.before = refuse_later_pages
    stripe.clock.skip(8 * DAY)
    sync(["customer"], expect=1)
    destination.assert_exact(account, "customer")
    assert not retrieves(stripe, "/v1/customers")


@pytest.mark.parametrize("coupon", ["50% off / all", "..", "a?b#c"])
def test_a_coupon_is_fetched_whatever_its_id_and_may_come_back(
        stripe, account, sync, destination, coupon):
    account.add("coupon", {"id": coupon, "name": "First"})
    account.api_version = "2020-08-27"
    sync(["coupon"])

    stripe.clock.freeze()
    account.delete("coupon", coupon)
    stripe.clock.thaw()
    deleted_at = account.get("event", account.ids("event")[-1])["created"]
    sync(["coupon"])
    assert destination.count("coupon") == 0

    account.add("coupon", {"id": coupon, "name": "Second"}, at=deleted_at)
    account.emit("coupon.created", account.get("coupon", coupon), at=deleted_at)
    stripe.clock.skip(3)
    sync(["coupon"])
    destination.assert_exact(account, "coupon")


def test_a_fetch_that_finds_nothing_deletes_the_row(stripe, account, sync, destination):
    customer, product = account.add("customer"), account.add("product")
    sync(["customer", "product"])

    account.api_version = "2020-08-27"
    for stream, object_id in [("customer", customer), ("product", product)]:
        account.update(stream, object_id, {"name": "Soon gone"})
        account.delete(stream, object_id, event=None)
    account.create("customer")
    sync(["customer", "product"])
    destination.assert_exact(account, "customer", "product")


@on_sqlite
def test_many_events_about_one_object_cost_one_fetch(stripe, account, sync, destination):
    customer = account.add("customer")
    sync(["customer"])
    account.api_version = "2020-08-27"
    for number in range(150):
        account.update("customer", customer, {"balance": number})
        stripe.clock.skip(number % 2)
    stripe.clock.skip(3)
    sync(["customer"])
    sync(["customer"])
    destination.assert_exact(account, "customer")
    assert len(retrieves(stripe, "/v1/customers")) == 1


def test_long_sets_of_children_change_by_event(stripe, account, sync, destination):
    customer, subscription = account.add("customer"), account.add("subscription")
    items = account.seed("subscription_item", 17, parent=subscription)
    entitlements = account.seed("active_entitlement", 11, parent=customer)
    streams = ["subscription_item", "active_entitlement"]
    sync(streams)

    account.delete("subscription_item", items[0], parent=subscription)
    account.delete("active_entitlement", entitlements[0], parent=customer, event=None)
    account.seed("active_entitlement", 2, parent=customer)
    account.emit("entitlements.active_entitlement_summary.updated", {
        "object": "entitlements.active_entitlement_summary", "customer": customer,
        "entitlements": {"object": "list", "data": [], "has_more": True}})
    sync(streams)
    destination.assert_exact(account, *streams)


def test_children_that_have_events_of_their_own(stripe, account, sync, destination):
    customer, leaving = account.seed("customer", 2)
    cards = account.seed("card", 2, parent=customer)
    account.add("customer_tax_id", parent=leaving)
    streams = ["card", "bank_account", "customer_tax_id"]
    sync(streams)

    account.delete("card", cards[0], parent=customer)
    account.update("card", cards[1], {"name": "Renamed"}, parent=customer)
    account.create("bank_account", parent=customer)
    account.create("customer_tax_id", parent=customer)
    account.delete("customer", leaving)
    sync(streams)
    destination.assert_exact(account, *streams)


@on_sqlite
def test_unchanged_customers_cost_no_request_each(stripe, account, sync):
    for customer in account.seed("customer", 150)[:5]:
        account.add("customer_balance_transaction", parent=customer)
    streams = ["customer", "customer_balance_transaction"]
    sync(streams)
    stripe.requests.clear()
    stripe.clock.skip(2 * DAY)
    sync(streams)
    assert [each.path for each in stripe.requests] == ["/v1/account", "/v1/events"]


def test_balance_transactions_are_followed_in_the_recent_past(stripe, account, sync, destination):
    now = stripe.clock.now()
    account.seed("balance_transaction", 1500, end=now - 40 * DAY)
    pending = account.add("balance_transaction", {"status": "pending", "available_on": now + DAY},
                          at=now - 9 * DAY)
    sync(["balance_transaction"])

    stripe.clock.skip(2 * DAY)
    account.update("balance_transaction", pending, {"status": "available"}, event=None)
    account.create("balance_transaction", event=None)
    stripe.requests.clear()
    sync(["balance_transaction"])
    destination.assert_exact(account, "balance_transaction")
    assert len(stripe.requests_to("/v1/balance_transactions")) == 2


def test_a_small_stream_without_events_is_listed_whole(account, sync, destination):
    changed, deleted = account.seed("terminal_location", 2)
    sync(["terminal_location"])
    account.update("terminal_location", changed, {"display_name": "Moved"}, event=None)
    account.delete("terminal_location", deleted, event=None)
    sync(["terminal_location"])
    destination.assert_exact(account, "terminal_location")


@on_sqlite
def test_a_key_that_may_not_read_events_lists_again(stripe, account, sync, destination):
    customers = account.seed("customer", 450)
    stripe.denied = {"event"}
    assert "permission to read Events" in sync(["customer"]).stdout
    account.update("customer", customers[0], {"name": "Renamed"})
    account.delete("customer", customers[1])
    sync(["customer"])
    destination.assert_exact(account, "customer")


@ideal_account
def test_thin_events_are_followed(stripe, account, sync, destination):
    owners = account.seed("v2_core_account", 15)
    people = [account.add("v2_core_account_person", parent=each) for each in owners[:2]]
    streams = ["v2_core_account", "v2_core_account_person"]
    sync(streams)

    for owner in owners * 2:
        account.update("v2_core_account", owner, {"display_name": "Renamed"})
    account.update("v2_core_account_person", people[0], {"given_name": "Ada"}, parent=owners[0])
    account.delete("v2_core_account_person", people[1], parent=owners[1])
    stripe.clock.skip(3)
    sync(streams)
    destination.assert_exact(account, *streams)
    assert len(stripe.requests_to("/v2/core/accounts")) == 2 * 2  # two listings, of two passes


def test_deleted_rows_can_be_marked_and_kept(stripe, account, sync, destination):
    invoice, _ = account.seed("invoice", 2)
    line = account.add("line_item", parent=invoice)
    config = {**sync.config(["invoice", "line_item"]),
              "destination": destination.config(on_delete="mark")}
    sync.start_with(config).wait(0)
    account.delete("invoice", invoice)
    for _ in range(2):
        sync.start_with(config).wait(0)
        marked = "SELECT id FROM @{} WHERE _deleted_at IS NOT NULL"
        assert destination.query(marked.format("invoice")) == [(invoice,)]
        assert destination.query(marked.format("line_item")) == [(line,)]
        stripe.clock.skip(8 * DAY)
    assert not retrieves(stripe, "/v1/invoices")


@on_sqlite
def test_a_refused_fetch_is_tried_again_by_the_next_run(stripe, account, sync, destination):
    price = account.add("price")
    sync(["price"])
    account.update("price", price, {"nickname": "Renamed"})

    def refuse(request):
        if request.path.startswith("/v1/prices/"):
            raise Refusal(400, "Something is off.")

    stripe.before = refuse
    assert price in sync(["price"], expect=1).stderr
    stripe.before = lambda request: None
    stripe.clock.skip(600)
    sync(["price"])
    destination.assert_exact(account, "price")


@on_sqlite
def test_a_page_of_events_that_is_always_refused_fails_the_run(stripe, account, sync):
    sync(["customer"])
    for _ in range(101):
        account.create("customer")

    def refuse(request):
        if "starting_after" in request.query:
            raise Refusal(400, "Something is off.")

    stripe.before = refuse
    assert "Something is off" in sync(["customer"], expect=1).stderr
    assert len(stripe.requests_to("/v1/events")) < 12


@on_sqlite
def test_events_of_streams_that_are_not_selected_cost_nothing(stripe, account, sync):
    subscription = account.add("subscription")
    sync(["price"])
    account.api_version = "2020-08-27"
    account.update("subscription", subscription, {"description": "Changed"})
    sync(["price"])
    assert not retrieves(stripe, "/v1/subscriptions")


@on_sqlite
def test_a_key_that_can_read_nothing_fails(stripe, sync):
    stripe.add_key("rk_live_blind", readable=[])
    run = sync(None, api_key="rk_live_blind", account_id=stripe.account.id, expect=1)
    assert "no stream can be read" in run.stderr


@on_sqlite
def test_an_idle_pipeline_backs_off(stripe, account, programs, sync):
    account.seed("customer", 3)
    report = run_on_schedule(programs, stripe, sync.config(["customer", "tax_id"]), DAY // 2)
    assert 350 < report["next_run_in"] <= 360
    assert len(stripe.requests_to("/v1/events")) <= 120 + 12
    assert 5 <= len(stripe.requests_to("/v1/tax_ids")) <= 9
    assert report["reads"]["last_30_days"] == len(stripe.requests)
    assert 7200 < report["reads"]["projected"] < 7300
