"""The explorer's worked queries on real Postgres, and its built site in Chromium."""

import re
import runpy
import shutil
import sys
from calendar import timegm
from collections import Counter
from datetime import datetime
from time import gmtime, strftime

import pytest
from selenium.webdriver.common.keys import Keys

from fakes.stripe.business import NOW, seed_sample_business
from harness import ROOT, Sync, eventually
from harness.billing import with_views

EXPLORER = ROOT / "web/explorer"
STREAMS = ["customer", "product", "price", "subscription", "subscription_item", "invoice",
           "line_item", "charge", "refund", "dispute", "payout", "payout_balance_transaction"]
HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script>'


def answer(postgres, name):
    [path] = EXPLORER.glob(f"queries/?-{name}.sql")
    return postgres.query(f"SET search_path = {postgres.schema}; SET timezone = 'Asia/Tokyo';"
                          + path.read_text())


def month_of(second):
    return strftime("%Y-%m", gmtime(second))


def totals(pairs):
    sums = Counter()
    for key, amount in pairs:
        sums[key] += amount
    return {key: round(amount) for key, amount in sums.items() if amount}


def months_in(line):
    return round((line["period"]["end"] - line["period"]["start"]) / (30.4 * 86400)) or 1


def revenue_now(account):
    """From what each subscription was last billed, where the view starts from its prices."""
    latest = {each["latest_invoice"] for each in account.truth("subscription")
              if each["status"] in ("active", "past_due")}
    return totals((each["currency"], each["total"] / months_in(each["lines"]["data"][0]))
                  for each in account.truth("invoice") if each["id"] in latest)


def test_the_queries_agree_with_the_samples_other_records(programs, stripe, account, postgres):
    seed_sample_business(account)
    sync = Sync(programs, stripe, postgres)
    sync.start_with(with_views(sync, STREAMS)).wait(0)
    invoices, moves = account.truth("invoice"), account.truth("balance_transaction")
    ends = {each["id"]: each["ended_at"] or NOW for each in account.truth("subscription")}
    billed = [(each, each["lines"]["data"][0]) for each in invoices if each["total"]]
    firsts = [timegm((2025 + month // 12, month % 12 + 1, 1, 0, 0, 0)) for month in range(6, 24)]
    running = [(first, invoice, line) for first in firsts for invoice, line in billed if line[
        "period"]["start"] < first <= min(line["period"]["end"], ends[line["subscription"]])]

    assert {row[1]: row[2] * 100 for row in answer(postgres, "recurring-revenue")} == revenue_now(
        account)
    assert {row[1:3]: row[3] * 100 for row in answer(postgres, "recurring-revenue-by-month")} == {
        (currency, month_of(NOW)): mrr for currency, mrr in revenue_now(account).items()}

    churn = answer(postgres, "churn")
    assert {row[1]: row[2] for row in churn} == Counter(month_of(each[0]) for each in running)
    assert {row[1]: row[3] for row in churn if row[3]} == Counter(
        month_of(first) for first, _, line in running
        if (end := ends[line["subscription"]]) < NOW and month_of(end) == month_of(first))

    failed = answer(postgres, "failed-payments")
    assert totals((row[1], row[6]) for row in failed) == totals(
        (each["currency"], each["amount_paid"]) for each in invoices if each["attempt_count"] > 1)
    assert totals((row[1], row[7]) for row in failed) == totals(
        (each["currency"], each["amount_remaining"]) for each in invoices)

    refunds = answer(postgres, "refunds")
    assert {row[1:3]: row[3] for row in refunds} == totals(
        ((each["currency"], month_of(each["created"])), each["amount"])
        for each in moves if each["type"] == "charge")
    assert {row[1:3]: row[5] for row in refunds if row[5]} == totals(
        ((each["currency"], month_of(each["created"])), each["amount_refunded"])
        for each in account.truth("charge"))

    entries = answer(postgres, "payout")
    assert all(row[5] for row in entries)
    assert {row[1]: (row[2], row[9]) for row in entries} == {
        each["currency"]: (each["id"], each["amount"]) for each in account.truth("payout")}


def test_the_queries_on_awkward_cases(programs, stripe, account, postgres):
    def at(text):
        return timegm(datetime.fromisoformat(f"2025-{text}").timetuple())

    def price(name, amount, interval="month", count=1, usage="licensed", **more):
        account.add("price", {
            "id": name, "product": "prod_1", "unit_amount_decimal": amount, "tiers": None, **more,
            "recurring": {"interval": interval, "interval_count": count, "usage_type": usage}})

    def subscribe(name, price, quantity, **more):
        account.add("subscription", {"id": name, "start_date": at("01-10"), "trial_end": None,
                                     "ended_at": None, "pause_collection": None, **more})
        account.add("subscription_item", {"price": price, "quantity": quantity}, parent=name)

    account.add("product", {"id": "prod_1", "name": "P"})
    price("yearly", "12000", "year")
    price("fortnightly", "600", "week", 2)
    price("packs", "500", transform_quantity={"divide_by": 10, "round": "up"})
    price("metered", "7", usage="metered")
    price("volume", None, tiers_mode="volume", tiers=[
        {"up_to": 5, "unit_amount_decimal": "100"},
        {"up_to": None, "unit_amount_decimal": "80", "flat_amount_decimal": "20"}])
    subscribe("sub_moved", "yearly", 2)
    subscribe("sub_weeks", "fortnightly", 1, status="past_due")
    subscribe("sub_packs", "packs", 11)
    subscribe("sub_volume", "volume", 6)
    subscribe("sub_metered", "metered", None)
    subscribe("sub_on_hold", "yearly", 1, pause_collection={"behavior": "void"})
    subscribe("sub_paused", "yearly", 1, status="paused")
    subscribe("sub_no_card", "yearly", 1, status="paused", trial_end=at("01-24"))
    for name, paid in ("sub_paused", 12000), ("sub_no_card", 0):
        account.add("invoice", {"amount_paid": paid, "parent": {
            "subscription_details": {"subscription": name}}}, at=at("01-10"))
    subscribe("sub_yen", "yearly", 1, currency="jpy")
    subscribe("sub_trial", "yearly", 1, status="trialing", trial_end=at("12-01"))
    subscribe("sub_tried", "yearly", 1, status="canceled", trial_end=at("02-05"),
              ended_at=at("02-05"))
    subscribe("sub_left", "yearly", 1, status="canceled", canceled_at=at("01-20"),
              ended_at=at("02-28T23:30"), cancellation_details={"reason": "payment_failed"})
    account.add("invoice", at=at("03-02"))
    for day, status in ("01-29", "failed"), ("01-30", "failed"), ("01-31T23:30", "succeeded"):
        charge = account.add("charge", {
            "payment_intent": "pi_1", "status": status, "amount": 1000, "amount_captured": 1000,
            "outcome": {"reason": f"on {day}"}}, at=at(day))
    for amount, status in (100, "succeeded"), (150, "succeeded"), (700, "failed"):
        account.add("refund", {"charge": charge, "amount": amount, "status": status})
    Sync(programs, stripe, postgres)(STREAMS)
    for table in STREAMS:  # a second account, with the very same ids
        postgres.query(f"INSERT INTO @{table} SELECT twin.* FROM @{table} AS t, "
                       """jsonb_populate_record(t, '{"_account_id": "acct_twin"}') AS twin""")

    for name, rows in {
        "failed-payments": [("usd", "on 01-29", 1, 2, 1, 1000, 0)],
        "refunds": [("usd", "2025-01", 1000, 2, 250, 25)],
        "churn": [("2025-02", 9, 1, 1), ("2025-03", 8, 0, 0)],
    }.items():
        assert [row[:len(rows[0]) + 1] for row in answer(postgres, name)] == [
            (owner, *row) for owner in (account.id, "acct_twin") for row in rows], name


def test_the_build_follows_imports(tmp_path):
    copy_linked = runpy.run_path(EXPLORER / "build.py")["copy_linked"]
    for folder in "explorer", "dashboard":
        shutil.copytree(ROOT / "web" / folder, tmp_path / folder)
    with open(tmp_path / "dashboard/theme.js", "a") as shared:
        shared.write('import {\n  more,\n} from "./new/more.js";\n')
    with pytest.raises(SystemExit, match="loads dashboard/new/more.js, but there is no"):
        copy_linked(tmp_path, tmp_path / "broken")
    (tmp_path / "dashboard/new").mkdir()
    (tmp_path / "dashboard/new/more.js").write_text('import "../last.js";')
    (tmp_path / "dashboard/last.js").write_text('import "./theme.js";')
    copy_linked(tmp_path, tmp_path / "site")
    assert (tmp_path / "site/dashboard/last.js").exists()
    assert not (tmp_path / "site/dashboard/index.html").exists()


def test_the_site(programs, build, account, tmp_path, browser):
    def run(sql):
        browser.fill("textarea", sql + Keys.CONTROL + Keys.ENTER)

    programs.run(sys.executable, EXPLORER / "build.py", build, "--no-serve", "--output",
                 tmp_path / "host/under", env={"PYTHONPATH": str(ROOT / "tests")})
    host = programs.start(sys.executable, "-u", "-m", "http.server", "-b", "127.0.0.1", "-d",
                          tmp_path / "host", "0")
    site = eventually(lambda: re.findall(r"http://[\d.:]+/", host.stdout))[0] + "under/explorer/"
    browser.open(site)
    browser.find(".arrow[data-from=invoice][data-to=subscription]")
    browser.driver.switch_to.active_element.send_keys(Keys.TAB)
    browser.driver.switch_to.active_element.send_keys(Keys.ENTER)
    browser.find("main:focus")
    browser.find("nav a", "v_payout_transactions")
    browser.fill("nav input", "Dispute payment_int" + Keys.ENTER)
    browser.find(".wanted", "→ payment_intent")
    browser.click(".box[data-table=charge]")
    browser.find(".arrow[data-from=refund][data-to=charge]")
    browser.find("main p", "One attempt to take a payment")
    for typed, table in {"Invoices": "invoice", "line items": "line_item", "chargebacks": "dispute",
                         "invoice items": "invoiceitem", "capabilities": "capability"}.items():
        browser.fill("nav input", typed + Keys.ENTER)
        eventually(lambda: browser.find("h1").text == table, typed)
    browser.fill("nav input", "Dispute payment_int")

    browser.open(site + "#/sql/recurring-revenue")
    browser.find(".results")
    rows = [row.get_attribute("innerText").split("\t") for row in browser.all(".results tbody tr")]
    seed_sample_business(account)
    assert {row[1]: round(float(row[2]) * 100) for row in rows} == revenue_now(account)
    browser.open(site + "#/rows/v_mrr_by_month")
    browser.find("td", "2025-07-01")
    browser.open(site + "#/sql/recurring-revenue")

    run("SELECT id,\n  nme FROM customer")
    assert "Line 2, column 3" in browser.find(".failure", '"nme" does not exist').text
    browser.click("nav a", "dispute.payment_intent")
    browser.click("a", "Query its rows")
    browser.find("th", "is_charge_refundable")
    browser.open(site + "#/sql/recurring-revenue")
    browser.find("[role=status]", "have not been run")
    assert "nme" in browser.find("textarea").get_property("value")
    browser.click("button", "Restore query")
    browser.find("th", "mrr")
    browser.fill("textarea", "SELECT 'second'")
    browser.driver.refresh()
    browser.find("[role=status]", "have not been run")
    for kept in "second", "nme", "second":
        assert kept in browser.find("textarea").get_property("value")
        browser.click("button", "Back to my SQL")

    run("BEGIN; DELETE FROM customer; SELECT nme FROM customer")
    browser.find(".failure", "rolled back")
    run("SELECT count(*) || ' are left' FROM customer")
    browser.find("td", "150 are left")

    run(f"SELECT '{HOSTILE}'::int")
    browser.find(".failure", HOSTILE)
    run(f"DELETE FROM customer; SELECT '{HOSTILE}' AS \"<img>\", NULL FROM generate_series(1, 501)")
    browser.find("[role=status]", "The first 500 of 501 rows")
    browser.find("td", HOSTILE)
    assert browser.all("td.null") and not browser.all("main img")
    run("WITH RECURSIVE ever AS (SELECT 1 UNION ALL TABLE ever) SELECT count(*) FROM ever")
    browser.click("button", "Stop and reset")
    run("COPY customer FROM STDIN")
    browser.find(".failure", "ended Postgres")
    run("RESET ALL; SELECT count(*) || ' customers' FROM customer")
    browser.find("td", "150 customers")
    loaded = browser.driver.execute_script("return performance.getEntriesByType('resource')")
    assert loaded and all(each["name"].startswith(site) for each in loaded)
    assert not re.findall(r".* 404 .*", host.stderr)
