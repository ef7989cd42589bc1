"""A first load under Stripe's rate limit, against the fewest requests and the limit's floor."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random
from statistics import mean

from fakes.stripe import STREAMS
from fakes.stripe.catalog import DEFAULT_STREAMS

from .support import Result

# Its rows are narrow, so that three loads at once do not keep Postgres busy.
STREAM = "balance_transaction"
ROWS = 100_000
PAGE = 100
RATE = 25  # requests a second
MONTHS = 24  # the age of the fake's account


def in_bursts(share):
    """Bills once a month, within an hour."""
    month, within = divmod(share * MONTHS, 1)
    return (month + within / (30 * 24)) / MONTHS


SHAPES = {"even": lambda share: share,
          "growing": lambda share: math.log2(1 + 31 * share) / 5,  # doubles five times
          "bursty": in_bursts}
# The least and most seconds that a page takes, and the goals for requests and time.
LATENCIES = {"0.5 s a page": (0.5, 0.5, 1.05, 1.15), "0.2 to 2 s a page": (0.2, 2, 1.10, 1.3)}
# A subscription business. Its other default streams are empty.
MIXED = {"charge": 25_000, "balance_transaction": 30_000, "payment_intent": 25_000,
         "invoice": 15_000, "customer": 5000, "subscription": 4000, "payment_method": 4000,
         "refund": 1000, "payout": 500, "dispute": 50, "product": 20}


def load_account(bench, spread, least, most):
    with bench.setting("postgres") as setting:
        stripe, random = setting.stripe, Random(1)
        stripe.account.synthesize(STREAM, ROWS, spread=spread)
        stripe.endpoint_rate_limit = RATE
        stripe.after = lambda request, response: time.sleep(random.uniform(least, most))
        usage = setting.sync([STREAM], {STREAM: ROWS}, rate_limit=100, endpoint_rate_limit=RATE)
    return stripe.requests_to(STREAMS[STREAM].path), usage


def measure_shapes(bench, latency):
    least, most, requests_goal, time_goal = LATENCIES[latency]
    fewest = ROWS / PAGE
    with ThreadPoolExecutor() as pool:
        loads = list(pool.map(lambda spread: load_account(bench, spread, least, most),
                              SHAPES.values()))
    requests = [len(sent) / fewest for sent, _ in loads]
    times = [usage.seconds / (fewest / RATE) for _, usage in loads]
    for name, ratios, unit, goal in (("requests", requests, "x fewest", requests_goal),
                                     ("time", times, "x floor", time_goal)):
        yield Result(f"{latency}: {name}, on average", mean(ratios), unit, goal)
        for shape, ratio in zip(SHAPES, ratios):
            yield Result(f"  {shape}", ratio, unit)
    yield Result(f"{latency}: answered 429",
                 sum(each.status == 429 for sent, _ in loads for each in sent), "requests")
    yield Result(f"{latency}: the three fakes' CPU",
                 max(usage.fake_cpu_seconds / usage.seconds for _, usage in loads), "cores")


def measure_mixed(bench):
    """Stripe shows payment methods only by customer, so those cost a request for each."""
    lists = [name for name in DEFAULT_STREAMS
             if not STREAMS[name].parent and name != "payment_method"]
    pages = sum(max(math.ceil(MIXED.get(name, 0) / PAGE), 1) for name in lists)
    fewest = pages + MIXED["customer"]
    counts = {name: count for name, count in MIXED.items() if name != "payment_method"}
    with bench.setting("postgres") as setting:
        stripe = setting.stripe
        for name, count in counts.items():
            stripe.account.synthesize(name, count, spread=SHAPES["growing"])
        for customer in stripe.account.ids("customer")[:MIXED["payment_method"]]:
            stripe.account.add("payment_method", {"customer": customer})
        stripe.rate_limit, stripe.latency = RATE, 0.5
        began = time.monotonic()
        usage = setting.sync(None, MIXED, rate_limit=RATE, endpoint_rate_limit=RATE)
    by_customer = [each for each in stripe.requests
                   if each.path.startswith("/v1/customers/") and "payment_methods" in each.path]
    # They begin one page of customers after the last other stream is complete.
    others_took = by_customer[0].at - stripe.latency - began
    name = "all default streams of a mixed account"
    yield Result(f"{name}: time", usage.seconds / (fewest / RATE), "x floor", 1.15)
    yield Result("  until all but payment methods are complete", others_took / (pages / RATE),
                 "x floor", 1.15)
    yield Result(f"{name}: requests", len(stripe.requests) / fewest, "x fewest")
    yield Result("  for one customer's payment methods", len(by_customer), "requests")
    yield Result("  all others", (len(stripe.requests) - len(by_customer)) / pages, "x fewest")
    yield Result(f"{name}: the fake's CPU", usage.fake_cpu_seconds / usage.seconds, "cores")


def measure(bench):
    for latency in LATENCIES:
        yield from measure_shapes(bench, latency)
    yield from measure_mixed(bench)
