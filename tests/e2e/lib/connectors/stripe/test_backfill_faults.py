"""A Stripe that fails, throttles or refuses."""

import signal

import pytest

from fakes.stripe import API_KEY, API_VERSION, FAULTS, Refusal, Response, seed_every_stream
from harness import eventually
from harness.marks import ideal_account, on_sqlite

pytestmark = on_sqlite


def progress(run, stream):
    return run.eof["run_progress"]["streams"][stream]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_retried(stripe, account, sync, destination, fault):
    account.seed("customer", 150)
    stripe.fail(fault, path="/v1/account")
    stripe.fail(fault, times=2, path="/v1/customers")
    sync(["customer"])
    assert sum(request.fault == fault for request in stripe.requests) == 3
    destination.assert_exact(account, "customer")


def test_a_flaky_network(stripe, account, sync, destination):
    account.synthesize("charge", 2000)
    for invoice in account.seed("invoice", 20):
        account.seed("line_item", 12, parent=invoice)
    stripe.fault_rate = 0.15
    sync(["charge", "invoice", "line_item"])
    assert any(request.fault for request in stripe.requests)
    destination.assert_exact(account, "charge", "invoice", "line_item")


@pytest.mark.parametrize("body", [b"", b"<html>Welcome</html>", b"{}", b'{"data": [{"id": "cus_1"'])
def test_a_200_that_is_no_page_is_not_an_empty_one(stripe, account, sync, destination, body):
    account.seed("customer", 5)
    answers = [Response(200, body)]
    stripe.before = lambda request: (
        answers.pop() if answers and request.path == "/v1/customers" else None)
    if sync(["customer"], expect=None).returncode != 0:
        sync(["customer"])
    assert not answers
    destination.assert_exact(account, "customer")


def test_it_slows_down_for_a_limit_below_its_own(stripe, account, sync, destination):
    account.synthesize("charge", 3000)
    stripe.rate_limit, stripe.latency = 8, 0.02
    sync(["charge"], rate_limit=100)
    destination.assert_exact(account, "charge")
    throttled = sum(request.status == 429 for request in stripe.requests)
    assert 0 < throttled < 100


def test_endless_429s_leave_the_stream_unfinished(stripe, account, sync, destination):
    def throttle(request):
        if request.path == "/v1/customers":
            raise Refusal(429, "Request rate limit exceeded.", code="rate_limit")

    account.seed("customer", 5)
    stripe.before = throttle
    run = sync(["customer"], "--time-limit", "2")
    assert run.eof["has_more"] and progress(run, "customer")["status"] != "completed"
    stripe.before = lambda request: None
    sync(["customer"])
    destination.assert_exact(account, "customer")


def test_a_time_limit_ends_a_request_that_hangs(stripe, account, sync, destination):
    account.seed("customer", 5)
    stripe.fail("hang", times=1000, path="/v1/customers")
    run = sync(["customer"], "--time-limit", "2", timeout=40)
    assert (run.eof["reason"], run.eof["has_more"]) == ("time_limit", True)


def test_a_lasting_400_skips_a_stream_that_never_loaded(stripe, account, sync, destination):
    def refuse(request):
        if request.path == "/v1/charges":
            raise Refusal(400, "Something unheard of.")

    account.seed("customer", 5)
    stripe.before = refuse
    charge = progress(sync(), "charge")
    assert charge["status"] == "skipped" and "Something unheard of." in charge["message"]
    assert len(stripe.requests_to("/v1/charges")) > 1
    destination.assert_exact(account, "customer")


def test_default_streams_that_are_denied_or_off_are_skipped(stripe, account, sync, destination):
    seed_every_stream(account, count=2)
    stripe.denied.add("charge")
    stripe.switched_off.update(
        ["issuing", "identity", "treasury", "forwarding", "test_clocks", "sigma"])
    run = sync()
    for stream, reason in {
            "charge": "permission", "issuing_card": "Issuing", "forwarding_request": "Forwarding",
            "identity_verification_session": "Identity", "treasury_financial_account": "Treasury",
            "test_helpers_test_clock": "testmode", "scheduled_query_run": "not enabled"}.items():
        assert progress(run, stream)["status"] == "skipped", stream
        assert reason in progress(run, stream)["message"]
    assert "synced_through" in run.eof["run_progress"]["source"]
    destination.assert_exact(account, "customer", "invoice", "line_item")


def test_a_stop_does_not_make_a_product_that_is_off_fail(stripe, account, sync):
    """Its refusal has a wording that syncd does not know, so it is skipped only if it lasts."""
    first = sync.start()
    eventually(lambda: stripe.requests_to("/v1/climate/orders"))
    first.signal(signal.SIGTERM)
    assert first.wait(expect=None).eof["status"] != "failed"
    stripe.clock.skip(-3)  # so that the next try is not yet due
    run = sync(None, "--state-limit", "10000")
    assert progress(run, "climate_order")["status"] == "skipped"


@pytest.mark.parametrize("stream", ["charge", "issuing_card", "v2_core_account"])
def test_a_named_stream_that_is_refused_fails_alone(stripe, account, sync, destination, stream):
    account.seed("customer", 5)
    account.seed(stream, 5)
    stripe.denied.add("charge")
    stripe.switched_off.update(["issuing", "accounts_v2"])
    run = sync([stream, "customer"], expect=1)
    assert (run.eof["status"], progress(run, stream)["status"]) == ("failed", "errored")
    assert progress(run, "customer")["synced_through"]
    assert run.eof["run_progress"]["source"]["synced_through"] is None
    destination.assert_exact(account, "customer")

    stripe.denied.clear()
    stripe.switched_off.clear()
    sync([stream, "customer"])
    destination.assert_exact(account, stream)


def test_a_key_for_customers_alone(stripe, account, sync, destination):
    account.seed("customer", 5)
    account.seed("charge", 5)
    key = stripe.add_key("rk_live_customersOnly123", readable=["customer", "event"])
    run = sync(api_key=key, account_id=account.id)
    destination.assert_exact(account, "customer")
    assert progress(run, "charge")["status"] == "skipped"
    assert key not in run.stdout + run.stderr


def test_a_key_revoked_during_a_load(stripe, account, sync, destination):
    account.seed("customer", 450)
    stripe.after = lambda request, _: request.path == "/v1/customers" and stripe.revoke_key()
    run = sync(["customer"], expect=1)
    assert run.eof["status"] == "failed" and API_KEY not in run.stdout + run.stderr
    stripe.after = lambda request, response: None
    sync(["customer"], api_key=stripe.add_key("rk_live_rolled"))
    destination.assert_exact(account, "customer")


@ideal_account
def test_every_request_pins_the_api_version(stripe, sync):
    sync(["customer", "v2_core_account"])
    assert {request.headers.get("stripe-version") for request in stripe.requests} == {API_VERSION}
