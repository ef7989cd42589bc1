"""Each feature through each interface, small and large, in CPU time of syncd and Postgres.

Each figure is for the large input, and is followed by the small one's. BENCH_PART=WORD runs only
the parts with that word in their titles.
"""

import os
from contextlib import closing
from functools import partial

from harness import Postgres
from harness.servers import OwnPostgres

from .features_of_copies import time_copies
from .features_of_fleets import time_fleet
from .features_of_tables import time_renewals, time_streams, time_takeovers
from .meter import Meter
from .support import Bench, Result

SCALE = float(os.environ.get("BENCH_SCALE", 1))
MOST_GROWTH = 2  # of the cost for each item; more means that some work is not linear
LEAST_SECONDS = 0.03  # the kernel counts a running process's CPU in hundredths


def parts(bench, server):
    """Each is a title, the small and the large size, and what times one size."""
    def scaled(*sizes):
        return [max(int(size * SCALE), 9) for size in sizes]

    for kind in "postgres", "sqlite":
        yield f"objects, into {kind}", scaled(600, 9000), partial(time_copies, bench, server, kind)
        yield f"subscriptions, in {kind}", scaled(300, 3000), partial(time_renewals, bench, kind)
    yield "invoices of a Sync Engine", scaled(2000, 20_000), partial(time_takeovers, bench)
    for store in "sqlite", "postgres":
        yield (f"pipelines, stored in {store}", scaled(100, 1000),
               partial(time_fleet, bench, server, store))
    yield "streams: the default ones", (1, None), partial(time_streams, bench)


def results(title, sizes, small, large):
    if sizes[1]:
        growth = {name: cost.cpu_seconds / max(small[name].cpu_seconds, LEAST_SECONDS)
                  * sizes[0] / sizes[1] for name, cost in large.items()}
        yield Result(f"{sizes[1]:,} {title}, from {sizes[0]:,}: worst growth", max(growth.values()),
                     "x per item", MOST_GROWTH)
    for name, cost in large.items():
        notes = f"ms, from {small[name].cpu_seconds * 1000:,.0f}; took {cost.seconds:.2f} s"
        if cost.against not in (None, name):
            notes += f"; {cost.cpu_seconds / large[cost.against].cpu_seconds:.2f} x {cost.against}"
        yield Result(f"  {name}" if sizes[1] else f"{name}, {title}",
                     round(cost.cpu_seconds * 1000), notes)


def measure(_):
    with closing(OwnPostgres()) as server, closing(Postgres(server)) as session:
        # Its work would be charged to whichever feature came next.
        session.query("ALTER SYSTEM SET autovacuum = off")
        session.query("SELECT pg_reload_conf()")
        for title, sizes, time_size in parts(Bench(server), server):
            if os.environ.get("BENCH_PART", "") not in title:
                continue
            meters = [Meter(session) for _ in sizes]
            for size, meter in zip(sizes, meters):
                time_size(size, meter)
            yield from results(title, sizes, *(meter.costs for meter in meters))
