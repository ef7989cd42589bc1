"""An idle daemon: with no pipelines, with 1,000 and with 10,000."""

import sqlite3
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from fakes.stripe import API_KEY
from harness import Daemon, Sqlite, pipeline_config

from .daemons import children, cpu_seconds, mebibytes, milliseconds_to_get, proc_figure, wake_ups
from .support import TIME_LIMIT, Result

POLL_INTERVAL = 360  # what a quiet pipeline backs off to
WATCH_SECONDS = 10
LOADED, MODEL = 100, 0  # the other pipelines are copies of the model


def name_of(number):
    return f"idle_{number}"


def file_of(setting, number):
    return setting.programs.folder / f"{number}.db"


def milliseconds_to_health(daemon):
    start = time.monotonic()
    daemon.process = daemon.spawn()
    while not daemon.healthy():
        assert daemon.process.returncode is None, daemon.process
        time.sleep(0.001)
    return (time.monotonic() - start) * 1000


def milliseconds_to_restart(daemon):
    def once():
        daemon.stop()
        return milliseconds_to_health(daemon)

    return statistics.median(once() for _ in range(5))


def measure_empty(daemon):
    yield Result("none: healthy, making its store", milliseconds_to_health(daemon), "ms", 100)
    time.sleep(1)
    before = wake_ups(daemon.process.pid)
    time.sleep(30)
    yield Result("wake-ups of its threads", 2 * (wake_ups(daemon.process.pid) - before),
                 "a minute", 60)
    yield Result("resident memory", mebibytes(daemon.process.pid), "MiB", 15)


def load_pipelines(setting, daemon):
    """Each is set up and loaded, into a file of its own. Gives the milliseconds for one."""
    start = time.monotonic()
    for number in range(LOADED):
        config = pipeline_config(setting.stripe, Sqlite(file_of(setting, number)), ["customer"],
                                 api_key=None, credential_id="shared", poll_interval=POLL_INTERVAL)
        daemon.api("POST", "/pipelines?skip_check=true", {**config, "id": name_of(number)},
                   expect=201)
    while daemon.get("/status")["pipelines"]["ready"] < LOADED:
        assert time.monotonic() < start + TIME_LIMIT
        time.sleep(0.1)
    return (time.monotonic() - start) * 1000 / LOADED


def create_paused(setting, daemon, numbers, settings_of=lambda number: {}):
    """With the model's config, which holds what its setup pinned. Only the daemon can seal one."""
    model = daemon.get(f"/pipelines/{name_of(MODEL)}")

    def create(number):
        source = {**model["source"]["stripe"], **settings_of(number)}
        daemon.api("POST", "/pipelines?skip_check=true", {
            "id": name_of(number), "desired_status": "paused",
            "source": {"type": "stripe", "stripe": source}, "streams": model["streams"],
            "destination": {"type": "sqlite", "sqlite": {"path": str(file_of(setting, number))}},
        }, expect=201)

    with ThreadPoolExecutor(8) as clients:
        list(clients.map(create, numbers))


def copy_destinations(setting, numbers, settings_of):
    """A copy may have another account id of the same length."""
    with (closing(sqlite3.connect(file_of(setting, MODEL))) as model,
          closing(sqlite3.connect(":memory:", isolation_level=None)) as copy):
        model.backup(copy)
        for number in numbers:
            for table in ("_runners", "_pipelines", "_copies", "_checkpoints"):
                copy.execute(f"UPDATE {table} SET pipeline_id = ?", [name_of(number)])
            ids = (settings_of(each).get("account_id", "").encode() for each in (MODEL, number))
            file_of(setting, number).write_bytes(copy.serialize().replace(*ids))


def copy_rows(daemon):
    """Puts each paused pipeline where the model is, with its checkpoint and its next poll."""
    progress = ("desired_status, phase, status, pinned, epoch, fence, set_up, commits, store_id,"
                " takes_over, destination_id, synced_through, probe_at, probe_owner, probe_epoch,"
                " probe_cursor")
    with closing(sqlite3.connect(daemon.data_dir / "store.db")) as store, store:
        for table, columns in {
            "checkpoints": "version, reads_used, reads_projected, progress, sync_state",
            "jobs": "kind, state, attended, heavy, run_at, due_at, created_at",
        }.items():
            own = ", destination_key" if table == "jobs" else ""
            store.execute(
                f"INSERT INTO {table} (pipeline_id, {columns}{own}) SELECT id, model.*{own}"
                f" FROM pipelines, (SELECT {columns} FROM {table} WHERE pipeline_id = ?"
                f" ORDER BY rowid DESC LIMIT 1) AS model WHERE status = 'paused'", [name_of(MODEL)])
        store.execute(f"UPDATE pipelines SET ({progress}) = (SELECT {progress} FROM pipelines"
                      f" WHERE id = ?) WHERE status = 'paused'", [name_of(MODEL)])


def copy_model(setting, daemon, numbers, settings_of=lambda number: {}):
    """Much quicker than to load each. It leaves the daemon stopped."""
    create_paused(setting, daemon, numbers, settings_of)
    daemon.stop()
    copy_destinations(setting, numbers, settings_of)
    copy_rows(daemon)


def mebibytes_with_workers(pid):
    """Pages that they share are counted once."""
    total = 0
    for each in (pid, *children(pid)):
        with suppress(OSError, TypeError):  # a worker may be ending
            total += proc_figure(f"/proc/{each}/smaps_rollup", "Pss") / 1024
    return total


def spread_timers(daemon, interval=POLL_INTERVAL):
    """Evenly over the interval, as they come to lie after some hours."""
    store, now = Sqlite(daemon.data_dir / "store.db"), int(time.time() * 1000)
    store.query("UPDATE pipelines SET probe_at = ? + abs(random()) % ? WHERE probe_at IS NOT NULL",
                now, interval * 1000)
    store.query("UPDATE jobs SET run_at = ? + abs(random()) % ? WHERE state = 'queued' AND"
                " pipeline_id IN (SELECT id FROM pipelines WHERE probe_at IS NULL)",
                now, interval * 1000)


def measure_fleet(setting, daemon, count):
    lists = len(setting.stripe.requests_to("/v1/customers"))
    spread_timers(daemon)
    daemon.start()
    pid, peak = daemon.process.pid, 0
    polls, cpu = len(setting.stripe.requests_to("/v1/events")), cpu_seconds(pid)
    for _ in range(WATCH_SECONDS * 4):
        time.sleep(0.25)
        peak = max(peak, mebibytes_with_workers(pid))
    polls, cpu = len(setting.stripe.requests_to("/v1/events")) - polls, cpu_seconds(pid) - cpu
    yield Result(f"{count:,}: their polls", polls / WATCH_SECONDS, "a second")
    yield Result("the daemon's CPU for each", cpu / polls * 1000, "ms")
    for path in ("/pipelines", "/pipelines?search=absent", "/status", "/metrics"):
        yield Result(f"GET {path}", milliseconds_to_get(daemon, path), "ms", 250)
    assert daemon.api("GET", "/metrics").text.count("\nsyncd_pipeline_lag_seconds{") == count
    status = daemon.get("/status")
    assert (status["pipelines"]["ready"], status["problems"]["failing"]) == (count, 0), status
    assert len(setting.stripe.requests_to("/v1/customers")) == lists, "a copy was loaded again"
    yield Result("peak memory, with its workers", max(peak, mebibytes_with_workers(pid)) +
                 mebibytes(pid, "VmHWM") - mebibytes(pid), "MiB", 150)
    yield Result("healthy after a restart", milliseconds_to_restart(daemon), "ms", 100)


def measure(bench):
    with bench.setting("sqlite") as setting, closing(Daemon(setting.programs)) as daemon:
        yield from measure_empty(daemon)
        setting.stripe.account.add("customer")
        daemon.api("POST", "/credentials",
                   {"id": "shared", "type": "stripe", "stripe": {"api_key": API_KEY}}, expect=201)
        yield Result("creating, setting up and loading one", load_pipelines(setting, daemon), "ms")
        for numbers in (range(LOADED, 1000), range(1000, 10_000)):
            copy_model(setting, daemon, numbers)
            yield from measure_fleet(setting, daemon, numbers.stop)
