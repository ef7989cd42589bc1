"""Events by WebSocket. Polls are an hour apart, so only the socket can bring a change."""

import signal
import ssl
from threading import Event

import pytest

from fakes.stripe import Refusal
from fakes.stripe.websocket import SESSIONS_PATH
from harness import eventually
from harness.marks import on_sqlite
from harness.remote import make_certificate

pytestmark = on_sqlite
SETTINGS = {"websocket": True, "poll_interval": 3600}


@pytest.fixture
def customer(account):
    return account.seed("customer", 3)[0]


@pytest.fixture
def follow(sync, stripe, account, destination, customer):
    """follow() gives a connected follower that has caught up. It must end cleanly."""
    started = []

    def start(connects=True, **source):
        started.append(sync.start(["customer"], "--follow", **{**SETTINGS, **source}))
        destination.becomes_exact(account, "customer")
        eventually(lambda: not connects or stripe.feed.open, "a connection")
        return started[0]

    yield start
    started[0].signal(signal.SIGTERM)
    assert "error" not in started[0].wait(0).eof
    assert "whsec_" not in started[0].stdout + started[0].stderr


def test_events_are_applied_and_acknowledged(follow, stripe, account, destination, customer):
    follow(poll_events=False)
    stripe.feed.send(b"not JSON")
    stripe.feed.send(b'{"type": "request_log_event"}')
    stripe.clock.skip(5)
    event = account.update("customer", customer, {"name": "Zoë", "description": "x" * 600_000})
    destination.becomes_exact(account, "customer")
    account.delete("customer", customer)
    destination.becomes_exact(account, "customer")
    assert eventually(lambda: stripe.feed.acks)[0] == {
        "type": "event_ack", "event_id": event["id"], "webhook_id": f"we_{event['id']}",
        "webhook_conversation_id": f"wc_{event['id']}"}
    [connection] = stripe.feed.connections
    eventually(lambda: connection.pings, "a ping")


def test_an_event_in_two_versions_costs_no_fetch(follow, stripe, account, destination, customer):
    follow(poll_events=False)
    stripe.clock.skip(5)
    account.update("customer", customer, {"name": "twice"})
    destination.becomes_exact(account, "customer")
    eventually(lambda: len(stripe.feed.acks) == 2, "both acknowledgements")

    stripe.feed.latest_version = "2031-03-26.kumquat"  # so that none comes in the pinned version
    other = account.create("customer")
    destination.becomes_exact(account, "customer")
    assert stripe.requests_to(f"/v1/customers/{other}")
    assert not stripe.requests_to(f"/v1/customers/{customer}")


def test_a_tie_is_settled_before_stripes_time_is_known(sync, follow, stripe, account, destination,
                                                       customer):
    stripe.clock.skip(3600)
    sync(["customer"], poll_events=False)
    follow(poll_events=False)
    stripe.clock.skip(5)
    stripe.clock.freeze()
    account.update("customer", customer, {"name": "first"})
    account.update("customer", customer, {"name": "second"})
    eventually(lambda: stripe.requests_to(f"/v1/customers/{customer}"), "a fetch")
    account.update("customer", customer, {"name": "third"}, event=None)
    stripe.clock.thaw()
    destination.becomes_exact(account, "customer")
    assert not stripe.requests_to("/v1/events")


@pytest.mark.parametrize("mishap", ["drop", "expire", "flood", "silence"])
def test_a_poll_covers_the_gap(follow, stripe, account, destination, customer, mishap):
    process = follow()
    [first] = stripe.feed.open
    stripe.feed.stall()
    account.update("customer", customer, {"name": "missed"})
    if mishap == "expire":
        stripe.feed.expire()
    if mishap == "flood":
        first.send(1, b" " * (5 << 20))
    elif mishap != "silence":
        stripe.feed.drop()
    eventually(lambda: stripe.feed.open, "another connection")
    destination.becomes_exact(account, "customer")
    assert len(stripe.requests_to(SESSIONS_PATH)) == (2 if mishap == "expire" else 1)
    warning = {"flood": "4 MiB", "silence": "stopped answering"}.get(mishap, "closed")
    assert warning in process.stdout


def test_it_reconnects_as_often_as_stripe_asks_without_a_poll(follow, stripe):
    stripe.feed.reconnect_delay = 1
    process = follow()
    eventually(lambda: len(stripe.feed.connections) > 2 and stripe.feed.connections[0].ended)
    polls = len(stripe.requests_to("/v1/events"))
    eventually(lambda: len(stripe.feed.connections) > 4)
    assert len(stripe.requests_to("/v1/events")) == polls
    assert stripe.feed.connections[0].close_code == 1000
    assert len(stripe.requests_to(SESSIONS_PATH)) == 1
    assert process.stdout.count("WebSocket") == 1


def test_a_poll_follows_a_handover_from_a_dead_connection(follow, stripe, account, destination,
                                                          customer):
    stripe.feed.reconnect_delay = 2
    follow()
    eventually(lambda: len(stripe.feed.connections) > 1 and len(stripe.feed.open) == 1)
    stripe.feed.stall()
    account.update("customer", customer, {"name": "missed"})
    destination.becomes_exact(account, "customer")


def test_a_server_that_allows_one_connection_is_obliged(follow, stripe):
    stripe.feed.reconnect_delay, stripe.feed.exclusive = 1, True
    process = follow()
    eventually(lambda: len(stripe.feed.connections) > 2)
    assert process.stdout.count("WebSocket") == 1


def test_a_refused_session_leaves_polling(follow, stripe, account, destination, customer):
    def refuse(account, request):
        raise Refusal(403, "This key may not open sessions.")

    stripe.routes["POST", SESSIONS_PATH] = refuse
    process = follow(connects=False, poll_interval=0.2)
    eventually(lambda: "may not open sessions" in process.stdout, "a warning")
    account.update("customer", customer, {"name": "polled"})
    destination.becomes_exact(account, "customer")
    assert len(stripe.requests_to(SESSIONS_PATH)) == 1


def test_an_address_that_is_not_a_websocket_is_not_called(follow, stripe):
    stripe.feed.url = f"{stripe.url}/feed"
    process = follow(connects=False)
    eventually(lambda: "is not wss" in process.stdout, "a warning")
    assert not stripe.requests_to("/feed")


@pytest.mark.parametrize("trusted", [True, False])
def test_wss_needs_a_trusted_certificate(follow, programs, stripe, account, destination, customer,
                                         trusted):
    certificate, key = make_certificate(programs)
    stripe.feed.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    stripe.feed.tls.load_cert_chain(certificate, key)
    if trusted:
        programs.env["SSL_CERT_FILE"] = str(certificate)
    process = follow(connects=trusted, poll_events=False)
    if trusted:
        stripe.clock.skip(5)
        account.update("customer", customer, {"description": "x" * 600_000})
        destination.becomes_exact(account, "customer")
    else:
        eventually(lambda: "certificate" in process.stdout, "a warning")
        assert not stripe.feed.connections


def test_a_plain_sync_opens_none(sync, stripe, customer):
    sync(["customer"], **SETTINGS)
    assert not stripe.requests_to(SESSIONS_PATH)


def test_the_daemon_holds_it_while_ready(daemon, pipeline, stripe, account, destination, customer):
    daemon.create("billing", pipeline(destination, ["customer"], **SETTINGS))
    daemon.reaches("billing", "ready")
    for name in ("first", "second"):
        eventually(lambda: stripe.feed.open, "a connection")
        event = account.update("customer", customer, {"name": name})
        destination.becomes_exact(account, "customer")
        eventually(lambda: event["id"] in [ack["event_id"] for ack in stripe.feed.acks])
        daemon.ctl("pipeline", "pause", "billing")
        eventually(lambda: not stripe.feed.open, "the connection to close")
        daemon.ctl("pipeline", "start", "billing")


def test_the_daemon_still_learns_of_a_failed_stream(daemon, pipeline, stripe, destination):
    config = pipeline(destination, ["customer", "charge"], **SETTINGS)
    daemon.create("billing", {**config, "desired_status": "paused"})
    stripe.denied.add("charge")
    daemon.ctl("pipeline", "start", "billing", expect=None)
    daemon.reaches("billing", "error")
    assert not stripe.feed.open


def test_it_is_held_during_a_job_and_after(daemon, pipeline, stripe, account, destination):
    first, second, *_ = account.seed("customer", 150)
    daemon.create("billing", pipeline(destination, ["customer"], poll_events=False, **SETTINGS))
    daemon.reaches("billing", "ready")
    eventually(lambda: stripe.feed.open, "a connection")
    daemon.ctl("pipeline", "verify", "billing")

    listing, changed = Event(), Event()

    def hold_last_page(request):
        if "starting_after" in request.query:
            listing.set()
            changed.wait(60)

    stripe.before = hold_last_page
    client = daemon.start_ctl("pipeline", "resync", "billing")
    try:
        eventually(listing.is_set, "the last page")
        eventually(lambda: stripe.feed.open, "a connection")
        account.update("customer", first, {"name": "during"})
        eventually(lambda: destination.row("customer", first)["name"] == "during")
    finally:
        changed.set()
    connections = len(stripe.feed.connections)
    client.wait(0)
    eventually(lambda: len(stripe.feed.connections) > connections, "the next connection")
    account.update("customer", second, {"name": "after"})
    destination.becomes_exact(account, "customer")
