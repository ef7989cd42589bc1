"""Changes made during and after a first load reach the copy on the next `syncd sync`."""

from fakes.stripe import DAY
from harness.marks import on_sqlite


def test_creates_updates_and_deletes(account, sync, destination):
    customers, products = account.seed("customer", 5), account.seed("product", 5)
    subscription, method = account.add("subscription"), account.add("payment_method")
    streams = ["customer", "product", "subscription", "payment_method"]
    sync(streams)

    account.create("customer")
    account.update("customer", customers[0], {"name": "Renamed", "email": None})
    account.delete("customer", customers[1])
    account.delete("product", products[0])
    account.cancel_subscription(subscription)
    account.detach_payment_method(method)
    sync(streams)
    destination.assert_exact(account, *streams)
    assert destination.value("SELECT status FROM @subscription") == "canceled"


def test_children_follow_their_parents_events(account, sync, destination):
    grown, shrunk, deleted = account.seed("invoice", 3)
    lines = {each: account.seed("line_item", 12, parent=each) for each in (grown, shrunk, deleted)}
    sync(["invoice", "line_item"])

    account.create("line_item", parent=grown)
    account.delete("line_item", lines[shrunk][-1])
    account.delete("invoice", deleted)
    sync(["invoice", "line_item"])
    destination.assert_exact(account, "invoice", "line_item")


def test_changes_during_a_long_load(stripe, account, sync, destination):
    account.seed("customer", 800)

    def change_what_was_just_read(request, response):
        if request.path == "/v1/customers":
            with account.lock:
                read = [each for each in account.ids("customer") if each.encode() in response.body]
                for customer in read[1:2]:
                    account.update("customer", customer, {"name": "Changed behind the page"})
                for customer in read[2:3]:
                    account.delete("customer", customer)
                account.create("customer")
                stripe.clock.skip(300)  # beyond the overlap of two polls

    stripe.after = change_what_was_just_read
    sync(["customer"])
    stripe.after = lambda request, response: None
    sync(["customer"])
    destination.assert_exact(account, "customer")


@on_sqlite
def test_more_events_than_fit_a_page(account, sync, destination):
    customers = account.seed("customer", 130)
    sync(["customer"])
    for turn in range(2):
        account.clock.skip(100)
        for customer in customers:
            account.update("customer", customer, {"name": f"Turn {turn}"})
    sync(["customer"])
    destination.assert_exact(account, "customer")


@on_sqlite
def test_changes_that_share_a_second(account, sync, destination):
    customers = account.seed("customer", 8)
    sync(["customer"])
    account.clock.freeze()
    for customer in customers:
        for name in ("First", "Second", "Third"):
            account.update("customer", customer, {"name": name})
    account.clock.skip(5)
    sync(["customer"])
    destination.assert_exact(account, "customer")


@on_sqlite
def test_an_event_that_shows_late(account, sync, destination):
    late, prompt = account.seed("customer", 2)
    sync(["customer"])
    account.update("customer", late, {"name": "Late"}, lag=40)
    account.clock.skip(10)
    account.update("customer", prompt, {"name": "Prompt"})
    sync(["customer"])
    account.clock.skip(DAY)
    sync(["customer"])
    destination.assert_exact(account, "customer")


@on_sqlite
def test_payloads_that_lack_something_are_fetched(account, sync, destination):
    price, coupon = account.add("price"), account.add("coupon", {"id": "50% off/all"})
    sync(["price", "coupon"])
    account.update("price", price, {"nickname": "Keeps its tiers"})
    account.api_version = "2020-08-27"
    account.update("coupon", coupon, {"name": "Keeps its shape"})
    sync(["price", "coupon"])
    destination.assert_exact(account, "price", "coupon")


@on_sqlite
def test_events_about_no_stored_row(account, sync, destination):
    invoice = account.add("invoice")
    sync(["invoice"])
    account.emit("invoice.upcoming", {**account.get("invoice", invoice), "id": "upcoming_in_1"})
    account.emit("balance.available", {"object": "balance"})
    account.emit("novelty.created", {"object": "novelty", "id": "nov_1"})
    account.create("customer")
    sync(["invoice"])
    destination.assert_exact(account, "invoice")
    assert "customer" not in destination.tables()
