"""The routes whose caller brings the pipeline and keeps the state."""

import json
import os
import signal

import pytest

from fakes.stripe import API_KEY
from harness import eventually
from harness.daemon import UnixConnection
from harness.marks import ideal_account
from harness.remote import READ_TOKEN, Remote

STREAMS = ["customer", "invoice", "line_item"]


def payloads(messages, kind):
    return [message[kind] for message in messages if message["type"] == kind]


def run(daemon, route, status="succeeded", **body):
    messages = daemon.api("POST", route, body, expect=200).messages
    assert messages[-1]["eof"]["status"] == status, messages[-1]["eof"]
    return messages


def seed(account, customers=250):
    account.seed("customer", customers)
    invoices = account.seed("invoice", 3)
    account.seed("line_item", 12, parent=invoices[0])
    return invoices[0]


def test_bounded_batches_load_an_account_exactly(daemon, stripe, account, destination, pipeline):
    seed(account, 650)
    body = {"pipeline": pipeline(destination, STREAMS), "state_limit": 2, "run_id": "load"}
    first, last = account.ids("customer")[0], account.ids("customer")[-1]
    eofs = []
    while not eofs or eofs[-1]["has_more"]:
        eofs.append(daemon.api("POST", "/pipeline_sync_batch", body, expect=200).json)
        assert eofs[-1]["status"] != "failed" and len(eofs) < 30, eofs[-1]
        if len(eofs) == 2:
            account.update("customer", last, {"name": "changed meanwhile"})
            account.delete("customer", first)
        body["state"] = eofs[-1]["ending_state"]
    destination.assert_exact(account, *STREAMS)
    assert len(eofs) > 3 and {eof["reason"] for eof in eofs[:-1]} == {"state_limit"}
    assert len(stripe.requests_to("/v1/customers")) < 15
    assert eofs[-1]["run_progress"]["derived"]["total_record_count"] == sum(
        eof["request_progress"]["derived"]["total_record_count"] for eof in eofs)
    assert destination.count("_checkpoints") == 0


@pytest.mark.parametrize("loss", ["DELETE FROM @customer", "DROP TABLE @customer"])
def test_a_lost_table_outweighs_the_callers_state(daemon, account, destination, pipeline, loss):
    seed(account, 3)
    config = pipeline(destination, STREAMS)
    state = run(daemon, "/pipeline_sync", pipeline=config)[-1]["eof"]["ending_state"]
    destination.query(loss)
    run(daemon, "/pipeline_sync", pipeline=config, state=state)
    destination.assert_exact(account, *STREAMS)


def test_a_loss_that_another_call_noticed_is_made_up_for(daemon, account, destination, pipeline):
    customer, *_ = account.seed("customer", 3)
    account.clock.skip(7200)
    config = pipeline(destination, ["customer"])

    def sync(state):
        return run(daemon, "/pipeline_sync", pipeline=config,
                   state=state)[-1]["eof"]["ending_state"]

    state = sync({})
    for loss in "DELETE FROM @customer", "DROP TABLE @customer":
        destination.query(loss)
        event = account.update("customer", customer, {"name": loss})
        run(daemon, "/pipeline_handle_events", pipeline=config, events=[event])
        state = sync(state)
        destination.assert_exact(account, "customer")
    assert sync(state)["destination"] == state["destination"]


def test_what_is_read_can_be_written(daemon, account, sqlite, pipeline):
    invoice = seed(account, 5)
    account.add("customer", {"name": "nul\0 lone\ud83d"})
    config, state = pipeline(sqlite, STREAMS), None
    run(daemon, "/pipeline_setup", pipeline=config)
    for _ in range(2):
        read = run(daemon, "/pipeline_read", pipeline=config, state=state, child_sets=True)
        written = run(daemon, "/pipeline_write", pipeline=config, stdin=read)
        sqlite.assert_exact(account, *STREAMS)
        for kind in "record", "source_state":
            assert payloads(written, kind) == payloads(read, kind) != []
        state = read[-1]["eof"]["ending_state"]
        account.clock.skip(5)
        account.delete("customer", account.ids("customer")[0])
        account.delete("line_item", account.ids("line_item")[0], parent=invoice)

    flat = {"type": "record", "stream": "customer", "data": {"id": "cus_flat"}}
    refused = run(daemon, "/pipeline_write", "failed", pipeline=config,
                  stdin=[flat, {**flat, "stream": "nope"}])
    assert refused[-1]["eof"]["error"]["message"].startswith('message 2: stream: "nope"')
    assert sqlite.row("customer", "cus_flat")["_account_id"] == account.id


@ideal_account
def test_pushed_events_are_applied_and_nothing_is_listed(daemon, stripe, account, sqlite, pipeline):
    kept, other, _ = account.seed("customer", 3)
    config = pipeline(sqlite, ["customer"])
    events = [account.update("customer", each, {"name": "pushed\ud83d"}) for each in (kept, other)]
    run(daemon, "/pipeline_handle_events", pipeline=config, events=events)
    assert [row["name"] for row in sqlite.rows("customer")] == ["pushed\ud83d"] * 2
    account.clock.skip(5)
    push = [{"type": "source_input", "source_input": account.delete("customer", other)}]
    [record] = payloads(run(daemon, "/pipeline_read", pipeline=config, stdin=push), "record")
    assert record["recordDeleted"] and record["data"]["id"] == other
    assert not payloads(run(daemon, "/pipeline_sync", pipeline=config, stdin=push), "record")
    assert [row["id"] for row in sqlite.rows("customer")] == [kept]
    assert {request.path for request in stripe.requests} == {
        "/v1/account", f"/v1/customers/{kept}", f"/v1/customers/{other}"}
    for wrong in json.dumps(events[0]), {"body": json.dumps(events[0]), "headers": {}}:
        refused = run(daemon, "/pipeline_handle_events", "failed", pipeline=config, events=[wrong])
        assert refused[-1]["eof"]["error"]["code"] == "invalid_event"


@ideal_account
@pytest.mark.parametrize("knows", ["nothing", "another stream", "the load"])
def test_a_late_event_does_not_bring_back_what_was_deleted_before_the_load(daemon, account, sqlite,
                                                                           pipeline, knows):
    gone, _ = account.seed("customer", 2)
    late = account.update("customer", gone, {"name": "old"})
    account.clock.skip(5)
    account.delete("customer", gone)
    account.clock.skip(7200)
    config = pipeline(sqlite, ["customer"])
    state = run(daemon, "/pipeline_sync", pipeline=config)[-1]["eof"]["ending_state"]
    if knows == "another stream":
        state["source"]["streams"].clear()
    run(daemon, "/pipeline_handle_events", pipeline=config, events=[late],
        state=None if knows == "nothing" else state)
    sqlite.assert_exact(account, "customer")


def test_a_second_setup_keeps_the_endpoint_whose_secret_was_withheld(daemon, sqlite, pipeline):
    config, ids = pipeline(sqlite, ["customer"], webhook_url="https://example.com/hook"), set()
    for is_first in True, False:
        messages = run(daemon, "/pipeline_setup", pipeline=config)
        assert "whsec_" not in json.dumps(messages)
        assert ("which is not shown" in json.dumps(messages)) == is_first
        for control in payloads(messages, "control"):
            config["source"]["stripe"] = control["source_config"]
        ids.add(config["source"]["stripe"]["webhook_endpoint_id"])
    assert len(ids) == 1


def test_a_time_limit_too_short_to_advance_is_named(daemon, stripe, sqlite, pipeline):
    stripe.latency = 0.1
    messages = run(daemon, "/pipeline_sync", "started", pipeline=pipeline(sqlite, ["customer"]),
                   soft_time_limit=0.05)
    assert "before any stream advanced" in json.dumps(payloads(messages, "log"))


def test_a_slow_reader_holds_a_run_and_hanging_up_ends_it(new_daemon, stripe, account, sqlite,
                                                          pipeline):
    daemon = new_daemon("syncd", "--workers", "2").start()
    account.synthesize("customer", 1_000_000)
    body = {"pipeline": pipeline(sqlite, ["customer"], backfill_concurrency=2)}
    counts = []

    def has_stalled():
        counts.append(len(stripe.requests))
        return counts[-1] > 20 and counts[-15:] == [counts[-1]] * 15

    def call(route):
        connection = UnixConnection(daemon.socket)
        connection.request("POST", route, json.dumps(body))
        return connection.getresponse()

    with call("/pipeline_read") as answer:
        eventually(has_stalled, "the source to be held back")
        refusal = daemon.api("POST", "/pipeline_check", body, expect=503)
        assert refusal.json["error"]["code"] == "too_many_runs" and refusal.headers["Retry-After"]
        while len(stripe.requests) < counts[-1] + 3:
            assert answer.read(1 << 16)
    eventually(lambda: daemon.get("/status")["workers"]["busy"] == 0, "the read to stop")
    with call("/pipeline_sync_batch"):
        eventually(lambda: sqlite.count("customer"), "a row")
    eventually(lambda: daemon.get("/status")["workers"]["busy"] == 0, "the batch to stop")
    eof = run(daemon, "/pipeline_sync", "started", **body, time_limit=0.5)[-1]["eof"]
    assert eof["has_more"] and eof["reason"] == "time_limit"


def test_a_run_that_dies_gives_the_state_back(daemon, stripe, account, sqlite, pipeline):
    account.synthesize("customer", 1_000_000)
    body = {"pipeline": pipeline(sqlite, ["customer"])}
    body["state"] = run(daemon, "/pipeline_sync", "started", **body,
                        state_limit=1)[-1]["eof"]["ending_state"]
    before, connection = len(stripe.requests), UnixConnection(daemon.socket)
    connection.request("POST", "/pipeline_sync_batch", json.dumps(body))
    eventually(lambda: len(stripe.requests) > before, "the run to begin")
    for worker in daemon.workers:
        os.kill(worker, signal.SIGKILL)
    with connection.getresponse() as answer:
        eof = json.load(answer)
    assert eof["error"]["code"] == "worker_died" and eof["ending_state"] == body["state"]
    for key in "run_progress", "request_progress":
        assert eof[key]["derived"]["status"] == "failed"


def test_counts_too_large_to_add_to_start_again(daemon, account, sqlite, pipeline):
    account.seed("customer", 2)
    progress = {"streams": {"customer": {"record_count": 2**63 - 1}}}
    state = {"source": {"streams": {}, "global": {}},
             "sync_run": {"run_id": "load", "progress": progress}}
    eof = run(daemon, "/pipeline_sync", pipeline=pipeline(sqlite, ["customer"]), run_id="load",
              state=state)[-1]["eof"]
    assert eof["run_progress"]["streams"]["customer"]["record_count"] == 2


def test_a_wrong_state_and_the_daemons_own_store_are_refused(new_daemon, stripe, sqlite, pipeline):
    daemon, config = new_daemon().start(), pipeline(sqlite, ["customer"])
    eof = run(daemon, "/pipeline_sync", pipeline=config, state={})[-1]["eof"]
    for state in eof, eof["ending_state"]["source"], {"source": {"customer": {}}}:
        refusal = daemon.api("POST", "/pipeline_sync", {"pipeline": config, "state": state},
                             expect=400)
        assert refusal.json["error"]["field"] == "state"
    config["destination"]["sqlite"]["path"] = str(daemon.data_dir / "store.db")
    assert "own store" in daemon.api("POST", "/pipeline_sync", {"pipeline": config}).text


def test_an_admin_may_send_a_large_body(new_daemon, programs, stripe, account, sqlite, pipeline):
    remote = Remote(programs)
    daemon = new_daemon("syncd", *remote.flags, "--allow", f"{sqlite.path},{stripe.url}").start()
    config = pipeline(sqlite, ["customer"])
    for caller, size in (daemon, 1 << 20), (remote, 8 << 20):
        stdin = [{"type": "progress", "progress": {"padding": "x" * size}},
                 {"type": "record", "stream": "customer", "data": {"id": f"cus_{size}"}}]
        run(caller, "/pipeline_write", pipeline=config, stdin=stdin)
    assert sqlite.count("customer") == 2
    remote.api("POST", "/pipelines", " " * (2 << 20), expect=413)
    assert "16 MiB" in daemon.api("POST", "/pipeline_write", " " * (16 << 20) + "{}").text
    for token in READ_TOKEN, "unknown":
        connection = remote.connect()
        connection.request("POST", "/pipeline_write", headers={
            "Authorization": f"Bearer {token}", "Content-Length": 2 << 20,
            "Expect": "100-continue"})
        with connection.getresponse() as answer:
            assert answer.status == 413


def test_a_stored_pipeline_keeps_its_streams(daemon, account, sqlite, pipeline):
    account.seed("customer", 2)
    config = pipeline(sqlite, ["customer"], poll_interval=0.2)
    daemon.create("default", config)
    daemon.reaches("default", "ready")
    daemon.api("POST", "/pipeline_sync", {"pipeline": {"id": "default", **config}}, expect=409)
    refused = run(daemon, "/pipeline_sync", "failed", pipeline=config)
    assert refused[-1]["eof"]["error"]["code"] == "stream_owned"
    run(daemon, "/pipeline_teardown", pipeline=config)
    assert sqlite.query("SELECT pipeline_id FROM @_pipelines") == [("default",)]
    account.create("customer")
    sqlite.becomes_exact(account, "customer")
    assert daemon.get("/pipelines/default")["last_error"] is None


def test_roles_places_and_secrets(new_daemon, programs, stripe, sqlite, pipeline):
    remote = Remote(programs)
    hook = f"{stripe.url.replace('http:', 'https:')}/hook"
    daemon = new_daemon("syncd", *remote.flags, "--allow", f"{sqlite.path},{hook}")
    keys = {"api_key": API_KEY, "base_url": stripe.url}
    daemon.start().api("POST", "/credentials", {"id": "live", "type": "stripe", "stripe": keys})
    inline = pipeline(sqlite, ["customer"], webhook_url=hook)
    named = pipeline(sqlite, ["customer"], api_key=None, base_url=None, credential_id="live")

    remote.api("GET", "/meta/sources", token=READ_TOKEN, expect=200)
    remote.api("POST", "/pipeline_read", {"pipeline": named}, token=READ_TOKEN, expect=403)
    for route, body in ("/pipeline_read", {"pipeline": inline}), ("/source_discover", {
            "source": inline["source"]}):
        assert remote.api("POST", route, body, expect=403).json["error"]["code"] == "not_allowed"
    assert not stripe.requests

    [control] = payloads(run(remote, "/pipeline_setup", pipeline=named), "control")
    assert control["source_config"]["account_id"] == stripe.account.id
    named["source"]["stripe"] = control["source_config"]
    run(remote, "/pipeline_check", pipeline=named)
    assert API_KEY not in json.dumps(control)
    # The caller gets back the key that it sent, and neither a mask nor the endpoint's new secret.
    [control] = payloads(run(daemon, "/pipeline_setup", pipeline=inline), "control")
    shown = json.dumps(control)
    assert API_KEY in shown and "webhook_endpoint_id" in shown
    assert "whsec_" not in shown and "****" not in shown
    inline["source"]["stripe"] = control["source_config"]
    assert run(daemon, "/pipeline_sync", pipeline=inline)[-1]["eof"]["status"] == "succeeded"

    for key, value in {"pipeline": [], "state_limit": 0, "drop_data": True, "stdin": 1}.items():
        refusal = daemon.api("POST", "/pipeline_sync", {"pipeline": named, key: value}, expect=400)
        assert refusal.json["error"]["field"] == key
    daemon.api("GET", "/meta/sources/postgres", expect=404)


def test_a_stored_pipeline_is_run_in_batches_and_replayed(daemon, stripe, account, sqlite, paused):
    customers = account.seed("customer", 350)
    daemon.create("one", paused)
    eofs = []
    while not eofs or eofs[-1]["has_more"]:
        assert len(eofs) < 20
        eofs.append(daemon.api("POST", "/pipelines/one/sync_batch?state_limit=1&run_id=a").json)
    sqlite.assert_exact(account, "customer")
    assert len(eofs) > 3 and eofs[-1]["run_progress"]["derived"]["total_record_count"] == 350

    before = account.clock.now()
    for name, customer in zip(("early", "late"), customers):
        account.clock.skip(1000)
        account.update("customer", customer, {"name": name})
    account.clock.skip(100)
    run(daemon, "/pipelines/one/sync")
    sqlite.query("DELETE FROM @customer")
    listed = len(stripe.requests_to("/v1/customers"))
    run(daemon, f"/pipelines/one/simulate_webhook_sync?created_after={before + 1500}")
    assert [row["name"] for row in sqlite.rows("customer")] == ["late"]
    run(daemon, "/pipelines/one/simulate_webhook_sync")
    assert sqlite.count("customer") == 2 and len(stripe.requests_to("/v1/customers")) == listed


def test_a_stored_pipelines_steps_keep_to_their_limits(daemon, account, sqlite, paused):
    account.synthesize("customer", 1_000_000)
    daemon.create("one", paused)
    checked = payloads(run(daemon, "/pipelines/one/check?only=source"), "connection_status")
    assert [each["side"] for each in checked] == ["source"]
    run(daemon, "/pipelines/one/setup?only=source")
    assert not sqlite.tables()
    eof = run(daemon, "/pipelines/one/sync?time_limit=0.5", "started")[-1]["eof"]
    assert eof["has_more"] and eof["reason"] == "time_limit"
    run(daemon, "/pipelines/one/setup?only=destination")
    for side, claims in ("source", 1), ("destination", 0):
        run(daemon, f"/pipelines/one/teardown?only={side}")
        assert sqlite.count("_pipelines") == claims
