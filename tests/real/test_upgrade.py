"""A real release, built from this repository's history, is replaced while its fleet is at work."""

import json
import os
import shutil
import subprocess
import time
from collections import defaultdict
from contextlib import ExitStack, closing, suppress
from http.client import HTTPException
from queue import SimpleQueue
from random import Random
from threading import Event, Thread

import pytest

from fakes.stripe import DAY, DEFAULT_STREAMS, FakeStripe, seed_every_stream
from harness import (ROOT, Daemon, Postgres, PostgresServer, Programs, Sqlite, disposable_postgres,
                     eventually, free_port, pipeline_config)
from harness.servers import SharedStore
from harness.webhooks import SECRET
from released import RELEASES

CHANGING = ["customer", "product", "charge"]
CUSTOMERS, PAGE = 650, 100
# By release, the default streams that the changelog says are listed again, and why.
LISTED_AGAIN = {"0.1.0": {
    # for the fields that come only by expansion
    "price", "coupon", "promotion_code", "shipping_rate",
    # for the prices, plans, products, tax rates and reviews that they name and no list shows
    "charge", "checkout_session", "credit_note", "invoice", "invoiceitem", "payment_intent", "plan",
    "product", "product_catalog_trial_offer", "quote", "subscription", "subscription_schedule",
    # for each customer's payment methods
    "customer", "payment_method"}}
# A release is the commit that recorded it, but for this one.
COMMITS = {"0.1.0": "590f743"}


def commit_of(release):
    found = subprocess.check_output(
        ["git", "log", "--diff-filter=A", "--format=%H", "--", release / "surface.txt"],
        cwd=ROOT, text=True).split()
    assert found, f"the history has no commit of {release.name}; is the clone shallow?"
    return COMMITS.get(release.name, found[-1])


@pytest.fixture(scope="session", params=sorted(RELEASES.iterdir()), ids=lambda path: path.name)
def old(request):
    """The folder in which the release is built."""
    folder = ROOT / "build/releases" / request.param.name
    if not (folder / "daemon/syncd").exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(f"git -C '{ROOT}' archive {commit_of(request.param)} | tar -x && "
                       f"autoreconf -i && ./configure -q && make -s -j{os.cpu_count()}",
                       shell=True, cwd=folder, check=True)
    return folder


class Traffic:
    """Changes objects until it is closed, and repeats each webhook until it is taken."""

    def __init__(self, stripe, urls):
        self.changes, self.undelivered = 0, 0
        self._stripe, self._urls = stripe, urls
        self._events, self._stopped, self._closed = SimpleQueue(), Event(), Event()
        stripe.account.on_event.append(self._events.put)
        self._changer, self._sender = Thread(target=self._change), Thread(target=self._send)
        self._changer.start()
        self._sender.start()

    def flows(self, count=20):
        goal = self.changes + count
        eventually(lambda: self.changes >= goal, "changes")

    def stop(self):
        self._stopped.set()
        self._changer.join()

    def close(self):
        self.stop()
        self._closed.set()
        self._events.put(None)
        self._sender.join()

    def _change(self):
        account, random, made = self._stripe.account, Random(1), []
        while not self._stopped.wait(0.1):
            # Each object changes a few times at most, so a lost change is not hidden by the next.
            if not made or random.random() < 0.5:
                name = random.choice(CHANGING)
                made.append((name, account.create(name)))
            else:
                name, object_id = made.pop(random.randrange(len(made)))
                if name != "charge" and random.random() < 0.3:
                    account.delete(name, object_id)
                else:
                    account.update(name, object_id, {"description": f"Change {self.changes}"})
            self.changes += 1

    def _send(self):
        for event in iter(self._events.get, None):
            for url in self._urls:
                while not self._is_taken(url, event) and not self._closed.wait(0.05):
                    self.undelivered += 1

    def _is_taken(self, url, event):
        with suppress(OSError, HTTPException):
            return self._stripe.deliver(url, SECRET, self._stripe.account.in_version(event)) == 200


class Served:
    """Notes which of the account's present objects each key gets in the pages of lists."""

    def __init__(self, stripe, streams):
        self._ids = {name: set(stripe.account.ids(name)) for name in streams}
        self.by_key = defaultdict(set)
        stripe.after = self._note

    def _note(self, request, response):
        if response.status == 200 and request.query.get("limit") != "1":
            rows = json.loads(response.body).get("data")
            self.by_key[request.key].update(row["id"] for row in rows or [] if "id" in row)

    def listed(self, key):
        """By stream, the ids."""
        return {name: found for name, ids in self._ids.items() if (found := ids & self.by_key[key])}


def install(build, programs):
    """As a package does: the new file takes the name, and a running daemon keeps the old one."""
    for source, target in ("daemon/syncd", programs.syncd), ("ctl/syncctl", programs.syncctl):
        target.parent.mkdir(parents=True, exist_ok=True)
        os.replace(shutil.copy(build / source, target.with_suffix(".new")), target)


def add_sync_engine_table(copy, account):
    copy.query("""CREATE TABLE @customers (_raw_data jsonb NOT NULL, _last_synced_at timestamptz,
            _updated_at timestamptz NOT NULL DEFAULT now(),
            id text GENERATED ALWAYS AS (_raw_data ->> 'id') STORED,
            _account_id text GENERATED ALWAYS AS (_raw_data ->> '_account_id') STORED,
            PRIMARY KEY (id, _account_id));
        INSERT INTO @customers (_raw_data) SELECT jsonb_array_elements(?)""",
               json.dumps(account.truth("customer")[:50]))


def key_of(pipeline_id):
    return f"rk_live_{pipeline_id.replace('-', '')}0123456789"


@pytest.mark.parametrize("store_kind", ["sqlite", "postgres"])
def test_nothing_is_lost_or_loaded_again(old, store_kind, tmp_path):
    with ExitStack() as stack:
        def own(thing):
            return stack.enter_context(closing(thing))

        stripe = stack.enter_context(FakeStripe())
        server = stack.enter_context(disposable_postgres())
        programs = Programs(tmp_path / "installed", tmp_path)
        database = own(SharedStore(server, programs))
        server = PostgresServer(database.url, None)
        copies = {f"{way}-{kind}": (Sqlite(tmp_path / f"{way}.db") if kind == "sqlite"
                                    else Postgres(server))
                  for way in ("polls", "webhooks", "loading") for kind in ("sqlite", "postgres")}
        if old.name == "0.1.0":  # it had another default schema, and took over no tables
            copies |= {"beside-engine": Postgres(server), "no-schema": Postgres(server, "public")}
        for copy in copies.values():
            if copy.kind == "postgres":
                stack.callback(copy.disconnect)
        own(programs)
        install(old, programs)
        webhooks = f"127.0.0.1:{free_port()}"
        store_flags = database.flags() if store_kind == "postgres" else []
        daemon = own(Daemon(programs, flags=["--webhook-listen", webhooks, *store_flags])).start()

        account = stripe.account
        stripe.switched_off.clear()  # 0.1.0 never gets ready while some are off
        seed_every_stream(account)
        account.seed("customer", CUSTOMERS, end=stripe.clock.now() - 40 * DAY)
        every = [name for name in DEFAULT_STREAMS if stripe.is_on(name)]
        served, go_on = Served(stripe, every), Event()
        stack.callback(go_on.set)

        def stall(request):
            if "loading" in request.key and request.path == "/v1/customers":
                if len(served.listed(request.key).get("customer", ())) >= 3 * PAGE:
                    go_on.wait()

        stripe.before = stall
        for name, copy in copies.items():
            settings = ({"webhook_secret": SECRET, "poll_events": False} if "webhooks" in name
                        else {"poll_interval": 1})
            config = pipeline_config(stripe, copy, None if "polls" in name else CHANGING,
                                     api_key=stripe.add_key(key_of(name)), account_id=account.id,
                                     max_segments_per_stream=1, **settings)
            if name == "no-schema":
                del config["destination"]["postgres"]["schema"]
            daemon.create(name, config)
        for name, copy in copies.items():
            if "loading" in name:
                eventually(lambda: copy.count("customer") >= 3 * PAGE, "half a load")
            else:
                daemon.reaches(name, "ready")
        if beside := copies.get("beside-engine"):
            add_sync_engine_table(beside, account)
            beside.tables = lambda: set(CHANGING)  # `customer` will be a view
        traffic = own(Traffic(stripe, [f"http://{webhooks}/webhooks/{name}"
                                       for name in copies if "webhooks" in name]))
        traffic.flows()

        if store_kind == "sqlite":
            programs.run(programs.syncd, "backup", "--data-dir", daemon.data_dir, "backup.db")
        install(ROOT / os.environ.get("SYNCD_BUILD", "build"), programs)
        traffic.flows()
        daemon.stop()
        stored = {name: {row["id"] for row in copy.rows("customer")}
                  for name, copy in copies.items()}
        traffic.flows()
        go_on.set()
        time.sleep(0.2)  # for the answers to the old daemon
        served.by_key.clear()
        before = len(stripe.requests)
        daemon.start()
        for name in copies:
            daemon.reaches(name, "ready")
        traffic.flows()
        traffic.stop()

        for name, copy in copies.items():
            streams = sorted(copy.tables() & set(every)) if "polls" in name else CHANGING
            assert len(streams) >= len(CHANGING)
            copy.becomes_exact(account, *streams)
        daemon.ctl("status", "--check")
        assert traffic.undelivered and not stripe.crashes
        if beside:
            assert beside.count("customer") == beside.value("SELECT count(*) FROM @customers")

        wrong = {}
        for name in copies:
            listed = served.listed(key_of(name))
            requests = [each for each in stripe.requests[before:] if each.key == key_of(name)]
            print(f"{name}: {len(requests)} requests; listed",
                  {stream: len(ids) for stream, ids in listed.items()})
            allowed = LISTED_AGAIN.get(old.name, set()) if "polls" in name else set()
            if name == "beside-engine":
                allowed = {"customer"}
            elif "loading" in name:
                assert len(stored[name]) < CUSTOMERS
                listed["customer"] &= stored[name]
            if again := {stream for stream, ids in listed.items() if ids} - allowed:
                wrong[name] = sorted(again)
        assert not wrong
