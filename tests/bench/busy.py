"""Many busy pipelines at once: from a webhook to its row, under the daemon's default settings."""

import json
import os
import random
import statistics
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass

from fakes.stripe.catalog import API_VERSION
from harness import Daemon, Postgres, Sqlite, eventually, free_port, pipeline_config
from harness.servers import SharedStore

from .daemons import children, durable_postgres, mebibytes
from .senders import SECRET, Senders, signed_request
from .slow_link import SlowLink
from .support import TIME_LIMIT, Result

LATENCY = 0.25
SECONDS = max(30 * float(os.environ.get("BENCH_SCALE", 1)), 8)
WARM_SECONDS = 5  # in which the pipelines become busy; these are measured apart
SEEDED = ["customer", "charge", "product", "price", "invoice", "payment_intent", "refund", "payout"]

NOTE_ARRIVALS = {
    "postgres": [
        "CREATE TABLE @arrival (id text, at float8)",
        """CREATE FUNCTION @note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO @arrival
           VALUES (NEW._account_id || NEW.id, date_part('epoch', clock_timestamp())); RETURN NULL;
           END $$""",
        # A deferred trigger runs as the commit begins.
        """CREATE CONSTRAINT TRIGGER note AFTER INSERT ON @customer INITIALLY DEFERRED
           FOR EACH ROW EXECUTE FUNCTION @note()"""],
    "sqlite": [
        "CREATE TABLE arrival (id TEXT, at REAL)",
        """CREATE TRIGGER note AFTER INSERT ON customer BEGIN INSERT INTO arrival
           VALUES (NEW._account_id || NEW.id, (julianday('now') - 2440587.5) * 86400); END"""],
}


@dataclass
class Fleet:
    name: str
    pipelines: int = 40
    rate: float = 1  # webhooks a second, for each pipeline
    files: int = 0  # so many SQLite destinations, in place of one Postgres
    far_store: bool = False
    old_version: bool = False
    default_streams: bool = False
    first_load: bool = False


FLEETS = [
    Fleet("40 into one database"),
    Fleet("with a Postgres store 1 ms away", far_store=True),
    Fleet("with default streams", default_streams=True),
    Fleet("with events that need a fetch", old_version=True),
    Fleet("the same, with the Postgres store", old_version=True, far_store=True),
    Fleet("beside a first load", first_load=True),
    Fleet("into one SQLite file", files=1),
    Fleet("into a SQLite file each", files=40),
    Fleet("200 into one database", pipelines=200),
]


def start_daemon(stack, programs, server, fleet, port):
    flags = ["--webhook-listen", f"127.0.0.1:{port}"]
    if fleet.far_store:
        store = stack.enter_context(closing(SharedStore(server, programs)))
        flags += store.flags(stack.enter_context(closing(SlowLink(store.url, 0.0005))).url)
    return stack.enter_context(closing(Daemon(programs, flags=flags))).start()


def add_pipeline(daemon, stripe, account, copy, streams):
    key = stripe.add_key(f"rk_live_{account.id}", account=account)
    daemon.api("POST", "/pipelines?skip_check=true", {"id": account.id, **pipeline_config(
        stripe, copy, streams, api_key=key, webhook_secret=SECRET)}, expect=201)


def load_fleet(daemon, stripe, copies, fleet):
    """Gives the accounts. Each has a pipeline of its own name."""
    accounts = [stripe.new_account(f"acct_{number}") for number in range(fleet.pipelines)]
    for number, account in enumerate(accounts):
        for stream in SEEDED if fleet.default_streams else ["customer"]:
            account.seed(stream, 2)
        if not fleet.old_version:
            account.api_version = API_VERSION
        add_pipeline(daemon, stripe, account, copies[number % len(copies)],
                     None if fleet.default_streams else ["customer"])
    eventually(lambda: daemon.get("/status")["pipelines"]["ready"] == len(accounts), "the loads",
               timeout=TIME_LIMIT)
    for copy in copies:
        for statement in NOTE_ARRIVALS[copy.kind]:
            copy.query(statement)
    return accounts


def send_webhooks(senders, accounts, rate, seconds):
    """At random times, and to random pipelines. Gives when each row was due to be sent."""
    chance, start = random.Random(seconds), time.time()
    due, sent = start, {}
    while (due := due + chance.expovariate(rate)) < start + seconds:
        while time.time() < due:
            senders.take_answers(max(due - time.time(), 0))
        account = chance.choice(accounts)
        events = []
        account.on_event[:] = [events.append]
        sent[account.id + account.create("customer")] = due
        senders.send(signed_request(json.dumps(events[0]).encode(), account.id))
    return sent


def arrivals(copies):
    return dict(row for copy in copies
                for row in copy.query("SELECT id, min(at) FROM @arrival GROUP BY id"))


def measure_fleet(bench, server, fleet):
    with bench.setting("sqlite") as setting, ExitStack() as stack:
        stripe, port = setting.stripe, free_port()
        setting.speak_tls()
        copies = ([Sqlite(setting.programs.folder / f"{n}.db") for n in range(fleet.files)]
                  or [stack.enter_context(closing(Postgres(server)))])
        daemon = start_daemon(stack, setting.programs, server, fleet, port)
        accounts = load_fleet(daemon, stripe, copies, fleet)
        stripe.latency = LATENCY
        time.sleep(2)  # an event from the second of a load would need a fetch
        if fleet.first_load:
            stripe.endpoint_rate_limit, big = 25, stripe.new_account("acct_big")
            big.seed("charge", int(2500 * (WARM_SECONDS + SECONDS)))
            add_pipeline(daemon, stripe, big, copies[0], ["charge"])
        senders, rate = stack.enter_context(closing(Senders(port))), fleet.rate * len(accounts)
        first = send_webhooks(senders, accounts, rate, WARM_SECONDS)
        sent = send_webhooks(senders, accounts, rate, SECONDS)
        memory = sum(map(mebibytes, [daemon.process.pid, *children(daemon.process.pid)]))
        eventually(lambda: arrivals(copies).keys() >= {*first, *sent}, "the rows")
        arrived = arrivals(copies)

    def percentile(dues, share):
        delays = [(arrived[row] - due) * 1000 for row, due in dues.items()]
        return statistics.quantiles(delays, n=100)[share - 1]

    yield Result(f"{fleet.name}: median", percentile(sent, 50), "ms")
    yield Result("  99th percentile", percentile(sent, 99), "ms",
                 at_most=250 + 1000 * LATENCY * fleet.old_version)
    yield Result("  the same while they become busy", percentile(first, 99), "ms")
    yield Result("  memory of the daemon and its workers", memory, "MiB")


def measure(bench):
    with durable_postgres() as server:
        for fleet in FLEETS:
            yield from measure_fleet(bench, server, fleet)
