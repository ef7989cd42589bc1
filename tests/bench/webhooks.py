"""Webhooks over TCP: how soon their rows are committed, and how many are taken in."""

import json
import statistics
import time
from contextlib import closing, contextmanager

import psycopg2

from harness import Daemon, Postgres, eventually, free_port, pipeline_config

from . import busy
from .daemons import cpu_seconds, durable_postgres
from .senders import SECRET, Senders, signed_request
from .support import Result

RATE, PACED_EVENTS = 200, 4000
FLOOD_EVENTS = 30_000

# Postgres sends a notification once its transaction has committed.
ANNOUNCE_ROWS = """
    CREATE FUNCTION @announce() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN PERFORM pg_notify('rows', NEW.id); RETURN NULL; END $$;
    CREATE TRIGGER announce AFTER INSERT ON @charge FOR EACH ROW EXECUTE FUNCTION @announce()"""


def signed_requests(account, count):
    """Events that each make a new charge, in the order of the charges' numbers."""
    # As from an endpoint that syncd has made, which pins the API version.
    model = account.in_version(
        account.update("charge", account.ids("charge")[0], {"description": "model"}))
    text = json.dumps({**model, "id": "evt_NUMBER", "created": "SECOND"}, indent=2)
    text = text.replace(model["data"]["object"]["id"], "ch_NUMBER")
    requests = []
    for number in range(count):
        second = model["created"] + 1 + number // RATE
        body = text.replace("NUMBER", str(number)).replace('"SECOND"', str(second)).encode()
        requests.append(signed_request(body))
    return requests


@contextmanager
def live_pipeline(bench, server):
    port = free_port()
    with (bench.setting("sqlite") as setting, closing(Postgres(server)) as copy,
          closing(Daemon(setting.programs, flags=["--webhook-listen", f"127.0.0.1:{port}"]))
          as daemon, closing(Senders(port)) as senders):
        setting.stripe.account.add("charge")
        daemon.start().create("live", pipeline_config(setting.stripe, copy, ["charge"],
                                                      webhook_secret=SECRET))
        daemon.reaches("live", "ready")
        yield daemon, setting.stripe.account, copy, senders


def delays(requests, senders, listener):
    """Milliseconds from when each request was due, however late it left, to its row's commit."""
    start, sent, found = time.monotonic(), 0, []
    while len(found) < len(requests):
        assert time.monotonic() < start + len(requests) / RATE + 60, "rows are missing"
        while sent < len(requests) and start + sent / RATE <= time.monotonic():
            senders.send(requests[sent])
            sent += 1
        wait = start + sent / RATE - time.monotonic() if sent < len(requests) else 1
        senders.take_answers(max(wait, 0), [listener])
        listener.poll()
        found += [(time.monotonic() - start - int(each.payload.removeprefix("ch_")) / RATE) * 1000
                  for each in listener.notifies]
        listener.notifies.clear()
    return found


def measure_delay(bench, server):
    with (live_pipeline(bench, server) as (_, account, copy, senders),
          closing(psycopg2.connect(server.url)) as listener):
        copy.query(ANNOUNCE_ROWS)
        listener.autocommit = True
        listener.cursor().execute("LISTEN rows")
        found = delays(signed_requests(account, PACED_EVENTS), senders, listener)
    yield Result(f"to a committed row at {RATE} a second, median", statistics.median(found), "ms")
    yield Result("99th percentile", statistics.quantiles(found, n=100)[98], "ms", at_most=100)


def flood(requests, senders):
    """Answers a second."""
    start = time.monotonic()
    for request in requests:
        senders.send(request)
    while senders.busy:
        senders.take_answers(None)
    return len(requests) / (time.monotonic() - start)


def measure_intake(bench, server):
    with live_pipeline(bench, server) as (daemon, account, copy, senders):
        requests = signed_requests(account, FLOOD_EVENTS)
        daemon.ctl("pipeline", "pause", "live")
        daemon.reaches("live", "paused")
        ours, its = time.process_time(), cpu_seconds(daemon.process.pid)
        rate = flood(requests, senders)
        ours, its = time.process_time() - ours, cpu_seconds(daemon.process.pid) - its
        yield Result(f"taken in durably, of {len(requests[0]) / 1024:.1f} KiB each", rate,
                     "a second", at_least=5000)
        yield Result("the daemon's CPU for each", its / FLOOD_EVENTS * 1e6, "µs")
        yield Result("the sender's", ours / FLOOD_EVENTS * 1e6, "µs")

        senders.close()
        daemon.restart()
        start = time.monotonic()
        daemon.ctl("pipeline", "start", "live")
        eventually(lambda: daemon.get("/pipelines/live/status")["inbox_depth"] == 0, "the rows")
        yield Result("applied from the inbox, after a kill -9",
                     FLOOD_EVENTS / (time.monotonic() - start), "a second")
        assert copy.count("charge") == 1 + FLOOD_EVENTS


def measure(bench):
    with durable_postgres() as server:
        yield from measure_delay(bench, server)
        yield from measure_intake(bench, server)
        yield from busy.measure_fleet(bench, server, busy.FLEETS[0])
