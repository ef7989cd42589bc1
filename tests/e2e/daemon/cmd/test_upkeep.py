"""`syncd backup`, `rekey` and `migrate`."""

import os
import re
import secrets
import shutil
import sqlite3
from contextlib import closing, contextmanager

import psycopg2
import pytest

from fakes.stripe import API_KEY
from harness import Postgres, PostgresServer, Sqlite, eventually
from harness.servers import SharedStore
from harness.webhooks import SECRET, post

TABLES = ("settings", "credentials", "pipelines", "labels", "checkpoints", "jobs", "inbox",
          "history", "logs", "samples")


class Site:
    """A daemon, the commands that work on its store, and a look into that."""

    def __init__(self, programs, new_daemon, name, key_file, postgres):
        self.key_file, self._programs = key_file, programs
        flags = ["--key-file", key_file, *(["--store", postgres.url] if postgres else [])]
        self.daemon = new_daemon(name, *flags)
        self.store = postgres or Sqlite(self.daemon.data_dir / "store.db")

    def start(self, *words):
        return self._programs.start(self._programs.syncd, words[0], "--data-dir",
                                    self.daemon.data_dir, *self.daemon.flags, *words[1:])

    def run(self, *words, expect=0):
        return self.start(*words).wait(expect)

    def rows(self):
        return {name: set(self.store.query(f"SELECT * FROM @{name}")) for name in TABLES}

    def ciphertexts(self):
        return set(re.findall(r"\b1:[0-9A-Za-z+/]{38,}", str(self.rows())))

    @contextmanager
    def stalling_updates_of(self, table):
        if self.store.kind == "postgres":
            with closing(psycopg2.connect(self.store.url)) as holder:
                holder.cursor().execute(f"LOCK {self.store.table(table)} IN EXCLUSIVE MODE")
                yield
            return
        self.store.query(f"CREATE TRIGGER stall BEFORE UPDATE ON {table} BEGIN SELECT max(x) FROM"
                         " (WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x FROM c)"
                         " SELECT x FROM c); END")
        yield
        self.store.query("DROP TRIGGER stall")


@pytest.fixture
def new_site(programs, new_daemon, postgres_server, cleanup):
    """All sites of a test have one key file."""
    def make(name, kind):
        schema = None
        if kind == "postgres":
            url = cleanup.enter_context(closing(SharedStore(postgres_server, programs))).url
            schema = cleanup.enter_context(closing(Postgres(PostgresServer(url, None), "syncd")))
        return Site(programs, new_daemon, name, key_file, schema)

    key_file = programs.file("key", secrets.token_hex(32) + "\n")
    return make


@pytest.fixture
def furnish(account, pipeline, sqlite):
    """Leaves every kind of sealed document in the store, and the pipeline `live` paused."""
    def fill(daemon):
        customer, *_ = account.seed("customer", 3)
        daemon.api("POST", "/credentials",
                   {"id": "key", "type": "stripe", "stripe": {"api_key": API_KEY}}, expect=201)
        config = pipeline(sqlite, ["customer"], api_key=None, credential_id="key",
                          webhook_secret=SECRET, poll_events=False)
        daemon.create("live", {**config, "labels": {f"l{n}": "it's $é" for n in range(60)}})
        daemon.reaches("live", "ready")
        daemon.api("PATCH", "/pipelines/live", {"desired_status": "paused"}, expect=200)
        daemon.reaches("live", "paused")
        for number in range(3):
            event = account.update("customer", customer, {"name": f"in the inbox {number}"})
            assert post(daemon, event).status == 200

    return fill


def resume(daemon):
    daemon.api("PATCH", "/pipelines/live", {"desired_status": "active"}, expect=200)
    daemon.reaches("live", "ready")


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_restored_store_carries_on(stripe, account, new_site, pipeline, postgres, tmp_path, kind):
    customer, *others = account.seed("customer", 120, {"email": "someone@example.com"})
    old, backup = new_site("old", kind), tmp_path / "backup.db"
    old.daemon.start().create("books", pipeline(postgres, ["customer"], poll_interval=1))
    old.daemon.reaches("books", "ready")
    assert "1 pipeline " in old.run("backup", backup).stdout
    assert [each.name for each in tmp_path.glob("backup.db*")] == ["backup.db"]
    assert backup.stat().st_mode & 0o777 == 0o600
    saved = backup.read_bytes()
    assert API_KEY.encode() not in saved
    assert "exists already" in old.run("backup", backup, expect=2).stderr

    # The destination moves on to later epochs, and to a pipeline that the backup never knew.
    account.update("customer", customer, {"name": "after the backup"})
    old.daemon.create("later", pipeline(postgres, ["product"]))
    old.daemon.reaches("later", "ready")
    postgres.becomes_exact(account, "customer")
    old.daemon.kill()
    account.delete("customer", others[0])
    stripe.requests.clear()

    new = new_site("new", kind)
    new.run("migrate", "--from", backup)
    assert backup.read_bytes() == saved
    new.daemon.start().create("later", pipeline(postgres, ["product"]))
    new.daemon.reaches("later", "ready")
    new.daemon.ctl("pipeline", "start", "books")
    account.create("customer")
    postgres.becomes_exact(account, "customer")
    assert new.daemon.reaches("books", "ready")["last_error"] is None
    assert not stripe.pages_of("/v1/customers") + stripe.pages_of("/v1/products")


@pytest.mark.parametrize("way", ["migrate", "copy"])
def test_a_restored_store_brings_back_no_excluded_field(account, new_site, pipeline, sqlite,
                                                        tmp_path, way):
    account.seed("customer", 5, {"email": "someone@example.com"})
    discreet = {"streams": [{"name": "customer", "exclude_fields": ["email"]}]}
    old = new_site("old", "sqlite")
    old.daemon.start().create("books", pipeline(sqlite, ["customer"], poll_interval=1))
    old.daemon.reaches("books", "ready")
    old.run("backup", tmp_path / "backup.db")
    old.daemon.api("PATCH", "/pipelines/books", discreet, expect=200)
    old.daemon.reaches("books", "ready")
    old.daemon.stop()

    new = new_site("new", "sqlite")
    if way == "migrate":
        assert "until you start it" in new.run("migrate", "--from", tmp_path / "backup.db").stdout
    else:
        new.daemon.data_dir.mkdir(0o700)
        shutil.copy(tmp_path / "backup.db", new.daemon.data_dir / "store.db")
    assert new.daemon.start().reaches("books", "paused")["last_error"]["code"] == "store_restored"
    assert "excluded fields" in new.daemon.ctl("status").stdout
    assert "restored" in new.daemon.ctl("pipeline", "wait", "books", expect=1).stderr
    assert not any("email" in row for row in sqlite.rows("customer"))

    new.daemon.api("PATCH", "/pipelines/books", discreet, expect=200)
    new.daemon.ctl("pipeline", "start", "books")
    account.create("customer", {"email": "another@example.com"})
    eventually(lambda: sqlite.count("customer") == 6)
    assert new.daemon.reaches("books", "ready")["last_error"] is None
    assert not any("email" in row for row in sqlite.rows("customer"))


def test_moving_into_postgres_and_back(stripe, account, new_site, furnish, sqlite, tmp_path):
    old, new = new_site("old", "sqlite"), new_site("new", "postgres")
    furnish(old.daemon.start())
    assert "stop it first" in new.run("migrate", "--from", old.daemon.data_dir, expect=1).stderr
    old.daemon.stop()
    assert "pending" in new.run("migrate", "--dry-run").stdout and not new.store.tables()
    assert "applied now" in new.run("migrate").stdout

    new.run("migrate", "--from", old.daemon.data_dir)
    assert new.rows() == old.rows() and all(new.rows().values())
    assert "already has" in new.run("migrate", "--from", old.daemon.data_dir, expect=1).stderr
    new.run("backup", tmp_path / "backup.db")
    back = new_site("back", "sqlite")
    back.run("migrate", "--from", tmp_path / "backup.db")
    assert back.rows() == old.rows()

    stripe.requests.clear()
    resume(new.daemon.start())
    sqlite.becomes_exact(account, "customer")
    assert not stripe.requests_to("/v1/customers")


def test_a_job_that_was_running_goes_on_after_a_move(stripe, account, new_site, pipeline, sqlite):
    old, new = new_site("old", "sqlite"), new_site("new", "postgres")
    account.seed("customer", 3)
    stripe.fail("hang")
    old.daemon.start().api("POST", "/pipelines?skip_check=true",
                           {"id": "live", **pipeline(sqlite, ["customer"])}, expect=201)
    eventually(lambda: bool(stripe.requests), "the setup's request")
    old.daemon.kill()
    new.run("migrate", "--from", old.store.path)
    new.daemon.start().ctl("pipeline", "start", "live")
    new.daemon.reaches("live", "ready")
    sqlite.assert_exact(account, "customer")
    assert not new.store.query("SELECT id FROM @jobs WHERE owner IS NULL AND lease_until >= 0")


def test_the_store_that_a_move_left_behind_is_not_taken_for_the_live_one(new_site, tmp_path):
    old, new = new_site("old", "sqlite"), new_site("new", "postgres")
    old.daemon.start().stop()
    new.run("migrate", "--from", old.daemon.data_dir)
    keys, mark = old.key_file.read_text(), old.daemon.data_dir / "store.db.moved"
    for words in (["rekey"], ["rekey", "--drop-old-keys"], ["backup", tmp_path / "stale.db"]):
        refusal = old.run(*words, expect=1).stderr
        assert "was moved" in refusal and "--store" in refusal and str(mark) in refusal
    assert old.key_file.read_text() == keys and not (tmp_path / "stale.db").exists()

    mark.unlink()
    old.run("backup", tmp_path / "stale.db")


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_rekey_under_a_daemon_and_cut_short(account, new_site, furnish, sqlite, tmp_path, kind):
    site = new_site("site", kind)
    furnish(site.daemon.start())
    moved = Sqlite(tmp_path / "moved.db")
    site.daemon.api("PATCH", "/pipelines/live", {"destination": moved.config()}, expect=200)
    site.daemon.reaches("live", "paused")
    site.daemon.stop()
    first_key, before = site.key_file.read_text(), site.ciphertexts()
    site.key_file.chmod(0o640)
    if kind == "postgres":
        assert "--sole-key-file" in site.run("rekey", expect=2).stderr

    for table, reached in (("settings", 0), ("pipelines", 2), ("inbox", 3)):
        keys, sealed = site.key_file.read_text(), site.ciphertexts()
        with site.stalling_updates_of(table):
            process = site.start("rekey", "--sole-key-file")
            eventually(lambda: "new key" in process.stdout
                       and len(site.ciphertexts() - sealed) >= reached, "a part to be done")
            if kind == "sqlite":  # on Postgres, the first one gives up waiting
                assert "another rekey" in site.run("rekey", expect=1).stderr
            process.kill()
        assert site.key_file.read_text()[65:] == keys

    assert site.daemon.start().get("/pipelines/live")["destination"] == moved.config()
    site.run("rekey", "--sole-key-file")
    site.run("rekey", "--drop-old-keys")
    last_key = site.key_file.read_text()
    assert len(last_key) == 65 and last_key != first_key
    assert site.key_file.stat().st_mode & 0o777 == 0o640
    assert len(site.ciphertexts()) == len(before) == 7 and not site.ciphertexts() & before
    resume(site.daemon)
    moved.becomes_exact(account, "customer")
    eventually(lambda: site.store.count("inbox") == 0, "the inbox to be applied")

    # What is sealed while a stray file is in place must open with the right one.
    site.key_file.write_text(first_key)
    site.daemon.api("PATCH", "/pipelines/live", {"labels": {}}, expect=200)
    assert site.daemon.log.count("does not open the store") == 1
    assert "does not hold the key" in site.run("rekey", "--sole-key-file", expect=1).stderr
    assert site.key_file.read_text() == first_key
    site.key_file.write_text(last_key)
    site.run("rekey", "--keep-key")
    assert site.key_file.read_text() == last_key


def test_refusals_change_nothing(new_site, programs, tmp_path):
    site, new = new_site("site", "sqlite"), new_site("new", "sqlite")
    for words in (["backup", "backup.db"], ["rekey"], ["migrate"]):
        assert "there is no store" in site.run(*words, expect=2).stderr
    site.daemon.start()
    assert re.fullmatch(r"(\w+ +applied 20\S+\n)+", site.run("migrate").stdout)
    assert "cannot write" in site.run("backup", "absent/backup.db", expect=1).stderr
    site.run("backup", "backup.db")
    assert "has a store already" in site.run("migrate", "--from", "backup.db", expect=1).stderr

    shutil.copy(tmp_path / "backup.db", tmp_path / "cut.db")
    os.truncate(tmp_path / "cut.db", 10_000)
    shutil.copy(tmp_path / "backup.db", tmp_path / "newer.db")
    with closing(sqlite3.connect(tmp_path / "newer.db", isolation_level=None)) as newer:
        newer.execute("INSERT INTO migrations VALUES (99, 'future', '', 1)")
    programs.file("empty.db", "")
    other_key = programs.file("other.key", secrets.token_hex(32))
    for words, cause in ((["key"], "not a database"), (["cut.db"], "malformed"),
                         (["empty.db"], "no store"), (["newer.db"], "newer than"),
                         (["backup.db", "--key-file", other_key], "does not hold the key")):
        process = new.run("migrate", "--from", *words, expect=None)
        assert process.returncode and cause in process.stderr, process
    assert not new.daemon.data_dir.exists()


def test_a_name_that_sqlite_could_take_for_a_uri_is_a_file(new_site, tmp_path):
    site = new_site("site", "sqlite")
    site.daemon.start()
    site.run("backup", "file:monday.db")
    site.run("migrate", "--from", "file:monday.db", "--data-dir", "file:restored")
    assert (tmp_path / "file:restored/store.db").exists()
