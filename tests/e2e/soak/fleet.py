"""A daemon with four pipelines on one account, and a Postgres that is theirs alone."""

from contextlib import closing

from harness import Daemon, Postgres, Sqlite, eventually, free_port, pipeline_config
from harness.servers import OwnPostgres
from model.world import TABLES

LEASE = 5
LONGEST_RETRY = 300
ROWS_KEPT = {"history": 1000, "logs": 1000, "jobs": 100}  # for each pipeline
KINDS = {"pg-polled": "postgres", "pg-pushed": "postgres",
         "lite-polled": "sqlite", "lite-pushed": "sqlite"}
STREAMS = [{"name": name} for name in TABLES]


class Fleet:
    def __init__(self, cleanup, programs, stripe):
        self.stripe, self._folder = stripe, programs.folder
        self.postgres = cleanup.enter_context(closing(OwnPostgres()))
        self._address = f"127.0.0.1:{free_port()}"
        flags = ["--webhook-listen", self._address, "--lease", LEASE, "--workers", 4]
        self.daemon = cleanup.enter_context(closing(Daemon(programs, flags=flags)))
        self.store = Sqlite(self.daemon.data_dir / "store.db")

    def start(self):
        self.daemon.start()
        for name in KINDS:
            url = f"https://{self._address}/webhooks/{name}"
            pushed = {"webhook_url": url, "poll_interval": 10}
            source = pushed if name.endswith("pushed") else {"poll_interval": 3}
            self.daemon.create(name, pipeline_config(self.stripe, self._copy(name), TABLES,
                                                     **source))
        for name in KINDS:
            self.daemon.reaches(name, "ready")
        self._fill_journals()

    def edit(self, name, **changes):
        self.daemon.api("PATCH", f"/pipelines/{name}?skip_check=true", changes, expect=200)

    def settle(self):
        """Nothing is started or retried here: each pipeline has to heal by itself."""
        for name in KINDS:
            eventually(lambda: self._assert_caught_up(name), f"{name} to catch up",
                       2 * LONGEST_RETRY, pause=1)
        assert len(self.stripe.endpoints.all) == 2, self.stripe.endpoints.all
        assert self.store.value("PRAGMA integrity_check") == "ok"
        for table, most in ROWS_KEPT.items():
            counts = self.store.query(f"SELECT count(*) FROM {table} GROUP BY pipeline_id")
            spared = 4 if table == "jobs" else 0  # open ones, and the last verify and resync
            assert max(counts)[0] <= most + spared, f"{table} is not pruned: {counts}"

    def _assert_caught_up(self, name):
        status = self.daemon.get(f"/pipelines/{name}/status")
        assert (status["status"], status["observed_generation"], status["inbox_depth"],
                status["last_error"]) == ("ready", status["generation"], 0, None), status
        self._copy(name).assert_exact(self.stripe.account, *TABLES)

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
            "logs (pipeline_id, created_at, severity, message)": "1, hex(zeroblob(40))",
            "jobs (pipeline_id, created_at, kind, state, attended, heavy, run_at, finished_at)":
                "'sync', 'done', 0, 0, created_at, created_at",
        }.items():
            name = table.split()[0]
            self.store.query(
                f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)"
                f" INSERT INTO {table} SELECT id, created_at, {values} FROM n, pipelines WHERE"
                f" i > (SELECT count(*) FROM {name} WHERE pipeline_id = pipelines.id)",
                ROWS_KEPT[name])
