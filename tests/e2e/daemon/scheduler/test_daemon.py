"""A pipeline's life in `syncd serve`."""

import time

from fakes.stripe import API_KEY, DEFAULT_STREAMS, seed_every_stream
from harness import eventually


def wish(daemon, pipeline_id, desired_status):
    return daemon.api("PATCH", f"/pipelines/{pipeline_id}", {"desired_status": desired_status},
                      expect=200).json


def is_gone(daemon, pipeline_id):
    eventually(lambda: daemon.api("GET", f"/pipelines/{pipeline_id}").status == 404, "its end")


def ids(page):
    return [each["id"] for each in page["data"]]


def test_syncctl_takes_the_default_streams_to_ready(stripe, account, daemon, pipeline, postgres,
                                                    programs):
    seed_every_stream(account)
    file = programs.file("billing.json", {"id": "billing", **pipeline(postgres)})
    daemon.ctl("pipeline", "create", "-f", file)
    daemon.ctl("pipeline", "wait", "billing", "--for", "ready", "--timeout", "80")
    postgres.assert_exact(account, *filter(stripe.is_on, DEFAULT_STREAMS))

    status = daemon.get("/pipelines/billing/status")
    assert set(status["streams"]) == set(DEFAULT_STREAMS)
    assert status["synced_through"] and status["last_error"] is None
    assert daemon.get("/pipelines/billing")["source"]["stripe"]["account_id"] == account.id

    account.update("customer", account.ids("customer")[0], {"name": "Ada"})
    account.create("charge")
    daemon.ctl("pipeline", "sync", "billing")
    postgres.assert_exact(account, "customer", "charge")
    daemon.ctl("pipeline", "verify", "billing")


def test_pause_start_and_delete(stripe, account, daemon, pipeline, destination):
    customer, *_ = account.seed("customer", 150)
    daemon.create("billing", pipeline(destination, ["customer"], poll_interval=1))
    daemon.reaches("billing", "ready")
    account.update("customer", customer, {"name": "polled"})
    destination.becomes_exact(account, "customer")

    wish(daemon, "billing", "paused")
    daemon.reaches("billing", "paused")
    requests = len(stripe.requests)
    account.update("customer", customer, {"name": "changed while paused"})
    time.sleep(1.5)
    assert len(stripe.requests) == requests
    assert daemon.get("/status")["jobs"] == {"queued": 0, "due": 0, "running": 0}

    wish(daemon, "billing", "active")
    daemon.reaches("billing", "ready")
    destination.assert_exact(account, "customer")
    history = daemon.get("/pipelines/billing/history")["data"][::-1]
    assert [(each["event"], each["to"], each["generation"]) for each in history] == [
        ("create", "setup", 1), ("set_up", "backfill", 1), ("loaded", "ready", 1),
        ("pause", "paused", 2), ("start", "setup", 3), ("set_up", "backfill", 3),
        ("loaded", "ready", 3)]

    assert daemon.api("DELETE", "/pipelines/billing").json == {"id": "billing", "deleted": True}
    is_gone(daemon, "billing")
    assert destination.count("customer") == 150

    daemon.create("successor", pipeline(destination, ["customer"]))
    daemon.reaches("successor", "ready")
    daemon.api("DELETE", "/pipelines/successor?drop_data=true", expect=200)
    is_gone(daemon, "successor")
    assert destination.count("customer") == 0


def test_an_edit_keeps_pins_and_secrets(stripe, account, daemon, pipeline, sqlite):
    account.seed("customer", 5)
    account.seed("product", 5)
    config = pipeline(sqlite, ["customer"])
    daemon.create("billing", config)
    shown = daemon.reaches("billing", "ready")

    for same in (shown, config):
        assert daemon.api("PUT", "/pipelines/billing", same, expect=200).json["generation"] == 1
    edit = pipeline(sqlite, ["customer", "product"])
    daemon.api("PUT", "/pipelines/billing", edit, {"If-Match": "7"}, expect=412)
    edited = daemon.api("PUT", "/pipelines/billing", edit, {"If-Match": "1"}, expect=200).json
    assert (edited["generation"], edited["status"]) == (2, "setup")
    assert edited["source"] == shown["source"]
    daemon.reaches("billing", "ready")
    sqlite.assert_exact(account, "customer", "product")

    other = stripe.add_key("rk_live_ofAnotherAccount", account=stripe.new_account("acct_other"))
    for change in ({"api_key": other}, {"account_id": "acct_other"}):
        refused = daemon.api("PUT", "/pipelines/billing", pipeline(sqlite, **change), expect=400)
        assert account.id in refused.json["error"]["message"]
    assert daemon.get("/pipelines/billing")["generation"] == 2


def test_a_new_destination_is_loaded_afresh(account, daemon, pipeline, sqlite, postgres):
    account.seed("customer", 120)
    daemon.create("billing", pipeline(sqlite, ["customer"]))
    daemon.reaches("billing", "ready")
    moved = daemon.api("PATCH", "/pipelines/billing", {"destination": postgres.config()}).json
    assert (moved["sync_state"], moved["synced_through"]) == (None, None)
    daemon.reaches("billing", "ready")
    postgres.assert_exact(account, "customer")


def test_a_revoked_key_is_an_error_until_it_is_replaced(stripe, account, daemon, pipeline, sqlite):
    customer, = account.seed("customer", 1)
    credential = {"id": "live", "type": "stripe", "stripe": {"api_key": API_KEY + "\n"}}
    daemon.api("POST", "/credentials", credential, expect=201)
    daemon.create("billing", pipeline(sqlite, ["customer"], api_key=None, credential_id="live",
                                      poll_interval=1))
    daemon.reaches("billing", "ready")
    stripe.revoke_key()
    failing = daemon.reaches("billing", "error")
    assert failing["failing_since"] and "key" in failing["last_error"]["message"]
    assert [each["id"] for each in daemon.get("/status")["failing"]] == ["billing"]
    assert 'pipeline_failing_seconds{pipeline="billing"}' in daemon.api("GET", "/metrics").text
    assert daemon.get("/pipelines/billing/logs?level=error")["data"]

    [job] = daemon.get("/jobs?pipeline=billing&state=queued")["data"]
    daemon.api("POST", f"/jobs/{job['id']}/retry", expect=200)
    eventually(lambda: daemon.get("/pipelines/billing/status")["attempts"] > job["attempts"])

    account.update("customer", customer, {"name": "changed meanwhile"})
    other = stripe.add_key("rk_live_ofAnotherAccount", account=stripe.new_account("acct_other"))
    daemon.api("PATCH", "/credentials/live", {"stripe": {"api_key": other}}, expect=400)
    rolled = stripe.add_key("rk_live_rolledKey")
    daemon.api("PATCH", "/credentials/live", {"stripe": {"api_key": rolled}}, expect=200)
    healed = daemon.reaches("billing", "ready")
    assert (healed["failing_since"], healed["last_error"]) == (None, None)
    assert "api_key" not in healed["source"]["stripe"]
    sqlite.assert_exact(account, "customer")


def test_a_denied_stream_does_not_stop_the_others(stripe, account, daemon, pipeline, sqlite):
    customer, = account.seed("customer", 1)
    account.seed("charge", 3)
    stripe.denied.add("charge")
    daemon.api("PUT", "/pipelines/billing?skip_check=true",
               pipeline(sqlite, ["customer", "charge"], poll_interval=1), expect=201)
    assert daemon.reaches("billing", "error")["last_error"]["code"] == "stream_failed"
    account.update("customer", customer, {"name": "still polled"})
    sqlite.becomes_exact(account, "customer")
    failing = daemon.get("/pipelines/billing")
    assert (failing["status"], failing["synced_through"]) == ("error", None)

    stripe.denied.clear()
    daemon.ctl("pipeline", "start", "billing")
    assert daemon.reaches("billing", "ready")["synced_through"]
    sqlite.assert_exact(account, "customer", "charge")


def test_runs_on_request(account, daemon, pipeline, sqlite):
    account.seed("customer", 120)
    daemon.create("billing", {**pipeline(sqlite, ["customer"]), "desired_status": "paused"})
    for operation in ("check", "setup", "sync"):
        answer = daemon.api("POST", f"/pipelines/billing/{operation}", expect=200)
        assert answer.messages[-1]["eof"]["status"] == "succeeded", answer.text
        assert API_KEY not in answer.text
    sqlite.assert_exact(account, "customer")
    shown = daemon.get("/pipelines/billing")
    assert shown["status"] == "paused" and "customer" in shown["sync_state"]["source"]["streams"]

    daemon.api("POST", "/pipelines/billing/teardown", expect=200)
    assert daemon.get("/pipelines/billing")["sync_state"] is None
    assert [(job["kind"], job["state"]) for job in daemon.get("/jobs")["data"]] == [
        ("teardown", "done"), ("sync", "done"), ("setup", "done")]


def test_lists_are_filtered_and_paged(daemon, pipeline, sqlite):
    for number in range(5):
        labels = {"team": "odd" if number % 2 else "even", "note": f"it's {number} & more"}
        daemon.api("PUT", f"/pipelines/p_{number}?skip_check=true",
                   {**pipeline(sqlite), "labels": labels, "desired_status": "paused"}, expect=201)
    first = daemon.get("/pipelines?label=team=even&limit=2")
    assert (ids(first), first["has_more"]) == (["p_0", "p_2"], True)
    rest = daemon.get("/pipelines?label=team=even&limit=2&starting_after=p_2")
    assert (ids(rest), rest["has_more"]) == (["p_4"], False)
    assert ids(daemon.get("/pipelines?label=team=odd&label=note=it's%203%20%26%20more")) == ["p_3"]
    assert not ids(daemon.get("/pipelines?status=ready")) + ids(daemon.get("/pipelines?stale=1h"))
    assert len(ids(daemon.get("/pipelines?status=paused&stale=0"))) == 5
    assert 'syncd_pipelines{status="paused"} 5\n' in daemon.api("GET", "/metrics").text

    daemon.api("PATCH", "/pipelines/p_0", {"labels": None}, expect=200)
    assert ids(daemon.get("/pipelines?label=team=even")) == ["p_2", "p_4"]
    lines = daemon.get("/pipelines/p_0/logs")["data"]
    assert daemon.get(f"/pipelines/p_0/logs?after={lines[1]['id']}")["data"] == lines[:1]

    wish(daemon, "p_0", "deleted")
    is_gone(daemon, "p_0")
    assert not sqlite.path.exists(), "a pipeline that was never set up needs no teardown"


def test_a_streams_count_of_rows_outlasts_its_runs(account, daemon, pipeline, sqlite):
    def count():
        return daemon.get("/pipelines/one/status")["streams"]["customer"]["record_count"]

    account.seed("customer", 30)
    daemon.create("one", pipeline(sqlite, ["customer"], poll_interval=3600))
    daemon.reaches("one", "ready")
    total = count()
    assert total >= 30
    for changes in (0, 2):
        for _ in range(changes):
            account.create("customer")
        eof = daemon.api("POST", "/pipelines/one/sync", expect=200).messages[-1]["eof"]
        total += eof["request_progress"]["streams"]["customer"]["record_count"]
        assert count() == total >= 30 + changes
