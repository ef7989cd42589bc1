"""The daemon under kills, hangs, outages and races."""

import json
import os
import signal
from contextlib import closing
from pathlib import Path

import pytest

from fakes.stripe import STREAMS
from fakes.stripe.api import RETIRED
from harness import Sqlite, eventually, free_port
from harness.daemon import UnixConnection
from harness.traffic import Gate


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except OSError:
        return True


@pytest.fixture
def gate(stripe, account):
    """A load of 30 pages of charges, which sticks after 12."""
    account.seed("charge", 3000)
    with closing(Gate(stripe, "/v1/charges", after=12)) as gate:
        yield gate


@pytest.fixture
def stuck_load(gate, pipeline):
    def start(daemon, destination):
        daemon.create("big", pipeline(destination, ["charge"], backfill_concurrency=1))
        gate.wait()
        eventually(lambda: destination.count("charge") >= 1000, "the first pages")
        return daemon

    return start


def finishes_without_starting_over(daemon, stripe, account, destination):
    ready = daemon.reaches("big", "ready")
    destination.assert_exact(account, "charge")
    assert len(stripe.requests_to("/v1/charges")) < 40
    assert ready["last_error"] is None


def test_a_killed_daemon_takes_its_workers_along_and_resumes(
        stripe, account, daemon, destination, gate, stuck_load):
    children = stuck_load(daemon, destination).workers
    daemon.process.signal(signal.SIGKILL)
    daemon.process.wait()
    eventually(lambda: children and all(map(has_ended, children)), "the workers to die")
    gate.open()
    finishes_without_starting_over(daemon.start(), stripe, account, destination)


@pytest.mark.parametrize("blow, words", [(signal.SIGKILL, "signal 9"),
                                         (signal.SIGSTOP, "stopped answering")])
def test_a_dead_or_frozen_worker_costs_one_attempt(
        stripe, account, new_daemon, postgres, gate, stuck_load, blow, words):
    daemon = stuck_load(new_daemon("syncd", "--lease", "5", "--workers", "1").start(), postgres)
    [worker] = daemon.workers
    os.kill(worker, blow)
    gate.open()
    finishes_without_starting_over(daemon, stripe, account, postgres)
    lines = daemon.get("/pipelines/big/logs?level=warn")["data"]
    assert sum(words in line["message"] for line in lines) == 1


def test_sigterm_checkpoints_and_gives_the_lease_back(
        stripe, account, daemon, sqlite, gate, stuck_load):
    stuck_load(daemon, sqlite).process.signal_group(signal.SIGHUP)
    daemon.process.signal_group(signal.SIGTERM)
    assert "was ended by signal" not in daemon.process.wait(expect=0).stderr
    assert not daemon.socket.exists()
    store = Sqlite(daemon.data_dir / "store.db")
    assert store.query("SELECT state, attempts, owner FROM jobs WHERE kind = 'sync'") == [
        ("queued", 0, None)]
    assert "charge" in store.value("SELECT sync_state FROM checkpoints")
    gate.open()
    finishes_without_starting_over(daemon.start(), stripe, account, sqlite)
    assert daemon.get("/pipelines/big/history")["data"][0]["event"] == "loaded"


def test_a_paused_load_goes_on_later(stripe, account, daemon, sqlite, gate, stuck_load):
    stuck_load(daemon, sqlite).ctl("pipeline", "pause", "big")
    daemon.reaches("big", "paused")
    assert 0 < sqlite.count("charge") < 3000
    gate.open()
    daemon.ctl("pipeline", "start", "big")
    finishes_without_starting_over(daemon, stripe, account, sqlite)


@pytest.mark.parametrize("crash", [False, True])
def test_a_pause_that_races_a_step_is_not_lost(stripe, new_daemon, pipeline, sqlite, crash):
    daemon = new_daemon("syncd", "--workers", "1").start()
    with closing(Gate(stripe, "/v1/account")) as gate:
        daemon.api("POST", "/pipelines?skip_check=true",
                   {"id": "raced", **pipeline(sqlite, ["customer"])}, expect=201)
        gate.wait()
        [worker] = daemon.workers
        os.kill(worker, signal.SIGSTOP)
    shown = daemon.api("PATCH", "/pipelines/raced", {"desired_status": "paused"}).json
    assert (shown["status"], shown["generation"], shown["observed_generation"]) == ("setup", 2, 1)
    if crash:
        daemon.restart()
    else:
        os.kill(worker, signal.SIGCONT)
    assert daemon.reaches("raced", "paused")["observed_generation"] == 2
    assert daemon.get("/status")["jobs"] == {"queued": 0, "due": 0, "running": 0}
    assert not stripe.requests_to("/v1/customers")


def test_a_long_load_takes_turns(account, new_daemon, pipeline, sqlite, postgres, stuck_load):
    account.seed("customer", 3)
    daemon = stuck_load(new_daemon("syncd", "--workers", "1", "--time-slice", "1").start(), sqlite)
    daemon.create("small", pipeline(postgres, ["customer"]))
    postgres.becomes_exact(account, "customer")
    assert daemon.get("/pipelines/big")["status"] == "backfill"


def test_a_run_on_request_replaces_the_job_until_its_client_hangs_up(
        stripe, account, daemon, sqlite, gate, stuck_load):
    def states():
        return [job["state"] for job in daemon.get("/jobs")["data"]]

    stuck_load(daemon, sqlite)
    with closing(UnixConnection(daemon.socket)) as client:
        client.request("POST", "/pipelines/big/sync")
        with client.getresponse():
            eventually(lambda: states() == ["running", "queued", "done"], "the client's turn")
    eventually(lambda: states() == ["done", "running", "done"], "the pipeline's turn")
    gate.open()
    finishes_without_starting_over(daemon, stripe, account, sqlite)


def test_a_slow_reader_holds_its_worker_back(stripe, account, new_daemon, pipeline, sqlite):
    def has_gone_quiet():
        """The worker's heartbeat is a write, unless its socket is full."""
        counts.append(Path(f"/proc/{worker}/io").read_text())
        return counts[-40:] == counts[-1:] * 40

    # Each progress message of this many streams is large, and the latency makes for many.
    stripe.latency = 0.2
    stripe.switched_off.clear()
    account.seed("charge", 10000)
    daemon = new_daemon("syncd", "--workers", "1").start()
    config = pipeline(sqlite, sorted(set(STREAMS) - RETIRED), max_segments_per_stream=1)
    daemon.create("wide", {**config, "desired_status": "paused"})
    [worker], counts = daemon.workers, []
    with closing(UnixConnection(daemon.socket)) as client:
        client.request("POST", "/pipelines/wide/sync")
        eventually(has_gone_quiet, "the worker to block")
        assert daemon.get("/pipelines/wide/status")["running"]
        stripe.latency = 0
        last = client.getresponse().read().splitlines()[-1]
    assert json.loads(last)["eof"]["status"] == "succeeded"
    sqlite.assert_exact(account, "charge")


def test_a_forced_delete_ends_the_run(daemon, sqlite, stuck_load):
    stuck_load(daemon, sqlite).api("DELETE", "/pipelines/big?force=true", expect=200)
    daemon.api("GET", "/pipelines/big", expect=404)
    eventually(lambda: daemon.get("/status")["workers"]["busy"] == 0, "the run to end")


def test_an_unreachable_database_is_retried_until_it_is_corrected(
        account, daemon, pipeline, postgres):
    account.seed("customer", 3)
    config = {**pipeline(postgres, ["customer"]), "id": "billing",
              "destination": postgres.config(url=f"postgres://127.0.0.1:{free_port()}/none")}
    assert "127.0.0.1" in daemon.api("POST", "/pipelines", config, expect=400).text
    daemon.api("POST", "/pipelines?skip_check=true", config, expect=201)
    eventually(lambda: daemon.get("/pipelines/billing/status")["attempts"] >= 2, "a retry")
    failing = daemon.get("/pipelines/billing")
    assert failing["status"] == "setup" and failing["failing_since"]

    daemon.api("PATCH", "/pipelines/billing", {"destination": postgres.config()}, expect=200)
    daemon.reaches("billing", "ready")
    postgres.assert_exact(account, "customer")


def test_workers_are_reused_and_retired(daemon, pipeline, sqlite):
    for number in range(3):
        daemon.create(f"tenant_{number}", {**pipeline(sqlite), "desired_status": "paused"})
    assert "syncd_worker_starts_total 1\n" in daemon.api("GET", "/metrics").text
    eventually(lambda: not daemon.workers, "the idle worker to exit")
    assert "syncd_worker_deaths_total 0\n" in daemon.api("GET", "/metrics").text


def test_a_product_that_is_off_fails_no_load_while_others_wait(
        stripe, new_daemon, pipeline, tmp_path):
    daemon = new_daemon("syncd", "--workers", "1").start()
    for name in "one", "two":
        key = stripe.add_key(f"rk_live_{name}", account=stripe.new_account(f"acct_{name}"))
        daemon.create(name, pipeline(Sqlite(tmp_path / f"{name}.db"), api_key=key))
    for name in "one", "two":
        daemon.reaches(name, "ready")
    assert "next try in" not in daemon.log
