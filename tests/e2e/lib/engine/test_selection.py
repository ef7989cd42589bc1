"""The options of a stream: which fields, and which objects."""

import json

from fakes.stripe import DAY
from harness.marks import ideal_account, on_sqlite

SECRET = "left-out@example.com"
ADDRESS = {"line1": SECRET, "city": "Oslo"}


def stored_text(destination):
    return json.dumps([destination.query(f"SELECT * FROM @{name}")
                       for name in destination.tables()], default=str)


def test_what_is_excluded_is_stored_nowhere(stripe, account, sync, destination):
    listed = account.add("customer", {"email": SECRET, "address": ADDRESS})
    account.add("line_item", {"description": SECRET}, parent=account.add("invoice"))
    streams = [{"name": "customer", "exclude_fields": ["email", "address.line1"]}, "invoice",
               {"name": "line_item", "exclude_fields": ["description"]}]
    output = sync(streams).stdout
    by_event = account.create("customer", {"email": SECRET, "address": ADDRESS})
    output += sync(streams).stdout
    account.api_version = "2020-08-27"
    fetched = account.create("customer", {"email": SECRET, "address": ADDRESS})
    output += sync(streams).stdout

    for customer in (listed, by_event, fetched):
        assert destination.row("customer", customer)["address"] == {"city": "Oslo"}
    assert destination.count("line_item") == 1
    assert SECRET not in output + stored_text(destination)


def test_fields_keeps_only_those_named(account, sync, destination):
    customer = account.add("customer", {"name": "Ada", "address": ADDRESS})
    sync([{"name": "customer", "fields": ["name", "address.city"]}])
    row = destination.row("customer", customer)
    del row["_updated_at"]
    assert row == {"id": customer, "name": "Ada", "address": {"city": "Oslo"},
                   "_account_id": account.id}


def test_excluding_a_field_later_removes_it_from_every_row(stripe, account, sync, destination):
    account.add("customer", {"email": SECRET})
    account.add("product")
    sync(["customer", "product"])
    # No list shows this one.
    account.create("customer", {"email": SECRET, "test_clock": "clock_1"})
    sync(["customer", "product"])
    sync([{"name": "customer", "exclude_fields": ["email"]}, "product"])
    assert destination.count("customer") == 2
    assert SECRET not in stored_text(destination)
    assert len(stripe.requests_to("/v1/products")) == 1


@on_sqlite
def test_expansions_survive_an_event(account, sync, destination):
    customer = account.add("customer", {"name": "Ada"})
    charge = account.add("charge", {"customer": customer})
    streams = [{"name": "charge", "expand": ["customer"]}]
    for description in ("Listed", "By event"):
        account.update("charge", charge, {"description": description})
        sync(streams)
        row = destination.row("charge", charge)
        assert (row["description"], row["customer"]["name"]) == (description, "Ada")
        assert destination.value("SELECT customer FROM @charge") == customer


@on_sqlite
def test_a_time_range_bounds_lists_and_events(stripe, account, sync, destination):
    start = stripe.clock.now() - 100 * DAY
    quotes = [account.add("quote", at=start + days * DAY) for days in (-1, 0, 9, 10)]
    invoices = [account.add("invoice", at=start + days * DAY) for days in (-1, 0, 9, 10)]
    lines = [account.add("line_item", parent=each) for each in invoices]
    span = {"gte": start, "lt": start + 10 * DAY}
    streams = [{"name": name, "time_range": span} for name in ("invoice", "line_item", "quote")]
    sync(streams)
    for invoice in invoices:
        account.update("invoice", invoice, {"description": "Changed"})
    sync(streams)
    for stream, ids in [("invoice", invoices), ("line_item", lines), ("quote", quotes)]:
        assert {row["id"] for row in destination.rows(stream)} == set(ids[1:3])
    assert {row["description"] for row in destination.rows("invoice")} == {"Changed"}


@on_sqlite
def test_narrowing_a_time_range_loses_no_row(stripe, account, sync, destination):
    now = stripe.clock.now()
    old = account.add("customer", at=now - 100 * DAY)
    sync(["customer"])
    account.update("customer", old, {"name": "Changed"})
    sync([{"name": "customer", "time_range": {"gte": now - DAY}}])
    destination.assert_exact(account, "customer")


@on_sqlite
@ideal_account
def test_a_limited_load_is_not_undone_or_extended_by_a_relist(stripe, account, sync, destination):
    customers = account.seed("customer", 400)
    account.seed("product", 5)
    streams = [{"name": "customer", "backfill_limit": 150},
               {"name": "product", "skip_backfill": True}]
    sync(streams)
    assert not stripe.requests_to("/v1/products")
    stripe.clock.skip(10)
    newer, product = account.create("customer"), account.create("product")
    for _ in range(2):
        sync(streams)
        assert {row["id"] for row in destination.rows("customer")} == {*customers[-150:], newer}
        assert [row["id"] for row in destination.rows("product")] == [product]
        stripe.clock.skip(8 * DAY)
    assert not [each for each in stripe.requests if "/cus_" in each.path]


@on_sqlite
def test_a_stream_that_was_left_out_for_a_while_catches_up(stripe, account, sync, destination):
    changed, deleted = account.seed("product", 2)
    sync(["customer", "product"])
    account.update("product", changed, {"name": "Renamed"})
    account.delete("product", deleted)
    stripe.clock.skip(600)
    sync(["customer"])
    sync(["customer", "product"])
    destination.assert_exact(account, "product")
