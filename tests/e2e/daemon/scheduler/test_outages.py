"""A pipeline's ends fill up, crash, go back in time and hang. Status says so, and it heals."""

import sqlite3
from contextlib import closing

import pytest

from fakes.stripe import Refusal
from harness import TIMEOUT, Postgres, eventually
from harness.servers import Cable, OwnPostgres
from harness.webhooks import SECRET, post


@pytest.fixture
def daemon(machine, new_daemon):
    return new_daemon("syncd", "--lease", "1d").start(machine.env)


@pytest.fixture
def follow(account, daemon, pipeline):
    def start(destination, url=None, streams=("customer",), **source):
        account.seed("customer", 3)
        config = pipeline(destination, streams, **{"poll_interval": 1, **source})
        if url:
            config["destination"] = destination.config(url=url)
        daemon.create("live", config)
        daemon.reaches("live", "ready")

    return start


def status(daemon):
    return daemon.get("/pipelines/live/status")


def failure(daemon):
    """The pipeline's error, which must come with a remedy; or False."""
    error = status(daemon)["last_error"]
    assert not error or error["hint"]
    return error or False


def heals(machine, daemon, account, destination):
    machine.hurry_until(lambda: destination.assert_exact(account, "customer"), "the copy", step=1)
    assert machine.hurry_until(lambda: not failure(daemon), "the error to go", step=1)


def test_a_full_destination(account, machine, daemon, follow, destination):
    follow(destination)
    if destination.kind == "sqlite":
        machine.fill_disk(destination.path)
    else:
        destination.query("CREATE FUNCTION @refuse() RETURNS trigger LANGUAGE plpgsql"
                          " AS 'BEGIN RAISE disk_full; END'")
        destination.query("CREATE TRIGGER refuse BEFORE INSERT ON @customer"
                          " EXECUTE FUNCTION @refuse()")
    account.create("customer")
    error = eventually(lambda: failure(daemon))
    assert error["code"] == "disk_full" and error["hint"] in daemon.ctl("status").stdout
    machine.free_disk()
    if destination.kind == "postgres":
        destination.query("DROP TRIGGER refuse ON @customer")
    heals(machine, daemon, account, destination)


def test_a_destination_that_crashes_in_a_load(stripe, account, cleanup, machine, daemon, pipeline):
    def crash_once(request):
        if request.path == "/v1/customers" and len(stripe.requests_to(request.path)) == 4:
            server.crash_and_restart()

    server = cleanup.enter_context(closing(OwnPostgres()))
    with closing(Postgres(server, "copy")) as postgres:
        config = pipeline(postgres, ["customer"], backfill_concurrency=1)
    account.seed("customer", 600)
    stripe.before = crash_once
    daemon.create("live", config)
    daemon.reaches("live", "ready")
    assert "Postgres" in daemon.get("/pipelines/live/logs?level=warn")["data"][0]["message"]
    with closing(Postgres(server, "copy")) as postgres:
        heals(machine, daemon, account, postgres)


def back_up(destination):
    """Gives the function that restores the backup, in place."""
    if destination.kind == "sqlite":
        backup = sqlite3.connect(":memory:")
        with closing(sqlite3.connect(destination.path, TIMEOUT)) as live:
            live.backup(backup)

        def restore():
            with closing(backup), closing(sqlite3.connect(destination.path, TIMEOUT)) as live:
                backup.backup(live)

        return restore
    columns = {"_runners": "*", "_checkpoints": "*",
               "customer": "id, _account_id, _raw_data, _updated_at"}
    lock = "LOCK @_runners IN EXCLUSIVE MODE;"
    destination.query(lock + "".join(
        f"CREATE TEMP TABLE old{table} AS SELECT {names} FROM @{table};"
        for table, names in columns.items()))
    return lambda: destination.query(lock + "".join(
        f"DELETE FROM @{table}; INSERT INTO @{table} {'' if names == '*' else f'({names})'}"
        f" SELECT * FROM old{table};" for table, names in columns.items()))


@pytest.mark.parametrize("destination, way", indirect=["destination"], argvalues=[
    ("postgres", "polls"), ("sqlite", "websocket"), ("sqlite", "webhooks")])
def test_a_destination_that_is_restored(stripe, account, machine, daemon, follow, destination, way):
    """With the WebSocket it happens within one run. Webhooks alone are not sent again."""
    def change():
        event = account.update("customer", account.add("customer"), {"name": "Ada"})
        if way == "webhooks":
            assert post(daemon, event).status == 200

    def settle(rows):
        change()
        eventually(lambda: status(daemon)["streams"]["customer"]["record_count"] >= rows)
        destination.becomes_exact(account, "customer")

    follow(destination, **{"polls": {}, "websocket": {"websocket": True},
                           "webhooks": {"webhook_secret": SECRET, "poll_events": False}}[way])
    eventually(lambda: way != "websocket" or stripe.feed.open)
    settle(4)
    restore = back_up(destination)
    settle(5)
    assert status(daemon)["warning"] is None
    restore()
    change()
    warning = eventually(lambda: status(daemon)["warning"] or False)
    assert way != "websocket" or "lost commits of this run" in daemon.log
    assert warning["code"] == "destination_restored"
    assert warning["hint"] in daemon.ctl("pipeline", "describe", "live").stdout
    heals(machine, daemon, account, destination)


@pytest.mark.parametrize("then", ["verify", "move"])
def test_webhooks_that_a_restore_lost_come_back_whatever_is_done_next(
        account, machine, daemon, follow, sqlite, then):
    follow(sqlite, webhook_secret=SECRET, poll_events=False, poll_interval=3600)
    restore = back_up(sqlite)
    event = account.update("customer", account.add("customer"), {"name": "Ada"})
    assert post(daemon, event).status == 200
    eventually(lambda: status(daemon)["streams"]["customer"]["record_count"] == 4)
    if then == "move":
        sqlite.path = sqlite.path.with_name("restored.db")
    restore()
    if then == "move":
        daemon.api("PATCH", "/pipelines/live", {"destination": sqlite.config()}, expect=200)
    else:
        daemon.start_ctl("pipeline", "verify", "live")
        eventually(lambda: "verify_begun" in daemon.log)
        machine.hurry_until(lambda: "verify_finished" in daemon.log, "the verify", step=1)
    sqlite.becomes_exact(account, "customer")
    assert status(daemon)["warning"]["code"] == "destination_restored"


def test_a_copy_that_hangs_does_not_block_a_delete(account, cleanup, machine, daemon, follow,
                                                   postgres):
    cable = cleanup.enter_context(closing(Cable(postgres.url)))
    follow(postgres, f"{cable.url}?sslmode=disable")
    cable.hang_at(b"PGCOPY")
    account.create("customer", {"description": "long " * 10_000})
    assert cable.hung.wait(TIMEOUT)
    daemon.api("DELETE", "/pipelines/live", expect=200)
    machine.hurry_until(lambda: "does not answer" in daemon.log, "the run to give up")
    eventually(lambda: not postgres.query("SELECT 1 FROM @_pipelines"), "the teardown")


@pytest.mark.parametrize("sign", [b"client_encoding", b"checkpoint_number + 1", b"PGCOPY"],
                         ids=["connect", "query", "copy"])
def test_a_connection_to_postgres_hangs(account, cleanup, machine, daemon, follow, postgres, sign):
    cable = cleanup.enter_context(closing(Cable(postgres.url)))
    follow(postgres, f"{cable.url}?sslmode=disable&connect_timeout=2")
    cable.hang_at(sign)
    account.create("customer", {"description": "long enough to go by COPY " * 50_000})
    assert cable.hung.wait(TIMEOUT)
    error = machine.hurry_until(lambda: failure(daemon), "the error", step=1)
    assert error["code"] in ("unreachable", "connection_lost")
    heals(machine, daemon, account, postgres)


@pytest.mark.parametrize("sign", [b"GET /v1/events", b'"has_more"'], ids=["headers", "body"])
def test_a_connection_to_stripe_hangs(
        stripe, account, cleanup, machine, daemon, follow, sqlite, sign):
    cable = cleanup.enter_context(closing(Cable(stripe.url)))
    follow(sqlite, base_url=cable.url)
    cable.hang_at(sign)
    assert cable.hung.wait(TIMEOUT)
    cable.plugged.clear()
    account.create("customer")
    machine.hurry_until(lambda: "timed out" in str(status(daemon)["waiting_on"]), "the reason")
    cable.plugged.set()
    heals(machine, daemon, account, sqlite)


def test_an_hour_without_stripe(stripe, account, machine, daemon, follow, sqlite):
    def attempts():
        return status(daemon)["attempts"]

    def goes_beyond(number):
        """Time passes in long steps while the pipeline sleeps, and in short ones while it runs."""
        if status(daemon)["running"]:
            machine.skip(4)
        elif attempts() == number:
            machine.skip(100)
        return attempts() > number

    follow(sqlite)
    stripe.before = lambda request: Refusal(503, "Down.", type="api_error").response
    before = len(stripe.requests)
    account.create("customer")
    while machine.elapsed < 3600:
        eventually(lambda number=attempts(): goes_beyond(number))
    assert "Stripe" in failure(daemon)["message"] and status(daemon)["status"] == "ready"
    assert "live is stale" in daemon.ctl("status").stdout
    assert len(stripe.requests) - before < machine.elapsed / 10

    stripe.before = lambda request: None
    machine.skip(5 * 60)
    sqlite.becomes_exact(account, "customer")
    eventually(lambda: not failure(daemon))


def test_streams_do_not_each_retry_alone(stripe, machine, daemon, follow, sqlite):
    """An hour's outage is about 20 such runs."""
    follow(sqlite, streams=None, poll_interval=3600)
    eventually(lambda: not status(daemon)["running"])
    stripe.before = lambda request: Refusal(503, "Down.", type="api_error").response
    stripe.requests.clear()
    # Skips again if a last run of the load was still ending, and so put the next poll an hour off.
    eventually(lambda: stripe.requests or machine.skip(3600) or False, pause=3)
    assert "Stripe" in machine.hurry_until(lambda: failure(daemon), "the error")["message"]
    assert len(stripe.requests) < 20


def test_endpoints_that_always_fail_hold_up_no_other(stripe, account, daemon, pipeline, sqlite):
    def serve_few(request):
        if not request.path.startswith(("/v1/account", "/v1/events", "/v1/customers")):
            raise Refusal(500, "Broken.", type="api_error")

    account.seed("customer", 350)
    stripe.before = serve_few
    daemon.create("live", pipeline(sqlite, None, poll_interval=0.5))
    eventually(lambda: status(daemon)["waiting_on"] or False)
    account.create("customer")
    sqlite.becomes_exact(account, "customer")
