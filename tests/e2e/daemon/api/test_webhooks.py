"""Webhooks: who is let in, the inbox, and its way to the destination."""

import http.client
import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness import eventually, free_port
from harness.webhooks import SECRET, post, signed


def depth(daemon):
    return daemon.get("/pipelines/live/status")["inbox_depth"]


def pause(daemon):
    daemon.ctl("pipeline", "pause", "live")
    daemon.reaches("live", "paused")


@pytest.fixture
def go_live(pipeline):
    def start(daemon, destination, **source):
        daemon.create("live", pipeline(destination, ["customer"], **{
            "webhook_secret": SECRET, "poll_events": False, **source}))
        daemon.reaches("live", "ready")

    return start


def test_strangers_learn_nothing(account, daemon, go_live, pipeline, sqlite):
    event = account.update("customer", account.add("customer"), {"name": "new"})
    go_live(daemon, sqlite)
    pause(daemon)
    daemon.create("plain", {**pipeline(sqlite, ["product"]), "desired_status": "paused"})
    answers = [post(daemon, event, secret="whsec_theirs"), post(daemon, event, age=3600),
               post(daemon, event, to="plain"), post(daemon, event, to="absent"),
               post(daemon, b"[", secret="whsec_theirs"),
               daemon.api("POST", "/webhooks/live", event)]
    assert {(each.status, each.text) for each in answers} == {(401, answers[0].text)}
    for body in (b"", b"[]", b"{}", b'{"id": "evt_\xff"}', b'{"id": "evt_1"}\0'):
        assert post(daemon, body).status == 400, body
    assert post(daemon, {**event, "padding": "x" * (1 << 20)}).status == 413
    assert depth(daemon) == 0


def test_the_listener_serves_webhooks_alone(account, new_daemon, go_live, destination):
    customer, port = account.add("customer"), free_port()
    go_live(new_daemon("syncd", "--webhook-listen", f"127.0.0.1:{port}").start(), destination)
    body = json.dumps(account.update("customer", customer, {"name": "pushed"})).encode()
    for method, path, status in (("POST", "/webhooks/live", 200), ("POST", "/pipelines", 404)):
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request(method, path, body, signed(body))
            assert connection.getresponse().status == status
    destination.becomes_exact(account, "customer")


def test_the_inbox_outlives_a_pause_an_edit_and_a_kill(account, daemon, go_live, destination):
    customers = account.seed("customer", 5)
    go_live(daemon, destination)
    pause(daemon)
    events = [account.update("customer", each, {"name": "confidential"}) for each in customers]
    assert {post(daemon, event).status for event in events * 2} == {200}
    daemon.api("PATCH", "/pipelines/live", {"labels": {"team": "books"}}, expect=200)
    daemon.restart()
    assert depth(daemon) == 5
    assert 'syncd_pipeline_inbox_depth{pipeline="live"} 5' in daemon.api("GET", "/metrics").text
    assert not any(b"confidential" in file.read_bytes() for file in daemon.data_dir.iterdir())
    daemon.ctl("pipeline", "start", "live")
    destination.becomes_exact(account, "customer")
    eventually(lambda: depth(daemon) == 0, "an empty inbox")


def test_a_full_inbox_refuses_and_goes_with_its_pipeline(account, daemon, go_live, sqlite):
    first, second = (account.update("customer", each, {"name": "new"})
                     for each in account.seed("customer", 2))
    go_live(daemon, sqlite)
    pause(daemon)
    with closing(sqlite3.connect(daemon.data_dir / "store.db", isolation_level=None)) as store:
        store.execute("UPDATE pipelines SET inbox_depth = 99999")
        assert [post(daemon, each).status for each in (first, second, first)] == [200, 503, 200]
        store.execute("UPDATE pipelines SET inbox_depth = 1, inbox_bytes = 512 << 20")
        assert post(daemon, second).json["error"]["code"] == "inbox_full"
        assert store.execute("SELECT event_id FROM inbox").fetchall() == [(first["id"],)]
        daemon.api("DELETE", "/pipelines/live?force=true", expect=200)
        assert store.execute("SELECT * FROM inbox").fetchall() == []


def test_webhooks_that_share_a_commit_are_judged_alone(account, new_daemon, go_live, sqlite):
    events = [json.dumps(account.update("customer", each, {"name": "new"})).encode()
              for each in account.seed("customer", 4)]
    port = free_port()
    daemon = new_daemon("syncd", "--webhook-listen", f"127.0.0.1:{port}").start()
    go_live(daemon, sqlite)
    pause(daemon)
    sent = [(events[0], SECRET, 200), (events[1], "whsec_theirs", 401), (events[2], SECRET, 200),
            (b"[]", SECRET, 400), (events[3], SECRET, 503), (events[2], SECRET, 200)]
    senders = [http.client.HTTPConnection("127.0.0.1", port) for _ in sent]
    with closing(sqlite3.connect(daemon.data_dir / "store.db", isolation_level=None)) as store:
        store.execute("UPDATE pipelines SET inbox_depth = 99998")
        store.execute("BEGIN IMMEDIATE")  # so that they queue up behind the first
        for sender, (body, secret, _) in zip(senders, sent):
            sender.request("POST", "/webhooks/live", body, signed(body, secret))
            daemon.get("/health")
            daemon.get("/health")
        store.execute("COMMIT")
    for sender, (_, _, status) in zip(senders, sent):
        with closing(sender):
            answer = sender.getresponse()
            assert (answer.status, answer.will_close) == (status, status != 200)
    assert depth(daemon) == 100_000


def test_a_backlog_beyond_the_window_is_drained(account, daemon, go_live, sqlite):
    customers = account.seed("customer", 2300)
    go_live(daemon, sqlite)
    pause(daemon)
    events = [account.update("customer", each, {"name": "pushed"}) for each in customers]
    with ThreadPoolExecutor(8) as senders:
        assert set(senders.map(lambda event: post(daemon, event).status, events)) == {200}
    daemon.ctl("pipeline", "start", "live")
    eventually(lambda: depth(daemon) == 0, "an empty inbox")
    # An event that calls for a fetch leaves the inbox once the checkpoint holds that fetch.
    daemon.restart()
    sqlite.becomes_exact(account, "customer")


def test_webhooks_that_race_the_ends_of_runs_are_applied(account, daemon, go_live, sqlite):
    customers = account.seed("customer", 30)
    go_live(daemon, sqlite)
    for number, customer in enumerate(customers):
        with ThreadPoolExecutor(1) as other:
            other.submit(daemon.api, "POST", "/pipelines/live/sync")
            time.sleep(number / 1000)
            assert post(daemon, account.update("customer", customer, {"name": "new"})).status == 200
        eventually(lambda: depth(daemon) == 0, "an empty inbox")
    sqlite.becomes_exact(account, "customer")


def test_webhooks_neither_cause_nor_postpone_polls(stripe, account, daemon, go_live, sqlite):
    customers = account.seed("customer", 500)
    go_live(daemon, sqlite, poll_events=True, poll_interval=3600)
    polls = len(stripe.requests_to("/v1/events"))
    post(daemon, account.update("customer", customers.pop(), {"name": "pushed"}))
    sqlite.becomes_exact(account, "customer")
    assert len(stripe.requests_to("/v1/events")) == polls

    source = daemon.get("/pipelines/live")["source"]
    source["stripe"]["poll_interval"] = 2
    daemon.api("PATCH", "/pipelines/live", {"source": source}, expect=200)
    daemon.reaches("live", "ready")
    unsent = customers.pop()
    account.update("customer", unsent, {"name": "polled"})

    def polled_amid_webhooks():
        post(daemon, account.update("customer", customers.pop(), {"name": "pushed"}))
        return sqlite.row("customer", unsent)["name"] == "polled"

    eventually(polled_amid_webhooks, "a poll")


def test_webhooks_do_not_cut_a_wait_after_a_failure_short(stripe, account, daemon, go_live, sqlite):
    customer = account.add("customer")
    go_live(daemon, sqlite, poll_events=True, poll_interval=1)
    stripe.revoke_key()
    daemon.reaches("live", "error")
    before = daemon.get("/pipelines/live/status")["next_run_at"]
    assert post(daemon, account.update("customer", customer, {"name": "new"})).status == 200
    assert (daemon.get("/pipelines/live/status")["next_run_at"], depth(daemon)) == (before, 1)


def test_webhooks_are_applied_during_a_first_load(account, daemon, pipeline, sqlite):
    oldest, *_ = account.seed("customer", 6000)
    daemon.create("live", pipeline(sqlite, ["customer"], webhook_secret=SECRET, poll_events=False,
                                   rate_limit=1))
    eventually(lambda: sqlite.count("customer") > 0, "a first row")
    post(daemon, account.update("customer", oldest, {"name": "pushed"}))
    eventually(lambda: (sqlite.row("customer", oldest) or {}).get("name") == "pushed", "the row")
    assert daemon.get("/pipelines/live")["status"] == "backfill"


@pytest.mark.parametrize("inline", [True, False], ids=["inline", "credential"])
def test_a_rotated_secret_counts_at_once_on_every_daemon(
        account, new_daemon, store, pipeline, sqlite, inline):
    def statuses(*secrets):
        event = account.update("customer", account.add("customer"), {"name": "new"})
        return [post(taker, event, secret=secret).status for secret in secrets]

    def rotate(secret):
        if inline:
            config["source"]["stripe"]["webhook_secret"] = secret
            editor.api("PATCH", "/pipelines/live", {"source": config["source"]}, expect=200)
        else:
            editor.api("PATCH", "/credentials/own", {"stripe": {"webhook_secret": secret}},
                       expect=200)

    taker, editor = (new_daemon(name, *store.flags()).start() for name in ("taker", "editor"))
    config = pipeline(sqlite, ["customer"], webhook_secret=SECRET, poll_events=False)
    if not inline:
        source = config["source"]["stripe"]
        secrets = {name: source.pop(name) for name in ("api_key", "webhook_secret", "base_url")}
        editor.api("POST", "/credentials", {"id": "own", "type": "stripe", "stripe": secrets},
                   expect=201)
        source["credential_id"] = "own"
    assert statuses(SECRET) == [401]
    editor.create("live", config)
    assert statuses(SECRET, "whsec_second") == [200, 401]
    rotate("whsec_second")
    assert statuses(SECRET, "whsec_second") == [401, 200]
    rotate("whsec_third")
    assert statuses("whsec_third", "whsec_second") == [200, 401]
    editor.api("DELETE", "/pipelines/live?force=true", expect=200)
    assert statuses("whsec_third") == [401]


def test_an_inbox_in_postgres_keeps_each_event_once(account, new_daemon, store, go_live, sqlite):
    """It is read ahead while it is short, and asked about each event after that."""
    customers = account.seed("customer", 40)
    daemon = new_daemon("syncd", *store.flags()).start()
    go_live(daemon, sqlite)
    for part in customers[:5], customers[5:]:
        pause(daemon)
        events = [account.update("customer", each, {"name": "pushed"}) for each in part]
        with ThreadPoolExecutor(8) as senders:
            answers = senders.map(lambda event: post(daemon, event).status,
                                  [event for event in events for _ in range(3)] + events)
            assert set(answers) == {200}
        assert depth(daemon) == len(part)
        daemon.ctl("pipeline", "start", "live")
        sqlite.becomes_exact(account, "customer")
        eventually(lambda: depth(daemon) == 0, "an empty inbox")
    assert store.query("SELECT inbox_bytes, (SELECT count(*) FROM syncd.inbox)"
                       " FROM syncd.pipelines") == [(0, 0)]
