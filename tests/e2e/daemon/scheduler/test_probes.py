"""An idle poll is a probe, which claims no more than a run would have."""

import os
import re
import secrets
import signal
import ssl
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path
from threading import Event
from urllib.parse import urlsplit

import psycopg2
import pytest

from fakes.stripe import API_KEY, EVENTS
from harness import Sqlite, eventually
from harness.remote import make_certificate
from harness.traffic import Gate
from harness.webhooks import SECRET, post

QUICK = 0.2  # seconds between polls


def is_probe(request):
    return "events" in request.path and request.query.get("limit") == "10"


def probes(stripe, key=None):
    return [each for each in stripe.requests if is_probe(each) and key in (None, each.key)]


def await_probes(stripe, count=1, key=None):
    before = len(probes(stripe, key))
    eventually(lambda: len(probes(stripe, key)) >= before + count, "probes")


def status_of(daemon, name="one"):
    return daemon.get(f"/pipelines/{name}/status")


def claim_of(holder):
    return datetime.fromisoformat(holder["synced_through"].replace("Z", "+00:00")).timestamp()


def metric(daemon, series):
    found = re.search(rf"^syncd_{re.escape(series)} (\d+)", daemon.api("GET", "/metrics").text,
                      re.MULTILINE)
    return int(found[1]) if found else 0


def prober_of(daemon):
    return next((pid for pid in daemon.workers
                 if Path(f"/proc/{pid}/comm").read_text() == "syncd-prober\n"), None)


class Hold:
    """Keeps back the answers to the requests that `matches` picks, once their data is read."""

    def __init__(self, stripe, matches=is_probe):
        self.held, self._matches, self._opened = [], matches, Event()
        stripe.after = self._hold

    def _hold(self, request, response):
        if self._matches(request) and not self._opened.is_set():
            self.held.append(request)
            self._opened.wait()

    def wait(self, count=1):
        eventually(lambda: len(self.held) >= count, "a request to hold")

    def close(self):
        self._opened.set()


@pytest.fixture(params=["sqlite_store", "postgres_store"])
def either(request, new_daemon):
    flags = request.getfixturevalue("store").flags() if request.param == "postgres_store" else ()
    return new_daemon("syncd", *flags).start()


@pytest.fixture
def probed(stripe, pipeline, sqlite):
    """Creates the pipeline "one", and waits for its first probe."""
    def create(daemon, streams=("customer",), **source):
        daemon.create("one", pipeline(sqlite, list(streams), **{"poll_interval": QUICK, **source}))
        await_probes(stripe)

    return create


def test_probes_move_the_status_with_no_run(stripe, account, either, probed):
    def status_at_a_probe():
        with closing(Hold(stripe)) as hold:
            hold.wait()
            return metric(either, 'job_runs_total{kind="sync"}'), status_of(either)

    def moved_by_a_probe():
        (runs, before), (later_runs, after) = status_at_a_probe(), status_at_a_probe()
        return runs == later_runs and claim_of(after) > claim_of(before) and after

    account.seed("customer", 2)
    probed(either, ["customer", "terminal_reader"], poll_interval=1)
    status = eventually(moved_by_a_probe, "two claims with no run between")
    streams = status["streams"]
    assert claim_of(status) == claim_of(streams["customer"]) <= stripe.clock.now()
    assert claim_of(status) == claim_of(status["progress"]["source"])
    assert claim_of(streams["terminal_reader"]) < claim_of(status)
    assert claim_of({"synced_through": status["next_run_at"]}) < time.time() + 60
    assert "probe" not in status["progress"]["source"]
    assert metric(either, 'probes_total{result="quiet"}')


def test_a_probe_claims_only_the_time_before_its_request(stripe, account, daemon, probed, sqlite):
    def change_after_the_answer(request, response):
        if is_probe(request) and not changes:
            changes.append(stripe.clock.now())
            account.create("customer")
            stripe.clock.begin_second()
        elif changes:
            later.set()
            opened.wait()

    changes, later, opened = [], Event(), Event()
    probed(daemon)
    stripe.after = change_after_the_answer
    try:
        eventually(later.is_set, "the next poll")
        assert claim_of(status_of(daemon)) < changes[0] and not sqlite.count("customer")
    finally:
        opened.set()
    sqlite.becomes_exact(account, "customer")


def test_known_events_are_no_news_but_a_late_one_among_them_is(stripe, account, daemon, probed,
                                                               sqlite):
    early = account.add("customer")
    probed(daemon)
    account.update("customer", early, {"name": "Late"}, lag=50)
    account.create("customer")
    account.create("product")  # which no stream wants
    eventually(lambda: sqlite.count("customer") == 2, "the prompt change")
    quiet = metric(daemon, 'probes_total{result="quiet"}')
    eventually(lambda: metric(daemon, 'probes_total{result="quiet"}') > quiet + 2, "quiet probes")
    with closing(Hold(stripe)) as hold:
        hold.wait()
        stripe.clock.skip(51)
    sqlite.becomes_exact(account, "customer")


def test_a_probe_reads_both_lists_if_a_v2_stream_is_named(stripe, daemon, probed):
    stripe.switched_off.clear()
    probed(daemon, ["customer", "v2_core_account"])
    eventually(lambda: {each.path for each in probes(stripe)} == {"/v1/events", "/v2/core/events"},
               "both lists")
    eventually(lambda: metric(daemon, 'probes_total{result="quiet"}'), "a quiet probe")


def test_work_that_falls_due_ends_the_probes(stripe, account, daemon, probed, sqlite):
    account.offer_coupon(600)
    probed(daemon, ["coupon"])
    with closing(Hold(stripe)) as hold:
        hold.wait()
        stripe.clock.skip(1200)
        news = metric(daemon, 'probes_total{result="news"}')
    sqlite.becomes_exact(account, "coupon")
    assert metric(daemon, 'probes_total{result="news"}') == news + 1


def test_a_platform_is_never_probed(stripe, daemon, pipeline, sqlite):
    stripe.connect("acct_shop")
    daemon.create("one", pipeline(sqlite, ["customer"], poll_interval=QUICK,
                                  connected_accounts="all"))
    eventually(lambda: metric(daemon, 'job_runs_total{kind="sync"}') > 4, "runs")
    assert not probes(stripe)


def test_every_read_is_counted_once(stripe, account, either, probed):
    def uncounted():
        with closing(Hold(stripe)) as hold:
            hold.wait()
            used = status_of(either)["reads"]["last_30_days"]
            assert used == metric(either, 'pipeline_reads_used{pipeline="one"}')
            return len(stripe.requests) - used

    probed(either)
    before = uncounted()
    await_probes(stripe, 6)
    account.create("customer")
    await_probes(stripe, 3)
    assert uncounted() == before


def test_the_interval_goes_on_growing_in_probes(stripe, new_daemon, machine, pipeline, sqlite):
    daemon = new_daemon("syncd", "--lease", "1d").start(machine.env)
    daemon.create("one", pipeline(sqlite, ["customer"]))
    daemon.reaches("one", "ready")
    machine.hurry_until(lambda: daemon.healthy() and machine.elapsed > 600, "ten minutes")
    assert probes(stripe) and len(stripe.requests_to("/v1/events")) < 20


@pytest.mark.parametrize("refusal", ["revoked", "denied"])
def test_a_refusal_goes_to_a_run(stripe, daemon, probed, refusal):
    probed(daemon)
    with closing(Hold(stripe)) as hold:
        hold.wait()
        refused_at = stripe.clock.now()
        stripe.revoke_key() if refusal == "revoked" else stripe.withdraw(EVENTS)
    shown = "last_error" if refusal == "revoked" else "warning"
    eventually(lambda: bool(status_of(daemon)[shown]), "the refusal to show")
    assert claim_of(status_of(daemon)) <= refused_at


@pytest.mark.parametrize("change", ["pause", "delete", "new_key", "new_stream"])
def test_a_change_outdates_a_probe_in_flight(stripe, account, either, probed, pipeline, sqlite,
                                             tmp_path, cleanup, change):
    other = stripe.add_key("rk_live_other", account=stripe.new_account("acct_other"))
    probed(either)
    either.create("other", pipeline(Sqlite(tmp_path / "other.db"), ["customer"], api_key=other,
                                    poll_interval=QUICK))
    loads = cleanup.enter_context(closing(Gate(stripe, "/v1/products")))
    with closing(Hold(stripe, lambda each: is_probe(each) and each.key == API_KEY)) as hold:
        hold.wait()
        if change == "pause":
            either.ctl("pipeline", "pause", "one")
            either.reaches("one", "paused")
        elif change == "delete":
            either.api("DELETE", "/pipelines/one", expect=200)
        elif change == "new_key":
            key = stripe.add_key("rk_live_next")
            either.api("PUT", "/pipelines/one",
                       pipeline(sqlite, ["customer"], api_key=key, poll_interval=QUICK), expect=200)
            await_probes(stripe, key=key)
        else:
            either.api("PATCH", "/pipelines/one?skip_check=true",
                       {"streams": [{"name": "customer"}, {"name": "product"}]}, expect=200)
            loads.wait()
        claim = None if change == "delete" else status_of(either)["synced_through"]
        count = len(probes(stripe, API_KEY))
    await_probes(stripe, 6, other)
    if change in ("pause", "new_stream"):
        assert status_of(either)["synced_through"] == claim
    assert len(probes(stripe, API_KEY)) == count
    loads.open()


def test_a_webhook_wakes_a_pipeline_that_is_probed(stripe, account, daemon, probed, sqlite):
    customer = account.add("customer")
    probed(daemon, webhook_secret=SECRET)
    with closing(Hold(stripe)) as hold:
        hold.wait()
        claim = claim_of(status_of(daemon))
        event = account.update("customer", customer, {"name": "A"})
        assert post(daemon, event, "one").status == 200
        sqlite.becomes_exact(account, "customer")
        assert claim_of(status_of(daemon)) >= claim


def test_a_run_still_notices_a_truncation(account, daemon, probed, sqlite):
    account.seed("customer", 3)
    probed(daemon)
    sqlite.query("DELETE FROM @customer")
    sqlite.becomes_exact(account, "customer")


def test_no_answer_is_reported_and_needs_no_run(stripe, daemon, probed):
    def runs():
        return metric(daemon, 'job_runs_total{kind="sync"}')

    probed(daemon)
    with closing(Hold(stripe)) as hold:
        hold.wait()
        before = runs()
        stripe.fail("reset", times=1000)
    error = eventually(lambda: status_of(daemon)["last_error"] or False, "the failure")
    assert error["code"] == "stripe_unreachable" and runs() <= before + 1
    stripe._planned.clear()
    eventually(lambda: not status_of(daemon)["failing_since"], "the recovery")


def test_webhooks_are_applied_while_stripe_does_not_answer(stripe, account, daemon, probed, sqlite):
    customer, _ = account.add("customer"), account.add("customer")
    probed(daemon, webhook_secret=SECRET)
    with closing(Hold(stripe)) as hold:
        hold.wait()
        stripe.fail("reset", times=1000)
    eventually(lambda: bool(status_of(daemon)["last_error"]), "the failure")
    stripe.clock.skip(5)  # an event as old as the load would need a fetch
    assert post(daemon, account.delete("customer", customer), "one").status == 200
    sqlite.becomes_exact(account, "customer")


def test_a_locked_pipeline_holds_up_no_other(stripe, account, new_daemon, store, probed, pipeline,
                                             sqlite, tmp_path):
    daemon = new_daemon("syncd", *store.flags()).start()
    other, copy = stripe.new_account("acct_other"), Sqlite(tmp_path / "other.db")
    key = stripe.add_key("rk_live_other", account=other)
    probed(daemon)
    daemon.create("other", pipeline(copy, ["customer"], api_key=key, poll_interval=QUICK))
    with closing(psycopg2.connect(store.url)) as session:
        with closing(Hold(stripe)) as hold:
            hold.wait(2)
            session.cursor().execute("SELECT FROM syncd.pipelines WHERE id = 'one' FOR UPDATE")
            account.create("customer")
            other.create("customer")
        copy.becomes_exact(other, "customer")
    sqlite.becomes_exact(account, "customer")


def test_probes_go_on_if_the_store_refuses_a_second_connection(stripe, account, new_daemon, store,
                                                               pipeline, sqlite, cleanup):
    role, url = f"role_{secrets.token_hex(6)}", urlsplit(store.url)
    store.query(f"CREATE ROLE {role} LOGIN PASSWORD 'secret' CONNECTION LIMIT 1;"
                f" GRANT CREATE ON DATABASE {url.path[1:]} TO {role}")
    cleanup.callback(store.query, f"DROP OWNED BY {role}; DROP ROLE {role}")
    limited = url._replace(netloc=f"{role}:secret@{url.netloc.rpartition('@')[2]}").geturl()
    daemon = new_daemon("syncd", *store.flags(limited)).start()
    daemon.create("one", pipeline(sqlite, ["customer"], poll_interval=QUICK))
    await_probes(stripe, 2)
    account.create("customer")
    sqlite.becomes_exact(account, "customer")
    daemon.stop()


def test_accounts_that_hang_hold_no_worker_and_keys_stay_apart(stripe, programs, new_daemon,
                                                               pipeline, tmp_path):
    certificate, key = make_certificate(programs)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    stripe.speak_tls(context)
    daemon = new_daemon("syncd", "--workers", "1").start({"SSL_CERT_FILE": str(certificate)})
    accounts = [stripe.new_account(f"acct_{n}") for n in range(4)]
    keys = [stripe.add_key(f"rk_live_{n}", account=each) for n, each in enumerate(accounts)]
    for n, key in enumerate(keys):
        daemon.create(f"tenant_{n}", pipeline(Sqlite(tmp_path / f"{n}.db"), ["customer"],
                                              api_key=key, poll_interval=QUICK))
    with closing(Hold(stripe, lambda each: is_probe(each) and each.key != keys[0])) as hold:
        hold.wait(3)
        accounts[0].create("customer")
        Sqlite(tmp_path / "0.db").becomes_exact(accounts[0], "customer")
        await_probes(stripe, 3, keys[0])
        assert sorted(each.key for each in hold.held) == keys[1:]


def test_a_prober_that_dies_is_replaced(stripe, account, daemon, probed, sqlite):
    probed(daemon)
    with closing(Hold(stripe)) as hold:
        hold.wait()
        prober = prober_of(daemon)
        assert API_KEY.encode() not in (Path(f"/proc/{prober}/cmdline").read_bytes() +
                                        Path(f"/proc/{prober}/environ").read_bytes())
        account.create("customer")
        os.kill(prober, signal.SIGKILL)
        hold.wait(2)
    sqlite.becomes_exact(account, "customer")
    assert metric(daemon, 'probes_total{result="lost"}') == 1
    assert not status_of(daemon)["last_error"]


def test_the_prober_retires_when_there_is_nothing_to_probe(new_daemon, machine, probed):
    daemon = new_daemon("syncd", "--lease", "1d").start(machine.env)
    probed(daemon)
    daemon.ctl("pipeline", "pause", "one")

    def has_no_child():
        """Skips no time while a child exits, or the daemon would kill it for being slow."""
        machine.skip(30)
        assert daemon.healthy()
        eventually(lambda: not daemon.workers, timeout=3)

    eventually(has_no_child, "no child")
    assert "the prober" not in daemon.log


def test_probes_go_on_after_a_crash(stripe, account, daemon, probed, sqlite):
    probed(daemon)
    with closing(Hold(stripe)) as hold:
        hold.wait()
        prober = prober_of(daemon)
        daemon.process.signal(signal.SIGKILL)
        daemon.process.wait()
        eventually(lambda: not os.path.exists(f"/proc/{prober}/fd/0"), "the prober to die")
    account.create("customer")
    daemon.start()
    sqlite.becomes_exact(account, "customer")


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_one_daemon_probes_and_another_takes_over(stripe, account, new_daemon, store, probed,
                                                  sqlite, ending):
    def quiet_probes(daemon):
        return metric(daemon, 'probes_total{result="quiet"}')

    flags = (*store.flags(), "--lease", "3s" if ending == "kill" else "1d")
    first = new_daemon("a", *flags).start()
    probed(first)
    with closing(Hold(stripe)) as hold:
        hold.wait()
        second = new_daemon("b", *flags).start()
        eventually(lambda: len(store.query("SELECT 1 FROM syncd.probers")) == 2, "both leases")
        assert len(hold.held) == 1
        getattr(first, ending)()
        hold.wait(2)
    eventually(lambda: quiet_probes(second), "the other to probe")
    account.create("customer")
    sqlite.becomes_exact(account, "customer")
