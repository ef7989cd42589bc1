"""The daemon's own troubles: its disk, its store, its descriptors and its clock."""

import os
import resource
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from threading import Event

from fakes.stripe import DAY
from harness import TIMEOUT, Sqlite, eventually
from harness.daemon import UnixConnection
from harness.servers import Cable
from harness.webhooks import SECRET, post


def trouble(daemon, code):
    """Waits for /status to name it, with a remedy that syncctl shows."""
    def find():
        found = [each for each in daemon.get("/status")["troubles"] if each["code"] == code]
        assert found and found[0]["hint"] in daemon.ctl("status").stdout
        return found[0]

    return eventually(find, code)


def becomes_ready(daemon):
    eventually(lambda: daemon.get("/ready"), "/ready")


def test_a_full_disk_under_the_store(account, machine, new_daemon, pipeline, sqlite):
    def refuse():
        """/ready tells of a full disk only for a few seconds after a write has met it."""
        assert post(daemon, event).status == 503
        return daemon.api("GET", "/ready", expect=503).json["error"]

    daemon = new_daemon().start(machine.env)
    daemon.create("live", pipeline(sqlite, ["customer"], webhook_secret=SECRET, poll_events=False))
    daemon.reaches("live", "ready")
    eventually(lambda: not daemon.get("/pipelines/live/status")["running"])
    machine.fill_disk(daemon.data_dir)
    event = account.update("customer", account.add("customer"), {"name": "Ada"})
    refusal = eventually(refuse)
    assert refusal["code"] == "disk_full" and str(daemon.data_dir) in refusal["hint"]
    trouble(daemon, "disk_full")
    assert "see below" in daemon.ctl("status").stdout
    store = Sqlite(daemon.data_dir / "store.db")
    store.query("UPDATE jobs SET run_at = -run_at")  # overdue
    eventually(lambda: refuse()
               and "not ready" in daemon.ctl("pipeline", "describe", "live").stdout)
    store.query("UPDATE jobs SET run_at = abs(run_at)")

    machine.free_disk()
    machine.skip(5)
    becomes_ready(daemon)
    assert post(daemon, event).status == 200
    sqlite.becomes_exact(account, "customer")


def test_a_runs_last_report_waits_for_the_store(stripe, machine, new_daemon, pipeline, sqlite):
    def hold(request):
        reached.set()
        released.wait(TIMEOUT)

    reached, released = Event(), Event()
    stripe.before = hold
    daemon = new_daemon("syncd", "--lease", "1d").start(machine.env)
    daemon.api("POST", "/pipelines?skip_check=true",
               {"id": "one", **pipeline(sqlite, ["customer"])}, expect=201)
    assert reached.wait(TIMEOUT)
    machine.fill_disk(daemon.data_dir)
    released.set()
    eventually(lambda: "cannot record" in daemon.log and "customer" in sqlite.tables())
    eventually(lambda: daemon.get("/status")["workers"]["busy"] == 0)
    machine.free_disk()
    daemon.reaches("one", "ready")
    assert len(stripe.requests_to("/v1/account")) == 1 and "took back" not in daemon.log


def test_a_postgres_store_that_is_down_at_the_start_or_hangs_later(
        account, cleanup, machine, new_daemon, store, pipeline, sqlite):
    cable = cleanup.enter_context(closing(Cable(store.url)))
    cable.refusing = True
    daemon = new_daemon("a", *store.flags(f"{cable.url}?sslmode=disable"), "--lease", "1d")
    daemon.start(machine.env)
    assert "server is running" in daemon.api("GET", "/ready", expect=503).json["error"]["hint"]
    assert "cannot connect" in daemon.ctl("status", expect=1).stderr
    cable.refusing = False
    becomes_ready(daemon)

    daemon.create("one", pipeline(sqlite, ["customer"], poll_interval=1))
    daemon.reaches("one", "ready")
    # The update that puts a job back holds locks. It is prepared, so only its values are sent.
    cable.hang_at(b"\0\0\0\6queued")
    assert cable.hung.wait(TIMEOUT)
    account.create("customer")
    machine.hurry_until(lambda: sqlite.count("customer"), "another connection", step=1)
    assert "does not answer" in trouble(daemon, "store_unreachable")["message"]


def test_a_wrong_key_stops_a_daemon_whose_store_comes_up_late(cleanup, programs, new_daemon, store):
    new_daemon("a", *store.flags()).start().stop()
    cable = cleanup.enter_context(closing(Cable(store.url)))
    cable.refusing = True
    key = programs.file("other-key", "ab" * 32)
    key.chmod(0o600)
    daemon = new_daemon("b", "--store", f"{cable.url}?sslmode=disable", "--key-file", key).start()
    cable.refusing = False
    assert "hint: name the store's own key file" in daemon.process.wait(expect=1).stderr


def test_no_descriptor_left(account, programs, new_daemon, pipeline, sqlite):
    def ask(method, path):
        client.request(method, path)
        return client.getresponse().read().decode()

    account.seed("customer", 3)
    daemon = new_daemon().start()
    daemon.create("one", {**pipeline(sqlite, ["customer"]), "desired_status": "paused"})
    daemon.stop()
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    daemon.process = programs.start("prlimit", "--nofile=64:", *daemon.process.command)
    pid = daemon.await_health().process.pid
    assert resource.prlimit(pid, resource.RLIMIT_NOFILE) == (hard, hard)

    with closing(UnixConnection(daemon.socket)) as client, \
            closing(UnixConnection(daemon.socket)) as latecomer:
        ask("GET", "/health")
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, hard))
        latecomer.request("GET", "/health")
        client.request("PATCH", "/pipelines/one", '{"desired_status": "active"}')
        client.getresponse().read()
        eventually(lambda: '"no_worker"' in ask("GET", "/pipelines/one/status"))
        assert "LimitNOFILE" in ask("GET", "/ready")
        # A loop that spins never sleeps.
        eventually(lambda: Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "S")
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (hard, hard))
        assert latecomer.getresponse().status == 200
    trouble(daemon, "no_descriptors")
    daemon.reaches("one", "ready")
    sqlite.assert_exact(account, "customer")


def test_clock_jumps(account, machine, new_daemon, pipeline, sqlite):
    def follows_a_change():
        event = account.update("customer", account.add("customer"), {"name": "Ada"})
        sqlite.becomes_exact(account, "customer")
        return event

    daemon = new_daemon("syncd", "--lease", "1d").start(machine.env)
    daemon.create("live", pipeline(sqlite, ["customer"], webhook_secret=SECRET, poll_interval=1))
    daemon.reaches("live", "ready")
    history = daemon.get("/pipelines/live/history")["data"]
    machine.suspend(3600)
    follows_a_change()
    assert daemon.get("/status")["troubles"] == []

    machine.jump(400 * DAY)
    event = follows_a_change()
    assert "forward by 400d" in trouble(daemon, "clock_jumped")["message"]
    assert post(daemon, event).status == 401
    machine.skip(3600)  # pruning falls due
    follows_a_change()
    daemon.get("/ready")

    machine.jump(-400 * DAY - 2 * 3600)
    event = follows_a_change()
    eventually(lambda: "back by 400d" in trouble(daemon, "clock_jumped")["message"])
    assert post(daemon, event).status == 200
    assert daemon.get("/pipelines/live/history")["data"] == history

    daemon.stop()
    machine.jump(-3 * 3600)
    daemon.start(machine.env)
    follows_a_change()

    daemon.stop()
    machine.jump(400 * DAY)
    daemon.start(machine.env)
    follows_a_change()
    assert daemon.get("/pipelines/live/history")["data"] == history


def test_a_lease_from_before_the_clock_went_back_runs_out(
        account, new_daemon, store, pipeline, sqlite):
    daemon = new_daemon("a", *store.flags(), "--lease", "2").start()
    daemon.create("one", pipeline(sqlite, ["customer"], poll_interval=1))
    daemon.reaches("one", "ready")
    daemon.stop()
    store.query("UPDATE syncd.jobs SET state = 'running', owner = 'gone', epoch = epoch + 864e5,"
                " lease_until = epoch + 864e5 WHERE state = 'queued'")
    account.create("customer")
    daemon.start()
    sqlite.becomes_exact(account, "customer")


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def spoil_a_page(path, table="credentials"):
    page = Sqlite(path).value(f"SELECT rootpage FROM sqlite_master WHERE name = '{table}'")
    overwrite(path, (page - 1) * 4096, b"\xff" * 64)


def spoil_beside_a_journal(path):
    spoil_a_page(path)
    with closing(sqlite3.connect(path, isolation_level=None)) as open_store:
        open_store.execute("INSERT INTO settings VALUES ('only', 'in the journal')")
        files = {file: file.read_bytes() for file in (path, Path(f"{path}-wal"))}
    for file, content in files.items():
        file.write_bytes(content)


DAMAGES = {
    "header": lambda path: overwrite(path, 0, b"garbage"),
    "page": spoil_a_page,
    "page, with a journal": spoil_beside_a_journal,
    "half": lambda path: os.truncate(path, path.stat().st_size // 2),
    "empty": lambda path: os.truncate(path, 0),
    "no table": lambda path: Sqlite(path).query("DROP TABLE inbox"),
    "no migrations": lambda path: Sqlite(path).query("DROP TABLE migrations"),
    "empty key": lambda path: path.with_name("key").write_text(""),
    "binary key": lambda path: path.with_name("key").write_bytes(b"\xff\0" * 32),
}


def test_damage_stops_the_start_and_is_left_as_it_is(new_daemon):
    def files(folder):
        """A -shm file is only SQLite's index of the journal."""
        return {file: file.read_bytes() for file in folder.iterdir() if file.name[-4:] != "-shm"}

    sound = new_daemon().start()
    sound.stop()
    for name, damage in DAMAGES.items():
        daemon = new_daemon(name)
        shutil.copytree(sound.data_dir, daemon.data_dir)
        damage(daemon.data_dir / "store.db")
        before = files(daemon.data_dir)
        refused = daemon.spawn().wait()
        assert refused.returncode and "backup" in refused.stderr.partition("hint:")[2], refused
        assert files(daemon.data_dir) == before, name


def test_of_a_large_store_the_start_reads_only_the_configuration(new_daemon, paused):
    daemon = new_daemon().start()
    daemon.create("one", paused)
    daemon.stop()
    path = daemon.data_dir / "store.db"
    Sqlite(path).query("INSERT INTO inbox VALUES (1, 'one', 'evt_1', 0, hex(zeroblob(5 << 20)))")
    spoil_a_page(path, "logs")
    daemon.start()
    daemon.api("GET", "/pipelines/one/logs", expect=503)
    assert "backup" in trouble(daemon, "store_damaged")["hint"]
    daemon.stop()
    spoil_a_page(path)
    assert "is damaged" in daemon.spawn().wait(expect=1).stderr
    os.truncate(path, path.stat().st_size - 4096)
    assert "malformed" in daemon.spawn().wait(expect=1).stderr


def test_no_config_makes_the_daemon_open_its_store_and_so_lose_its_lock(daemon, pipeline, sqlite):
    path = daemon.data_dir / "store.db"
    config = pipeline(sqlite, ["customer"], openapi_spec=str(path))
    key = {"id": "key", "type": "stripe", "stripe": {"api_key": "sk_test_a"}}
    daemon.api("POST", "/credentials", key, expect=201)
    user = {**pipeline(sqlite, ["customer"], api_key=None, credential_id="key"),
            "desired_status": "paused"}
    daemon.api("POST", "/pipelines?skip_check=true", user, expect=201)
    answers = [daemon.api("POST", "/pipelines", config, expect=400),
               daemon.api("PATCH", "/credentials/key", {"stripe": {"openapi_spec": str(path)}}),
               daemon.api("POST", "/pipeline_check", {"pipeline": config}, expect=400)]
    # The last connection to close deletes the journal, and it goes by the others' locks.
    with closing(sqlite3.connect(path)) as visitor:
        visitor.execute("SELECT * FROM pipelines").fetchall()
    assert (daemon.data_dir / "store.db-wal").exists()
    assert all("own store" in answer.text for answer in answers)
