"""Durable workflow steps: a claim, an answer, a transition, its history and the next job."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from harness import Daemon, Sqlite, pipeline_config
from harness.servers import SharedStore

from .daemons import cpu_seconds, durable_postgres
from .support import Result

PIPELINES, WORKERS, SECONDS = 200, 64, 5
STEPS = "SELECT max(id) FROM {}history"


def bare_commits(path):
    """How many commits of one row SQLite makes in a second, set up as the store is."""
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                               "CREATE TABLE rows (id INTEGER PRIMARY KEY)")
        end = time.monotonic() + SECONDS / 2
        while time.monotonic() < end:
            last = database.execute("INSERT INTO rows DEFAULT VALUES").lastrowid
    return last / (SECONDS / 2)


def step_rate(setting, flags, count_steps):
    """Steps a second, and the daemon's microseconds of CPU for each."""
    programs = setting.programs
    programs.syncd = programs.syncd.parents[1] / "tests/bench/syncd-instant"
    with closing(Daemon(programs, flags=[*flags, "--workers", str(WORKERS)])) as daemon:
        daemon.start()
        configs = [pipeline_config(setting.stripe, Sqlite(programs.folder / f"{number}.db"))
                   for number in range(PIPELINES)]
        # Side by side, since each waits for its turn behind the steps of those that exist.
        with ThreadPoolExecutor(50) as clients:
            list(clients.map(lambda config: daemon.api("POST", "/pipelines?skip_check=true", config,
                                                       expect=201), configs))

        def reading():
            return count_steps(), cpu_seconds(daemon.process.pid), time.monotonic()

        before = reading()
        time.sleep(SECONDS)
        steps, cpu, seconds = (now - then for now, then in zip(reading(), before))
        assert daemon.get("/status")["problems"]["failing"] == 0
    return steps / seconds, cpu / steps * 1e6


def measure(bench):
    with bench.setting("sqlite") as setting:
        bare = bare_commits(setting.programs.folder / "bare.db")
        store = Sqlite(setting.programs.folder / "syncd/store.db")
        rate, cpu = step_rate(setting, [], lambda: store.value(STEPS.format("")))
        yield Result("bare SQLite commits", bare, "a second")
        yield Result("steps, store in SQLite", rate, "a second",
                     at_least=min(2000, round(0.4 * bare)))
        yield Result("the daemon's CPU for each", cpu, "µs")
    with (bench.setting("sqlite") as setting, durable_postgres() as server,
          closing(SharedStore(server, setting.programs)) as shared):
        rate, _ = step_rate(setting, shared.flags(),
                            lambda: shared.query(STEPS.format("syncd."))[0][0])
        yield Result("steps, store in Postgres", rate, "a second")
