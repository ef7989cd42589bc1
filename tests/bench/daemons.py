"""What the benchmarks of the daemon share: a Postgres that flushes, and a process's own figures."""

import os
import re
import statistics
import time
from contextlib import closing, contextmanager
from pathlib import Path

from harness import Postgres
from harness.servers import OwnPostgres


@contextmanager
def durable_postgres():
    """A server with fsync on, which the disposable one has off."""
    with closing(OwnPostgres()) as server:
        with closing(Postgres(server)) as session:
            session.query("ALTER SYSTEM SET fsync = on")
            session.query("SELECT pg_reload_conf()")
        yield server


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def milliseconds_to_get(daemon, path, times=5):
    """The median."""
    def once():
        start = time.monotonic()
        daemon.api("GET", path, expect=200)
        return (time.monotonic() - start) * 1000

    return statistics.median(once() for _ in range(times))


def proc_figure(path, name):
    return int(re.search(rf"^{name}:\s*(\d+)", Path(path).read_text(), re.MULTILINE)[1])


def mebibytes(pid, name="VmRSS"):
    return proc_figure(f"/proc/{pid}/status", name) / 1024


def wake_ups(pid):
    """How often its threads have gone to sleep."""
    return sum(proc_figure(status, "voluntary_ctxt_switches")
               for status in Path(f"/proc/{pid}/task").glob("*/status"))


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
