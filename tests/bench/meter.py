"""CPU time of one piece of work, in syncd's processes and in Postgres, but not in the fakes."""

import os
import resource
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

TICKS = os.sysconf("SC_CLK_TCK")


def stat_fields(pid):
    """From the third on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def children(pid):
    found = []
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            found += map(int, path.read_text().split())
    return found


def tree_seconds(pid):
    """Of a process and of all its descendants, living or ended."""
    try:
        own = sum(map(int, stat_fields(pid)[11:15])) / TICKS
    except OSError:
        return 0
    return own + sum(map(tree_seconds, children(pid)))


def run_sql(programs, destination, sql):
    """SQLite runs in a child, since the meter leaves this process out."""
    if destination.kind == "postgres":
        destination.query(sql)
    else:
        programs.run(sys.executable, "-Sc", "import sqlite3, sys; "
                     "sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])",
                     destination.path, sql)


@dataclass
class Cost:
    cpu_seconds: float
    seconds: float
    against: str | None  # the name of the work that it is compared with


class Meter:
    def __init__(self, postgres):
        """`postgres` is a session on a server that nothing else uses."""
        self._postmaster = int(stat_fields(postgres.value("SELECT pg_backend_pid()"))[1])
        self.costs = {}

    def _reading(self):
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        return ended.ru_utime + ended.ru_stime + sum(
            map(tree_seconds, {self._postmaster, *children(os.getpid())}))

    def _settled_reading(self):
        """A process that ends during a reading may be missed or counted twice."""
        return sorted(self._reading() for _ in range(3))[1]

    @contextmanager
    def __call__(self, name, against=None):
        before, started = self._settled_reading(), time.monotonic()
        yield
        seconds = time.monotonic() - started
        self.costs[name] = Cost(max(self._settled_reading() - before, 0.001), seconds, against)
