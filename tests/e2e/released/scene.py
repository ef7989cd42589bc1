"""One account, and a load of it that a release stops halfway and a later build finishes.

The account and the places are part of every release's files, so they must stay as they are.
"""

import gzip
import json
import os
import re
import shutil
import subprocess
from dataclasses import asdict
from tempfile import TemporaryDirectory
from threading import Event
from urllib.parse import urlsplit

from fakes.sheets import Sheet, Spreadsheet
from fakes.stripe import DAY, STREAMS
from fakes.stripe.table import Row
from harness import TIMEOUT, Postgres, PostgresServer, Sqlite, eventually, pipeline_config
from harness.servers import start_pooler
from harness.webhooks import SECRET, post

API_KEY = "sk_test_fakeSecretKey0123456789"  # sealed in the releases' stores
BEGAN = 1_790_000_000
CUSTOMERS, LINES = 450, 25
TABLES = ["customer", "invoice", "line_item"]
ONE_CHAIN = {"max_segments_per_stream": 1}
LABELS = {"team": "billing", "city": "Zürich"}
# A store's secrets are sealed, so each destination has a name that is the same on any machine.
DESTINATIONS = {"sqlite": {"path": "/proc/self/cwd/copy.db"},
                "postgres": {"url": "postgres://anyone@/pooled?host=/proc/self/cwd",
                             "schema": "stripe"}}


def fill(stripe, seconds_later=0):
    """Each object is spelled out, so that it does not change with the fake's own inventions."""
    stripe.clock.skip(BEGAN + seconds_later - stripe.clock.now())
    account = stripe.account
    stripe.make_ideal()
    stripe.add_key(API_KEY, account=account)
    account.created = BEGAN - 730 * DAY

    def add(name, position, parent=None, /, **fields):
        stream = STREAMS[name]
        account.tables[name].insert(
            Row(stream, fields["id"], position, {"object": stream.object, **fields}, parent))

    for number in range(CUSTOMERS):
        created = BEGAN - (number + 1) * DAY
        add("customer", (created, 0), id=f"cus_{number:03}", created=created, name=f"Zoë {number}")
    add("invoice", (BEGAN - DAY, 0), id="in_1", created=BEGAN - DAY, status="paid", total=LINES)
    for number in range(LINES):
        add("line_item", (BEGAN - DAY, -number), "in_1", id=f"il_{number:02}", invoice="in_1",
            amount=1)


def rename_a_customer(stripe, event):
    """It is loaded already, so with no event only a stored webhook can bring the change."""
    return stripe.account.update("customer", "cus_000", {"name": "Renamed"}, event=event)


def pack(data, path):
    path.write_bytes(gzip.compress(data, mtime=0))


def unpack(path):
    return gzip.decompress(path.read_bytes())


class Site:
    """A daemon whose store and copy are both in SQLite, or both in one Postgres database."""

    def __init__(self, programs, new_daemon, database=None, flags=()):
        self.kind, self._database = "postgres" if database else "sqlite", database
        self._key = programs.folder / "key"
        self.daemon = new_daemon("syncd", "--key-file", self._key, *flags,
                                 *(["--store", database.url] if database else []))
        self._files = {"store.db": self.daemon.data_dir / "store.db",
                       "copy.db": programs.folder / "copy.db"}
        if not database:
            self.copy = Sqlite(self._files["copy.db"])
            return
        self.copy = Postgres(PostgresServer(database.url, None), "stripe")
        self._sockets = TemporaryDirectory(dir="/tmp")
        os.chmod(self._sockets.name, 0o777)  # PgBouncer may run as another user
        port = urlsplit(start_pooler(programs, database.url, self._sockets.name)).port
        (programs.folder / ".s.PGSQL.5432").symlink_to(f"{self._sockets.name}/.s.PGSQL.{port}")

    def start(self, release):
        shutil.copy(release / "key", self._key)
        self._key.chmod(0o600)
        self.daemon.start()

    def load_half(self, stripe, release):
        go_on = Event()

        def stall(request):
            if request.path == "/v1/customers" and len(stripe.pages_of(request.path)) > 2:
                go_on.wait(TIMEOUT)

        stripe.before = stall
        self.start(release)
        keys = {"api_key": API_KEY, "base_url": stripe.url}
        self.daemon.api("POST", "/credentials", {"id": "live", "type": "stripe", "stripe": keys},
                        expect=201)
        self.daemon.create("live", {
            "labels": LABELS, "streams": [{"name": name} for name in TABLES],
            "source": {"type": "stripe",
                       "stripe": {"credential_id": "live", "webhook_secret": SECRET, **ONE_CHAIN}},
            "destination": {"type": self.kind, self.kind: DESTINATIONS[self.kind]}})
        eventually(lambda: (self.copy.count("customer"), self.copy.count("line_item"))
                   == (200, LINES))
        self.daemon.ctl("pipeline", "pause", "live")
        self.daemon.reaches("live", "paused")
        go_on.set()
        stripe.clock.skip(5)
        assert post(self.daemon, rename_a_customer(stripe, "customer.updated")).status == 200
        self.daemon.stop()

    def save(self, release):
        if self._database:
            dump = subprocess.check_output(["pg_dump", "--no-owner", self._database.url])
            # An older psql does not know these two commands.
            pack(re.sub(rb"(?m)^\\(un)?restrict .*\n", b"", dump), release / "postgres.sql.gz")
            return
        for name, path in self._files.items():
            Sqlite(path).query("PRAGMA wal_checkpoint(TRUNCATE)")
            pack(path.read_bytes(), release / f"{name}.gz")

    def restore(self, release, *changes):
        """The changes are statements for the store, in which @name stands for a table."""
        if self._database:
            subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", self._database.url], check=True,
                           input=unpack(release / "postgres.sql.gz"), stdout=subprocess.DEVNULL)
        else:
            self.daemon.data_dir.mkdir(0o700)
            for name, path in self._files.items():
                path.write_bytes(unpack(release / f"{name}.gz"))
        for sql in changes:
            if self._database:
                self.copy.query(sql.replace("@", "syncd."))
            else:
                Sqlite(self._files["store.db"]).query(sql)
        self.start(release)

    def close(self):
        if self.daemon.healthy():
            self.daemon.stop()
        if self._database:
            self.copy.close()
            self._sockets.cleanup()


def sync_to_sheets(programs, stripe, sheets, *flags):
    config = pipeline_config(stripe, sheets, TABLES, api_key=API_KEY, **ONE_CHAIN)
    programs.run(programs.syncd, "sync", "--config", programs.file("sheets.json", config), *flags)


def save_spreadsheet(sheets, release):
    pack(json.dumps(asdict(sheets.book)).encode(), release / "spreadsheet.json.gz")


def restore_spreadsheet(sheets, release):
    book = json.loads(unpack(release / "spreadsheet.json.gz"))
    book["sheets"] = [Sheet(**each) for each in book["sheets"]]
    sheets.google.spreadsheets[sheets.id] = Spreadsheet(**book)


def customers_pipeline(daemon, stripe):
    return pipeline_config(stripe, Sqlite(daemon.data_dir.parent / "customers.db"), ["customer"],
                           api_key=API_KEY, **ONE_CHAIN)


def read_customers(daemon, stripe, **body):
    """For a caller that keeps the state itself: the ids that it gets, and its next state."""
    body["pipeline"] = customers_pipeline(daemon, stripe)
    *messages, last = daemon.api("POST", "/pipeline_read", body).messages
    assert last["eof"]["status"] != "failed", last
    ids = [each["record"]["data"]["id"] for each in messages if each["type"] == "record"]
    return ids, last["eof"]["ending_state"]
