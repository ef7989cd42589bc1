"""Changes with no event of their own: announced on another object, or made by the clock."""

import pytest
from fakes.stripe import API_VERSION, DAY
from harness.marks import ideal_account, on_sqlite
from harness.sync import Sync


@pytest.fixture
def follow(stripe, account, sync, destination):
    """Syncs once `seconds` have passed, and checks the copy. Leaves that run's requests."""
    def run(streams, seconds=5):
        stripe.clock.skip(seconds)
        stripe.requests.clear()
        sync(streams)
        destination.assert_exact(account, *streams)

    return run


@on_sqlite
def test_a_dispute_or_a_failed_refund_changes_its_charge(stripe, account, follow):
    charges = account.seed("charge", 350, {"disputed": False})
    refund = account.refund(charges[200])
    follow(["charge"])
    stripe.clock.skip(5)
    account.dispute(charges[0])
    account.fail_refund(refund)
    follow(["charge"])
    assert len(stripe.requests) <= 5


@pytest.mark.parametrize("streams", [["invoiceitem"], ["invoice", "line_item", "invoiceitem"]])
@on_sqlite
def test_an_invoice_takes_in_more_items_than_its_event_shows(stripe, account, follow, streams):
    customer = account.add("customer")
    account.seed("invoiceitem", 350)
    account.seed("invoiceitem", 14, {"customer": customer, "invoice": None},
                 end=stripe.clock.now() - 40 * DAY)
    follow(streams)
    stripe.clock.skip(5)
    account.invoice_pending_items(customer)
    follow(streams)


@on_sqlite
def test_a_deleted_draft_frees_more_items_than_its_event_shows(stripe, account, follow):
    customer = account.add("customer")
    account.seed("invoiceitem", 350)
    items = account.seed("invoiceitem", 14, {"customer": customer, "invoice": None},
                         end=stripe.clock.now() - 40 * DAY)
    draft = account.invoice_pending_items(customer)
    follow(["invoiceitem"], 3 * 3600)
    stripe.clock.skip(5)
    for each in items:
        account.update("invoiceitem", each, {"invoice": None}, event=None)
    account.delete("invoice", draft)
    follow(["invoiceitem"])


@on_sqlite
def test_a_draft_follows_its_customers_details_within_a_day(account, follow):
    draft = account.add("invoice", {"status": "draft"})
    follow(["invoice"])
    account.update("invoice", draft, {"customer_email": "new@example.com"}, event=None)
    follow(["invoice"], DAY + 60)


@on_sqlite
def test_a_transfer_gives_its_charge_a_group(stripe, account, follow):
    charge = account.add("charge")
    follow(["charge"])
    stripe.clock.skip(5)
    account.update("charge", charge, {"transfer_group": "group_pi_1"}, event=None)
    account.create("transfer", {"source_transaction": charge, "transfer_group": "group_pi_1"})
    follow(["charge"])


@pytest.mark.parametrize("kind", ["credit", "debit"])
@ideal_account
@on_sqlite
def test_a_treasury_reversal_costs_one_request(stripe, account, follow, kind):
    stream, owner = f"treasury_received_{kind}", account.add("treasury_financial_account")
    received = account.seed(stream, 3, parent=owner)[0]
    follow([stream])
    stripe.clock.skip(5)
    reversal = account.create(f"treasury_{kind}_reversal", {f"received_{kind}": received},
                              parent=owner)
    account.update(stream, received, {"linked_flows": {f"{kind}_reversal": reversal}}, event=None)
    follow([stream])
    assert stripe.requests_to(f"/v1/treasury/received_{kind}s/{received}")


@on_sqlite
def test_a_change_reaches_the_rows_that_the_object_is_expanded_into(stripe, account, sync,
                                                                    destination):
    customer, other = account.seed("customer", 2)
    charge = account.add("charge", {"customer": customer, "disputed": False})
    untouched = account.add("charge", {"customer": other})
    intent = account.add("payment_intent", {"latest_charge": charge})
    streams = [{"name": "charge", "expand": ["customer"]},
               {"name": "payment_intent", "expand": ["latest_charge.customer"]},
               {"name": "customer", "expand": ["tax_ids"]}]
    sync(streams)
    for change in (lambda: account.update("customer", customer, {"name": "Renamed"}),
                   lambda: account.dispute(charge),
                   lambda: account.create("customer_tax_id", parent=customer)):
        stripe.clock.skip(5)
        change()
        stripe.clock.skip(5)
        sync(streams)
        for stream, object_id in zip(streams, (charge, intent, customer)):
            field = stream["expand"][0].partition(".")[0]
            assert (destination.row(stream["name"], object_id)[field]
                    == account.get(stream["name"], object_id, stream["expand"])[field])
    assert not stripe.requests_to(f"/v1/charges/{untouched}")


@on_sqlite
def test_only_an_invoice_that_uses_credit_changes_its_customer(stripe, account, follow):
    plain, in_credit = account.seed("customer", 2, {"balance": -500})
    streams = ["customer", "customer_balance_transaction"]
    follow(streams)
    stripe.clock.skip(5)
    account.bill(plain)
    account.invoice_from_credit(in_credit)
    follow(streams)
    assert not stripe.requests_to(f"/v1/customers/{plain}")


@on_sqlite
def test_a_redemption_uses_up_a_coupon_and_its_codes(stripe, account, follow):
    coupon = account.add("coupon", {"max_redemptions": 1, "times_redeemed": 0})
    account.offer_promotion_code(coupon)
    follow(["coupon", "promotion_code"])
    stripe.clock.skip(5)
    account.redeem("customer", account.add("customer"), coupon)
    follow(["coupon", "promotion_code"])


@pytest.mark.parametrize("may_poll", [True, False])
@on_sqlite
def test_a_connected_accounts_event_changes_the_platforms_row(stripe, account, sync, destination,
                                                              may_poll):
    shop = stripe.connect("acct_1Shop")
    if not may_poll:
        stripe.withdraw("event", for_connected=True)
    account.seed("account", 350)
    stripe.clock.skip(3 * 3600)  # a sweep of the newest accounts does not reach it
    sync(["account"], connected_accounts=[shop.id])
    stripe.clock.skip(5)
    stripe.update_connected(shop.id, {"email": "new@example.com"})
    sync(["account"], connected_accounts=[shop.id])
    destination.assert_exact(account, "account")
    assert destination.count("account") == 351


@on_sqlite
def test_fields_turn_with_the_clock(stripe, account, follow):
    now = stripe.clock.now()
    streams = ["coupon", "promotion_code", "file_link", "balance_transaction", "dispute"]
    for name in "file_link", "balance_transaction":
        account.seed(name, 350, end=now - 60 * DAY)
    account.add("file_link", {"expires_at": now + 3600}, at=now - 90 * DAY)
    funds = account.add("balance_transaction", {"status": "pending", "available_on": now + 7200},
                        at=now - 90 * DAY)
    account.add("dispute", {"balance_transactions": [funds]})
    follow(streams)
    for hours in range(1, 20):  # more than a stream has timers
        account.offer_promotion_code(account.offer_coupon(hours * 3600))
    account.offer_promotion_code(account.create("coupon"), 1800)
    follow(streams)
    for hours in 1, 1, 7, 11:
        follow(streams, hours * 3600 + 60)
    follow(streams, 600)
    assert not stripe.requests_to("/v1/coupons")


@on_sqlite
def test_pending_rows_cost_nothing_until_they_are_due(stripe, account, follow):
    now = stripe.clock.now()
    account.seed("balance_transaction", 450, {"status": "pending", "available_on": now + 3 * DAY},
                 start=now - 2 * DAY, end=now - 7200)
    follow(["balance_transaction"])
    for seconds in 900, DAY:
        follow(["balance_transaction"], seconds)
        assert len(stripe.requests_to("/v1/balance_transactions")) == 1
    follow(["balance_transaction"], 2 * DAY)


@on_sqlite
def test_what_events_cover_only_in_part_is_found_within_a_day(stripe, account, follow):
    streams = ["payment_intent", "setup_intent", "quote", "terminal_reader", "file"]
    recent = {}
    for name in streams[:3]:
        account.seed(name, 350, end=stripe.clock.now() - 60 * DAY)
        recent[name] = account.add(name, at=stripe.clock.now() - 20 * DAY)
    follow(streams)
    follow(streams, 600)
    assert not stripe.requests_to("/v1/payment_intents")
    for name, object_id in recent.items():
        account.update(name, object_id, {"description": "edited"}, event=None)
    for name in streams[3:]:
        account.create(name, event=None)
    follow(streams, DAY)
    assert len(stripe.requests_to("/v1/payment_intents")) == 1


@pytest.mark.parametrize("streams", [["subscription", "subscription_item"], ["subscription_item"]])
def test_an_edit_reaches_the_rows_that_embed_the_object(stripe, account, sync, follow, streams):
    customer, rate = account.add("customer"), account.add("tax_rate")
    edited, other = account.seed("price", 2)
    account.subscribe(customer, edited)
    account.subscribe(customer, other, [rate])
    untouched = account.subscribe(customer, other)
    follow(streams, 3 * 3600)
    stripe.clock.skip(5)
    account.edit_price(edited, {"nickname": "Renamed"})
    account.update("tax_rate", rate, {"display_name": "Renamed"})
    follow(streams)
    assert not stripe.requests_to(f"/v1/subscriptions/{untouched}")
    sync.start_with(sync.config(streams), command="verify").wait(expect=0)


@on_sqlite
def test_a_search_for_copies_survives_the_end_of_a_run(stripe, account, sync, follow):
    price = account.add("price")
    account.subscribe(account.add("customer"), price)
    follow(["subscription_item"], 3 * 3600)
    stripe.clock.skip(5)
    account.edit_price(price, {"nickname": "Renamed"})
    stripe.clock.skip(3 * 3600)
    sync(["subscription_item"], "--state-limit", "1")
    follow(["subscription_item"])


@pytest.mark.parametrize("seconds_apart", [0, 2])
@ideal_account
@on_sqlite
def test_a_late_payload_does_not_bring_an_old_copy(stripe, account, sync, follow, seconds_apart):
    rate = account.add("tax_rate")
    follow(["subscription"])
    stripe.clock.skip(5)
    stripe.clock.freeze()
    account.create("subscription", {"default_tax_rates": [rate]}, lag=40)
    stripe.clock.skip(seconds_apart)
    account.update("tax_rate", rate, {"display_name": "Renamed"})
    stripe.clock.thaw()
    stripe.clock.skip(5)
    sync(["subscription"])
    follow(["subscription"], 40)


def test_a_spreadsheet_is_searched_for_copies_too(stripe, account, programs, sheets):
    customer = account.add("customer")
    edited, other = account.seed("price", 2)
    changed, _ = (account.subscribe(customer, price) for price in (edited, other))
    sync = Sync(programs, stripe, sheets)
    stripe.clock.skip(3 * 3600)
    sync(["subscription", "subscription_item"])
    stripe.clock.skip(5)
    account.edit_price(edited, {"nickname": "Renamed"})
    stripe.clock.skip(5)
    stripe.requests.clear()
    sync(["subscription", "subscription_item"])
    sheets.assert_exact(account, "subscription_item")
    assert {each.path for each in stripe.requests if "subscription" in each.path} == {
        f"/v1/subscriptions/{changed}"}


@on_sqlite
def test_rows_that_another_selection_stored_are_still_read(stripe, account, follow):
    """Each set of streams with no id has its own checkpoint, and they share the tables."""
    customer, coupon = account.add("customer"), account.add("coupon")
    few = ["customer", "promotion_code", "invoice", "line_item"]
    follow(few)
    follow([*few, "tax_rate"])
    stripe.clock.skip(100)
    account.offer_promotion_code(coupon, 3600)
    account.bill(customer, tax_rate=account.add_automatic_tax_rate())
    follow(few, 100)
    stripe.clock.skip(5)
    account.api_version = API_VERSION  # a payload is stored at once, and raises the highest stamp
    account.create("customer")
    follow([*few, "tax_rate"])
    follow([*few, "tax_rate"], 2 * 3600)
