"""`syncd sync --follow`, by polling and by webhook, and what signals do to `syncd sync`."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from datetime import datetime
from socket import create_server

import psycopg2
import pytest

from harness import eventually, free_port
from harness.marks import on_postgres, on_sqlite

SECRET = "whsec_givenByTheUser"


def stop(process, number=signal.SIGTERM):
    process.signal(number)
    assert "error" not in process.wait(0).eof
    assert "whsec_" not in process.stdout + process.stderr


def polls_more(stripe, count):
    goal = len(stripe.requests_to("/v1/events")) + count
    eventually(lambda: len(stripe.requests_to("/v1/events")) >= goal, "more polls")


def test_it_polls_quietly_until_a_signal(sync, stripe, account, destination):
    first, second, *_ = account.seed("customer", 150)
    process = sync.start(["customer"], "--follow", poll_interval=0.1)
    destination.becomes_exact(account, "customer")
    account.update("customer", first, {"name": "polled"})
    account.delete("customer", second)
    destination.becomes_exact(account, "customer")
    polls_more(stripe, 5)
    lines = process.stdout.count("\n")
    polls_more(stripe, 20)
    assert process.stdout.count("\n") <= lines + 2
    stop(process, signal.SIGINT)


@on_sqlite
def test_it_outlasts_an_outage(sync, stripe, account, destination):
    account.seed("customer", 3)
    stripe.before = lambda request: setattr(request, "fault", "reset")
    process = sync.start(["customer"], "--follow")
    eventually(lambda: "next try in" in process.stdout, "a retry")
    stripe.before = lambda request: None
    destination.becomes_exact(account, "customer")
    stop(process)


@on_sqlite
def test_a_signal_between_tries_ends_it_with_the_fault(sync, stripe):
    stripe.fail("reset", times=10 ** 6)
    process = sync.start(["customer"], "--follow")
    eventually(lambda: "next try in" in process.stdout, "a retry")
    process.signal(signal.SIGTERM)
    assert "Stripe" in process.wait(1).eof["error"]["message"]


@on_sqlite
def test_a_revoked_key_ends_it(sync, stripe, account, destination):
    account.seed("customer", 3)
    process = sync.start(["customer"], "--follow", poll_interval=0.1)
    destination.becomes_exact(account, "customer")
    stripe.revoke_key()
    assert process.wait(1).eof["error"]["code"] == "stripe_unauthorized"


@on_sqlite
def test_a_denied_stream_ends_it_after_the_others_load(sync, stripe, account, destination):
    account.seed("customer", 250)
    stripe.denied.add("charge")
    process = sync(["customer", "charge"], "--follow", expect=1)
    assert process.eof["error"]["code"] == "stream_failed"
    destination.assert_exact(account, "customer")

    stripe.denied.clear()
    assert "error" not in sync(["customer", "charge"], "--follow", "--time-limit", "2").eof


def listening(sync, destination, account, *flags, **source):
    process = sync.start(["customer"], "--follow", *flags, poll_events=False, **source)
    destination.becomes_exact(account, "customer")
    return process


@pytest.mark.ideal_account
def test_a_webhook_is_answered_once_it_is_stored(sync, stripe, account, destination):
    customer, *_ = account.seed("customer", 3)
    port = free_port()
    url = f"http://127.0.0.1:{port}/any/path"
    process = listening(sync, destination, account, webhook_port=port,
                        webhook_secret=["whsec_old", SECRET])
    assert f"127.0.0.1:{port}" in process.stdout
    stripe.clock.skip(5)
    event = account.update("customer", customer, {"name": "pushed"})
    assert stripe.deliver(url, ["whsec_wrong"], event) == 401
    assert stripe.deliver(url, [SECRET], event, age=400) == 401
    assert stripe.deliver(url, [SECRET], b"{") == 400
    assert destination.row("customer", customer)["name"] != "pushed"
    for _ in range(2):
        assert stripe.deliver(url, ["whsec_wrong", SECRET], event) == 200
        destination.assert_exact(account, "customer")
    # The read wakes by itself every 10 s, which an answer must not wait for.
    assert stripe.deliver(url, [SECRET], {"id": "evt_1", "type": "of.no.concern"},
                          patience=8) == 200

    events = []
    account.on_event.append(events.append)
    for _ in range(40):
        account.create("customer")
    with ThreadPoolExecutor(10) as pool:
        assert set(pool.map(lambda each: stripe.deliver(url, [SECRET], each), events)) == {200}
    destination.assert_exact(account, "customer")
    stop(process)


@on_sqlite
def test_a_webhook_from_before_the_load_brings_no_row_back(sync, stripe, account, destination):
    customer, *_ = account.seed("customer", 3)
    retried = account.update("customer", customer, {"name": "gone since"})
    stripe.clock.skip(5)
    account.delete("customer", customer)
    stripe.clock.skip(120)
    port = free_port()
    process = listening(sync, destination, account, webhook_port=port, webhook_secret=SECRET)
    assert stripe.deliver(f"http://127.0.0.1:{port}/", [SECRET], retried) == 200
    assert destination.row("customer", customer) is None
    stop(process)


@on_postgres
def test_a_webhook_that_cannot_be_stored_yet_is_not_lost(sync, stripe, account, destination):
    account.seed("customer", 3)
    address = f"127.0.0.1:{free_port()}"
    process = listening(sync, destination, account, "--webhook-listen", address,
                        webhook_secret=SECRET)
    table, events = destination.table("customer"), []
    account.on_event.append(events.append)
    account.create("customer")
    with closing(psycopg2.connect(destination.url)) as blocker:
        blocker.cursor().execute(f"LOCK {table}")
        assert stripe.deliver(f"http://{address}", [SECRET], events[0]) == 200
        process.kill()
    stop(listening(sync, destination, account))


@on_postgres
def test_a_webhook_is_refused_while_nothing_can_be_committed(sync, stripe, account, destination):
    account.seed("customer", 3)
    address = f"127.0.0.1:{free_port()}"
    process = listening(sync, destination, account, "--webhook-listen", address,
                        webhook_secret=SECRET)
    table, events = destination.table("_runners"), []
    account.on_event.append(events.append)
    account.create("customer")
    with ThreadPoolExecutor() as pool, closing(psycopg2.connect(destination.url)) as blocker:
        blocker.cursor().execute(f"LOCK {table}")
        answer = pool.submit(stripe.deliver, f"http://{address}", [SECRET], events[0])
        [(writer,)] = eventually(lambda: destination.query(
            "SELECT pid FROM pg_locks WHERE NOT granted AND relation = ?::regclass", table))
        assert not wait([answer], 0.2).done
        destination.query("SELECT pg_terminate_backend(?)", writer)
        assert answer.result() == 503
    eventually(lambda: stripe.deliver(f"http://{address}", [SECRET], events[0]) == 200)
    destination.becomes_exact(account, "customer")
    stop(process)


@on_sqlite
@pytest.mark.parametrize("polls", [False, True])
def test_a_refused_webhook_is_told(sync, stripe, account, destination, polls):
    customer, *_ = account.seed("customer", 3)
    port = free_port()
    process = sync.start(["customer"], "--follow", poll_events=polls, webhook_port=port,
                         webhook_secret=SECRET)
    eventually(lambda: '"loaded":true' in process.stdout, "the load")
    stripe.clock.skip(5)
    event = account.update("customer", customer, {"name": "missed"})
    assert stripe.deliver(f"http://127.0.0.1:{port}/", ["whsec_rolled"], event) == 401
    process.signal(signal.SIGTERM)
    source = process.wait(0 if polls else 1).eof["run_progress"]["source"]
    assert "a webhook was refused" in source["warning"]["message"]
    assert polls or datetime.fromisoformat(source["synced_through"]).timestamp() < event["created"]


@on_sqlite
def test_it_polls_on_if_its_endpoint_is_refused(sync, stripe, account, destination):
    stripe.withdraw("webhook_write")
    port = free_port()
    process = sync.start(["customer"], "--follow", poll_interval=0.1, webhook_port=port,
                         webhook_url=f"https://127.0.0.1:{port}/")
    eventually(lambda: '"loaded":true' in process.stdout, "the load")
    account.create("customer")
    destination.becomes_exact(account, "customer")
    stop(process)
    assert process.eof["run_progress"]["source"]["warning"]["code"] == "webhook_endpoint_refused"


@on_sqlite
def test_a_stream_that_is_refused_later_holds_up_no_other(sync, stripe, account, destination):
    [charge], _ = account.seed("charge", 1), account.seed("customer", 1)
    process = sync.start(["customer", "charge"], "--follow", poll_interval=0.1)
    eventually(lambda: '"loaded":true' in process.stdout, "the load")
    stripe.refuse(f"/v1/charges/{charge}")
    account.update("charge", charge, {"description": "owed"})
    eventually(lambda: '"owed":[{' in process.stdout, "the refusal")
    account.create("customer")
    destination.becomes_exact(account, "customer")
    process.signal(signal.SIGTERM)
    assert process.wait(1).eof["error"]["code"] == "stream_failed"


@on_sqlite
def test_its_endpoint_lasts_as_long_as_it_does(sync, stripe, account, destination):
    account.seed("customer", 3)
    port = free_port()
    listening(sync, destination, account, webhook_port=port,
              webhook_url=f"https://127.0.0.1:{port}/before").kill()
    [orphan] = stripe.endpoints.all
    process = sync.start(["customer"], "--follow", poll_events=False, webhook_port=port,
                         webhook_url=f"https://127.0.0.1:{port}/after")
    eventually(lambda: '"progress"' in process.stdout, "the sync to start")
    assert len(stripe.endpoints.all) == 1 and orphan not in stripe.endpoints.all
    account.create("customer")
    destination.becomes_exact(account, "customer")
    assert eventually(lambda: stripe.endpoints.deliveries)[0][2] == 200
    stop(process)
    assert not stripe.endpoints.all


@on_sqlite
@pytest.mark.parametrize("flags, source, culprit", [
    (["--follow"], {"webhook_port": 1}, "webhook_secret"),
    (["--follow"], {"webhook_url": "https://127.0.0.1:1/"}, "webhook_port"),
    (["--follow", "--webhook-listen", "8080"], {"webhook_secret": SECRET}, "HOST:PORT"),
    (["--webhook-listen", "127.0.0.1:1"], {}, "--follow"),
])
def test_bad_settings_are_refused_at_once(sync, stripe, flags, source, culprit):
    assert culprit in sync(["customer"], *flags, expect=2, **source).stderr
    assert not stripe.requests


@on_sqlite
def test_a_port_in_use_is_named(sync):
    with create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        process = sync(["customer"], "--follow", expect=1, webhook_port=port, webhook_secret=SECRET)
    assert f"cannot listen on 127.0.0.1:{port}" in process.stderr


@on_sqlite
@pytest.mark.parametrize("number, flags", [(signal.SIGINT, []), (signal.SIGTERM, []),
                                           (signal.SIGTERM, ["--follow"])])
def test_a_load_that_is_cut_short_says_so(sync, account, destination, number, flags):
    account.synthesize("customer", 100_000)
    process = sync.start(["customer"], *flags, rate_limit=5)
    eventually(lambda: destination.count("customer"), "the first rows")
    process.signal(number)
    assert process.wait(128 + number).eof["has_more"]
    assert process.eof["ending_state"]["source"]["streams"]


@on_sqlite
def test_a_skipped_stream_is_tried_again_without_a_restart(sync, stripe, account, destination):
    account.seed("customer", 3)
    charge, *_ = account.seed("charge", 3)
    account.seed("line_item", 12, parent=account.add("invoice"))
    stripe.denied.update(["charge", "invoice", "product"])
    process = sync.start(None, "--follow", poll_interval=0.2)
    destination.becomes_exact(account, "customer")
    eventually(lambda: '"loaded":true' in process.stdout, "the refusals")
    asked = len(stripe.requests_to("/v1/products"))
    stripe.denied -= {"charge", "invoice"}
    stripe.clock.skip(3 * 86400)
    for stream in ("charge", "invoice", "line_item"):
        destination.becomes_exact(account, stream)
    account.update("charge", charge, {"description": "followed"})
    destination.becomes_exact(account, "charge")
    polls_more(stripe, 5)
    assert len(stripe.requests_to("/v1/products")) - asked in (1, 2)
    stop(process)


@on_sqlite
def test_no_file_takes_the_place_of_a_closed_standard_stream(sync, programs, account, destination):
    """What is printed would else be written into the request budget, or to a server."""
    account.seed("customer", 3)
    config = programs.file("pipeline.json", sync.config(["customer"]))
    process = programs.start("sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", programs.syncd, "sync",
                             "--follow", "--config", config)
    destination.becomes_exact(account, "customer")
    assert [os.readlink(f"/proc/{process.pid}/fd/{each}") for each in range(3)] == ["/dev/null"] * 3
