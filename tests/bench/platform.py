"""One webhook to a platform of many connected accounts, against one to a platform of ten."""

import statistics
import time
from contextlib import closing

from harness import Daemon, eventually, pipeline_config
from harness.platforms import announce_new_customer, copy_account
from harness.webhooks import SECRET

from .changes import SCALE
from .daemons import children, mebibytes, proc_figure
from .support import Result

FEW, MANY = 10, int(70_000 * SCALE)
WEBHOOKS, GOAL = 5, 2
LATENCY = 0.25
FIGURES = [("CPU", "ms"), ("bytes written", "KiB"), ("peak memory", "MiB")]


def usage(daemon):
    """CPU milliseconds and KiB written by the daemon and its workers so far."""
    pids = [daemon.process.pid, *children(daemon.process.pid)]
    # A worker's threads come and go, and only the clock of the whole process keeps their time.
    return (sum(time.clock_gettime(~pid << 3 | 2) for pid in pids) * 1000,
            sum(proc_figure(f"/proc/{pid}/io", "wchar") for pid in pids) / 1024)


def rest(daemon, accounts):
    def check():
        status = daemon.get("/pipelines/live/status")
        return (not status["running"] and not status["inbox_depth"]
                and (status["accounts"] or {}).get("loaded") == accounts)

    eventually(check, pause=0.5)


def webhook_cost(daemon, shop, destination, accounts):
    """Each webhook finds the pipeline at rest, and so costs a whole run."""
    before = usage(daemon)
    customer = announce_new_customer(daemon, shop)
    eventually(lambda: destination.row("customer", customer) is not None)
    rest(daemon, accounts)
    return [after - earlier for after, earlier in zip(usage(daemon), before)]


def costs(bench, kind, accounts):
    with bench.setting(kind) as setting, closing(Daemon(setting.programs)) as daemon:
        stripe, destination = setting.stripe, setting.destination
        setting.speak_tls()
        # Skipped streams would be tried again during some webhooks' runs, and not others'.
        stripe.make_ideal()
        shops = [stripe.connect(f"acct_Shop{number}") for number in range(FEW)]
        for shop in shops:
            shop.seed("customer", 2)
        # No poll falls due meanwhile: those cost a request for each account in any case.
        daemon.start().create("live", pipeline_config(
            stripe, destination, connected_accounts="all", poll_interval=3600,
            webhook_secret=SECRET))
        rest(daemon, FEW)
        daemon.stop()
        if accounts > FEW:
            copy_account(destination, shops[0].id, accounts - FEW,
                         due_ms=int(time.time() + 3600) * 1000)
        # The first run builds the index, which is not what is measured.
        webhook_cost(daemon.start(), shops[-2], destination, accounts)
        daemon.stop()
        daemon.start()
        stripe.latency = LATENCY
        webhook_cost(daemon, shops[-1], destination, accounts)  # starts a worker
        each = [webhook_cost(daemon, shop, destination, accounts) for shop in shops[:WEBHOOKS]]
        pids = [daemon.process.pid, *children(daemon.process.pid)]
        return [*map(statistics.median, zip(*each)), sum(mebibytes(pid, "VmHWM") for pid in pids)]


def measure(bench):
    for kind in ("postgres", "sqlite"):
        few, many = costs(bench, kind, FEW), costs(bench, kind, MANY)
        for (name, unit), small, large in zip(FIGURES, few, many):
            yield Result(f"{MANY:,} accounts, into {kind}: {name}", large / small, "x with ten",
                         GOAL)
            yield Result("  which is", large, unit)
