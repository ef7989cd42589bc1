"""Ten times the work: time must grow no more than in proportion, and memory not at all."""

from fakes.stripe import DAY, Response
from harness.backlog import announce_copies

from .support import Result

# Linear and flat, with room for the noise between two runs.
TIME_GOAL, MEMORY_GOAL = 11, 1.2


def load_rows(setting, count):
    setting.stripe.account.synthesize("charge", count)
    return setting.sync(["charge"], {"charge": count})


def apply_events(setting, count):
    account = setting.stripe.account
    customer = account.add("customer")
    setting.sync(["customer"], {"customer": 1})
    event = account.update("customer", customer, {"name": "Model"})
    setting.stripe.clock.skip(DAY)
    announce_copies(account, "customer", event, count, seconds=DAY // 2)
    return setting.sync(["customer"], {"customer": 1 + count})


def load_children(setting, count):
    account = setting.stripe.account
    invoice = account.add("invoice")
    model = account.get("line_item", account.seed("line_item", 11, parent=invoice)[0])

    def serve_lines(request):
        if request.path.endswith("/lines"):
            start = int(request.query.get("starting_after", "il_-1")[3:]) + 1
            page = [{**model, "id": f"il_{number}"} for number in range(start, start + 100)]
            return Response.json({"data": page, "has_more": start + 100 < count})

    setting.stripe.before = serve_lines
    return setting.sync(["line_item"], {"line_item": count})


def load_accounts(setting, count):
    for number in range(count):
        setting.stripe.connect(f"acct_{number}").seed("customer", 2)
    return setting.sync(["customer"], {"customer": 2 * count}, connected_accounts="all")


WORK = [("rows", load_rows, 40_000), ("events", apply_events, 10_000),
        ("lines of one invoice", load_children, 20_000), ("connected accounts", load_accounts, 500)]


def measure(bench):
    for name, work, count in WORK:
        usages = []
        for size in (count, 10 * count):
            with bench.setting("postgres") as setting:
                usages.append(work(setting, size))
        small, large = usages
        title = f"{10 * count:,} {name}"
        yield Result(f"{title}: time", large.seconds / small.seconds, "x a tenth", TIME_GOAL)
        yield Result(f"{title}: own CPU", large.cpu_seconds / small.cpu_seconds, "x a tenth")
        yield Result(f"{title}: peak memory", large.peak_mib / small.peak_mib, "x a tenth",
                     MEMORY_GOAL)
        yield Result("  which is", large.peak_mib, "MiB")
        yield Result(f"{title}: the fake's CPU", large.fake_cpu_seconds / large.seconds, "cores")
