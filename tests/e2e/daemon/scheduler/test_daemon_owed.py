"""What a daemon does with work that Stripe refuses: it shows it, and soon tries it again."""

from datetime import datetime

import pytest

from fakes.stripe import API_KEY, CONNECT, EVENTS
from harness import eventually
from harness.webhooks import SECRET, post


def status(daemon):
    return daemon.get("/pipelines/books/status")


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def load(daemon, config):
    daemon.create("books", config)
    daemon.reaches("books", "ready")


def with_credential(daemon, config):
    daemon.api("POST", "/credentials", {"id": "key", "type": "stripe",
                                        "stripe": {"api_key": API_KEY}}, expect=201)
    del config["source"]["stripe"]["api_key"]
    config["source"]["stripe"]["credential_id"] = "key"
    return config


def rotate(daemon, key, expect):
    return daemon.api("PATCH", "/credentials/key", {"stripe": {"api_key": key}}, expect=expect)


@pytest.mark.parametrize("websocket", [False, True])
def test_a_refused_fetch_is_named_and_holds_its_stream_back(stripe, account, daemon, pipeline,
                                                            sqlite, websocket):
    customer, *_ = account.seed("customer", 250)
    load(daemon, pipeline(sqlite, ["customer", "product"], poll_interval=1, websocket=websocket,
                          revalidate_objects=["customer"]))
    assert all(stream["listed_at"] for stream in status(daemon)["streams"].values())
    with stripe.refuse("/v1/customers"):
        changed = account.update("customer", customer, {"name": "Ada"})["created"]
        daemon.reaches("books", "error")
        account.create("product")
        sqlite.becomes_exact(account, "product")
        found = status(daemon)
        assert [each["stream"] for each in found["owed"]] == ["customer"]
        assert found["streams"]["customer"]["status"] == "errored"
        for claim in found, found["streams"]["customer"]:
            assert seconds(claim["synced_through"]) < changed
        assert customer in daemon.ctl("pipeline", "describe", "books").stdout
        assert 'syncd_pipeline_owed{pipeline="books"} 1' in daemon.api("GET", "/metrics").text
    sqlite.becomes_exact(account, "customer")
    assert daemon.reaches("books", "ready")["failing_since"] is None
    assert status(daemon)["owed"] == []


@pytest.mark.parametrize("nudge", ["start", "retry", "edit", "key"])
def test_old_owed_work_is_tried_at_once_when_someone_acts(stripe, account, machine, new_daemon,
                                                          pipeline, sqlite, nudge):
    def next_try():
        return min(seconds(each["retry_at"]) for each in status(daemon)["owed"])

    daemon = new_daemon().start(machine.env)
    customer, = account.seed("customer", 1)
    load(daemon, with_credential(daemon, pipeline(sqlite, ["customer"], poll_interval=1)))
    with stripe.refuse("/v1/customers"):
        account.update("customer", customer, {"name": "Ada"})
        machine.hurry_until(lambda: status(daemon)["owed"], "owed work")
        machine.skip(600)
        eventually(lambda: next_try() > stripe.clock.now() + 200, "a long pause")
    if nudge == "start":
        daemon.ctl("pipeline", "start", "books")
    elif nudge == "retry":
        job, = daemon.get("/jobs?limit=1")["data"]
        daemon.ctl("job", "retry", str(job["id"]))
    elif nudge == "edit":
        daemon.ctl("pipeline", "label", "books", "team=billing")
    else:
        rotate(daemon, stripe.add_key("rk_live_next"), 200)
    sqlite.becomes_exact(account, "customer")
    daemon.reaches("books", "ready")


def test_a_webhook_that_the_destination_refuses_costs_only_itself(account, daemon, pipeline,
                                                                  postgres):
    bad, good = account.seed("customer", 2)
    load(daemon, pipeline(postgres, ["customer"], webhook_secret=SECRET, poll_events=False))
    postgres.query("ALTER TABLE @customer ADD CONSTRAINT mine CHECK (name <> 'refused')")
    for customer, name in (bad, "refused"), (good, "Ada"):
        event = account.update("customer", customer, {"name": name})
        assert post(daemon, event, "books").status == 200
    eventually(lambda: postgres.row("customer", good)["name"] == "Ada")
    eventually(lambda: status(daemon)["inbox_depth"] == 0)
    daemon.reaches("books", "error")
    assert [each["what"] for each in status(daemon)["owed"]] == [bad]
    postgres.query("ALTER TABLE @customer DROP CONSTRAINT mine")
    postgres.becomes_exact(account, "customer")
    daemon.reaches("books", "ready")


def test_a_default_stream_that_has_loaded_fails_when_it_is_refused(stripe, account, daemon,
                                                                   pipeline, sqlite):
    charge, = account.seed("charge", 1)
    load(daemon, pipeline(sqlite, poll_interval=1))
    stripe.withdraw("charge")
    account.update("charge", charge, {"description": "changed"})
    since = daemon.reaches("books", "error")["failing_since"]
    for command in "verify", "resync":
        assert "charge" in daemon.ctl("pipeline", command, "books", expect=1).stderr
    daemon.ctl("pipeline", "start", "books")
    assert "charge" in daemon.ctl("pipeline", "wait", "books", expect=1).stderr
    found = status(daemon)
    assert (found["streams"]["charge"]["status"], found["failing_since"]) == ("errored", since)
    assert "ready" not in [each["to"] for each in daemon.get("/pipelines/books/history")["data"]
                           if each["at"] > since]

    stripe.grant("charge")
    daemon.ctl("pipeline", "start", "books")
    daemon.ctl("pipeline", "wait", "books")
    sqlite.assert_exact(account, "charge")


def test_denied_events_are_a_warning_until_they_are_granted(stripe, account, daemon, pipeline,
                                                            sqlite):
    customer, = account.seed("customer", 1)
    stripe.withdraw(EVENTS)
    load(daemon, pipeline(sqlite, ["customer"], poll_interval=1))
    assert "events" in status(daemon)["warning"]["message"].lower()
    assert "events" in daemon.ctl("pipeline", "check", "books").stderr.lower()
    assert [each["id"] for each in daemon.get("/status")["warned"]] == ["books"]
    stripe.grant(EVENTS)
    account.update("customer", customer, {"name": "Ada"})
    daemon.ctl("pipeline", "start", "books")
    sqlite.becomes_exact(account, "customer")
    eventually(lambda: status(daemon)["warning"] is None)


def test_a_refused_endpoint_is_a_warning_until_it_is_made(stripe, account, daemon, pipeline,
                                                          sqlite):
    with stripe.refuse("/v1/webhook_endpoints"):
        load(daemon, pipeline(sqlite, ["customer"], webhook_url="https://127.0.0.1/webhooks/books"))
        assert status(daemon)["warning"]["code"] == "webhook_endpoint_refused"
    eventually(lambda: status(daemon)["warning"] is None)
    assert len(stripe.endpoints.all) == 1


def test_a_creation_tries_the_named_streams_and_a_connected_account(stripe, daemon, pipeline,
                                                                    sqlite):
    def refusal(config):
        return daemon.api("POST", "/pipelines", config, expect=400).json["error"]["message"]

    stripe.connect("acct_seller")
    stripe.withdraw("charge", CONNECT)
    assert '"charge"' in refusal(pipeline(sqlite, ["customer", "charge"]))
    assert "acct_seller" in refusal(pipeline(sqlite, ["customer"], connected_accounts="all"))
    nothing = stripe.add_key("rk_live_nothing", readable=[])
    assert "no stream can be read" in refusal(pipeline(sqlite, api_key=nothing))


@pytest.mark.parametrize("kind", ["sqlite", "sheets"])
def test_a_rotation_tries_the_streams_that_have_loaded(request, stripe, account, daemon, pipeline,
                                                       kind):
    account.seed("charge", 1)
    load(daemon, with_credential(daemon, pipeline(request.getfixturevalue(kind))))
    key = stripe.add_key("rk_live_next")
    stripe.withdraw("charge", key=key)
    assert '"charge"' in rotate(daemon, key, 400).json["error"]["message"]
    rotate(daemon, stripe.add_key("rk_test_twin"), 400)
    stripe.grant("charge", key=key)
    rotate(daemon, key, 200)


def test_a_rotation_tries_each_pipelines_loaded_streams(stripe, account, daemon, pipeline, sqlite,
                                                        postgres):
    account.seed("charge", 1)
    config = with_credential(daemon, pipeline(sqlite, account_id=account.id))
    daemon.create("another", {**config, "destination": postgres.config(),
                              "desired_status": "paused"})
    load(daemon, config)
    stripe.withdraw("charge", key=stripe.add_key("rk_live_next"))
    assert '"charge"' in rotate(daemon, "rk_live_next", 400).json["error"]["message"]


def test_projected_reads_follow_the_pace_of_changes(account, daemon, pipeline, sqlite):
    customers = account.seed("customer", 30)
    load(daemon, pipeline(sqlite, ["customer"]))
    idle = status(daemon)["reads"]["projected"]
    for customer in customers:
        account.update("customer", customer, {"name": "Ada"})
    daemon.ctl("pipeline", "sync", "books")
    assert status(daemon)["reads"]["projected"] > 2 * idle
