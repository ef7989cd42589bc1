"""What can befall the fleet. A fault that lasts is a generator, which yields until its end."""

import os
import signal
from contextlib import closing, suppress

import psycopg2

from fakes.stripe import API_KEY, FAULTS, Refusal

from .fleet import KINDS, STREAMS


def frozen(pids):
    handles = []
    for pid in pids:
        with suppress(ProcessLookupError):
            # Unlike an id, a handle cannot come to mean another process.
            handles.append(os.pidfd_open(pid))
            signal.pidfd_send_signal(handles[-1], signal.SIGSTOP)
    try:
        yield
    finally:
        for handle in handles:
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(handle, signal.SIGCONT)
            os.close(handle)


def living(fleet):
    """Another fault may be keeping a daemon down."""
    return [daemon for daemon in fleet.daemons if daemon.process.returncode is None]


def some_workers(fleet, random):
    return [pid for daemon in living(fleet) for pid in daemon.process.children
            if random.random() < 0.6]


def backends(server, what):
    with closing(psycopg2.connect(server.url)) as connection:
        cursor = connection.cursor()
        cursor.execute(f"SELECT {what} FROM pg_stat_activity"
                       " WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()")
        return [value for (value,) in cursor]


def kill_workers(fleet, random):
    for pid in some_workers(fleet, random):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def freeze_workers(fleet, random):
    yield from frozen(some_workers(fleet, random))


def kill_daemon(fleet, random):
    """Where there are others, it stays down for a while, so that they take its work."""
    daemon = random.choice(living(fleet))
    daemon.process.signal(signal.SIGKILL)
    daemon.process.wait()
    if fleet.store_server:
        return down(daemon)
    daemon.start()
    return None


def down(daemon):
    yield
    daemon.start()


def freeze_daemon(fleet, random):
    yield from frozen([random.choice(living(fleet)).process.pid])


def store_drops(fleet, random):
    if fleet.store_server:
        backends(fleet.store_server, "pg_terminate_backend(pid)")


def store_crashes(fleet, random):
    if fleet.store_server:
        fleet.store_server.crash_and_restart()


def key_revoked(fleet, random):
    fleet.stripe.keys[API_KEY].revoked = True
    yield
    fleet.stripe.keys[API_KEY].revoked = False


def receiver_down(fleet, random):
    fleet.receiver.status = 503
    yield
    fleet.receiver.status = 200


def stripe_outage(fleet, random):
    fleet.stripe.before = lambda request: Refusal(503, "Down.", type="api_error").response
    yield
    fleet.stripe.before = lambda request: None


def stripe_429s(fleet, random):
    fleet.stripe.fail("429", times=random.randint(3, 12))


def stripe_flaky(fleet, random):
    fleet.stripe.fail(random.choice(FAULTS))
    fleet.stripe.fault_rate = 0.3
    yield
    fleet.stripe.fault_rate = 0


def stripe_hangs(fleet, random):
    fleet.stripe.fail("hang")


def postgres_drops(fleet, random):
    backends(fleet.postgres, "pg_terminate_backend(pid)")


def postgres_hangs(fleet, random):
    yield from frozen(backends(fleet.postgres, "pid"))


def postgres_crashes(fleet, random):
    fleet.postgres.crash_and_restart()


def pause(fleet, random):
    name = random.choice(list(KINDS))
    fleet.edit(random.choice(fleet.daemons), name, desired_status="paused")
    yield
    fleet.edit(random.choice(fleet.daemons), name, desired_status="active")


def edit(fleet, random):
    """Leaves a stream or one of its fields out for a while, so that it is loaded again."""
    name, stream = random.choice(list(KINDS)), random.choice(STREAMS)
    narrowed = random.choice([[], [{**stream, "exclude_fields": ["metadata"]}]])
    fleet.edit(random.choice(fleet.daemons), name,
               streams=[each for each in STREAMS if each != stream] + narrowed)
    yield
    fleet.edit(random.choice(fleet.daemons), name, streams=STREAMS)


def verify(fleet, random):
    """With no repair, which would hide a wrong copy."""
    fleet.call(random.choice(fleet.daemons), "POST",
               f"/pipelines/{random.choice(list(KINDS))}/verify?wait=false", expect=(202, 409))


def watch(fleet, random):
    name = random.choice(list(KINDS))
    for path in ("/metrics", "/status", "/pipelines", "/jobs", f"/pipelines/{name}/status",
                 f"/pipelines/{name}/history", f"/pipelines/{name}/logs"):
        fleet.call(random.choice(fleet.daemons), "GET", path)


# The lanes run side by side. All that needs a daemon's API is in the one that freezes it.
LANES = [
    [kill_workers, freeze_workers, kill_daemon, freeze_daemon, pause, edit, verify, watch,
     store_drops, store_crashes],
    [kill_workers, stripe_outage, stripe_429s, stripe_flaky, stripe_hangs, postgres_drops,
     postgres_hangs, postgres_crashes, key_revoked],
    [receiver_down],
]
