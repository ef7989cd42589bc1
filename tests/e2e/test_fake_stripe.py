"""The fake and the harness keep the promises that the other tests rest on."""

import http.client
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from fakes.stripe import (API_KEY, API_VERSION, CONNECT, DAY, EVENTS, OLD_API_VERSION, OWN_ACCOUNT,
                          STREAMS, TEST_KEY, WEBHOOK_WRITE, WEBSOCKET, seed_every_stream)
from fakes.stripe.websocket import SESSIONS_PATH
from harness import ROOT
from fakes.stripe.api import RETIRED
from harness.marks import ideal_account

# Prints each file that the fake opens while it is imported, filled and asked for every list.
WATCHED_FAKE = """
import sys
sys.addaudithook(lambda event, arguments: event == "open" and print(arguments[0]))
from http.client import HTTPConnection
from stripe import API_KEY, STREAMS, FakeStripe, seed_every_stream
with FakeStripe() as stripe:
    seed_every_stream(stripe.account)
    connection = HTTPConnection(stripe.url.removeprefix("http://"))
    for stream in STREAMS.values():
        connection.request("GET", stream.path, headers={"Authorization": f"Bearer {API_KEY}"})
        connection.getresponse().read()
    assert not stripe.crashes, stripe.crashes[0]
"""


def get(stripe, path, query=None, key=API_KEY, acting_as=None, form=None):
    """With a `form`, it is a POST."""
    url = stripe.url + path + ("?" + urlencode(query) if query else "")
    headers = {"Authorization": f"Bearer {key}", "Stripe-Version": API_VERSION}
    headers.update({"Stripe-Account": acting_as} if acting_as else {})
    request = Request(url, form and urlencode(form).encode(), headers)
    with build_opener(ProxyHandler({})).open(request) as response:
        return json.load(response)


def refusal(stripe, *arguments, **options):
    with pytest.raises(HTTPError) as caught:
        get(stripe, *arguments, **options)
    return caught.value.code, json.load(caught.value)["error"]


def list_ids(stripe, path, query=None):
    page, ids = get(stripe, path, query), []
    while True:
        ids += [each["id"] for each in page["data"]]
        if page.get("next_page_url"):
            page = get(stripe, page["next_page_url"])
        elif page.get("has_more"):
            page = get(stripe, path, {**(query or {}), "starting_after": ids[-1]})
        else:
            return ids


def test_the_fake_reads_nothing_of_syncds(tmp_path):
    """A copy of it works away from the tree, and opens only its own files and Python's."""
    shutil.copytree(ROOT / "tests/fakes/stripe", tmp_path / "stripe")
    opened = subprocess.run([sys.executable, "-SB", "-c", WATCHED_FAKE], cwd=tmp_path, check=True,
                            env={}, text=True, stdout=subprocess.PIPE).stdout.splitlines()
    homes = tmp_path / "stripe", Path(os.__file__).parent
    assert str(tmp_path / "stripe/lists.ini") in opened
    assert [path for path in opened if not any(map(Path(path).is_relative_to, homes))] == []


def test_the_account_is_an_ordinary_one(stripe, account):
    event = account.update("customer", account.add("customer"), {"name": "Ada"})
    assert (event["api_version"], event["livemode"]) == (OLD_API_VERSION, True)
    assert "metadata" not in event["data"]["object"]
    assert "metadata" in account.in_version(event)["data"]["object"]
    for key in API_KEY, TEST_KEY:
        status, error = refusal(stripe, "/v1/account", key=key)
        assert (status, error["code"]) == (403, "more_permissions_required")
        assert f"on account '{account.id}'" in error["message"] and key not in error["message"]
    ours = stripe.twin.add("customer")
    assert [(each["id"], each["livemode"])
            for each in get(stripe, "/v1/customers", key=TEST_KEY)["data"]] == [(ours, False)]
    assert refusal(stripe, "/v1/issuing/cards")[0] == 400
    assert refusal(stripe, "/v1/test_helpers/test_clocks")[0] == 400
    assert get(stripe, "/v1/test_helpers/test_clocks", key=TEST_KEY)["data"] == []


def test_each_key_has_its_own_permissions(stripe, account):
    shop, other = stripe.connect("acct_shop"), stripe.add_key("rk_live_other")
    for permission, path, options in [
            (EVENTS, "/v1/events", {}), (CONNECT, "/v1/charges", {"acting_as": shop.id}),
            ("invoice", f"/v1/invoices/{account.add('invoice')}/lines", {}),
            (WEBHOOK_WRITE, "/v1/webhook_endpoints",
             {"form": {"url": "https://127.0.0.1:1/", "enabled_events[]": "charge.failed"}}),
            (WEBSOCKET, SESSIONS_PATH,
             {"form": {"device_name": "a", "websocket_features[]": "webhooks"}})]:
        stripe.withdraw(permission)
        assert refusal(stripe, path, **options)[0] == 403, permission
        assert get(stripe, path, key=other, **options) and get(stripe, "/v1/charges")
        stripe.grant(permission)
        assert get(stripe, path, **options)
    stripe.withdraw("charge", for_connected=True)
    assert refusal(stripe, "/v1/charges", acting_as=shop.id)[0] == 403
    assert get(stripe, "/v1/charges") and get(stripe, "/v1/refunds", acting_as=shop.id)
    stripe.grant(OWN_ACCOUNT)
    assert get(stripe, "/v1/account")["id"] == account.id
    stripe.keys[other].allows_address = False
    assert refusal(stripe, "/v1/charges", key=other)[0] == 401


def test_endpoints_may_pin_three_versions(stripe):
    def form(version):
        return {"url": "https://127.0.0.1:1/", "enabled_events[]": "*", "api_version": version}

    for version in "2021-01-01", "2022-01-01", "2023-01-01", "2023-01-01", OLD_API_VERSION:
        get(stripe, "/v1/webhook_endpoints", form=form(version))
    assert refusal(stripe, "/v1/webhook_endpoints", form=form(API_VERSION))[0] == 400


def test_a_refusal_touches_only_what_it_names(stripe, account):
    shop, (refused, spared) = stripe.connect("acct_shop"), account.seed("customer", 2)
    with stripe.refuse("/v1/events", account=shop) as outage, stripe.refuse_parent(refused):
        assert refusal(stripe, "/v1/events", acting_as=shop.id)[0] == 400
        assert refusal(stripe, f"/v1/customers/{refused}/tax_ids")[0] == 403
        for path in "/v1/events", f"/v1/customers/{refused}", f"/v1/customers/{spared}/tax_ids":
            assert get(stripe, path)
    assert get(stripe, "/v1/events", acting_as=shop.id) and outage.count == 1


def test_an_object_that_cannot_be_rendered_spoils_what_holds_it(stripe, account):
    older, broken, newer = account.seed("customer", 3)
    account.add("charge", {"customer": broken})
    account.update("customer", broken, {"name": "Ada"})
    stripe.unrenderable.add(broken)
    for path, query in [(f"/v1/customers/{broken}", {}), ("/v1/customers", {}),
                        ("/v1/charges", {"expand[]": "data.customer"})]:
        assert refusal(stripe, path, query)[0] == 500
    assert get(stripe, "/v1/customers", {"limit": 1})["data"][0]["id"] == newer
    assert list_ids(stripe, "/v1/customers", {"starting_after": broken}) == [older]
    assert list_ids(stripe, "/v1/charges") and list_ids(stripe, "/v1/events")


def test_what_a_real_account_hides_besides(stripe, account):
    customer, charge = account.add("customer"), account.add("charge", {"disputed": False})
    card, archived = account.add("payment_method"), account.add("tax_rate", {"active": False})
    assert list_ids(stripe, "/v1/payment_methods") == list_ids(stripe, "/v1/tax_rates") == []
    assert list_ids(stripe, f"/v1/customers/{customer}/payment_methods") == [card]
    assert list_ids(stripe, "/v1/tax_rates", {"active": "false"}) == [archived]
    assert refusal(stripe, "/v1/subscription_items/si_1/usage_record_summaries")[0] == 404

    item = account.add("invoiceitem", {"invoice": None})
    invoice = account.invoice_pending_items(customer)
    account.dispute(charge)
    account.update("charge", charge, {"receipt_email": "ada@example.com"})
    account.create("file")
    assert account.get("invoiceitem", item)["invoice"] == invoice
    assert account.get("charge", charge)["disputed"]
    assert sorted(each["type"] for each in account.truth("event")) == [
        "charge.dispute.created", "invoice.created"]


def test_rows_that_only_a_clock_or_a_reference_leads_to(stripe, account):
    made = stripe.twin.add_test_clock()
    clock, customer = made.pop("test_helpers_test_clock"), made["customer"]
    for name, object_id in made.items():
        stream = STREAMS[name]
        query = {"test_clock": clock} if stream.test_clock_filter else {"customer": customer}
        assert get(stripe, stream.path, key=TEST_KEY)["data"] == []
        assert get(stripe, stream.path, query, key=TEST_KEY)["data"][0]["id"] == object_id

    account.bill(account.add("customer"), account.add_inline_price(),
                 account.add_automatic_tax_rate())
    [line] = get(stripe, "/v1/invoices")["data"][0]["lines"]["data"]
    named = {**line["pricing"]["price_details"], **line["taxes"][0]["tax_rate_details"]}
    assert sorted(named) == ["price", "product", "tax_rate"]
    for name, object_id in named.items():
        assert list_ids(stripe, STREAMS[name].path, {"active": "false"}) == []
        assert get(stripe, f"{STREAMS[name].path}/{object_id}")["id"] == object_id
    [old_line] = account.truth("event")[0]["data"]["object"]["lines"]["data"]
    assert old_line["price"]["id"] == named["price"] and "pricing" not in old_line


def test_changes_that_are_announced_on_another_object(stripe, account):
    customer, charge = account.add("customer", {"balance": -500}), account.add("charge")
    price, rate, shop = account.add("price"), account.add("tax_rate"), stripe.connect("acct_shop")
    subscription, refund = account.subscribe(customer, price, [rate]), account.refund(charge)
    stripe.clock.skip(10)
    since = {"created[gte]": stripe.clock.now()}
    account.fail_refund(refund)
    account.invoice_from_credit(customer, 200)
    account.edit_price(price, {"nickname": "Edited"})
    account.archive_tax_rate(rate)
    stripe.update_connected(shop.id, {"email": "new@example.com"})

    assert sorted(each["type"] for each in get(stripe, "/v1/events", since)["data"]) == [
        "invoice.created", "invoice.finalized", "price.updated", "refund.failed",
        "tax_rate.updated"]
    assert get(stripe, f"/v1/charges/{charge}")["amount_refunded"] == 0
    assert get(stripe, f"/v1/customers/{customer}")["balance"] == -300
    [found] = get(stripe, "/v1/subscriptions", {"price": price})["data"]
    assert (found["id"], found["items"]["data"][0]["price"]["nickname"],
            found["default_tax_rates"][0]["active"]) == (subscription, "Edited", False)
    assert get(stripe, "/v1/events", acting_as=shop.id)["data"][0]["type"] == "account.updated"
    for acting_as in None, shop.id:
        assert get(stripe, "/v1/accounts/acct_shop", acting_as=acting_as)["email"][:3] == "new"


def test_fields_turn_with_the_clock(stripe, account):
    def turning():
        balance = get(stripe, "/v1/balance")
        return (get(stripe, f"/v1/coupons/{coupon}")["valid"],
                set(list_ids(stripe, "/v1/promotion_codes", {"active": "true"})),
                get(stripe, f"/v1/balance_transactions/{funds}")["status"],
                [balance[status][0]["amount"] for status in ("pending", "available")])

    coupon, funds = account.offer_coupon(2 * DAY), account.receive_funds(2 * DAY, 700)
    brief, lasting = (account.offer_promotion_code(coupon, seconds) for seconds in (DAY, None))
    assert turning() == (True, {brief, lasting}, "pending", [700, 0])
    stripe.clock.skip(DAY)
    assert turning() == (True, {lasting}, "pending", [700, 0])
    stripe.clock.skip(DAY)
    assert turning() == (False, set(), "available", [0, 700])
    assert len(account.ids("event")) == 3


def test_a_discount_is_seen_only_in_its_owner(stripe, account):
    customer, subscription, coupon = map(account.add, ["customer", "subscription", "coupon"])
    with account.late(600):
        first = account.redeem("customer", customer, coupon)
    second = account.add_discount("subscription", subscription, coupon)
    assert refusal(stripe, f"/v1/discounts/{first}")[0] == 404
    assert get(stripe, f"/v1/customers/{customer}")["discount"]["source"]["coupon"] == coupon
    assert get(stripe, f"/v1/subscriptions/{subscription}")["discounts"] == [second]
    [found] = get(stripe, "/v1/subscriptions", {"expand[]": "data.discounts.source.coupon"})["data"]
    assert found["discounts"][0]["source"]["coupon"]["id"] == coupon
    assert list_ids(stripe, "/v1/events") == []
    stripe.clock.skip(600)
    [event] = get(stripe, "/v1/events", {"type": "customer.discount.created"})["data"]
    assert event["data"]["object"]["coupon"]["id"] == coupon


@ideal_account
def test_every_stream_lists_what_the_account_holds(stripe, account):
    seed_every_stream(account, count=2, children=3)
    passes = {"payment_method": [{"customer": each} for each in account.ids("customer")],
              "tax_rate": [{}, {"active": "false"}]}
    for name, stream in STREAMS.items():
        if name in RETIRED:
            continue
        ids = []
        for parent in account.ids(stream.parent.stream) if stream.parent else [""]:
            for query in passes.get(name) or stream.passes or [{}]:
                query = {**query, **({"limit": 1} if stream.paginated else {})}
                if stream.parent and stream.parent.query:
                    query[stream.parent.query] = parent
                ids += list_ids(stripe, stream.path.replace("{id}", parent), query)
        assert ids and sorted(ids) == sorted(row["id"] for row in account.truth(name)), name


def test_lists_hide_what_stripes_do(stripe, account):
    account.add("subscription", {"status": "canceled"})
    inactive = account.add("price", {"active": False})
    inline = account.add("price", {"active": False}, listed=False)
    account.add("customer", {"test_clock": "clock_1"})
    account.detach_payment_method(account.add("payment_method"))
    account.add("review", {"open": False})
    for name in ("subscription", "price", "customer", "payment_method", "review"):
        assert list_ids(stripe, STREAMS[name].path) == []
    assert list_ids(stripe, "/v1/prices", {"active": "false"}) == [inactive]
    assert "tiers" not in get(stripe, f"/v1/prices/{inline}")
    assert get(stripe, f"/v1/prices/{inline}", {"expand[]": "tiers"})["tiers"]


def test_embedded_lists_stop_at_ten(stripe, account):
    invoice = account.add("invoice")
    lines = account.seed("line_item", 11, parent=invoice)
    embedded = get(stripe, f"/v1/invoices/{invoice}")["lines"]
    assert [line["id"] for line in embedded["data"]] == lines[:10] and embedded["has_more"]


def test_deleted_objects(stripe, account):
    customer, coupon = account.add("customer"), account.add("coupon", {"id": "50% a/b"})
    path = "/v1/coupons/" + quote(coupon, safe="")
    assert get(stripe, path)["id"] == coupon
    account.delete("customer", customer)
    account.delete("coupon", coupon)
    assert get(stripe, f"/v1/customers/{customer}")["deleted"]
    assert refusal(stripe, path)[0] == 404
    assert refusal(stripe, "/v1/coupons", {"starting_after": coupon})[1]["param"] == \
        "starting_after"


def test_events_lag_and_expire(stripe, account):
    event = account.update("customer", account.add("customer"), {"name": "Ada"}, lag=1000)
    assert list_ids(stripe, "/v1/events") == []
    stripe.clock.skip(1000)
    assert get(stripe, "/v1/events", {"type": "customer.*"})["data"] == [event]
    stripe.clock.skip(30 * DAY)
    assert list_ids(stripe, "/v1/events") == []


def test_refusals(stripe):
    restricted = stripe.add_key("rk_live_customers", readable=["customer"])
    assert refusal(stripe, "/v1/quotes", {"created[gte]": 1})[1]["code"] == "parameter_unknown"
    assert refusal(stripe, "/v2/core/events", {"created[gte]": 1})[0] == 400
    assert refusal(stripe, "/v2/core/events", {"limit": 21})[1]["param"] == "limit"
    assert refusal(stripe, "/v1/climate/orders")[0] == 400
    assert refusal(stripe, "/v1/charges", key=restricted)[0] == 403
    assert refusal(stripe, "/v1/account", key="sk_test_unknown")[0] == 401


@pytest.mark.parametrize("fault, error", [
    ("reset", OSError), ("cut_body", http.client.IncompleteRead), ("html_502", HTTPError),
    ("400", HTTPError)])
def test_a_fault_strikes_once(stripe, account, fault, error):
    stripe.fail(fault)
    with pytest.raises(error):
        get(stripe, "/v1/charges")
    assert get(stripe, "/v1/charges")["data"] == []


def test_a_synthetic_stream_pages_like_any_other(stripe, account):
    account.synthesize("charge", 250)
    middle = account.truth("charge")[100]["created"]
    newer = list_ids(stripe, "/v1/charges", {"limit": 100, "created[gte]": middle})
    assert newer == account.ids("charge")[:99:-1]


def test_assert_exact_notices_each_kind_of_difference(account, destination):
    account.seed("customer", 3)
    missing, changed, kept = account.truth("customer")
    if destination.kind == "postgres":
        destination.query(f"CREATE SCHEMA {destination.schema}")
    destination.query("CREATE TABLE @customer (_raw_data text)")
    for row in ({**changed, "name": "Someone else"}, kept, {**kept, "id": "cus_extra"}):
        destination.query("INSERT INTO @customer VALUES (?)", json.dumps(row))
    with pytest.raises(AssertionError, match=f"(?s)1 missing.*{missing['id']}.*1 diff.*1 extra"):
        destination.assert_exact(account, "customer")
