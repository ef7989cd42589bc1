"""`syncd doctor`: its verdict agrees with a real sync, and its report is safe to publish."""

import json
import re

import pytest
from fakes.stripe import API_KEY, TEST_KEY, Response
from fakes.stripe.access import CONNECT
from harness.marks import on_sqlite

IDS = re.compile(r"\b(?:[sr]k_|acct_|cus_|req_|evt_)|://|127\.0|@|Ada")


class Report:
    def __init__(self, process):
        assert not IDS.search(process.stdout + process.stderr)
        self.findings = json.loads(process.stdout)["findings"]
        assert json.loads(process.stdout)["sync_would_work"] == (process.returncode == 0)
        assert all(each.get("advice") for each in self.findings
                   if each["status"] in ("warning", "problem"))

    def one(self, check, status):
        (found,) = [each for each in self.findings
                    if (each["check"], each["status"]) == (check, status)]
        return found

    def streams(self, check, status):
        return self.one(check, status)["details"]["streams"]

    def statuses(self, check):
        return {each["status"] for each in self.findings if each["check"] == check}


@pytest.fixture
def doctor(sync, stripe):
    def run(streams=None, expect=0, **source):
        config = sync.config(streams, **source)
        del config["destination"]
        stripe.requests.clear()
        report = Report(sync.start_with(config, "--json", command="doctor").wait(expect))
        used = report.one("requests", "note")["details"]
        assert len(stripe.requests) == used["made"] <= used["budget"]
        assert {each.method for each in stripe.requests} == {"GET"}
        return report

    return run


def test_a_key_is_enough_and_each_finding_says_what_to_do(programs, stripe, account):
    account.seed("customer", 3, {"name": "Ada", "email": "ada@example.com"})
    account.create("customer")
    stripe.withdraw("charge", "dispute")
    stripe.connect("acct_1Shop")
    stripe.clock.skip(600)
    run = programs.run(programs.syncd, "doctor", "--stripe-base-url", stripe.url,
                       "--stripe-rate-limit", "1000", env={"STRIPE_API_KEY": API_KEY})
    text = " ".join(run.stdout.split())
    assert run.stdout.startswith(programs.run(programs.syncd, "--version").stdout)
    assert not IDS.search(text) and not run.stderr
    for phrase in ("restricted key for live mode", 'Read on "Charges and Refunds", "Disputes".',
                   "does not use the products of", f"API version {account.api_version}",
                   "behind Stripe's", "set connected_accounts", "A sync would work"):
        assert phrase in text


@on_sqlite
@pytest.mark.parametrize("streams, withdrawn, check", [
    (["customer", "charge"], "charge", "permissions"),
    (["payment_method"], "customer", "permissions"),
    (["customer_balance_transaction"], "customer_balance_transaction", "permissions"),
    (["customer", "issuing_card"], None, "products"),
])
def test_a_named_stream_that_would_fail_a_sync_is_a_problem(doctor, sync, stripe, account, streams,
                                                            withdrawn, check):
    account.add("customer")
    if withdrawn:
        stripe.withdraw(withdrawn)
    assert doctor(streams, expect=1).streams(check, "problem") == streams[-1:]
    sync(streams, expect=1)


@on_sqlite
def test_what_could_not_be_tried_is_not_ok(doctor, stripe):
    report = doctor(["customer", "subscription", "customer_balance_transaction"], api_key=TEST_KEY)
    assert report.streams("streams", "untried") == ["customer_balance_transaction"]
    for check in "order", "created_filter", "hidden_rows", "test_clocks", "event_version":
        assert report.statuses(check) == {"untried"}
    stripe.withdraw("event")
    assert doctor(["customer"]).statuses("events") == {"warning"}


@on_sqlite
def test_a_refused_key_and_stripes_own_words_stay_out_of_the_report(doctor, stripe):
    with stripe.refuse("/v1/charges", status=403, message="Ask Ada at ada@example.com, acct_1X"):
        assert doctor(["charge"], expect=1).streams("refusals", "problem") == ["charge"]
    stripe.revoke_key()
    report = doctor(expect=1)
    assert "expired" in report.one("key", "problem")["message"]
    assert [each["check"] for each in report.findings] == ["key", "requests"]


@on_sqlite
def test_lists_that_break_an_assumption_are_problems(doctor, stripe):
    account, streams = stripe.twin, ["customer", "charge", "invoice", "subscription", "price"]
    for name in streams:
        account.seed(name, 4)
    account.add("subscription", {"status": "canceled"})
    account.add("price", {"active": False})
    account.add_test_clock()
    report = doctor(streams, api_key=TEST_KEY)
    assert set(report.streams("order", "ok")) == set(streams)
    assert set(report.streams("created_filter", "ok")) == set(streams)
    assert report.streams("hidden_rows", "ok") == ["subscription", "price"]
    assert "customer" in report.streams("test_clocks", "ok")

    def ignore_parameters(request):
        name = {"/v1/charges": "created[lt]", "/v1/customers": "test_clock"}.get(request.path)
        request.parameters[:] = [each for each in request.parameters
                                 if each[0] != name and each != ("status", "all")]

    def reverse_invoices(request, response):
        if request.path == "/v1/invoices":
            page = json.loads(response.body)
            response.body = Response.json({**page, "data": page["data"][::-1]}).body

    stripe.before, stripe.after = ignore_parameters, reverse_invoices
    report = doctor(streams, api_key=TEST_KEY, expect=1)
    assert report.streams("order", "problem") == ["invoice"]
    assert report.streams("created_filter", "problem") == ["charge"]
    assert report.streams("hidden_rows", "problem") == ["subscription"]
    assert report.streams("test_clocks", "problem") == ["customer"]


@on_sqlite
def test_connected_accounts_need_the_keys_second_set_of_permissions(doctor, stripe):
    for number in range(5):
        stripe.connect(f"acct_1Shop{number}").add("charge")
    doctor(["charge"], connected_accounts="all").one("connected_accounts", "ok")
    report = doctor(["charge"], connected_accounts=["acct_1Gone"], expect=1)
    assert report.statuses("connected_accounts") == {"problem"}
    stripe.withdraw(CONNECT)
    report = doctor(["charge"], connected_accounts="all", expect=1)
    assert "Connect column" in report.one("connected_accounts", "problem")["advice"]


@on_sqlite
def test_the_estimate_is_near_a_real_load_with_children(doctor, sync, stripe, account):
    streams = ["balance_transaction", "invoice", "line_item", "customer_balance_transaction"]
    account.seed("balance_transaction", 1500)
    account.seed("customer", 40)
    for invoice in account.seed("invoice", 30)[::3]:
        account.seed("line_item", 11, parent=invoice)
    estimate = doctor(streams).one("first_load", "note")["details"]
    stripe.requests.clear()
    sync(streams)
    assert not estimate["is_lower_bound"]
    assert estimate["requests"] == pytest.approx(len(stripe.requests), rel=0.25)


def test_a_mistake_in_the_settings_is_a_usage_error(programs, stripe):
    base = [programs.syncd, "doctor", "--stripe-base-url", stripe.url]
    assert "api_key" in programs.run(*base, expect=2).stderr
    run = programs.run(*base, "--streams", "custmer", env={"STRIPE_API_KEY": API_KEY}, expect=2)
    assert "customer" in run.stderr and not stripe.requests


@on_sqlite
def test_a_list_that_stripe_fails_on_is_no_success(doctor, stripe):
    stripe.fail("500", times=100, path="/v1/charges")
    assert doctor(["customer", "charge"], expect=1).streams("streams", "problem") == ["charge"]


@on_sqlite
def test_a_list_that_cannot_be_counted_gives_a_lower_bound(doctor, stripe):
    page = {"object": "list", "data": [{"id": "qt_1", "object": "quote"}], "has_more": True}
    stripe.before = lambda request: Response.json(page) if request.path == "/v1/quotes" else None
    assert doctor(["quote"]).one("first_load", "note")["details"]["is_lower_bound"]


@on_sqlite
@pytest.mark.parametrize("path", ["/v1/events", "/v1/invoices/"])
def test_a_refusal_outside_the_streams_own_lists_is_a_problem(doctor, sync, stripe, account, path):
    account.seed("line_item", 11, parent=account.add("invoice"))
    with stripe.refuse(path):
        report = doctor(["invoice", "line_item"], expect=1)
        sync(["invoice", "line_item"], expect=1)
    problem = report.one("events" if path == "/v1/events" else "refusals", "problem")
    assert "Give the key" not in problem["advice"]


@on_sqlite
def test_each_named_connected_account_is_tried(doctor, stripe):
    ids = [stripe.connect(f"acct_1Shop{number}").id for number in range(8)]
    assert doctor(["charge"], connected_accounts=ids).statuses("connected_accounts") == {"ok"}
    report = doctor(["charge"], connected_accounts=["acct_1Gone", *ids], expect=1)
    assert report.one("connected_accounts", "problem")["details"] == {"positions": [1]}
    assert report.statuses("connected_accounts") == {"problem"}


@on_sqlite
def test_connected_accounts_whose_events_are_refused_are_reported(doctor, stripe):
    stripe.connect("acct_1Shop")
    stripe.withdraw("event", for_connected=True)
    report = doctor(["charge"], connected_accounts="all")
    assert "Connect column" in report.one("events", "warning")["advice"]


@on_sqlite
def test_a_short_run_of_errors_is_no_problem(doctor, stripe):
    stripe.fail("500", times=4, path="/v1/charges")
    assert "charge" in doctor(rate_limit=20).streams("streams", "ok")


@on_sqlite
def test_a_key_that_is_refused_midway_is_not_blamed_on_the_network(doctor, stripe):
    with stripe.refuse("/v1/charges", status=401):
        assert "key" in doctor(["customer", "charge"], expect=1).one("streams", "problem")["advice"]


@on_sqlite
def test_a_second_with_more_rows_than_a_page_puts_the_estimate_in_doubt(doctor, stripe, account):
    moved = stripe.clock.now() - 86400
    account.seed("balance_transaction", 150, start=moved, end=moved)
    assert "bursts" in doctor(["balance_transaction"]).one("first_load", "note")["message"]
