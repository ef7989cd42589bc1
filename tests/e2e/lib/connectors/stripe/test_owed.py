"""Work that Stripe refuses stays owed, holds synced_through back, and costs nothing else."""

from datetime import datetime

from fakes.stripe import CONNECT, DAY, EVENTS, Refusal
from harness import eventually
from harness.marks import on_sqlite

pytestmark = on_sqlite


def progress(done):
    return done.eof["run_progress"]


def seconds(text):
    return datetime.fromisoformat(text).timestamp() if text else 0


def test_a_refused_fetch_is_named_holds_the_stream_back_and_is_made_later(stripe, account, sync,
                                                                          destination):
    customers, charges = account.seed("customer", 5), account.seed("charge", 5)
    sync(["customer", "charge"])
    stripe.clock.skip(600)
    changed_at = account.update("customer", customers[0], {"name": "new"})["created"]
    account.update("charge", charges[0], {"description": "new"})
    stripe.clock.skip(600)
    with stripe.refuse("/v1/customers"):
        report = progress(sync(["customer", "charge"], expect=1))
    destination.assert_exact(account, "charge")
    assert [line["what"] for line in report["owed"]] == [customers[0]]
    assert seconds(report["streams"]["customer"]["synced_through"]) < changed_at
    assert seconds(report["source"]["synced_through"]) < changed_at
    assert seconds(report["streams"]["charge"]["synced_through"]) > changed_at

    stripe.clock.skip(3600)  # the event is out of the poll's reach by now
    report = progress(sync(["customer", "charge"]))
    destination.assert_exact(account, "customer")
    assert report["owed"] == [] and seconds(report["source"]["synced_through"]) > changed_at


def test_a_second_of_refusals_keeps_the_pages_that_were_read(stripe, account, sync, destination):
    account.seed("customer", 1500)

    def begin_outage(request):
        if len(stripe.requests_to("/v1/customers")) == 12:
            stripe.refuse("/v1/customers", seconds=1)

    stripe.before = begin_outage
    sync(["customer"], max_segments_per_stream=1)
    destination.assert_exact(account, "customer")
    assert len(stripe.requests_to("/v1/customers")) < 22


def test_a_refused_poll_leads_to_no_new_listing(stripe, account, sync, destination):
    customers = account.seed("customer", 500)
    sync(["customer"])
    stripe.clock.skip(600)
    account.update("customer", customers[0], {"name": "new"})
    stripe.requests.clear()
    stripe.refuse("/v1/events", seconds=1)
    sync(["customer"])
    destination.assert_exact(account, "customer")
    assert len(stripe.requests_to("/v1/customers")) <= 1


def test_one_object_that_stripe_cannot_render_costs_only_itself(stripe, account, sync,
                                                                destination):
    invoices = account.seed("invoice", 250)
    stripe.unrenderable.add(invoices[120])
    run = sync.start(["invoice"])
    eventually(lambda: "invoice" in destination.tables() and destination.count("invoice") == 249)
    assert run.returncode is None
    stripe.unrenderable.clear()
    run.wait(0)
    destination.assert_exact(account, "invoice")


def test_a_page_that_is_too_heavy_is_asked_for_in_parts(stripe, account, sync, destination):
    account.seed("invoice", 120)

    def refuse_large_pages(request):
        if request.path == "/v1/invoices" and int(request.query["limit"]) > 25:
            raise Refusal(500, "The request took too long.", type="api_error")

    stripe.before = refuse_large_pages
    sync(["invoice"])
    destination.assert_exact(account, "invoice")


def test_one_refused_parent_costs_only_its_children(stripe, account, sync, destination):
    customers = account.seed("customer", 30)
    for customer in customers:
        account.add("customer_balance_transaction", parent=customer)
    with stripe.refuse_parent(customers[-1]):
        done = sync(["customer_balance_transaction"], expect=1)
    assert destination.count("customer_balance_transaction") == 29
    assert customers[-1] in done.stderr
    sync(["customer_balance_transaction"])
    destination.assert_exact(account, "customer_balance_transaction")


def test_a_listing_that_left_a_fetch_owed_is_not_a_full_one(stripe, account, sync):
    def listed_at(expect):
        return progress(sync(["invoice"], expect=expect))["streams"]["invoice"]["listed_at"]

    invoices = account.seed("invoice", 3)
    assert listed_at(0)
    account.delete("invoice", invoices[0], event=None)
    stripe.clock.skip(8 * DAY)
    with stripe.refuse("/v1/invoices/", status=403):
        assert listed_at(1) is None
    assert listed_at(0)


def test_no_listing_is_a_full_one_while_connected_accounts_cannot_be_found(stripe, sync):
    sync(["customer"], connected_accounts="all")
    joined_at = stripe.clock.now()
    stripe.connect("acct_new").add("customer")
    stripe.clock.skip(8 * DAY)
    stripe.withdraw("account")
    report = progress(sync(["customer"], connected_accounts="all", expect=1))
    assert seconds(report["streams"]["customer"]["listed_at"]) <= joined_at


def test_a_whole_run_after_a_bounded_one_looks_at_every_stream(stripe, account, sync, destination):
    coupon = account.add("coupon")
    account.seed("customer", 900)
    stripe.withdraw(EVENTS)
    bounded = sync(["coupon", "customer"], "--state-limit", "6", max_segments_per_stream=1)
    assert bounded.eof["has_more"] and progress(bounded)["streams"]["coupon"]["listed_at"]
    account.update("coupon", coupon, {"name": "new"})
    stripe.clock.skip(10)
    sync(["coupon", "customer"])
    destination.assert_exact(account, "coupon", "customer")


def test_a_product_that_is_off_in_new_words_is_skipped(stripe, account, sync, destination):
    account.seed("customer", 3)
    streams = progress(sync())["streams"]
    assert {streams[name]["status"] for name in ("climate_order", "billing_alert")} == {"skipped"}
    destination.assert_exact(account, "customer")


def test_a_default_stream_that_has_loaded_is_never_skipped(stripe, account, sync, destination):
    account.seed("charge", 3)
    sync()
    stripe.clock.skip(8 * DAY)
    stripe.withdraw("charge")
    for _ in range(2):
        assert progress(sync(expect=1))["streams"]["charge"]["status"] == "errored"
    stripe.grant("charge")
    sync()
    destination.assert_exact(account, "charge")


def test_without_events_a_run_lists_again_and_warns(stripe, account, sync, destination):
    customers = account.seed("customer", 450)
    sync(["customer"])
    stripe.clock.skip(600)
    stripe.withdraw(EVENTS)
    account.update("customer", customers[0], {"name": "new"})
    stripe.clock.skip(600)
    report = progress(sync(["customer"]))
    destination.assert_exact(account, "customer")
    assert report["source"]["warning"]["code"] == "events_refused"


def test_a_key_without_connect_permissions_fails_until_it_has_them(stripe, sync, destination):
    seller = stripe.connect("acct_seller")
    seller.seed("charge", 5)
    stripe.withdraw(CONNECT)
    done = sync(["charge"], connected_accounts="all", expect=1)
    assert "acct_seller" in done.stderr and "Connect" in done.stderr
    assert progress(done)["source"]["synced_through"] is None
    stripe.grant(CONNECT)
    sync(["charge"], connected_accounts="all")
    destination.assert_exact(seller, "charge")


def test_a_key_that_has_lost_every_connected_account_fails(stripe, sync):
    for name in ("acct_a", "acct_b"):
        stripe.connect(name).seed("charge", 2)
    sync(["charge"], connected_accounts="all")
    stripe.disconnect("acct_a")
    sync(["charge"], connected_accounts="all")
    stripe.disconnect("acct_b")
    sync(["charge"], connected_accounts="all", expect=1)


def test_a_default_stream_that_the_key_reads_only_on_the_platform_fails(stripe, sync, destination):
    seller = stripe.connect("acct_seller")
    seller.seed("charge", 2)
    stripe.withdraw("product")
    stripe.withdraw("charge", for_connected=True)
    progress = sync(connected_accounts="all", expect=1).eof["run_progress"]
    assert [line["stream"] for line in progress["owed"]] == ["charge"]
    assert progress["streams"]["charge"]["synced_through"] is None
    stripe.grant("charge")
    sync(connected_accounts="all")
    destination.assert_exact(seller, "charge")
