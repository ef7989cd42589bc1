"""contrib/supabase under real Deno and Bun, against a real daemon, Postgres and pg_cron."""

import http.client
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event
from types import SimpleNamespace

import psycopg2
import pytest
from project import SERVICE_KEY, Project

from fakes.stripe import API_KEY
from harness import ROOT, Daemon, Postgres, eventually, free_port, pipeline_config
from harness.daemon import request
from harness.destinations import PostgresServer
from harness.remote import ADMIN_TOKEN, Remote
from harness.waiting import TIMEOUT
from harness.webhooks import SECRET, signed

SOURCE = ROOT / "contrib/supabase"
CRON_SECRET = "cron-0123456789abcdef"


@pytest.fixture(scope="module")
def project():
    with closing(Project()) as project:
        for _ in range(2):
            project.query((SOURCE / "setup.sql").read_text())
        yield project


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def site(request, project, programs, stripe, tools):
    """The function, under Deno. The test's parameter may be "bun", or "edge" for Supabase's API."""
    project.query("DELETE FROM syncd.sync; INSERT INTO syncd.sync DEFAULT VALUES")
    copy = Postgres(PostgresServer(project.postgres.url, None))
    remote, port = Remote(programs), free_port()
    allowed = f"{stripe.url},postgres://{project.postgres.url.split('@')[1]}"
    daemon = Daemon(programs, "syncd", [*remote.flags, "--allow", allowed]).start()
    env = {"SUPABASE_URL": project.url, "SUPABASE_SERVICE_ROLE_KEY": SERVICE_KEY,
           "SYNCD_URL": f"http://127.0.0.1:{remote.port}", "SYNCD_TOKEN": ADMIN_TOKEN,
           "SYNCD_PIPELINE": json.dumps(pipeline_config(stripe, copy, ["customer", "product"])),
           "SYNCD_CRON_SECRET": CRON_SECRET, "STRIPE_WEBHOOK_SECRET": f"whsec_old,{SECRET}",
           "DENO_SERVE_ADDRESS": f"tcp:127.0.0.1:{port}", "DENO_NO_UPDATE_CHECK": "1",
           "DO_NOT_TRACK": "1"}
    runtime, main = getattr(request, "param", "deno"), SOURCE / "functions/syncd/index.ts"
    if runtime == "edge":
        main = programs.file("main.js", "globalThis.EdgeRuntime = { waitUntil() {} }\n"
                                        f"await import({json.dumps(main.as_uri())})")
    if runtime != "bun":
        command = [next(tools.glob("@deno/*/deno")), "run", "--check", "--allow-env",
                   "--allow-net=127.0.0.1", "--no-config", main]
    else:
        command = [next(tools.glob("@oven/*/bin/bun")), programs.file("main.ts", (
            f"import worker from {json.dumps(str(SOURCE / 'functions/syncd/worker.ts'))}\n"
            f"export default {{ ...worker, hostname: '127.0.0.1', port: {port} }}"))]
    process = programs.start(*command, env=env)
    eventually(lambda: process.returncode is not None or is_listening(port))
    assert process.returncode is None, process
    yield SimpleNamespace(copy=copy, daemon=daemon, port=port, process=process)
    daemon.close()
    copy.close()


def post(site, route, body=b"", headers=None):
    connection = http.client.HTTPConnection("127.0.0.1", site.port, timeout=TIMEOUT + 60)
    return request(connection, "POST", f"/syncd/{route}", body, headers, None)


def sync(site, secret=CRON_SECRET):
    return post(site, "sync", headers={"Authorization": f"Bearer {secret}"})


def deliver(site, event, **how):
    body = event if isinstance(event, bytes) else json.dumps(event, ensure_ascii=False).encode()
    return post(site, "webhook", body, signed(body, **how)).status


def saved(project, column):
    return project.query(f"SELECT {column} FROM syncd.sync")[0][0]


def hold_lists(stripe, path="/v1/customers"):
    asked, released = Event(), Event()

    def before(request):
        if request.path == path:
            asked.set()
            released.wait(TIMEOUT)

    stripe.before = before
    return asked, released


@pytest.mark.parametrize("site", ["deno", "bun"], indirect=True)
def test_it_loads_follows_and_takes_webhooks(site, project, stripe):
    stripe.make_ideal()
    account = stripe.account
    customer, other, gone, *_ = account.seed("customer", 250)
    retried = account.update("customer", gone, {"name": "gone since"})
    stripe.clock.skip(5)
    account.delete("customer", gone)
    stripe.clock.skip(120)
    assert [sync(site, secret).status for secret in ("", "wrong", CRON_SECRET + "x")] == [401] * 3
    assert not stripe.requests
    assert sync(site).json == {"has_more": False}
    site.copy.assert_exact(account, "customer")

    stripe.clock.skip(5)
    state, event = saved(project, "state"), account.update("customer", customer, {"name": "Zoë"})
    assert deliver(site, event, secret="whsec_wrong") == deliver(site, event, age=400) == 401
    assert deliver(site, b"null") == 400
    assert site.copy.row("customer", customer)["name"] != "Zoë"
    assert deliver(site, event) == deliver(site, retried) == 200
    site.copy.assert_exact(account, "customer")
    assert saved(project, "state") == state

    account.delete("customer", other)
    pages = len(stripe.requests_to("/v1/customers"))
    assert sync(site).status == 200
    site.copy.assert_exact(account, "customer")
    assert len(stripe.requests_to("/v1/customers")) - pages < 3
    assert saved(project, "due_at > now() AND caught_up_at IS NOT NULL AND error IS NULL")


def test_one_run_at_a_time_and_webhooks_beside_it(site, project, stripe):
    customer, *_ = stripe.account.seed("customer", 5)
    asked, released = hold_lists(stripe)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(sync, site)
        assert asked.wait(TIMEOUT)
        assert sync(site).status == 409
        assert deliver(site, stripe.account.update("customer", customer, {"name": "new"})) == 200
        assert saved(project, "state") is None
        released.set()
        assert first.result().status == 200
    site.copy.assert_exact(stripe.account, "customer")


@pytest.mark.parametrize("site", ["edge"], indirect=True)
def test_on_supabase_pg_net_does_not_wait_for_the_run(site, project, stripe):
    stripe.account.seed("customer", 5)
    _, released = hold_lists(stripe)
    assert [sync(site).status for _ in range(2)] == [202, 409]
    released.set()
    eventually(lambda: saved(project, "caught_up_at IS NOT NULL"))
    site.copy.assert_exact(stripe.account, "customer")


def test_a_run_with_no_answer_saves_nothing_and_keeps_its_lease(site, project, stripe):
    customer, *_ = stripe.account.seed("customer", 5)
    asked, released = hold_lists(stripe)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(sync, site)
        assert asked.wait(TIMEOUT)
        site.daemon.kill()
        assert first.result().status == 502
    released.set()
    assert saved(project, "state IS NULL AND caught_up_at IS NULL AND error IS NOT NULL")
    assert deliver(site, stripe.account.update("customer", customer, {"name": "new"})) == 503
    site.daemon.start()
    assert sync(site).status == 409
    project.query("UPDATE syncd.sync SET leased_until = now()")
    assert sync(site).status == 200
    site.copy.assert_exact(stripe.account, "customer")


def test_failures_are_told(site, project, stripe):
    customer, *_ = stripe.account.seed("customer", 5)
    stripe.revoke_key()
    assert sync(site).status == 502
    assert "401" in saved(project, "error") and saved(project, "caught_up_at") is None
    assert deliver(site, stripe.account.update("customer", customer, {"name": "new"})) == 503
    assert API_KEY not in site.process.stderr + saved(project, "error")


@pytest.mark.parametrize("statement", ["TRUNCATE @customer", "DROP TABLE @customer",
                                       "DROP SCHEMA {} CASCADE"])
def test_a_table_that_a_webhook_finds_emptied_is_loaded_again(site, project, stripe, statement):
    customer, *_ = stripe.account.seed("customer", 5)
    stripe.clock.skip(7200)
    assert sync(site).status == 200
    site.copy.query(statement.format(site.copy.schema))
    assert deliver(site, stripe.account.update("customer", customer, {"name": "new"})) == 200
    assert sync(site).status == 200
    site.copy.assert_exact(stripe.account, "customer")


def test_a_table_emptied_during_the_first_run_is_loaded_again(site, project, stripe):
    customer, *_ = stripe.account.seed("customer", 5)
    stripe.clock.skip(7200)
    asked, released = hold_lists(stripe, "/v1/products")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(sync, site)
        assert asked.wait(TIMEOUT)
        eventually(lambda: site.copy.count("customer") == 5)
        site.copy.query("TRUNCATE @customer")
        assert deliver(site, stripe.account.update("customer", customer, {"name": "new"})) == 200
        released.set()
        first.result()
    assert sync(site).status == 200
    site.copy.assert_exact(stripe.account, "customer")


def test_a_run_that_only_retries_stripe_has_failed(site, project, stripe):
    stripe.account.seed("customer", 5)
    assert sync(site).status == 200
    with stripe.refuse("/v1/events", status=500):
        assert sync(site).status == 502
    assert "500" in saved(project, "error")


def test_a_load_with_more_to_do_is_due_at_once_and_its_state_is_kept_exactly(project):
    def begin():
        return project.query("SELECT syncd_begin_run(60)")[0][0]

    def end(run):
        return project.query("SELECT syncd_end_run(%s, %s, NULL)", (
            run["run_id"], f'{{"has_more":true,"ending_state":{state}}}'))[0][0]

    project.query("DELETE FROM syncd.sync; INSERT INTO syncd.sync DEFAULT VALUES")
    state, expired = '{"digest":9007199254740993}', begin()
    project.query("UPDATE syncd.sync SET leased_until = now()")
    current = begin()
    assert not end(expired) and end(current)
    assert saved(project, "due_at <= now() AND caught_up_at IS NULL")
    assert begin()["state"] == state


@pytest.mark.parametrize("role", ["anon", "authenticated"])
def test_the_api_roles_reach_nothing(project, role):
    for what in ("* FROM syncd.sync", "syncd_begin_run(1)", "syncd_end_run(NULL, NULL, NULL)",
                 "syncd_abandon_run(NULL, NULL)"):
        with pytest.raises(psycopg2.errors.InsufficientPrivilege):
            project.query(f"SELECT {what}", role=role)


def test_pg_cron_calls_it_when_a_sync_is_due(site, project, stripe):
    stripe.account.seed("customer", 5)
    base = f"http://127.0.0.1:{site.port}/syncd"
    project.query("INSERT INTO vault.decrypted_secrets VALUES ('syncd_function_url', %s), "
                  "('syncd_cron_secret', %s)", (base, CRON_SECRET))
    for _ in range(2):
        project.query((SOURCE / "cron.sql").read_text())
    [(url, headers)] = eventually(
        lambda: project.query("DELETE FROM net.queue RETURNING url, headers"), timeout=130)
    assert url == f"{base}/sync" and post(site, "sync", b"{}", headers).status == 200
    site.copy.assert_exact(stripe.account, "customer")
    [(command,)] = project.query("SELECT command FROM cron.job")
    assert CRON_SECRET not in command
    assert project.query("UPDATE cron.job_run_details SET end_time = '2020-01-01' RETURNING 1")
    project.query(f"DELETE FROM net.queue; {command}; SELECT cron.unschedule('syncd')")
    assert not project.query("SELECT * FROM net.queue")
    assert not project.query("SELECT * FROM cron.job_run_details WHERE end_time < '2021-01-01'")
