"""An idle daemon: with no pipelines, with 1,000 and with 10,000."""

import statistics
import time
from contextlib import closing, suppress

from fakes.stripe import API_KEY
from harness import Daemon, Sqlite, pipeline_config

from .daemons import children, cpu_seconds, mebibytes, proc_figure, wake_ups
from .support import TIME_LIMIT, Result

POLL_INTERVAL = 360  # what a quiet pipeline backs off to
WATCH_SECONDS = 10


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


def add_pipelines(setting, daemon, numbers):
    """Each is set up and loaded, into a file of its own. Gives the milliseconds for one."""
    start = time.monotonic()
    for number in numbers:
        config = pipeline_config(setting.stripe, Sqlite(setting.programs.folder / f"{number}.db"),
                                 ["customer"], api_key=None, credential_id="shared",
                                 poll_interval=POLL_INTERVAL)
        daemon.api("POST", "/pipelines?skip_check=true", config, expect=201)
    while daemon.get("/status")["pipelines"]["ready"] < numbers.stop:
        assert time.monotonic() < start + TIME_LIMIT
        time.sleep(0.5)
    return (time.monotonic() - start) * 1000 / len(numbers)


def milliseconds_to_get(daemon, path):
    def once():
        start = time.monotonic()
        daemon.api("GET", path, expect=200)
        return (time.monotonic() - start) * 1000

    return statistics.median(once() for _ in range(5))


def mebibytes_with_workers(pid):
    """Pages that they share are counted once."""
    total = 0
    for each in (pid, *children(pid)):
        with suppress(OSError, TypeError):  # a worker may be ending
            total += proc_figure(f"/proc/{each}/smaps_rollup", "Pss") / 1024
    return total


def spread_timers(daemon):
    """Evenly over the interval, as they come to lie after some hours."""
    daemon.stop()
    Sqlite(daemon.data_dir / "store.db").query(
        "UPDATE jobs SET run_at = ? + abs(random()) % ? WHERE state = 'queued'",
        int(time.time() * 1000), POLL_INTERVAL * 1000)
    daemon.start()


def measure_fleet(setting, daemon, count):
    spread_timers(daemon)
    pid, peak = daemon.process.pid, 0
    polls, cpu = len(setting.stripe.requests_to("/v1/events")), cpu_seconds(pid)
    for _ in range(WATCH_SECONDS * 4):
        time.sleep(0.25)
        peak = max(peak, mebibytes_with_workers(pid))
    polls, cpu = len(setting.stripe.requests_to("/v1/events")) - polls, cpu_seconds(pid) - cpu
    yield Result("their polls", polls / WATCH_SECONDS, "a second")
    yield Result("the daemon's CPU for each", cpu / polls * 1000, "ms")
    for path in ("/pipelines", "/status", "/metrics"):
        yield Result(f"GET {path}", milliseconds_to_get(daemon, path), "ms", 250)
    assert daemon.api("GET", "/metrics").text.count("\nsyncd_pipeline_lag_seconds{") == count
    yield Result("peak memory, with its workers", max(peak, mebibytes_with_workers(pid)) +
                 mebibytes(pid, "VmHWM") - mebibytes(pid), "MiB", 150)
    yield Result("healthy after a restart", milliseconds_to_restart(daemon), "ms", 100)


def measure(bench):
    with bench.setting("sqlite") as setting, closing(Daemon(setting.programs)) as daemon:
        yield from measure_empty(daemon)
        setting.stripe.account.add("customer")
        daemon.api("POST", "/credentials",
                   {"id": "shared", "type": "stripe", "stripe": {"api_key": API_KEY}}, expect=201)
        for numbers in (range(1000), range(1000, 10_000)):
            yield Result(f"{numbers.stop:,}: creating, setting up and loading one",
                         add_pipelines(setting, daemon, numbers), "ms")
            yield from measure_fleet(setting, daemon, numbers.stop)
