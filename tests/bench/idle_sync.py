"""The requests of a `syncd sync` that finds nothing, while many rows are pending."""

from fakes.stripe import DAY

from .support import Result

PENDING = 8000
FEWEST = 3  # the key's account, the events, and the newest page of a stream that has no events


def measure(bench):
    with bench.setting("sqlite") as setting:
        stripe, now = setting.stripe, setting.stripe.clock.now()
        stripe.account.seed("balance_transaction", PENDING,
                            {"status": "pending", "available_on": now + 2 * DAY},
                            start=now - 5 * DAY, end=now - 3600)
        for name, seconds in (None, 0), ("a quarter of an hour", 900), ("a day", DAY):
            stripe.clock.skip(seconds)
            stripe.requests.clear()
            setting.sync(["balance_transaction"], {"balance_transaction": PENDING})
            if name:
                yield Result(f"{name} later", len(stripe.requests), "requests", FEWEST)
