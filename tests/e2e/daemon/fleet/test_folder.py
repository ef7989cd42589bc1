"""serve --pipelines: a folder of files that the daemon applies by itself."""

import json
import os
import signal
from contextlib import closing

import pytest

from fakes.stripe import API_KEY
from harness import eventually
from harness.servers import Cable
from harness.volumes import project


@pytest.fixture
def folder(programs):
    path = programs.folder / "fleet"
    path.mkdir()
    return path


@pytest.fixture
def declare(stripe, programs):
    """declare("one", labels=...) gives a paused pipeline as JSON text."""
    def text(name, source=None, **keys):
        settings = {"base_url": stripe.url, **(source or {"api_key": API_KEY})}
        return json.dumps({
            "id": name, "desired_status": "paused", "streams": [{"name": "customer"}],
            "source": {"type": "stripe", "stripe": settings},
            "destination": {"type": "sqlite", "sqlite": {"path": f"{programs.folder}/{name}.db"}},
            **keys})

    return text


def listed(daemon, key="generation"):
    return {each["id"]: each.get(key) for each in daemon.get("/pipelines")["data"]}


def problems(daemon):
    return [each["message"] for each in daemon.get("/status")["troubles"]
            if each["code"] == "file_not_applied"]


def reports(daemon, *texts):
    """Waits until there is one problem for each text."""
    def check():
        found = problems(daemon)
        assert len(found) == len(texts), found
        assert all(any(text in each for each in found) for text in texts), found

    eventually(check, "the problems")


def test_a_config_map_with_a_rotated_secret(folder, new_daemon, programs, declare, stripe, sqlite):
    account = stripe.account
    account.seed("customer", 3)
    secret = programs.folder / "secret"
    credential = f"id: live\ntype: stripe\nstripe: {{api_key: {{from_file: {secret}/key}}}}\n"

    def files(**stream):
        return {"live.yaml": credential, "team/copy.json": declare(
            "copy", {"credential_id": "live"}, desired_status="active",
            streams=[{"name": "customer", **stream}])}

    project(secret, {"key": API_KEY + "\n"})
    project(folder, files())
    daemon = new_daemon("syncd", "--pipelines", folder).start()
    eventually(lambda: "copy" in listed(daemon))
    daemon.reaches("copy", "ready")
    sqlite.assert_exact(account, "customer")

    before = daemon.get("/credentials/live")["updated_at"]
    project(secret, {"key": API_KEY + "Unknown"})
    reports(daemon, "live.yaml:")
    assert daemon.get("/credentials/live")["updated_at"] == before

    stripe.add_key(API_KEY + "Next")
    project(secret, {"key": API_KEY + "Next"})
    reports(daemon)
    assert daemon.get("/credentials/live")["updated_at"] != before
    stripe.revoke_key()

    project(folder, files(exclude_fields=["phone"]))
    eventually(lambda: "copy.json loads some streams again" in daemon.log)
    daemon.reaches("copy", "ready")
    assert API_KEY not in daemon.log
    assert "--pipelines" in daemon.api("GET", "/pipelines/copy/history").text


def test_a_bad_file_changes_nothing_and_holds_up_no_other(folder, new_daemon, declare):
    (folder / "a.json").write_text(declare("one"))
    daemon = new_daemon("syncd", "--pipelines", folder).start()
    eventually(lambda: listed(daemon) == {"one": 1})

    (folder / "a.json").write_text("\n".join([
        declare("one", labels={"new": "yes"}), declare("two", streams=[{"name": "custmer"}]),
        '{"id": "usual", "defaults": {"labels": {"team": "a"}}}']))
    (folder / "heir.json").write_text(declare("heir", extends="usual"))
    (folder / os.fsdecode(b"cut\xff.json")).write_text(declare("cut")[:30])
    for name in "twin.json", "twin copy.json":
        (folder / name).write_text(declare("twin"))
    for name in ".a.json.swp", "a.json~", "#a.json#", "a.json.tmp":
        (folder / name).write_text("{")
    os.mkfifo(folder / "pipe.yaml")
    (folder / "loop").symlink_to(".")
    (folder / "good.json").write_text(declare("good"))
    reports(daemon, "custmer", "heir.json:1", "/cut", "twin.json:1: id", "twin copy.json:1: id",
            "pipe.yaml is not a regular file", "loop leads to")
    assert listed(daemon) == {"one": 1, "good": 1}
    assert not listed(daemon, "labels")["one"]
    assert "syncd_files_not_applied 7\n" in daemon.api("GET", "/metrics").text
    assert "custmer" in daemon.ctl("status", "--check", expect=1).stdout
    assert daemon.log.count("custmer") == 1


def test_a_file_is_left_alone_until_its_writer_closes_it(folder, new_daemon, declare):
    with (folder / "a.yaml").open("w") as file:
        for key, value in json.loads(declare("one")).items():
            print(f"{key}: {json.dumps(value)}", file=file, flush=True)
        daemon = new_daemon("syncd", "--pipelines", folder).start()
        reports(daemon, "still open for writing")
        assert not listed(daemon)
        print("labels: {whole: file}", file=file)
    eventually(lambda: listed(daemon, "labels") == {"one": {"whole": "file"}})


def test_a_removed_file_or_folder_deletes_nothing(folder, new_daemon, declare):
    (folder / "a.json").write_text(declare("one"))
    daemon = new_daemon("syncd", "--pipelines", folder).start()
    eventually(lambda: listed(daemon))
    (folder / "a.json").unlink()
    folder.rmdir()
    reports(daemon, "No such file")
    assert "is no longer in" in daemon.log
    folder.mkdir()
    reports(daemon)
    assert "holds no pipeline" in daemon.log
    assert listed(daemon, "desired_status") == {"one": "paused"}


def test_daemons_on_one_store_and_restarts_change_nothing(folder, new_daemon, declare, store):
    (folder / "a.json").write_text(
        '{"id": "live", "type": "stripe", "stripe": {"api_key": {"from_env": "KEY"}}}'
        + declare("one", {"credential_id": "live"}, desired_status="active"))
    env = {"KEY": API_KEY}
    first, second = [new_daemon(name, "--pipelines", folder, *store.flags()).start(env)
                     for name in ("first", "second")]
    eventually(lambda: first.api("GET", "/pipelines/one").status == 200)
    generation = first.reaches("one", "ready")["generation"]
    first.stop()
    assert "not applied" not in first.log + second.log
    second.stop()

    (folder / "b.json").write_text(declare("two"))
    first.start(env)
    eventually(lambda: listed(first) == {"one": generation, "two": 1})
    assert "a.json" not in first.log


def test_a_change_by_hand_stays_until_a_reload(folder, new_daemon, declare):
    (folder / "a.json").write_text(declare("one", labels={"by": "file"}))
    daemon = new_daemon("syncd", "--pipelines", folder).start()
    eventually(lambda: listed(daemon))
    daemon.api("PATCH", "/pipelines/one", {"labels": {"by": "hand"}}, expect=200)
    (folder / "b.json").write_text(declare("two"))
    eventually(lambda: "two" in listed(daemon))
    assert listed(daemon, "labels")["one"] == {"by": "hand"}
    daemon.process.signal(signal.SIGHUP)
    eventually(lambda: listed(daemon, "labels")["one"] == {"by": "file"})

    daemon.ctl("pipeline", "delete", "two", "--yes")
    eventually(lambda: "two" not in listed(daemon))
    daemon.process.signal(signal.SIGHUP)
    eventually(lambda: "two" in listed(daemon))


def test_the_files_wait_for_a_store_that_is_down(folder, new_daemon, declare, store, cleanup):
    cable = cleanup.enter_context(closing(Cable(store.url)))
    cable.refusing = True
    (folder / "a.json").write_text(declare("one"))
    daemon = new_daemon("syncd", "--pipelines", folder, *store.flags(cable.url)).start()
    eventually(lambda: "not applied" in daemon.log)
    assert "a.json" not in daemon.log
    cable.refusing = False
    eventually(lambda: listed(daemon) == {"one": 1})
    reports(daemon)


def test_a_stop_in_the_middle_blames_no_file(folder, new_daemon, declare):
    for number in range(100):
        (folder / f"{number}.json").write_text(declare(f"pipe{number}"))
    daemon = new_daemon("syncd", "--pipelines", folder).start()
    eventually(lambda: "created from" in daemon.log)
    daemon.stop()
    assert "not applied" not in daemon.log


def test_a_relative_path_behind_a_swapped_link_is_refused(folder, programs, declare):
    relative = {"type": "sqlite", "sqlite": {"path": "copy.db"}}
    project(folder, {"team/a.json": declare("one", destination=relative)})
    check = programs.run(programs.syncd, "serve", "--check-config", "--pipelines", folder, expect=2)
    assert "a.json:1: destination.sqlite.path: is relative to a folder behind" in check.stderr
