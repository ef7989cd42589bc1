"""10,000 idle pipelines, polled every 10 s over HTTPS with 250 ms, of which half then hang."""

import fcntl
import os
import resource
import time
from contextlib import ExitStack, closing
from pathlib import Path

from harness import Daemon, Sqlite, eventually, pipeline_config
from harness.remote import make_certificate

from .daemons import children
from .idle import MODEL, copy_model, file_of, mebibytes_with_workers, name_of, spread_timers
from .quiet_stripe import QuietStripe, account_of
from .support import Result

COUNT = int(10_000 * float(os.environ.get("BENCH_SCALE", 1)))
INTERVAL = 10
WATCH_SECONDS = 3 * INTERVAL
SOUND, HANGING = range(0, COUNT, 2), range(1, COUNT, 2)
CHANGED = 50  # of the sound pipelines, in each measurement


def key_of(number):
    return f"sk_test_{number:05}"


def settings_of(number):
    return {"api_key": key_of(number), "account_id": account_of(key_of(number)),
            "poll_interval": INTERVAL}


def cpu_of_all(pid):
    """With its children, both the living and the dead."""
    ticks = 0
    for each in (pid, *children(pid)):
        try:
            figures = Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split()
        except OSError:  # a worker has ended
            return cpu_of_all(pid)
        ticks += sum(map(int, figures[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def make_fleet(setting, stripe, daemon):
    """One pipeline is loaded, and the rest are copies of it, each with its own account and file."""
    store = Sqlite(daemon.data_dir / "store.db")
    daemon.start().create(name_of(MODEL), pipeline_config(
        stripe, Sqlite(file_of(setting, MODEL)), ["customer"], api_key=key_of(MODEL),
        poll_interval=3000))
    eventually(lambda: store.value("SELECT count(probe_at) FROM pipelines"), "an offer of probes")
    copy_model(setting, daemon, range(1, COUNT), settings_of)
    spread_timers(daemon, INTERVAL)
    # The hourly runs are part of the cost, so they are spread too.
    store.query("UPDATE pipelines SET probe_cursor = json_set(probe_cursor, '$.until',"
                " ? + abs(random()) % 3600)", int(time.time()) + 2 * INTERVAL)
    daemon.start()
    time.sleep(2 * INTERVAL)


def watch(daemon, seconds=WATCH_SECONDS):
    """Gives the peak memory."""
    peak, end = 0, time.monotonic() + seconds
    while time.monotonic() < end:
        peak = max(peak, mebibytes_with_workers(daemon.process.pid))
        time.sleep(max(0, min(1, end - time.monotonic())))
    return peak


def measure_idle(stripe, daemon):
    stripe.polls.clear()
    cpu, handshakes = cpu_of_all(daemon.process.pid), stripe.handshakes
    peak = watch(daemon)
    polls, cpu = len(stripe.polls), cpu_of_all(daemon.process.pid) - cpu
    yield Result("idle polls", polls / WATCH_SECONDS, "a second", at_least=0.99 * COUNT / INTERVAL)
    yield Result("CPU for each, in all processes", 1000 * cpu / polls, "ms", 0.5)
    yield Result("TLS handshakes for each 100", 100 * (stripe.handshakes - handshakes) / polls, "")
    yield Result("peak memory, in all processes", peak, "MiB", 150)


def measure_sound_half(stripe, daemon, case, changed):
    """From the moment at which the other half begins to hang."""
    sound = {key_of(number) for number in SOUND}
    changed = [key_of(number) for number in changed]
    stripe.polls.clear()
    start = time.monotonic()
    peak = watch(daemon, INTERVAL)
    for key in changed:
        stripe.emit(key)
    changed_at = time.monotonic()
    peak = max(peak, watch(daemon, WATCH_SECONDS - INTERVAL))
    due = len(sound) * (time.monotonic() - start) / INTERVAL
    made = sum(key in sound for key in stripe.polls)
    yield Result(f"{case}: the others' polls", 100 * made / due, "% of due", at_least=95)
    watch_until = time.monotonic() + 3 * INTERVAL
    while not stripe.read_at.keys() >= set(changed) and time.monotonic() < watch_until:
        time.sleep(0.1)
    slowest = max(stripe.read_at.get(key, watch_until) for key in changed) - changed_at
    yield Result("their slowest change, until a run reads it", slowest, "s", 1.5 * INTERVAL)
    yield Result("peak memory, in all processes", peak, "MiB")


def lock_destinations(setting, stack):
    for number in HANGING:
        fcntl.lockf(stack.enter_context(file_of(setting, number).open("r+b")), fcntl.LOCK_EX)


def measure(bench):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with bench.setting("sqlite") as setting, ExitStack() as stack:
        certificate, key = make_certificate(setting.programs)
        setting.programs.env["SSL_CERT_FILE"] = str(certificate)
        stripe = stack.enter_context(closing(QuietStripe(certificate, key)))
        daemon = stack.enter_context(closing(Daemon(setting.programs)))
        make_fleet(setting, stripe, daemon)
        yield from measure_idle(stripe, daemon)
        with ExitStack() as locks:
            lock_destinations(setting, locks)
            yield from measure_sound_half(stripe, daemon, "half the destinations hang",
                                          SOUND[1:][:CHANGED])
        stripe.hanging = {key_of(number) for number in HANGING}
        yield from measure_sound_half(stripe, daemon, "half the accounts hang", SOUND[-CHANGED:])
