"""Durable workflow steps: a claim, an answer, a transition, its history and the next job."""

import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from harness import ROOT, Daemon, Sqlite, eventually, pipeline_config
from harness.servers import SharedStore

from .daemons import cpu_seconds, durable_postgres, milliseconds_to_get
from .slow_link import SlowLink
from .support import Result

PIPELINES, WORKERS, SECONDS = 200, 64, 5
PEER = "graphile-worker@0.17.3"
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


def rate_of(count_steps, pids=()):
    """Steps a second, and the processes' microseconds of CPU for each."""
    def reading():
        return count_steps(), sum(map(cpu_seconds, pids)), time.monotonic()

    time.sleep(1)
    before = reading()
    time.sleep(SECONDS)
    steps, cpu, seconds = (now - then for now, then in zip(reading(), before))
    return steps / seconds, cpu / steps * 1e6


@contextmanager
def stepping_daemons(setting, flags, count=1):
    programs = setting.programs
    programs.syncd = programs.syncd.parents[1] / "tests/bench/syncd-instant"
    with ExitStack() as stack:
        daemons = [stack.enter_context(closing(Daemon(
            programs, name=f"syncd{number}", flags=[*flags, "--workers", str(WORKERS // count)])))
            for number in range(count)]
        for daemon in daemons:
            daemon.start()

        def create(number):
            config = pipeline_config(setting.stripe, Sqlite(programs.folder / f"{number}.db"))
            daemons[0].api("POST", "/pipelines?skip_check=true",
                           {**config, "id": f"chain{number}"}, expect=201)

        # Side by side, since each waits for its turn behind the steps of those that exist.
        with ThreadPoolExecutor(50) as clients:
            list(clients.map(create, range(PIPELINES)))
        yield daemons
        assert daemons[0].get("/status")["problems"]["failing"] == 0


def measure_sqlite(bench):
    with bench.setting("sqlite") as setting:
        bare = bare_commits(setting.programs.folder / "bare.db")
        with stepping_daemons(setting, []) as (daemon,):
            store = Sqlite(daemon.data_dir / "store.db")
            rate, cpu = rate_of(lambda: store.value(STEPS.format("")), [daemon.process.pid])
    yield Result("bare SQLite commits", bare, "a second")
    yield Result("steps, store in SQLite", rate, "a second", at_least=min(8000, round(bare)))
    yield Result("the daemon's CPU for each", cpu, "µs")


@contextmanager
def on_postgres(bench, server, daemons=1, delay=0):
    """The first daemon, and a function that counts the steps."""
    with ExitStack() as stack:
        setting = stack.enter_context(bench.setting("sqlite"))
        shared = stack.enter_context(closing(SharedStore(server, setting.programs)))
        url = stack.enter_context(closing(SlowLink(shared.url, delay))).url if delay else None
        first, *_ = stack.enter_context(stepping_daemons(setting, shared.flags(url), daemons))
        yield first, lambda: shared.query(STEPS.format("syncd."))[0][0]


def postgres_rate(bench, server, **settings):
    with on_postgres(bench, server, **settings) as (_, count_steps):
        return rate_of(count_steps)[0]


def peer_rate(bench, server, mode):
    modules = ROOT / "build/peer/node_modules"
    with (bench.setting("sqlite") as setting,
          closing(SharedStore(server, setting.programs)) as database):
        setting.programs.run("npm", "install", "--ignore-scripts", "--prefix", modules.parent, PEER,
                             env=os.environ)
        database.query("CREATE TABLE history (id bigserial PRIMARY KEY, chain int)")
        peer = setting.programs.start(
            "node", Path(__file__).with_name("graphile_steps.cjs"), database.url, PIPELINES,
            WORKERS, mode, env={"NODE_PATH": str(modules), "NODE_EXTRA_CA_CERTS": server.ca})
        eventually(lambda: "running" in peer.stdout, "Graphile Worker")
        rate, _ = rate_of(lambda: database.query(STEPS.format(""))[0][0])
        peer.kill()
    return rate


def measure(bench):
    yield from measure_sqlite(bench)
    with durable_postgres() as server:
        rate = postgres_rate(bench, server)
        yield Result("steps, store in Postgres", rate, "a second", at_least=3000)
        for count in 2, 4:
            yield Result(f"with {count} daemons", postgres_rate(bench, server, daemons=count),
                         "a second")
        yield Result("with the store 1 ms away", postgres_rate(bench, server, delay=0.001),
                     "a second", at_least=1500)
        with on_postgres(bench, server, delay=0.002) as (daemon, _):
            for path in "/pipelines/chain1", "/pipelines/chain1/status":
                yield Result(f"GET {path}, store busy and 2 ms away",
                             milliseconds_to_get(daemon, path, times=21), "ms", at_most=20)
        peers = {mode: peer_rate(bench, server, mode) for mode in ("plain", "batched")}
        for mode, theirs in peers.items():
            yield Result(f"Graphile Worker, {mode}", theirs, "a second")
        yield Result("syncd, against the faster", rate / max(peers.values()), "x", at_least=3)
