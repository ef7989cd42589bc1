"""The image: its format and contents, and syncd inside it, as its user and read-only."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import closing
from pathlib import Path

from fakes.lambda_runtime import SCHEDULED, FakeRuntimeApi, url_event
from harness import ROOT, Postgres, Sqlite, eventually, pipeline_config
from harness.destinations import PostgresServer
from harness.servers import OwnPostgres
from harness.volumes import project
from harness.waiting import TIMEOUT
from harness.webhooks import SECRET, signed

DATA = "/var/lib/syncd"


def children_of(pid):
    return [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def test_the_daemon_runs_a_pipeline_over_https(image, programs, stripe, trust):
    writable = {path: image.volume(programs.folder / Path(path).name) for path in (DATA, "/tmp")}
    pipeline = pipeline_config(stripe, Sqlite(Path(DATA, "copy.db")), ["customer"])
    pipeline["destination"]["sqlite"].update(views=True, time_zone="Asia/Kathmandu")
    project(programs.folder / "fleet", {"books.json": json.dumps({"id": "books", **pipeline})})
    daemon = image.start(programs, image.config["Cmd"], writable,
                         {"/fleet": programs.folder / "fleet", **trust},
                         {"SYNCD_PIPELINES": "/fleet"})
    eventually(lambda: bool(re.search("created from|error", daemon.process.stderr)))
    assert "created from" in daemon.process.stderr
    image.start(programs, ["pipeline", "wait", "books", "--for", "ready"], writable,
                entrypoint=["syncctl"]).process.wait(expect=0)
    os.kill(daemon.first, signal.SIGTERM)
    assert '"stopped"' in daemon.process.wait(expect=0).stderr
    Sqlite(writable[DATA] / "copy.db").assert_exact(stripe.account, "customer")


def test_it_is_a_lambda_function_with_nothing_writable(image, programs, stripe, trust):
    with closing(OwnPostgres()) as server, closing(FakeRuntimeApi()) as api, closing(
            Postgres(PostgresServer(server.url, None))) as copy:
        pipeline = pipeline_config(stripe, copy, ["customer"], webhook_secret=SECRET)
        function = image.start(programs, ["lambda"], readable=trust, env={
            "AWS_LAMBDA_RUNTIME_API": api.address, "AWS_EC2_METADATA_DISABLED": "true",
            "SYNCD_PIPELINE_TEXT": json.dumps(pipeline)})
        sync = api.invoke(SCHEDULED)
        eventually(lambda: sync.done() or function.process.returncode is not None)
        assert sync.done(), function.process
        assert sync.result().body.get("has_more") is False
        account = stripe.account
        body = json.dumps(account.update("customer", account.ids("customer")[0],
                                         {"name": "pushed"})).encode()
        assert api.invoke(url_event(body, signed(body))).result(TIMEOUT).body["statusCode"] == 200
        copy.assert_exact(account, "customer")


def test_an_unknown_authority_is_refused(image, programs, stripe):
    pipeline = pipeline_config(stripe, Sqlite(Path(DATA, "copy.db")), ["customer"])
    data = image.volume(programs.folder / "data")
    (data / "books.json").write_text(json.dumps(pipeline))
    check = image.start(programs, ["check", "--config", "books.json"], {DATA: data}).process.wait()
    assert check.returncode and "certificate" in check.stdout + check.stderr


def test_process_1_reaps_orphans_and_ends_as_its_child_does(image, programs):
    data = image.volume(programs.folder / "data")
    os.mkfifo(data / "hold", 0o644)
    container = image.start(programs, ["-c", "(read _ <hold &); exec syncd"], {DATA: data},
                            entrypoint=["sh"])
    eventually(lambda: "serving" in container.process.stderr)
    assert len(children_of(container.first)) == 2
    (data / "hold").write_text("\n")
    eventually(lambda: len(children_of(container.first)) == 1)
    os.kill(children_of(container.first)[0], signal.SIGKILL)
    container.process.wait(expect=128 + signal.SIGKILL)


def test_it_is_small_and_accounts_for_its_packages(image):
    assert image.archive.stat().st_size < 20 << 20
    assert int(image.user) > 0
    assert (image.root / "etc/ssl/certs/ca-certificates.crt").read_text().count("BEGIN CERT") > 100
    assert "ID=debian" in (image.root / "etc/os-release").read_text()
    records = {each.name: each.read_text()
               for each in (image.root / "var/lib/dpkg/status.d").iterdir()}
    assert {"libc6", "libpq5", "tzdata", "ca-certificates", "dash"} <= set(records)
    for name, record in records.items():
        assert record.startswith(f"Package: {name}\n") and "\nVersion: " in record
        assert (image.root / "usr/share/doc" / name / "copyright").stat().st_size
    assert not [each for each in image.root.rglob("*") if each.lstat().st_mode & 0o6000]
    subprocess.run(["skopeo", "inspect", f"docker-archive:{image.archive}"], check=True)


def test_it_is_reproducible(image, build, tmp_path):
    assert bytes(ROOT) not in (image.root / "usr/bin/syncd").read_bytes()
    for program in "daemon/syncd", "ctl/syncctl":
        (tmp_path / program).parent.mkdir()
        shutil.copy(build / program, tmp_path / program)
    subprocess.run([ROOT / "scripts/image", tmp_path], check=True, umask=0o077)
    assert (tmp_path / "syncd-image.tar").read_bytes() == image.archive.read_bytes()
