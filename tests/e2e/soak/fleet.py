"""Daemons with four pipelines on one account, and Postgres servers that are theirs alone."""

import secrets
import time
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import pairwise

from harness import Daemon, Postgres, Sqlite, eventually, free_port, pipeline_config
from harness.receiver import Receiver
from harness.servers import OwnPostgres
from model.world import TABLES

LEASE = 5
LONGEST_RETRY = 300
# For each pipeline: the limit, and how far above it a table may be. Trims come by chance, and spare
# the open jobs and the last verify.
ROWS_KEPT = {"history": (1000, 500), "logs": (1000, 500), "jobs": (100, 6)}
KINDS = {"pg-polled": "postgres", "pg-pushed": "postgres",
         "lite-polled": "sqlite", "lite-pushed": "sqlite"}
STREAMS = [{"name": name} for name in TABLES]
# No repair, which would hide a wrong copy.
SCHEDULES = [{"cron": "* * * * *", "run": "verify"}]


class Fleet:
    """One daemon has its store in SQLite. Several share one in `store_server`."""

    def __init__(self, cleanup, programs, stripe, daemon_count):
        def own(thing):
            return cleanup.enter_context(closing(thing))

        self.stripe, self._folder = stripe, programs.folder
        self.postgres, self.receiver = own(OwnPostgres()), own(Receiver())
        self.store_server = own(OwnPostgres()) if daemon_count > 1 else None
        flags = ["--lease", LEASE, "--workers", 4, *self.receiver.flags]
        if self.store_server:
            key_file = programs.file("key", secrets.token_hex(32))
            key_file.chmod(0o600)
            flags += ["--store", self.store_server.url, "--key-file", key_file]
        self._addresses = [f"127.0.0.1:{free_port()}" for _ in range(daemon_count)]
        self.daemons = [own(Daemon(programs, f"syncd{number}", [*flags, "--webhook-listen", each]))
                        for number, each in enumerate(self._addresses)]

    @contextmanager
    def store(self):
        """Made anew each time, since a connection does not outlive a crash."""
        if self.store_server:
            store = Postgres(self.store_server, "syncd")
            try:
                yield store
            finally:
                store.disconnect()
        else:
            yield Sqlite(self.daemons[0].data_dir / "store.db")

    def start(self):
        for daemon in self.daemons:
            daemon.start()
        for number, name in enumerate(KINDS):
            url = f"https://{self._addresses[number % len(self.daemons)]}/webhooks/{name}"
            pushed = {"webhook_url": url, "poll_interval": 10}
            source = pushed if name.endswith("pushed") else {"poll_interval": 3}
            config = pipeline_config(self.stripe, self._copy(name), TABLES, **source)
            self.daemons[0].create(name, {**config, "schedules": SCHEDULES})
        for name in KINDS:
            self.daemons[0].reaches(name, "ready")
        self._fill_journals()

    def call(self, daemon, method, path, body=None, expect=(200,)):
        """Sent again while the store is away."""
        def answered():
            answer = daemon.api(method, path, body)
            assert answer.status != 503, answer
            return answer

        answer = eventually(answered, f"an answer to {method} {path}")
        assert answer.status in expect, f"{method} {path}: {answer}"

    def edit(self, daemon, name, **changes):
        self.call(daemon, "PATCH", f"/pipelines/{name}?skip_check=true", changes)

    def settle(self):
        """Nothing is started or retried here: each pipeline has to heal by itself."""
        began = time.time()
        for name in KINDS:
            eventually(lambda: self._assert_caught_up(name, began), f"{name} to catch up",
                       2 * LONGEST_RETRY, pause=1)
        eventually(self._assert_all_told, "the last notifications", LONGEST_RETRY, pause=1)
        eventually(lambda: len(self.daemons[0].get("/status")["daemons"]) == len(self.daemons),
                   "the list of live daemons", pause=1)
        assert len(self.stripe.endpoints.all) == 2, self.stripe.endpoints.all
        with self.store() as store:
            assert self.store_server or store.value("PRAGMA integrity_check") == "ok"
            for table, (most, slack) in ROWS_KEPT.items():
                counts = store.query(f"SELECT count(*) FROM @{table} GROUP BY pipeline_id")
                assert max(counts)[0] <= most + slack, f"{table} is not pruned: {counts}"
        firings = self.firings()
        assert len(set(firings)) == len(firings), f"a schedule fired twice in a minute: {firings}"

    def firings(self):
        """The pipeline and the minute of each time that a schedule has started a verify."""
        with self.store() as store:
            return store.query("SELECT pipeline_id, created_at / 60000 FROM @history"
                               " WHERE actor = 'schedule'")

    def _assert_caught_up(self, name, since):
        status = self.daemons[0].get(f"/pipelines/{name}/status")
        assert (status["status"], status["observed_generation"], status["inbox_depth"],
                status["last_error"]) == ("ready", status["generation"], 0, None), status
        [schedule] = status["schedules"]
        assert datetime.fromisoformat(schedule["next_run_at"]).timestamp() > since, schedule
        self._copy(name).assert_exact(self.stripe.account, *TABLES)

    def _assert_all_told(self):
        """Each failure was told once, and then its end."""
        for name in KINDS:
            told = [each for each in self.receiver.told(name) if each in ("failing", "recovered")]
            assert ("failing", "failing") not in pairwise(told), f"{name}: {told}"
            assert told[-1:] != ["failing"], f"{name}: {told}"
        with self.store() as store:
            assert not store.query("SELECT type FROM @notifications")

    def _copy(self, name):
        """Made anew each time, since a connection does not outlive a crash."""
        if KINDS[name] == "postgres":
            return Postgres(self.postgres, name)
        return Sqlite(self._folder / f"{name}.db")

    def _fill_journals(self):
        """As after months of work, so that all that is added from now on has to be pruned."""
        for table, values in {
            "history (pipeline_id, created_at, from_status, to_status, event, actor, generation)":
                "'ready', 'ready', 'loaded', 'workflow', 1",
            "logs (pipeline_id, created_at, severity, message)": f"1, '{'0' * 80}'",
            "jobs (pipeline_id, created_at, kind, state, attended, heavy, run_at, finished_at)":
                "'sync', 'done', 0, 0, created_at, created_at",
        }.items():
            name = table.split()[0]
            with self.store() as store:
                store.query(
                    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n"
                    f" WHERE i < {ROWS_KEPT[name][0]}) INSERT INTO @{table}"
                    f" SELECT id, created_at, {values} FROM n, @pipelines AS own"
                    f" WHERE i > (SELECT count(*) FROM @{name} WHERE pipeline_id = own.id)")
