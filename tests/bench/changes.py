"""Following events in an old API version, over HTTPS at Stripe's limits and 250 ms."""

import math
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from fakes.stripe import DAY
from fakes.stripe.catalog import API_VERSION
from harness import Daemon, eventually, free_port, pipeline_config
from harness.backlog import announce_copies

from .support import TIME_LIMIT, Result
from .webhooks import SECRET, Senders, flood, signed_request

SCALE = float(os.environ.get("BENCH_SCALE", 1))  # below 1, for a quick look
PAGE = 100
ENDPOINT_RATE, DEFAULT_RATE = 25, 50  # requests a second
DEFAULTS = {"rate_limit": None, "endpoint_rate_limit": None}


def scaled(count):
    return int(count * SCALE)


def pages(count):
    return math.ceil(count / PAGE)


def floor_seconds(*requests):
    """For so many requests to each endpoint."""
    return max(max(requests) / ENDPOINT_RATE, sum(requests) / DEFAULT_RATE)


@contextmanager
def real_world(bench):
    with bench.setting("postgres") as setting:
        setting.speak_tls()
        yield setting


def slow_down(stripe):
    stripe.rate_limit, stripe.endpoint_rate_limit, stripe.latency = 100, ENDPOINT_RATE, 0.25
    stripe.requests.clear()


def fewest_fetches(ids, changed):
    """Pages that start at the newest changed object, and so cover as many as any can."""
    requests, covered_to = 0, 0
    for place, object_id in enumerate(reversed(ids)):
        if object_id in changed and place >= covered_to:
            requests, covered_to = requests + 1, place + PAGE
    return requests


def change_a_mix(stripe, customers, invoices):
    """Makes dense, scattered, new and deleted objects, and gives the fewest requests for them."""
    account, changed = stripe.account, set()
    events = len(account.ids("event"))
    edits = [*(("customer", each) for each in customers[len(customers) // 2:] if
               account.random.random() < 0.6),
             *(("customer", each) for each in customers[:len(customers) // 2:250]),
             *(("invoice", each) for each in invoices[::3])]
    account.random.shuffle(edits)
    for number, (stream, object_id) in enumerate(edits):
        account.update(stream, object_id, {"metadata": {"edited": "yes"}})
        changed.add(object_id)
        stripe.clock.skip(number % 50 == 0)
    for number in range(scaled(1000)):
        changed.add(account.create("invoice"))
        stripe.clock.skip(number % 50 == 0)
    for each in customers[1:len(customers) // 2:100]:
        account.delete("customer", each)
    stripe.clock.skip(120)
    long_invoices = len(invoices[::30])
    return (pages(len(account.ids("event")) - events) + long_invoices +
            sum(fewest_fetches(account.ids(name), changed) for name in ("customer", "invoice")))


def measure_mix(bench):
    streams = ["customer", "invoice", "line_item"]
    with real_world(bench) as setting:
        stripe, account = setting.stripe, setting.stripe.account
        customers = account.seed("customer", scaled(10_000))
        invoices = account.seed("invoice", scaled(3000))
        for number, invoice in enumerate(invoices):
            account.seed("line_item", 1 if number % 30 else 12, parent=invoice)
        setting.sync(streams, {})
        stripe.clock.skip(600)
        fewest = change_a_mix(stripe, customers, invoices)
        slow_down(stripe)
        setting.sync(streams, {}, **DEFAULTS)
        setting.destination.assert_exact(account, *streams)
    yield Result("a mix of changes: requests", len(stripe.requests) / fewest, "x fewest", 1.2)
    yield Result("  the fewest", fewest, "requests")


def delays_of_news(setting, customer, is_over):
    """Seconds from a change to its row, for one change after another."""
    delays = []
    while not is_over():
        name, start = f"News {len(delays)}", time.monotonic()
        setting.stripe.account.update("customer", customer, {"name": name})
        while setting.destination.row("customer", customer)["name"] != name:
            if is_over():
                return delays
            time.sleep(0.05)
        delays.append(time.monotonic() - start)
        time.sleep(1.3)
    return delays


def measure_billing_run(bench):
    count, streams = scaled(100_000), ["customer", "invoice"]
    with real_world(bench) as setting, ThreadPoolExecutor() as pool:
        stripe, account = setting.stripe, setting.stripe.account
        customer, invoice = account.add("customer"), account.add("invoice")
        account.add("line_item", parent=invoice)
        setting.sync(streams, {"invoice": 1})
        event = account.update("invoice", invoice, {"status": "paid"}, event="invoice.paid")
        stripe.clock.skip(DAY // 2)  # a whole day would add the daily look for silent edits
        announce_copies(account, "invoice", event, count, seconds=count // 30)
        slow_down(stripe)
        run = pool.submit(setting.sync, streams, {}, **DEFAULTS)
        eventually(lambda: stripe.requests_to("/v1/events"))
        delays = delays_of_news(setting, customer, run.done)
        usage = run.result()
        assert setting.destination.count("invoice") == 1 + count
    floor = floor_seconds(pages(count), pages(count))
    name = f"a billing run of {count:,} invoices"
    yield Result(f"{name}: time", usage.seconds / floor, "x floor", 1.3)
    yield Result("  the floor", floor, "s")
    yield Result("  requests", len(stripe.requests) / (2 * pages(count)), "x fewest", 1.2)
    yield Result("  peak memory", usage.peak_mib, "MiB", 32)
    yield Result("  the slowest change made meanwhile", max(delays), "s", 5)
    yield Result("  the fake's CPU", usage.fake_cpu_seconds / usage.seconds, "cores")


def measure_first_load(bench):
    rows = {"customer": scaled(20_000), "charge": scaled(20_000), "invoice": scaled(10_000)}
    with real_world(bench) as setting:
        for name, count in rows.items():
            setting.stripe.account.synthesize(name, count)
        slow_down(setting.stripe)
        usage = setting.sync(list(rows), rows, **DEFAULTS)
    yield Result("a first load with a live key and no settings", usage.seconds, "s", 12)
    yield Result("  the floor", floor_seconds(*map(pages, rows.values())), "s")
    yield Result("  answered 429", sum(each.status == 429 for each in setting.stripe.requests),
                 "requests")


def measure_inbox(bench):
    count, port = scaled(20_000), free_port()
    with (real_world(bench) as setting, closing(Senders(port)) as senders,
          closing(Daemon(setting.programs, flags=["--webhook-listen", f"127.0.0.1:{port}"]))
          as daemon):
        stripe, account = setting.stripe, setting.stripe.account
        assert account.api_version != API_VERSION
        customer = account.add("customer")
        daemon.start().create("live", pipeline_config(stripe, setting.destination, ["customer"],
                                                      webhook_secret=SECRET, **DEFAULTS))
        daemon.reaches("live", "ready")
        daemon.ctl("pipeline", "pause", "live")
        daemon.reaches("live", "paused")
        event = account.update("customer", customer, {"name": "Model"}, event="customer.created")
        stripe.clock.skip(DAY)
        events = announce_copies(account, "customer", event, count, seconds=count // 5)
        flood([signed_request(each.text) for each in events], senders)
        slow_down(stripe)
        daemon.ctl("pipeline", "start", "live")
        eventually(lambda: daemon.get("/pipelines/live/status")["inbox_depth"] == 0 and
                   setting.destination.count("customer") == 1 + count, "the rows",
                   timeout=TIME_LIMIT)
        time.sleep(3)
    yield Result(f"an inbox of {count:,} events after a pause: requests",
                 len(stripe.requests) / (2 * pages(count)), "x fewest", 1.2)
    yield Result("  the fewest", 2 * pages(count), "requests")


def measure(bench):
    for work in measure_mix, measure_billing_run, measure_first_load, measure_inbox:
        yield from work(bench)
