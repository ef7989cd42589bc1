"""A store of many pipelines with long histories, of which only one ever runs."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from fakes.stripe import API_KEY
from harness import Sqlite, pipeline_config
from harness.webhooks import SECRET

LIVE = "a_live"  # its rows are the oldest in every table, so that a scan finds them last
TENANTS = 100
# Rows for the live pipeline, which are all that a store keeps, and for each of the others.
ROWS = {"history": (1000, 30), "logs": (1000, 30), "jobs": (99, 10), "samples": (360, 30)}
FILLERS = {
    "history": ("created_at, from_status, to_status, event, actor, generation",
                "{now}, 'backfill', 'ready', 'loaded', 'syncd', 1"),
    "logs": ("created_at, severity, message", "{now}, 1, 'loaded: backfill -> ready'"),
    "jobs": ("kind, state, attended, heavy, run_at, created_at, finished_at",
             "'setup', 'done', 0, 0, {now}, {now}, {now}"),
    "samples": ("at, lag_seconds, records", "({now} / 60000 - n - 1) * 60000, 5, 10"),
}
AS_THE_LIVE_ONE = ("desired_status, phase, status, pinned, epoch, fence, set_up, commits, store_id,"
                   " takes_over, destination_id, synced_through")
ERROR = '{"kind": "blocked", "code": "invalid_key", "message": "Stripe refused the key"}'


def document(setting, name, number=0):
    """One pipeline in each hundred is of tenant 0."""
    return {"id": name, "labels": {"fleet": "main", "tenant": str(number % TENANTS)},
            **pipeline_config(setting.stripe, Sqlite(setting.programs.folder / f"{name}.db"),
                              ["customer"], api_key=None, credential_id="shared",
                              poll_interval=3600, events_overlap=1, webhook_secret=SECRET)}


def copies(setting, count):
    return [document(setting, f"copy_{number:05}", number) for number in range(1, count)]


def statements():
    """They make the copies look loaded, with polls a day off. One in ten is failing and stale."""
    now = int(time.time() * 1000)
    yield (f"UPDATE pipelines SET ({AS_THE_LIVE_ONE}) = (SELECT {AS_THE_LIVE_ONE} FROM pipelines"
           f" WHERE id = '{LIVE}'), account_id = 'acct_' || id WHERE id <> '{LIVE}'")
    yield (f"UPDATE pipelines SET phase = 'sync_failed', status = 'error', last_error = '{ERROR}',"
           f" failing_since = {now} - 86400000, synced_through = {now} - 86400000"
           " WHERE id LIKE '%9'")
    columns = "version, reads_used, reads_projected, progress, sync_state"
    yield (f"INSERT INTO checkpoints (pipeline_id, {columns}) SELECT id, {columns}"
           f" FROM pipelines, checkpoints WHERE pipeline_id = '{LIVE}' AND id <> '{LIVE}'")
    for table, (columns, values) in FILLERS.items():
        for rows, test in zip(ROWS[table], ("=", "<>")):
            yield (f"WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers"
                   f" WHERE n < {rows}) INSERT INTO {table} (pipeline_id, {columns})"
                   f" SELECT id, {values.format(now=now)} FROM numbers CROSS JOIN pipelines"
                   f" WHERE id {test} '{LIVE}'")
    yield ("INSERT INTO jobs (pipeline_id, destination_key, kind, state, attended, heavy, run_at,"
           f" due_at, generation, created_at) SELECT id, destination_key, 'sync', 'queued', 0, 0,"
           f" {now} + 86400000, {now} + 86400000, generation, {now} FROM pipelines"
           f" WHERE id <> '{LIVE}'")


def populate(setting, daemon, count, shared=None):
    """`shared` is the daemon's store, if that is in Postgres."""
    setting.stripe.account.seed("customer", 10)
    daemon.api("POST", "/credentials", {"id": "shared", "type": "stripe", "labels": {"tenant": "0"},
                                        "stripe": {"api_key": API_KEY}}, expect=201)
    daemon.api("POST", "/pipelines", document(setting, LIVE), expect=201)
    daemon.reaches(LIVE, "ready")

    def create(copy):  # only the daemon can seal a document
        daemon.api("POST", "/pipelines?skip_check=true", {**copy, "desired_status": "paused"},
                   expect=201)

    with ThreadPoolExecutor(8) as clients:
        list(clients.map(create, copies(setting, count)))
    daemon.stop()
    if shared:
        for statement in "SET search_path = syncd", *statements(), "VACUUM ANALYZE":
            shared.query(statement)
    else:
        with closing(sqlite3.connect(daemon.data_dir / "store.db")) as store, store:
            for statement in statements():
                store.execute(statement)
    daemon.start()
