"""Records this build as a release: its surface, and what it stores with work under way."""

import argparse
import json
import os
import re
import secrets
import shutil
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from fakes.stripe import FakeStripe
from harness import ROOT, Daemon, Programs, Sheets, disposable_postgres
from harness.receiver import Receiver
from harness.servers import SharedStore

from . import RELEASES, features, scene, surface


@contextmanager
def stage():
    with ExitStack() as stack:
        stripe = stack.enter_context(FakeStripe())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        build = ROOT / os.environ.get("SYNCD_BUILD", "build")
        programs = stack.enter_context(closing(Programs(build, folder)))
        scene.fill(stripe)
        yield stripe, programs, lambda name, *flags: stack.enter_context(
            closing(Daemon(programs, name, flags)))


def record_site(release, server=None):
    with stage() as (stripe, programs, new_daemon), ExitStack() as stack:
        database = server and stack.enter_context(closing(SharedStore(server, programs)))
        site = stack.enter_context(closing(scene.Site(programs, new_daemon, database)))
        site.load_half(stripe, release)
        site.save(release)


def record_features(folder, server=None):
    with stage() as (stripe, programs, new_daemon), ExitStack() as stack:
        database = server and stack.enter_context(closing(SharedStore(server, programs)))
        receiver = stack.enter_context(closing(Receiver()))
        site = stack.enter_context(closing(
            features.Site(programs, new_daemon, database, receiver, features.TOKENS)))
        site.use_everything(stripe, folder)
        site.save(folder)


def record(release):
    for folder, record_one in (release, record_site), (release / "features", record_features):
        folder.mkdir(exist_ok=True)
        (folder / "key").write_text(secrets.token_hex(32) + "\n")
        record_one(folder)
        with disposable_postgres() as server:
            record_one(folder, server)
    with stage() as (stripe, programs, new_daemon), closing(Sheets()) as sheets:
        daemon = new_daemon("syncd").start()
        names = surface.survey(programs, daemon, scene.customers_pipeline(daemon, stripe))
        (release / "surface.txt").write_text(surface.to_text(names))
        ids, state = scene.read_customers(daemon, stripe, state_limit=2)
        (release / "caller.json").write_text(json.dumps({"read": ids, "state": state}) + "\n")
        stripe.latency = 0.3
        scene.sync_to_sheets(programs, stripe, sheets, "--state-limit", "2")
        assert 0 < len(ids) < scene.CUSTOMERS and 0 < sheets.count("customer") < scene.CUSTOMERS
        scene.save_spreadsheet(sheets, release)


def files_not_at(version):
    """The version stands in these, and each of them needs its own."""
    number = re.escape(version)
    patterns = {"configure.ac": rf"^AC_INIT\(\[syncd\], \[{number}\]",
                "debian/changelog": rf"\Asyncd \({number}\)",
                "contrib/helm/syncd/Chart.yaml": rf'^version: {number}\nappVersion: "{number}"$',
                "CHANGELOG.md": rf"\A# Changelog\n\n## {number}$"}
    return [name for name, pattern in patterns.items()
            if not re.search(pattern, (ROOT / name).read_text(), re.M)]


def main():
    parser = argparse.ArgumentParser(prog="./dev release", description=__doc__)
    parser.add_argument("version", help="as in configure.ac")
    release = RELEASES / parser.parse_args().version
    if release.exists():
        parser.error(f"{release} exists, and a release's files never change")
    if behind := files_not_at(release.name):
        parser.error(f"first set the version to {release.name} in {', '.join(behind)}")
    with tempfile.TemporaryDirectory() as draft:
        record(Path(draft))
        shutil.copytree(draft, release)
    release.chmod(0o755)  # a temporary folder is private, and its copy too


main()
