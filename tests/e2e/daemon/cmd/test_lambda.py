"""`syncd lambda`, under a fake of Lambda's Runtime API."""

import json
from contextlib import closing
from threading import Event
from types import SimpleNamespace

import psycopg2
import pytest

from fakes.lambda_runtime import SCHEDULED, FakeRuntimeApi, url_event
from fakes.stripe import API_KEY
from harness import ROOT, eventually, pipeline_config
from harness.waiting import TIMEOUT
from harness.webhooks import SECRET, signed


@pytest.fixture
def instance(programs, stripe, postgres, cleanup):
    """Starts an instance of the function."""
    def start(destination=postgres, **source):
        api = cleanup.enter_context(closing(FakeRuntimeApi()))
        config = pipeline_config(stripe, destination, ["customer"], webhook_secret=SECRET, **source)
        process = programs.start(programs.syncd, "lambda", env={
            "AWS_LAMBDA_RUNTIME_API": api.address, "SYNCD_PIPELINE_TEXT": json.dumps(config)})

        def call(payload=SCHEDULED, timeout=60):
            return api.invoke(payload, timeout).result(TIMEOUT)

        def post(event, timeout=60, in_base64=False, **how):
            body = event if isinstance(event, bytes) else json.dumps(
                event, ensure_ascii=False).encode()
            return call(url_event(body, signed(body, **how), in_base64=in_base64),
                        timeout).body["statusCode"]

        return SimpleNamespace(api=api, process=process, call=call, post=post)
    return start


def hold_second_page(stripe):
    """Gives two events: a list has asked for a later page, and it may have it."""
    asked, released = Event(), Event()

    def before(request):
        if request.path == "/v1/customers" and "starting_after" in request.query:
            asked.set()
            released.wait(TIMEOUT)

    stripe.before = before
    return asked, released


def test_a_sync_ends_before_the_deadline_and_the_next_goes_on(instance, stripe, account, postgres):
    account.seed("customer", 250)
    _, released = hold_second_page(stripe)
    first = instance()

    def stops_with_rows():
        assert first.call(timeout=2).body.get("has_more") and postgres.count("customer")

    eventually(stops_with_rows)
    assert not first.process.children
    released.set()
    stored = postgres.count("customer")
    last = instance().call()
    assert (last.error_type, last.body["has_more"]) == (None, False)
    assert last.body["records"] <= 250 - stored + 100
    postgres.assert_exact(account, "customer")
    first.api.fail()
    assert "answered 500" in first.process.wait(1).stderr


@pytest.mark.ideal_account
def test_a_webhook_is_answered_once_it_is_stored(instance, stripe, account, postgres):
    customer, gone, _ = account.seed("customer", 3)
    retried = account.update("customer", gone, {"name": "gone since"})
    stripe.clock.skip(5)
    account.delete("customer", gone)
    stripe.clock.skip(120)
    function = instance()
    function.call()
    status, checkpoint = (postgres.query(f"SELECT * FROM @{name} ORDER BY 1, 2, 3")
                          for name in ("_sync_status", "_checkpoints"))
    stripe.clock.skip(5)
    event = account.update("customer", customer, {"name": "Zoë"})
    requests = len(stripe.requests)
    assert function.post(event, secret="whsec_wrong") == 401
    assert function.post(event, age=400) == 401
    assert function.post(b"{") == 400
    assert function.call(url_event(b"\0", {})).body["statusCode"] == 401
    assert function.call(url_event(b"", {}, "GET")).body["statusCode"] == 405
    assert function.call(b'{"requestContext": ').body["errorType"] == "bad_payload"
    assert len(stripe.requests) == requests

    assert function.post(event) == 200
    assert function.post(retried) == 200
    postgres.assert_exact(account, "customer")
    assert function.post(account.delete("customer", customer), in_base64=True) == 200
    postgres.assert_exact(account, "customer")
    assert postgres.query("SELECT * FROM @_sync_status ORDER BY 1, 2, 3") == status
    assert postgres.query("SELECT * FROM @_checkpoints ORDER BY 1, 2, 3") == checkpoint
    assert SECRET not in function.process.stdout + function.process.stderr


def test_a_webhook_that_is_not_stored_is_refused(instance, stripe, account, postgres):
    customer, *_ = account.seed("customer", 3)
    function = instance()
    function.call()
    event = account.update("customer", customer, {"name": "pushed"})
    with stripe.refuse(f"/v1/customers/{customer}"):
        assert function.post(event, timeout=2) == 503
    with closing(psycopg2.connect(postgres.url)) as blocker:
        blocker.cursor().execute(f"LOCK {postgres.table('_runners')}")
        assert function.post(event, timeout=1) == 503
    assert not function.process.children
    assert function.post(event) == 200
    postgres.assert_exact(account, "customer")


@pytest.mark.parametrize("empties", [False, True])
def test_a_webhook_goes_beside_a_sync(instance, stripe, account, postgres, empties):
    customers = account.seed("customer", 250)
    asked, released = hold_second_page(stripe)
    loader, other = instance(), instance()
    load = loader.api.invoke(SCHEDULED)
    assert asked.wait(TIMEOUT)
    eventually(lambda: postgres.count("customer"))
    if empties:
        postgres.query("TRUNCATE @customer")
    for customer in customers[0], customers[-1]:
        assert other.post(account.update("customer", customer, {"name": "pushed"})) == 200
        assert postgres.row("customer", customer)["name"] == "pushed"
    released.set()
    # If the webhook's run has reset the stream, the sync must not save its progress over that.
    reason = load.result(TIMEOUT).body["reason"]
    assert reason == "complete" or empties
    if reason == "taken_over":
        assert loader.call().body["has_more"] is False
    postgres.assert_exact(account, "customer")


def test_the_pipeline_is_given_as_in_the_manual(programs, stripe, account, postgres, cleanup):
    manual = (ROOT / "docs/serverless.md").read_text()
    variables = json.loads(manual.split("```json")[1].split("```")[0])["Variables"]
    api = cleanup.enter_context(closing(FakeRuntimeApi()))
    programs.start(programs.syncd, "lambda", "--stripe-base-url", stripe.url, "--postgres-schema",
                   postgres.schema, env={**variables, "AWS_LAMBDA_RUNTIME_API": api.address,
                                         "STRIPE_API_KEY": API_KEY, "POSTGRES_URL": postgres.url})
    account.seed("customer", 3)
    assert api.invoke(SCHEDULED).result(TIMEOUT).body["has_more"] is False
    postgres.assert_exact(account, "customer", "invoice")


def test_a_failed_sync_is_a_function_error(instance, stripe):
    function = instance()
    stripe.revoke_key()
    for _ in range(2):
        failure = function.call()
        assert failure.error_type == "Runtime.UnknownReason"
        assert "401" in failure.body["errorMessage"] and failure.body["errorType"]


def test_a_sync_that_only_retries_stripe_is_a_function_error(instance, stripe):
    function = instance()
    function.call()
    with stripe.refuse("/v1/events", status=500):
        eventually(lambda: "500" in function.call(timeout=2).body.get("errorMessage", ""))


def test_a_bad_pipeline_is_an_init_error(instance, programs, sqlite):
    for function, words in ((instance(sqlite), "is a file"),
                            (instance(rate_limt=1), "SYNCD_PIPELINE_TEXT")):
        failure = function.api.init_error.result(TIMEOUT)
        assert failure.error_type == "Runtime.ConfigInvalid"
        assert words in failure.body["errorMessage"]
        function.process.wait(2)
    assert "AWS_LAMBDA_RUNTIME_API" in programs.run(programs.syncd, "lambda", expect=2).stderr
