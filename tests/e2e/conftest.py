"""Fixtures for tests of the real binaries, which SYNCD_BUILD (build/ by default) locates."""

import os
from contextlib import ExitStack, closing

import pytest

from fakes.stripe import FakeStripe
from harness import (ROOT, Daemon, Postgres, Programs, Sheets, Sqlite, Sync, disposable_postgres,
                     pipeline_config)
from harness.browser import Browser
from harness.guide import Guide
from harness.machine import Machine, compile_machine
from harness.receiver import Receiver
from harness.servers import SharedStore


@pytest.fixture(scope="session")
def build():
    return ROOT / os.environ.get("SYNCD_BUILD", "build")


@pytest.fixture(scope="session")
def postgres_server():
    with disposable_postgres() as server:
        yield server


@pytest.fixture
def cleanup():
    """Closes what a test opened only after its programs have ended, and let go of their locks."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def programs(build, tmp_path, cleanup):
    """Starts programs. The test fails if a sanitizer reports on any of them."""
    with closing(Programs(build, tmp_path)) as programs:
        yield programs


@pytest.fixture
def stripe(request, cleanup):
    """A fake Stripe with an empty, ordinary account. SEED varies the objects that it makes up."""
    stripe = cleanup.enter_context(FakeStripe(int(os.environ.get("SEED", 1))))
    if request.node.get_closest_marker("ideal_account"):
        stripe.make_ideal()
    yield stripe
    assert not stripe.crashes, stripe.crashes[0]


@pytest.fixture
def account(stripe):
    return stripe.account


@pytest.fixture
def postgres(postgres_server, cleanup):
    """A schema of the test's own, which does not exist yet."""
    return cleanup.enter_context(closing(Postgres(postgres_server)))


@pytest.fixture
def sqlite(tmp_path):
    return Sqlite(tmp_path / "copy.db")


@pytest.fixture
def sheets(cleanup):
    """An empty spreadsheet in a fake Google, which is `sheets.google`."""
    return cleanup.enter_context(closing(Sheets()))


@pytest.fixture(params=["postgres", "sqlite"])
def destination(request):
    """Runs the test on each kind, unless a mark from harness.marks picks one."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def sync(programs, stripe, destination):
    return Sync(programs, stripe, destination)


@pytest.fixture
def pipeline(stripe):
    """pipeline(destination, ["customer"], poll_interval=1) gives a pipeline's JSON."""
    return lambda *arguments, **source: pipeline_config(stripe, *arguments, **source)


@pytest.fixture
def store(postgres_server, programs, cleanup):
    """A store in Postgres. `store.flags()` makes a daemon use it."""
    return cleanup.enter_context(closing(SharedStore(postgres_server, programs)))


@pytest.fixture(scope="session")
def machine_library(tmp_path_factory):
    return compile_machine(tmp_path_factory.mktemp("machine"))


@pytest.fixture
def machine(machine_library, programs, stripe):
    """Moves the clocks and fills the disk of a daemon that is started with `machine.env`."""
    return Machine(machine_library, programs, stripe)


@pytest.fixture
def receiver(cleanup):
    """Takes the notifications of a daemon that is started with `receiver.flags`."""
    return cleanup.enter_context(closing(Receiver()))


@pytest.fixture
def paused(pipeline, sqlite):
    """The JSON of a pipeline that does nothing."""
    return {**pipeline(sqlite, ["customer"]), "desired_status": "paused"}


@pytest.fixture
def new_daemon(programs):
    """new_daemon("name", "--workers", "2") gives a daemon that is not started yet."""
    with ExitStack() as stack:
        yield lambda name="syncd", *flags: stack.enter_context(
            closing(Daemon(programs, name, flags)))


@pytest.fixture
def daemon(request, new_daemon):
    """Its store is in SQLite. TEST_STORE=postgres suits the tests that do not open store.db."""
    shared = os.environ.get("TEST_STORE") == "postgres"
    flags = request.getfixturevalue("store").flags() if shared else ()
    return new_daemon("syncd", *flags).start()


@pytest.fixture
def new_guide(programs, stripe, new_daemon, store, cleanup):
    """new_guide("docs/apps.md") runs a page's examples. A test's guides share a database."""
    daemon = new_daemon()
    return lambda page, swaps=(): cleanup.enter_context(
        closing(Guide(page, swaps, programs, stripe, daemon, store.url)))


@pytest.fixture
def browser(tmp_path):
    """Ask for it last, so that it closes before the servers that its page talks to."""
    with closing(Browser(tmp_path)) as browser:
        yield browser
