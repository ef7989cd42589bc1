"""The store's workflows, in the form of those in `workflows`."""

from harness import Sqlite

from .stage import PIPELINE
from .workflows import LOADED, SECRET, change, create, load

TABLES = ("credentials", "pipelines", "checkpoints", "jobs", "inbox", "history", "logs")


def rows(store):
    present = store.tables()
    return {name: set(store.query(f"SELECT * FROM @{name}")) for name in TABLES if name in present}


def furnish(stage):
    """Leaves a paused pipeline whose last changes are nowhere but in the inbox."""
    load(stage, webhook_secret=SECRET, poll_events=False)
    stage.call("PATCH", PIPELINE, {"desired_status": "paused"})
    stage.rests("paused")
    for event in change(stage):
        stage.deliver(SECRET, event)
    stage.daemon.stop()


def carry_on(stage):
    stage.gate.disarm()
    stage.start()
    stage.call("PATCH", PIPELINE, {"desired_status": "active"})
    stage.rests("ready")
    stage.assert_exact()
    stage.assert_history(*LOADED, "pause", "start", "set_up", "loaded")


def assert_no_stray_keys(stage):
    assert list(stage.folder.glob("key*")) == [stage.key_file]


def first_start(stage):
    """The key file is made, unless the store is shared, and the migrations are applied."""
    yield
    stage.start()
    stage.gate.disarm()
    create(stage)
    stage.rests("ready")
    stage.assert_exact()
    assert_no_stray_keys(stage)


def migrate(stage):
    if not stage.shared:
        stage.programs.file("key", "5e" * 32).chmod(0o600)
        stage.daemon.data_dir.mkdir()
        stage.store.path.touch()
    yield
    assert stage.command("migrate") or stage.command("migrate")
    stage.gate.disarm()
    load(stage)
    stage.assert_exact()


def rekey(stage):
    furnish(stage)
    old_key = stage.key_file.read_text()
    yield
    if not stage.command("rekey", "--sole-key-file"):
        carry_on(stage)  # on a store that is only partly done
        assert stage.command("rekey", "--sole-key-file")
    assert stage.command("rekey", "--drop-old-keys") or stage.command("rekey", "--drop-old-keys")
    assert len(stage.key_file.read_text()) == len(old_key) and old_key != stage.key_file.read_text()
    assert_no_stray_keys(stage)
    if stage.daemon.process.returncode is None:
        stage.daemon.stop()
    carry_on(stage)


def backup(stage):
    furnish(stage)
    saved = Sqlite(stage.folder / "backup.db")
    yield
    assert (stage.command("backup", saved.path) or saved.path.exists()
            or stage.command("backup", saved.path))
    stage.gate.disarm()
    assert rows(saved) == rows(stage.store)
    stage.use_new_store(stage.shared)
    assert stage.command("migrate", "--from", saved.path)
    carry_on(stage)


def restore(stage):
    """Into a new store, which then holds everything or nothing."""
    furnish(stage)
    saved = Sqlite(stage.folder / "backup.db")
    assert stage.command("backup", saved.path)
    stage.use_new_store(stage.shared)
    yield
    if not stage.command("migrate", "--from", saved.path) and not rows(stage.store):
        assert stage.command("migrate", "--from", saved.path)
    assert rows(stage.store) == rows(saved)
    carry_on(stage)
