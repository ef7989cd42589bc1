"""Rows that no plain list shows: those behind another list, and those known only by reference."""

import json
from datetime import datetime

import pytest
from fakes.stripe import DAY, TEST_KEY, Response
from fakes.stripe.account import USUAL
from harness.marks import on_sqlite

ON_A_CLOCK = ["customer", "subscription", "subscription_item", "subscription_schedule", "quote",
              "invoice", "line_item", "payment_method"]


def by_customer(stripe):
    return [each for each in stripe.requests
            if each.path.startswith("/v1/customers/") and each.path.endswith("/payment_methods")]


def retrieved(stripe, path):
    return sorted(each.path.rpartition("/")[2] for each in stripe.requests
                  if each.path.startswith(path + "/"))


def status_of(run, stream):
    return run.eof["run_progress"]["streams"][stream]


def test_each_customer_is_asked_once_and_last_and_then_events_follow(stripe, account, sync,
                                                                     destination):
    customers = account.seed("customer", 120)
    account.seed("charge", 250)
    cards = [account.add("payment_method", {"customer": each}) for each in customers[::9]]
    streams = ["charge", "payment_method"]
    sync(streams)
    destination.assert_exact(account, *streams)
    assert len(by_customer(stripe)) == len(customers)
    assert stripe.requests.index(by_customer(stripe)[0]) > stripe.requests.index(
        stripe.pages_of("/v1/charges")[-1])

    stripe.requests.clear()
    account.attach_payment_method(account.create("customer"))
    account.detach_payment_method(cards[0])
    for seconds in 5, 8 * DAY:
        stripe.clock.skip(seconds)
        sync(streams)
        destination.assert_exact(account, *streams)
    assert not by_customer(stripe) and not stripe.requests_to("/v1/customers")


@on_sqlite
def test_a_relist_that_spares_hidden_rows_does_not_claim_them(stripe, account, sync, destination):
    customer = account.add("customer")
    outage = stripe.refuse("/v1/customers")
    sync(expect=None)
    account.attach_payment_method(customer)
    stripe.clock.skip(5)
    sync(expect=None)
    stripe.clock.skip(5)
    changed_at = stripe.clock.now()
    account.update("payment_method", account.ids("payment_method")[0], {"customer": None},
                   event=None)
    stripe.clock.skip(8 * DAY)
    outage.end()
    listed_at = status_of(sync(), "payment_method")["listed_at"]
    assert destination.value("SELECT customer FROM @payment_method") == customer
    assert datetime.fromisoformat(listed_at).timestamp() < changed_at


@on_sqlite
def test_customers_are_asked_again_once_events_are_lost(stripe, account, sync, destination):
    customer = account.add("customer")
    sync(["payment_method"])
    account.attach_payment_method(customer)
    stripe.clock.skip(32 * DAY)
    sync(["payment_method"])
    destination.assert_exact(account, "payment_method")


@on_sqlite
def test_hidden_rows_are_listed_again_if_the_key_may_not_read_events(stripe, sync, destination):
    twin, streams = stripe.twin, ["customer", "payment_method"]
    customer, clock = twin.add("customer"), twin.add_test_clock()["test_helpers_test_clock"]
    stripe.withdraw("event", key=TEST_KEY)
    sync(streams, api_key=TEST_KEY)
    twin.create("customer", {"test_clock": clock})
    twin.attach_payment_method(customer)
    stripe.clock.skip(5)
    stripe.requests.clear()
    sync(streams, api_key=TEST_KEY)
    destination.assert_exact(twin, "customer")
    assert not stripe.requests_to(f"/v1/customers/{customer}/payment_methods")
    stripe.clock.skip(DAY + 60)
    sync(streams, api_key=TEST_KEY)
    destination.assert_exact(twin, *streams)


@on_sqlite
def test_a_refused_customer_stays_owed(stripe, account, sync, destination):
    customers = account.seed("customer", 3)
    for each in customers:
        account.add("payment_method", {"customer": each})
    outage = stripe.refuse_parent(customers[1])
    status = status_of(sync(["payment_method"], expect=1), "payment_method")
    assert (status["status"], status["synced_through"]) == ("errored", None)
    assert destination.count("payment_method") == 2
    outage.end()
    sync(["payment_method"])
    destination.assert_exact(account, "payment_method")


@on_sqlite
def test_payment_methods_need_a_key_that_may_list_customers(stripe, account, sync):
    account.add("payment_method", {"customer": account.add("customer")})
    key = stripe.add_key("rk_live_cards", readable=["payment_method", "event"])
    assert status_of(sync(["payment_method"], api_key=key, expect=1),
                     "payment_method")["status"] == "errored"


@pytest.mark.parametrize("streams, shown, expect",
                         [(["payment_method"], "errored", 1), (None, "skipped", 0)])
@on_sqlite
def test_the_walk_stops_at_half_the_read_allowance(stripe, account, sync, destination, streams,
                                                   shown, expect):
    customers = account.seed("customer", 260)
    for each in customers[::20]:
        account.add("payment_method", {"customer": each})
    sync(streams, "--state-limit", "1")
    state = json.loads(destination.value("SELECT state FROM @_checkpoints WHERE key = '@global'"))
    state.update(ration_since=stripe.clock.now(), ration_spent=4850)
    destination.query("UPDATE @_checkpoints SET state = ? WHERE key = '@global'", json.dumps(state))

    for seconds in 5, 8 * DAY, 5:
        account.attach_payment_method(account.create("customer"))
        stripe.clock.skip(seconds)
        status = status_of(sync(streams, expect=expect), "payment_method")
        assert (status["status"], status["synced_through"]) == (shown, None)
        assert "10,000 reads" in status["message"] and len(by_customer(stripe)) == 100
    assert destination.row("payment_method", account.ids("payment_method")[-1])
    sync.start_with(sync.config(streams), command="verify").wait(expect=expect)

    account.seed("charge", 30, start=stripe.clock.now() - 20 * DAY)
    status = status_of(sync(streams), "payment_method")
    assert status["status"] == "completed" and status["synced_through"]
    destination.assert_exact(account, "payment_method")
    assert len(by_customer(stripe)) == len(customers) + 1


@on_sqlite
def test_archived_tax_rates(stripe, account, sync, destination):
    account.seed("tax_rate", 110, {"active": False})
    account.seed("tax_rate", 2, {"active": True})
    for _ in range(2):
        sync(["tax_rate"])
        destination.assert_exact(account, "tax_rate")
        stripe.clock.skip(8 * DAY)
    assert not retrieved(stripe, "/v1/tax_rates")


@on_sqlite
def test_a_relist_that_spares_hidden_rows_leaves_the_watermark_to_events(stripe, account, sync,
                                                                         destination):
    inline, streams = account.add_inline_price(), ["invoice", "price"]
    account.bill(account.add("customer"), inline)
    sync(streams)
    stripe.clock.skip(8 * DAY)
    deleted_at = account.delete("price", inline)["created"]
    stripe.clock.skip(10)
    with stripe.refuse("/v1/events"):
        run = sync(streams, expect=1)
    assert destination.count("price") == 1 and status_of(run, "price")["listed_at"]
    claims = [each["progress"]["streams"]["price"].get("synced_through")
              for each in run.messages if "progress" in each]
    assert all(datetime.fromisoformat(each).timestamp() < deleted_at for each in claims if each)
    sync(streams)
    destination.assert_exact(account, "price")


@on_sqlite
def test_a_relist_tells_a_deleted_archived_row_from_an_inline_one(stripe, account, sync,
                                                                  destination):
    def asked_in_a_relist():
        stripe.clock.skip(8 * DAY)
        stripe.requests.clear()
        sync(streams)
        destination.assert_exact(account, *streams)
        return retrieved(stripe, "/v1/prices") + retrieved(stripe, "/v1/products")

    streams, customer = ["invoice", "price", "product"], account.add("customer")
    archived = {"price": account.add("price", {"active": False, "product": None}),
                "product": account.add("product", {"active": False, "default_price": None})}
    account.bill(customer, account.add_inline_price())
    sync(streams)
    stripe.clock.skip(5)
    account.bill(customer, account.add_inline_price())
    assert len(asked_in_a_relist()) == 2
    assert not asked_in_a_relist()
    for name, object_id in archived.items():
        account.delete(name, object_id, event=None)
    for _ in range(2):
        asked_in_a_relist()
    assert not asked_in_a_relist()


@pytest.mark.parametrize("event, seconds", [(None, 8 * DAY), (USUAL, 5)])
@on_sqlite
def test_a_test_clock_takes_its_objects_with_it(stripe, sync, destination, event, seconds):
    twin, streams = stripe.twin, ["customer", "subscription", "subscription_schedule", "invoice"]
    made = twin.add_test_clock()
    sync(streams, api_key=TEST_KEY)
    stripe.clock.skip(5)
    for name, object_id in reversed(made.items()):
        twin.delete(name, object_id, event=event if name.endswith("clock") else None)
    stripe.clock.skip(seconds)
    sync(streams, api_key=TEST_KEY)
    destination.assert_exact(twin, *streams)


@on_sqlite
def test_a_list_that_lacks_the_filter_is_no_failure(stripe, account, sync, destination):
    account.seed("tax_rate", 2, {"active": True})
    unknown = {"error": {"code": "parameter_unknown", "message": "Received unknown parameter"}}
    stripe.before = lambda request: (Response(400, json.dumps(unknown).encode())
                                     if "active" in request.query else None)
    sync(["tax_rate"])
    destination.assert_exact(account, "tax_rate")


@pytest.mark.parametrize("streams", [ON_A_CLOCK, ["line_item"]], ids=["all", "a child alone"])
@on_sqlite
def test_what_is_on_a_test_clock(stripe, sync, destination, streams):
    twin = stripe.twin
    twin.seed("customer", 2)
    for ids in twin.add_test_clock(), twin.add_test_clock():
        twin.seed("line_item", 11, parent=ids["invoice"])
        twin.add("subscription_item", parent=ids["subscription"])
        twin.add("payment_method", {"customer": ids["customer"]})
    for _ in range(2):
        run = sync(streams, api_key=TEST_KEY)
        destination.assert_exact(twin, *streams)
        assert {status_of(run, each)["status"] for each in streams} == {"completed"}
        stripe.clock.skip(8 * DAY)


@on_sqlite
def test_a_key_need_not_read_test_clocks(stripe, sync):
    stripe.twin.seed("customer", 2)
    key = stripe.add_key("rk_test_customers", readable=["customer", "event"])
    for _ in range(2):
        status = status_of(sync(["customer"], api_key=key), "customer")
        assert status["status"] == "completed" and status["synced_through"]


def test_rows_that_are_referred_to_are_fetched_once(stripe, account, sync, destination):
    customer, listed = account.add("customer"), account.add("price", {"product": None})
    prices, rate = [account.add_inline_price() for _ in range(3)], account.add_automatic_tax_rate()
    account.subscribe(customer, prices[0])
    for price in listed, prices[1], prices[1]:
        account.bill(customer, price, rate)
    streams = ["invoice", "subscription", "price", "product", "tax_rate"]
    stripe.clock.skip(3 * 3600)
    sync(streams)
    account.bill(customer, prices[1], rate)
    account.bill(customer, prices[2], rate)
    for seconds in 5, 8 * DAY:
        stripe.clock.skip(seconds)
        sync(streams)
        destination.assert_exact(account, *streams)
    assert retrieved(stripe, "/v1/prices") == sorted(prices)
    assert retrieved(stripe, "/v1/tax_rates") == [rate]


@on_sqlite
def test_a_stream_added_later_gets_the_rows_that_were_referred_to(stripe, account, sync,
                                                                  destination):
    account.bill(account.add("customer"), tax_rate=account.add_automatic_tax_rate())
    stripe.clock.skip(3 * 3600)
    sync(["customer", "invoice"])
    for lists_invoices in True, False:
        stripe.requests.clear()
        sync(["customer", "invoice", "tax_rate"])
        destination.assert_exact(account, "tax_rate")
        assert bool(stripe.requests_to("/v1/invoices")) == lists_invoices
        assert not stripe.requests_to("/v1/customers")


@on_sqlite
def test_line_items_come_expanded_with_their_parents(stripe, account, sync, destination):
    for each in account.seed("checkout_session", 3):
        account.seed("checkout_session_line_item", 2, {"taxes": [], "discounts": []}, parent=each)
    sync(["checkout_session_line_item"])
    destination.assert_exact(account, "checkout_session_line_item")
    assert not retrieved(stripe, "/v1/checkout/sessions")


def test_discounts_come_with_their_coupons(stripe, account, sync, destination):
    def assert_exact():
        stored = {row["id"]: row for row in destination.rows("discount")}
        assert all(row.pop("coupon") == row["source"]["coupon"]["id"] for row in stored.values())
        assert {key: row["source"]["coupon"]["percent_off"] for key, row in stored.items()} == {
            row["id"]: 12.5 for row in account.truth("discount")}

    coupon, customer = account.add("coupon", {"percent_off": 12.5}), account.add("customer")
    subscription = account.add("subscription", {"customer": customer})
    owners = {"customer": customer, "subscription": subscription,
              "subscription_item": account.add("subscription_item", parent=subscription),
              "invoice": account.add("invoice"), "invoiceitem": account.add("invoiceitem")}
    first = {name: account.add_discount(name, owner, coupon) for name, owner in owners.items()}
    run = sync(["discount"])
    assert status_of(run, "discount")["status"] == "completed"
    assert_exact()
    assert destination.value("SELECT count(*) FROM @discount WHERE coupon = ?", coupon) == 5

    stripe.clock.skip(5)
    for name, owner in owners.items():
        account.remove_discount(name, owner, first[name])
        account.redeem(name, owner, coupon)
    stripe.clock.skip(5)
    sync(["discount"])
    assert_exact()
    sync.start_with(sync.config(["discount"]), command="verify").wait(expect=0)


@on_sqlite
def test_the_balance_is_kept_for_each_day(stripe, account, sync, destination):
    balances = []
    for _ in range(3):
        account.receive_funds(DAY + 3600)
        sync(["balance"])
        balances.append(account.balance()["available"])
        stripe.clock.skip(DAY)
    rows = sorted(destination.rows("balance"), key=lambda row: row["id"])
    assert [row["available"] for row in rows] == balances
    stripe.clock.skip(8 * DAY)
    sync(["balance"])
    sync.start_with(sync.config(["balance"]), command="verify").wait(expect=0)
    assert destination.count("balance") == 4


@on_sqlite
def test_a_retired_stream_says_what_to_use(stripe, account, sync, destination):
    account.add("subscription_item", parent=account.add("subscription"))
    streams = ["subscription", "usage_record_summary"]
    status = status_of(sync(streams, expect=1), "usage_record_summary")
    assert status["status"] == "errored" and "removed" in status["message"]
    destination.assert_exact(account, "subscription")
    check = sync.start_with(sync.config(streams), command="check").wait(expect=1)
    assert "billing_meter" in check.stdout + check.stderr
    assert not [each for each in stripe.requests if "usage_record" in each.path]


@on_sqlite
def test_an_upgrade_finds_the_new_rows_and_reloads_no_other_stream(stripe, account, sync,
                                                                   destination):
    customer, now = account.add("customer"), stripe.clock.now()
    account.add("payment_method", {"customer": customer})
    account.seed("tax_rate", 2, {"active": False})
    account.bill(customer, tax_rate=account.add_automatic_tax_rate())
    account.seed("balance_transaction", 350, end=now - 20 * DAY)
    account.add("balance_transaction", {"status": "pending", "available_on": now + DAY},
                at=now - 9 * DAY)
    account.add("payout")
    streams = ["balance_transaction", "invoice", "payment_method", "payout", "tax_rate"]
    stripe.clock.skip(3 * 3600)
    sync(streams)
    # Leave what 0.1.0 would have stored.
    destination.query("DELETE FROM @_checkpoints WHERE key IN "
                      "('payment_method.by_customer', 'tax_rate.archived')")
    destination.query("UPDATE @_checkpoints SET state = json_remove(state, '$.followed', "
                      "'$.timers') WHERE key = '@global'")
    destination.query("UPDATE @_checkpoints SET state = json_set(state, '$.pending_from', ?, "
                      "'$.pending_due', ?) WHERE key = 'balance_transaction'",
                      now - 9 * DAY, now + DAY)
    account.add("payment_method", {"customer": customer})
    account.add("tax_rate", {"active": False})
    account.add("invoice", {"default_tax_rates": [account.add_automatic_tax_rate()]})

    stripe.requests.clear()
    stripe.clock.skip(DAY)
    sync(streams)
    destination.assert_exact(account, *streams)
    assert not stripe.requests_to("/v1/payouts")
    assert all("created[gte]" in each.query
               for each in stripe.requests_to("/v1/balance_transactions"))
