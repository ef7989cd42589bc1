"""A run reads and writes the states of the accounts that it opens, and still answers for all."""

import json
from contextlib import closing
from datetime import datetime

import pytest

from crashes.gate import Gate
from fakes.stripe import DAY
from harness import eventually
from harness.marks import on_sqlite
from harness.platforms import announce_new_customer, copy_account, stored_states
from harness.servers import Cable
from harness.webhooks import SECRET

HEAD, NODE = "@accounts", "@acct_index."
# No poll falls due during a test, so an account is opened only for a reason.
QUIET = {"connected_accounts": "all", "poll_interval": 3600, "webhook_secret": SECRET}


def connect(stripe, count):
    shops = [stripe.connect(f"acct_Shop{len(stripe.connected)}") for _ in range(count)]
    for shop in shops:
        shop.seed("customer", 1)
    return shops


def status(daemon):
    return daemon.get("/pipelines/live/status")


def rest(daemon, accounts):
    def check():
        now = status(daemon)
        assert not now["running"] and not now["inbox_depth"], now
        assert now["accounts"]["connected"] == now["accounts"]["loaded"] == accounts, now

    eventually(check)


def pause(daemon):
    daemon.ctl("pipeline", "pause", "live")
    eventually(lambda: not status(daemon)["running"])


def send_webhook(daemon, shop, destination):
    announce_new_customer(daemon, shop)
    destination.becomes_exact(shop, "customer")


def test_a_webhook_moves_as_much_with_thousands_of_accounts_as_with_ten(
        stripe, daemon, pipeline, postgres, cleanup):
    def cost(shop, accounts):
        rest(daemon, accounts)
        before, carried = stored_states(postgres), cable.carried
        send_webhook(daemon, shop, postgres)
        rest(daemon, accounts)
        changed = {key for key, state in stored_states(postgres).items() if state != before[key]}
        assert {key for key in changed if not key.startswith(NODE)} <= {
            "@global", "customer", f"@{shop.id}"}
        assert len(changed) <= 7
        return cable.carried - carried, len(json.dumps(daemon.get("/pipelines/live")["sync_state"]))

    shops = connect(stripe, 10)
    cable = cleanup.enter_context(closing(Cable(postgres.url)))
    daemon.create("live", {**pipeline(postgres, ["customer"], **QUIET),
                           "destination": postgres.config(url=cable.url)})
    daemon.reaches("live", "ready")
    few = cost(shops[0], 10)

    pause(daemon)
    copy_account(postgres, shops[0].id, 4200)
    stripe.requests.clear()
    daemon.ctl("pipeline", "start", "live")
    many = cost(shops[1], 4210)
    assert many[0] < 2 * few[0] and many[1] < 1.2 * few[1], (few, many)
    assert not stripe.requests_to("/v1/customers")


def test_accounts_that_stay_closed_hold_the_watermark_and_are_owed(stripe, daemon, pipeline,
                                                                   sqlite):
    def assert_held():
        now = status(daemon)
        assert now["accounts"]["connected"] == 1014
        assert datetime.fromisoformat(now["synced_through"]).timestamp() == through
        assert [line["count"] for line in now["owed"]] == [1] * 10 + [2]

    [shop, _] = connect(stripe, 2)
    daemon.create("live", pipeline(sqlite, ["customer"], **QUIET))
    daemon.reaches("live", "ready")
    pause(daemon)
    state = stored_states(sqlite)[f"@{shop.id}"]
    through = state["through"] - DAY
    owed = {"stream": "customer", "account_id": "acct_Owing", "what": "a page", "count": 1,
            "error": {"code": "stripe_denied", "message": "refused"}}
    copy_account(sqlite, shop.id, 500, "Before")
    copy_account(sqlite, shop.id, 12, "Owing", through=through, owed=owed,
                 **{"@global": {**state["@global"], "retries": 100}})
    copy_account(sqlite, shop.id, 500, "Past")
    daemon.ctl("pipeline", "start", "live")
    eventually(assert_held)

    rest(daemon, 1014)
    stripe.requests.clear()
    send_webhook(daemon, shop, sqlite)
    rest(daemon, 1014)
    assert_held()
    assert {each.acting_as for each in stripe.requests} <= {None, shop.id}


@on_sqlite
def test_an_account_that_is_not_polled_rests_until_it_has_work(stripe, sync, destination):
    [shop] = connect(stripe, 1)
    sync(["customer"], connected_accounts="all", poll_events=False)
    state = stored_states(destination)[f"@{shop.id}"]
    assert state["due_ms"] / 1000 - state["listed_at"] > DAY / 2


@on_sqlite
def test_a_single_sync_does_not_poll_loaded_accounts_again_while_others_load(stripe, sync):
    connect(stripe, 60)
    stripe.latency = 0.03
    sync(["customer"], connected_accounts="all", poll_interval=0.1)
    last_load = max(each.at for each in stripe.requests_to("/v1/customers"))
    asked = [each.acting_as for each in stripe.requests if each.acting_as and each.at < last_load]
    assert asked[0] not in asked[len(asked) // 2:]


def assert_index_is_true(states):
    """A sealed index has every account once, and claims no more than the accounts' states do."""
    if "selection" not in states.get(HEAD, {}):
        return
    accounts = {key[1:]: state for key, state in states.items()
                if key.startswith("@acct_") and not key.startswith(NODE)}
    if any("slot" not in state for state in accounts.values()):
        return
    assert sorted(state["slot"] for state in accounts.values()) == [*range(states[HEAD]["count"])]
    for name, state in accounts.items():
        leaf, place = divmod(state["slot"], 16)
        listed, flags, due_ms, _, serial, _, _, through, *_ = states[f"{NODE}0.{leaf}"][place]
        assert (listed, serial) == (name, state.get("serial", 0))
        assert bool(flags & 16) == ("owed" in state)
        assert due_ms <= state.get("due_ms", 0) and through <= state.get("through", 0)
    if accounts:
        top = states[f"{NODE}3.0"]
        assert sum(tally[0] for tally in top) == len(accounts)
        assert min(tally[9] for tally in top) <= min(
            state.get("through", 0) for state in accounts.values())


def test_the_index_is_true_after_every_commit(stripe, sync, programs, destination, cleanup):
    """Each commit is where a kill would leave the destination."""
    def look(boundary):
        if boundary.side == "after" and "_checkpoints" in destination.tables():
            seen.append(stored_states(destination))

    seen = []
    gate = cleanup.enter_context(closing(Gate(0, False, look)))
    programs.env.update(gate.env)
    gate.arm()
    shops = connect(stripe, 20)
    sync(["customer"], connected_accounts="all")
    shops += connect(stripe, 15)
    stripe.clock.skip(60)
    sync(["customer", "product"], connected_accounts="all")
    stripe.disconnect(shops[3].id)
    sync(["customer"], connected_accounts=[shop.id for shop in shops[2:22]], expect=1)
    sync(["customer"])

    if not seen:
        pytest.skip("needs --enable-crash-points")
    for states in seen:
        assert_index_is_true(states)
    assert {states.get(HEAD, {}).get("count") for states in seen} >= {20, 35}
    assert not [key for key in seen[-1] if key.startswith("@acc")]


@on_sqlite
def test_more_accounts_than_stay_in_memory_are_each_visited_once(stripe, sync, destination):
    [model] = connect(stripe, 1)
    sync(["customer"], connected_accounts="all")
    shops = [stripe.connect(name) for name in copy_account(destination, model.id, 450)]
    for shop in shops[::50]:
        shop.create("customer")
    stripe.requests.clear()
    run = sync(["customer"], connected_accounts="all")

    polled = [each.acting_as for each in stripe.requests_to("/v1/events") if each.acting_as]
    assert sorted(polled) == sorted(shop.id for shop in (model, *shops))
    assert run.eof["run_progress"]["source"]["accounts"]["loaded"] == 451
    for shop in shops[::50]:
        destination.assert_exact(shop, "customer")
    assert_index_is_true(stored_states(destination))


@on_sqlite
@pytest.mark.parametrize("node", ["0.1", "1.0", "3.0"])
def test_a_damaged_index_is_built_again_with_no_reload(stripe, sync, destination, node):
    shops = connect(stripe, 20)
    sync(["customer"], connected_accounts="all")
    destination.query("UPDATE _checkpoints SET state = '\"[]\"' WHERE key = ?", NODE + node)
    for shop in shops:
        shop.create("customer")
    if node != "3.0":
        run = sync(["customer"], connected_accounts="all", expect=None)
        assert run.eof["error"]["code"] == "bad_checkpoint"
        assert run.eof["run_progress"]["source"]["synced_through"] is None
    run = sync(["customer"], connected_accounts="all")

    assert run.eof["run_progress"]["source"]["accounts"]["loaded"] == 20
    for shop in shops:
        destination.assert_exact(shop, "customer")
    states = stored_states(destination)
    assert "selection" in states[HEAD]
    assert_index_is_true(states)
    assert run.eof["run_progress"]["derived"]["total_record_count"] <= 20


def test_a_webhook_that_meets_a_damaged_index_is_not_lost(stripe, daemon, pipeline, sqlite):
    shops = connect(stripe, 3)
    daemon.create("live", pipeline(sqlite, ["customer"], **QUIET))
    daemon.reaches("live", "ready")
    rest(daemon, 3)
    sqlite.query("DELETE FROM _checkpoints WHERE key = ?", NODE + "0.0")
    send_webhook(daemon, shops[1], sqlite)


def test_a_state_that_lacks_the_deferred_accounts_has_them_found_again(stripe, daemon, pipeline,
                                                                       sqlite):
    shops = connect(stripe, 3)
    config = pipeline(sqlite, ["customer"], **QUIET)
    daemon.create("live", config)
    daemon.reaches("live", "ready")
    rest(daemon, 3)
    state = daemon.get("/pipelines/live")["sync_state"]
    assert set(state["source"]["streams"]) == {"customer", HEAD}
    daemon.ctl("pipeline", "delete", "live", "--yes")

    shops[0].create("customer")
    daemon.create("live", {**config, "sync_state": state})
    daemon.reaches("live", "ready")
    sqlite.assert_exact(shops[0], "customer")


def test_a_caller_that_keeps_the_state_gets_all_of_it(stripe, daemon, pipeline, sqlite):
    shops = connect(stripe, 3)
    body = {"pipeline": pipeline(sqlite, ["customer"], connected_accounts="all")}
    for _ in range(2):
        shops[0].create("customer")
        stripe.requests.clear()
        body["state"] = daemon.api("POST", "/pipeline_sync_batch", body).json["ending_state"]
        assert set(body["state"]["source"]["streams"]) == {
            "customer", *(f"@{shop.id}" for shop in shops)}
        sqlite.assert_exact(shops[0], "customer")
    assert {each.acting_as for each in stripe.requests_to("/v1/customers")} <= {shops[0].id}
