"""The examples of the guides for those who use the copy. harness/guide.py runs them."""

import gzip
import json
import re
import secrets
from collections import Counter
from datetime import datetime, timezone

import yaml

from fakes.stripe import seed_business
from fakes.stripe.business import seed_sample_business
from harness import ROOT, Sqlite, free_port


def totals(pairs):
    sums = Counter()
    for key, amount in pairs:
        sums[key] += amount
    return dict(sums)


def by_key(rows):
    """The last column of each row, by the other columns."""
    return {row[:-1]: row[-1] for row in rows}


def started(new_guide, page, swaps=()):
    """A guide whose reader has the pipeline of Get started, and has synced it once."""
    new_guide("docs/get-started.md").run("Describe a pipeline")
    guide = new_guide(page, swaps)
    guide.shell("syncd sync --config billing.yaml")
    return guide


def test_the_readme(new_guide, programs, account):
    seed_business(account, 3)
    guide = new_guide("README.md")
    guide.skip("syncd")
    del programs.env["STRIPE_API_KEY"], programs.env["POSTGRES_URL"]  # the page must set them
    printed = "".join(guide.finish())

    paid = sum(invoice["status"] == "paid" for invoice in account.truth("invoice"))
    assert re.findall(r"^ ?paid *\| *(\d+)$", printed, re.M) == [str(paid)] * 2
    assert printed.endswith("\nno differences remain\n")
    for copy in Sqlite(programs.folder / "stripe.db"), guide.copy:
        copy.assert_exact(account, "customer", "invoice", "line_item")


def test_get_started_and_the_reference(new_guide, programs, stripe, account):
    seed_business(account, 3)
    guide = new_guide("docs/get-started.md")
    guide.skip("Install")
    guide.run("Describe a pipeline", "Run it once")
    guide.copy.assert_exact(account, "customer", "invoice", "line_item")

    customer = account.create("customer", {"name": "Ada"})
    programs.file("billing.env", "")
    guide.shell(re.search(r"```crontab\n(?:\S+ ){5}(.*)",
                          (ROOT / "docs/get-started.md").read_text())[1])
    assert guide.copy.row("customer", customer)["name"] == "Ada"

    listed = len(stripe.pages_of("/v1/invoices"))
    assert "ready" in guide.finish()[-1]
    assert len(stripe.pages_of("/v1/invoices")) == listed > 0, "the daemon loaded it again"

    [report] = new_guide("docs/reference/guarantees.md").finish()
    assert "no differences" in report
    guide.daemon.stop()
    new_guide("docs/reference/personal-data.md", {"cus_123": customer}).finish()
    assert "name" not in guide.copy.row("customer", customer)
    assert new_guide("docs/reference/tables.md").finish() == [[], []]
    assert guide.copy.count("_pipelines") == 0
    named = set(re.findall(r"`(_\w+)`", (ROOT / "docs/reference/tables.md").read_text()))
    assert {name for name in guide.copy.tables() if name.startswith("_")} <= named


def test_query_the_copy(new_guide, account):
    seed_sample_business(account)
    guide = started(new_guide, "docs/query.md")
    charges = [each for each in account.truth("charge") if each["status"] == "succeeded"]
    names = {each["id"]: each["name"] for kind in ("customer", "product")
             for each in account.truth(kind)}
    invoices = {each["id"]: each for each in account.truth("invoice")}

    def month(charge):
        return datetime.fromtimestamp(charge["created"], timezone.utc).strftime("%Y-%m")

    [revenue] = guide.run("Amounts and times")
    assert by_key(revenue) == totals(
        ((month(each), each["currency"]), each["amount_captured"] - each["amount_refunded"])
        for each in charges)

    customers, products, billed = guide.run("Joins and accounts")
    paid = totals(((each["customer"], each["currency"]), each["amount_paid"])
                  for each in invoices.values())
    assert customers == [(names[customer], currency, cents) for (customer, currency), cents
                         in Counter(paid).most_common(10)]
    assert by_key(products) == totals(
        ((names[each["pricing"]["price_details"]["product"]], each["currency"]), each["amount"])
        for each in account.truth("line_item") if invoices[each["invoice"]]["status"] == "paid")
    status_of = {each["id"]: each["status"] for each in account.truth("subscription")}
    assert dict(billed) == Counter(status_of[each["parent"]["subscription_details"]["subscription"]]
                                   for each in invoices.values() if each["parent"])

    [channels] = guide.run("Metadata")
    assert dict(channels) == Counter(each["metadata"]["channel"]
                                     for each in account.truth("customer"))

    guide.copy.query("SET TIME ZONE 'UTC'")
    [major] = guide.run("Views")
    assert {currency: amount * (1 if currency == "jpy" else 100) for currency, amount in major} == (
        totals((each["currency"], each["amount"]) for each in charges if month(each) >= "2026"))

    [mrr] = guide.run("MRR")
    assert mrr and all(figure > 0 and lacking is None for _, _, figure, lacking in mrr)

    # History begins at the sample's last moment, by Stripe's clock.
    guide.swaps["now()"] = f"to_timestamp({account.clock.now()}) + interval '1 day'"
    statuses, freshness = guide.finish()
    assert dict(statuses) == Counter(status_of.values())
    assert freshness and all(status == "ready" and through for _, status, through in freshness)


def test_read_it_from_an_app(new_guide, programs, account):
    seed_business(account, 1)
    role, address = f"shop_{secrets.token_hex(6)}", f"127.0.0.1:{free_port()}"
    guide = started(new_guide, "docs/apps.md", {"shop": role, "127.0.0.1:8080": address})
    try:
        guide.run("Roles")
        may_read = "SELECT has_table_privilege(?, ?, 'SELECT')"
        assert guide.copy.value(may_read, role, "stripe.subscription")
        assert not guide.copy.value(may_read, role, "stripe.charge")
    finally:
        guide.copy.query(f"DROP OWNED BY {role}; DROP ROLE {role}")
    guide.run("Indexes", "Read your own writes")
    guide.shell("syncctl pipeline apply -f billing.yaml --wait")

    # With no events, only the refresh can bring these.
    subscription = account.add("subscription", {"status": "trialing"})
    guide.swaps["cs_123"] = session = account.add("checkout_session",
                                                  {"subscription": subscription})
    script = re.search(r"```js\n(.*?)```", (ROOT / "docs/apps.md").read_text(), re.S)[1]
    programs.file("shop.mjs", f"const sessionId = '{session}'\n"
                  + script.replace("127.0.0.1:8080", address))
    guide.shell("node shop.mjs")
    status, changes, _ = guide.finish()
    assert status == [("trialing",)]
    assert {(session, "insert"), (subscription, "insert")} <= {row[4:6] for row in changes}


def test_feed_a_warehouse(new_guide, programs, account):
    """`./dev warehouse` runs the statement for DuckDB."""
    customers = account.seed("customer", 3)
    guide = started(new_guide, "docs/warehouse.md", {"/srv/lake/stripe": programs.folder / "lake"})
    guide.skip("DuckDB", "BigQuery", "Snowflake")
    guide.finish()

    lines = [json.loads(line) for part in programs.folder.glob("lake/customer/*.ndjson.gz")
             for line in gzip.open(part)]
    assert sorted(line["id"] for line in lines) == sorted(customers)
    [source] = yaml.safe_load((programs.folder / "sources.yml").read_text())["sources"]
    assert {"customer", "v_mrr"} <= {table["name"] for table in source["tables"]}


def test_move_in(new_guide, account):
    customers = account.seed("customer", 3)
    guide = new_guide("docs/moving-in.md")
    guide.copy.query("""CREATE SCHEMA stripe;
        CREATE TABLE stripe.customers (id text PRIMARY KEY, object text, name text,
                                       last_synced_at timestamptz)""")
    guide.copy.query("INSERT INTO stripe.customers VALUES (?, 'customer', 'Old', '2020-01-01')",
                     customers[0])
    guide.finish()
    assert dict(guide.copy.query("SELECT id, name FROM stripe.customers")) == {
        each["id"]: each["name"] for each in account.truth("customer")}
