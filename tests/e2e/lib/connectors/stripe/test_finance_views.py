"""The views of MRR, the balance and payouts. Each expected figure is worked out by hand."""

import json
from datetime import datetime
from zoneinfo import ZoneInfo

from fakes.stripe import DAY, KINDS
from fakes.stripe.business import seed_sample_business
from harness.billing import Billing, figures, tiers, with_views
from harness.marks import on_sqlite

BOTH = "SELECT mrr FROM @v_mrr UNION ALL SELECT mrr FROM @v_mrr_by_month"
TERMS = []
STEPS = tiers((5, 1000, 300), (10, 800, 200), (None, 500, None))


def term(mrr):
    """A case, which is billed in a made-up currency of its own, with two decimals."""
    return lambda make: TERMS.append((make, mrr))


@term(10 + 20)
def statuses(b):
    for status, amount in {"active": 1000, "past_due": 2000, "trialing": 1, "unpaid": 2,
                           "canceled": 4, "paused": 8, "incomplete": 16,
                           "incomplete_expired": 32}.items():
        b.subscribe(b.price(amount), status=status)


@term(10 + 10)
def still_active(b):
    b.subscribe(b.price(1000), cancel_at_period_end=True)
    b.subscribe(b.price(1000), pause_collection={"behavior": "keep_as_draft"})


@term(10)
def metered_price_and_item_on_trial(b):
    trial = b.price(70)
    subscription = b.subscribe(b.price(1000), (b.price(7, usage="metered"), None), trial)
    b.account.update("subscription_item", b.item_of(subscription, trial),
                     {"current_trial": {"trial_offer": "to_1"}}, event=None)


@term(3 * 10 + 3 * 10 + 0)
def quantities(b):
    price = b.price(1000)
    for quantity in 3, 3, 0:
        b.subscribe((price, quantity))


@term(120 / 12 + 240 / 24 + 90 / 3 + 3 * 52 / 12 + 6 * 26 / 12 + 12 * 365 / 12 + 12 * 73 / 12)
def intervals(b):
    for terms in ((12000, "year"), (24000, "year", 2), (9000, "month", 3), (300, "week"),
                  (600, "week", 2), (1200, "day"), (1200, "day", 5)):
        b.subscribe(b.price(*terms))


@term(10)
def thirds_are_rounded_once(b):
    for _ in range(3):
        b.subscribe(b.price(1000, "month", 3))


@term(1.25)
def decimal_amount(b):
    b.subscribe((b.price("0.125"), 1000))


@term(3 + (3 + 50) + (53 + 2 + 8) + (53 + 42 + 10))
def graduated(b):
    price = b.price(None, tiers_mode="graduated", tiers=STEPS)
    for quantity in 0, 5, 6, 12:
        b.subscribe((price, quantity))


@term(3 + (3 + 50) + (2 + 48) + 60)
def volume(b):
    price = b.price(None, tiers_mode="volume", tiers=STEPS)
    for quantity in 0, 5, 6, 12:
        b.subscribe((price, quantity))


@term(2 * 5 + 1 * 5 + 1 * 7)
def packs(b):
    up = b.price(500, transform_quantity={"divide_by": 10, "round": "up"})
    b.subscribe((up, 11))
    b.subscribe((up, 10))
    b.subscribe((b.price(700, transform_quantity={"divide_by": 10, "round": "down"}), 19))


@term(2 * 9 + 63)
def other_currency(b):
    b.subscribe((b.price(1000, currency="usd", currency_options={
        b.currency: {"unit_amount": 900, "unit_amount_decimal": "900"}}), 2))
    b.subscribe((b.price(None, currency="usd", tiers_mode="graduated", tiers=tiers((None, 1, 1)),
                         currency_options={b.currency: {"tiers": STEPS}}), 6))


@term(sum(range(1, 14)))
def more_items_than_are_embedded(b):
    b.subscribe(*(b.price(100 * number) for number in range(1, 14)))


@term(75.5 + 80 + 100 + 100)
def durations(b):
    now = b.account.clock.now()
    for terms in ({"percent": 24.5}, {"percent": 20, "end": now + 30 * DAY},
                  {"percent": 20, "end": now - DAY}, {"percent": 20, "duration": "once"}):
        b.discount("subscription", b.subscribe(b.price(10000)), **terms)


@term((60 + 40 - 10) + (1200 - 120) / 12 + 0)
def amount_off_each_invoice(b):
    b.discount("subscription", b.subscribe(b.price(6000), b.price(4000)), amount=1000)
    b.discount("subscription", b.subscribe(b.price(120000, "year")), amount=12000)
    b.discount("subscription", b.subscribe(b.price(500)), amount=1000)


@term((100 * 0.5 - 10) + (100 - 10) * 0.5)
def order_of_discounts(b):
    for stack in ({"percent": 50}, {"amount": 1000}), ({"amount": 1000}, {"percent": 50}):
        subscription = b.subscribe(b.price(10000))
        for terms in stack:
            b.discount("subscription", subscription, **terms)


@term(((60 - 20) + 40) * 0.5 + (0 + 40))
def item_discounts_come_first(b):
    price = b.price(6000)
    first, second = (b.subscribe(price, b.price(4000)) for _ in range(2))
    b.discount("subscription", first, percent=50)
    b.discount("subscription_item", b.item_of(first, price), amount=2000)
    b.discount("subscription_item", b.item_of(second, price), amount=9000)


@term(90 + (50 - 5) + 70)
def customer_discount(b):
    customer = b.customer_of(b.subscribe(b.price(10000)))
    b.discount("customer", customer, percent=10)
    b.subscribe(b.price(5000), customer=customer)
    b.discount("subscription", b.subscribe(b.price(10000), customer=customer), percent=30)


@term(100)
def invoice_discount(b):
    customer = b.customer_of(b.subscribe(b.price(10000)))
    b.discount("invoice", b.account.add("invoice", {"customer": customer}), percent=50)


@term(0 + (40 - 10))
def discount_for_one_product(b):
    subscription = b.subscribe(b.price(6000, product="prod_free"), b.price(4000))
    b.discount("subscription", subscription, percent=100, applies_to={"products": ["prod_free"]})
    b.discount("subscription", subscription, amount=1000)


@term(100 - 7)
def amount_off_in_other_currency(b):
    b.discount("subscription", b.subscribe(b.price(10000)), amount=1000, currency="usd",
               currency_options={b.currency: {"amount_off": 700}})


@term(100 + 100 + 120 + (120 * 0.5 - 12) / 1.2 + 100)
def tax_that_a_price_includes(b):
    def rate(percentage, inclusive=True):
        return b.account.add("tax_rate", {"percentage": percentage, "inclusive": inclusive})

    price, vat = b.price(12000), rate(20)
    for rates in [vat], [rate(12.5), rate(7.5), rate(9, False)], [rate(20, False)]:
        b.subscribe(price, default_tax_rates=rates)
    discounted = b.subscribe(price, default_tax_rates=[vat])
    b.discount("subscription", discounted, percent=50)
    b.discount("subscription", discounted, amount=1200)
    reduced = b.price(10500)
    item = b.item_of(b.subscribe(reduced, default_tax_rates=[vat]), reduced)
    b.account.update("subscription_item", item, {"tax_rates": [rate(5)]}, event=None)


def test_each_term_of_mrr(sync, account, destination):
    for make, _ in TERMS:
        make(Billing(account, make.__name__))
    for currency in "jpy", "kwd":
        billing = Billing(account, currency)
        billing.subscribe(billing.price(1250))
    sync.start_with(with_views(sync, ["subscription"])).wait(0)
    wanted = {"jpy": 1250, "kwd": 1.25, **{make.__name__: mrr for make, mrr in TERMS}}

    for view in "v_mrr", "v_mrr_by_month":
        found = figures(destination, f"SELECT currency, coalesce(lacking, ''), mrr FROM @{view}")
        assert {row[0]: row[1] or row[2] for row in found} == wanted, view


def test_a_deleted_price_or_coupon_still_counts(sync, account, destination):
    billing = Billing(account)
    billing.discount("subscription", billing.subscribe(billing.price(1000)), percent=10)
    sync.start_with(with_views(sync, ["subscription"])).wait(0)
    # Terms cannot be edited, so people delete a plan or a coupon and use its id again.
    for table, terms in ("price", {"unit_amount_decimal": "70"}), ("coupon", {"percent_off": 50}):
        [row] = destination.rows(table)
        row.update(terms, created=row["created"] + 1)
        destination.query(f"UPDATE @{table} SET _raw_data = ?", json.dumps(row))
        if destination.kind == "postgres":
            destination.query(f"UPDATE @{table} SET created = created + 1")
    assert figures(destination, BOTH) == [(9,), (9,)]

    for table in "price", "coupon":
        destination.query(f"DELETE FROM @{table}")
    assert figures(destination, BOTH) == [(9,), (9,)]


def test_discounts_in_an_api_version_before_clover(sync, account, destination, monkeypatch):
    """A discount then had a `coupon`, and Stripe refuses to expand a `source` that is not there."""
    billing = Billing(account)
    subscription = billing.subscribe(billing.price(1000))
    coupon = billing.discount("subscription", subscription, percent=10)
    account.update("discount", account.ids("discount")[0], {"source": None, "coupon": coupon},
                   event=None)
    monkeypatch.setitem(KINDS["discount"].columns, "coupon", "ref")
    monkeypatch.delitem(KINDS["discount"].columns, "source")
    config = with_views(sync, ["subscription"])
    config["source"]["stripe"]["api_version"] = "2025-03-31.basil"
    sync.start_with(config).wait(0)
    destination.query("DELETE FROM @coupon")

    assert figures(destination, BOTH) == [(9,), (9,)]


def test_an_unknown_amount_gives_no_figure(sync, account, destination):
    euros, pounds = Billing(account, "eur"), Billing(account, "gbp")
    euros.subscribe(euros.price(1000))
    euros.subscribe(euros.price(1000, id="price_1", currency="usd"))
    pounds.discount("subscription", pounds.subscribe(pounds.price(1000)), amount=5, currency="usd")
    sync.start_with(with_views(sync, ["subscription"])).wait(0)

    assert figures(destination, "SELECT mrr, lacking FROM @v_mrr ORDER BY currency") == [
        (None, "price_1 has no amount in eur"),
        (None, f"{account.ids('discount')[0]} has no terms in gbp")]


def test_a_report_says_what_it_lacks(sync, stripe, account, destination):
    def run(*streams):
        process = sync.start_with({**with_views(sync, streams), "id": "books"}).wait(0)
        return figures(destination, "SELECT mrr, lacking FROM @v_mrr"), process.stdout

    billing = Billing(account)
    billing.subscribe(billing.price(1000))

    stripe.withdraw("coupon")
    rows, log = run("subscription", {"name": "discount", "enabled": False})
    assert rows == [(None, "discount is not synced")] and "discount is not synced" in log
    assert run("subscription")[0] == [(None, "coupon is skipped")]
    stripe.grant("coupon")
    assert run("subscription", "coupon")[0] == [(10, None)]
    for options, lack in (({"exclude_fields": ["tiers.up_to"]}, "price leaves out tiers.up_to"),
                          ({"backfill_limit": 5}, "price has a backfill_limit"),
                          ({"time_range": {"gte": 5}}, "price has a time_range"),
                          ({"enabled": False}, "price is not synced")):
        assert run("subscription", {"name": "price", **options})[0] == [(None, lack)]
    assert run({"name": "subscription", "history": False})[0] == [(10, None)]
    assert figures(destination, "SELECT mrr, lacking FROM @v_mrr_by_month") == [
        (None, "subscription has history or views off")]


@on_sqlite
def test_no_figure_while_a_stream_loads(sync, account, destination):
    billing = Billing(account)
    billing.subscribe(billing.price(1000))
    account.seed("balance_transaction", 2000, {"net": 100})
    config = with_views(sync, ["balance_transaction"], batch_size=100)
    config["source"]["stripe"]["rate_limit"] = 20
    sync.start_with(config, "--state-limit", "2").wait(0)

    assert 0 < destination.count("balance_transaction") < 2000
    assert figures(destination, "SELECT available, lacking FROM @v_balance") == [
        (None, "balance_transaction is still loading")]


def test_mrr_by_month(sync, account, destination):
    """Each step is at noon on the 15th, but for one in the first hour of a month in Auckland."""
    zone, year = ZoneInfo("Pacific/Auckland"), datetime.now().year + 1
    billing = Billing(account, announce=True)
    config = with_views(sync, ["subscription"], time_zone=zone.key)

    def second(month, day=15, hour=12):
        return int(datetime(year, month, day, hour, tzinfo=zone).timestamp())

    def go_to(*when):
        account.clock.skip(second(*when) - account.clock.now())

    def run():
        account.clock.skip(120)
        sync.start_with(config).wait(0)

    go_to(1)
    seat = billing.price(1000)
    growing, leaving = billing.subscribe(seat), billing.subscribe(billing.price(50000))
    trying = billing.subscribe(billing.price(700), status="trialing")
    run()
    go_to(2, 1, 0)
    account.update("subscription_item", billing.item_of(growing, seat), {"quantity": 3})
    run()
    go_to(2)
    account.update("subscription", trying, {"status": "active"})
    billing.discount("customer", billing.customer_of(leaving), percent=10, end=second(4))
    run()
    go_to(3)
    account.cancel_subscription(billing.subscribe(billing.price(999)))
    run()
    go_to(5)
    account.cancel_subscription(leaving)
    run()

    assert figures(destination, "SELECT month, mrr FROM @v_mrr_by_month ORDER BY month") == [
        (f"{year}-01-01", 10 + 500), (f"{year}-02-01", 30 + 450 + 7),
        (f"{year}-03-01", 30 + 450 + 7), (f"{year}-04-01", 30 + 500 + 7), (f"{year}-05-01", 30 + 7)]
    assert figures(destination, "SELECT mrr FROM @v_mrr") == [(37,)]


def test_renewals_do_not_hide_a_pause_or_a_change_that_was_undone(sync, account, destination):
    billing, config = Billing(account, announce=True), with_views(sync, ["subscription"])
    seat = billing.price(1000)
    subscription = billing.subscribe(seat)
    months = [("active", 1), ("active", 1), ("unpaid", 1), ("active", 2), ("active", 1)]
    for month, (status, quantity) in enumerate(months, 1):
        second = int(datetime(datetime.now().year + 1, month, 15).timestamp())
        account.clock.skip(second - account.clock.now())
        account.update("subscription", subscription,
                       {"status": status, "latest_invoice": f"in_{month}"})
        account.update("subscription_item", billing.item_of(subscription, seat),
                       {"quantity": quantity, "current_period_start": second})
        account.clock.skip(120)
        sync.start_with(config).wait(0)

    assert figures(destination, "SELECT mrr FROM @v_mrr_by_month ORDER BY month") == [
        (10,), (10,), (0,), (20,), (10,)]


def test_a_month_that_ends_between_two_runs(sync, account, destination):
    """A replaced item does not count twice, nor a trial that was over when syncd first saw it."""
    def go_to(month, day):
        second = int(datetime(datetime.now().year + 1, month, day).timestamp())
        account.clock.skip(second - account.clock.now())

    billing, config = Billing(account, announce=True), with_views(sync, ["subscription"])
    go_to(1, 20)
    small = billing.price(1000)
    upgraded = billing.subscribe(small)
    sync.start_with(config).wait(0)
    go_to(1, 28)
    account.delete("subscription_item", billing.item_of(upgraded, small))
    account.create("subscription_item", {"price": billing.price(3000), "quantity": 1},
                   parent=upgraded)
    billing.subscribe(billing.price(200))
    billing.subscribe(billing.price(50000), trial_end=account.clock.now() + 7 * DAY)
    go_to(2, 6)
    sync.start_with(config).wait(0)

    assert figures(destination, "SELECT mrr FROM @v_mrr_by_month ORDER BY month") == [
        (10 + 2,), (30 + 2 + 500,)]


def test_months_before_history_began_are_not_shown(sync, account, destination):
    billing = Billing(account, announce=True)
    billing.subscribe(billing.price(1000))
    leaving = billing.subscribe(billing.price(500))
    for _ in range(3):
        sync(["subscription", "subscription_item"])
        account.clock.skip(25 * DAY)
    account.cancel_subscription(leaving)
    sync(["subscription", "subscription_item"])
    sync.start_with(with_views(sync, ["subscription"])).wait(0)

    assert figures(destination, "SELECT mrr FROM @v_mrr_by_month") == [(10,)]


def test_the_balance_and_payouts_agree_with_stripe(sync, account, destination):
    def assert_balance():
        sync.start_with(with_views(sync, ["balance_transaction", "payout"])).wait(0)
        theirs = account.balance()
        assert figures(destination, "SELECT currency, available, pending FROM @v_balance "
                                    "ORDER BY 1") == [
            (available["currency"], available["amount"] / 100, pending["amount"] / 100)
            for available, pending in zip(theirs["available"], theirs["pending"])]

    seed_sample_business(account)
    manual = account.add("payout", {"automatic": False, "amount": 1234})
    account.receive_funds(600)
    assert_balance()
    account.clock.skip(3 * DAY)
    assert_balance()

    assert dict(figures(destination, "SELECT payout_id, round(sum(net), 2) "
                                     "FROM @v_payout_transactions GROUP BY 1")) == {
        each["id"]: each["amount"] / 100 for each in account.truth("payout")}
    assert figures(destination, "SELECT payout_id FROM @v_payout_transactions "
                                "WHERE id IS NULL OR lacking IS NOT NULL") == [(manual,)]
