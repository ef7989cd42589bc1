"""The estimates of `syncd doctor`, as ratios to real first loads of accounts of several shapes."""

import json
import os
import random

from fakes.stripe import DAY, seed_business
from harness import pipeline_config

from .support import TIME_LIMIT, Result

LIMITS = {"rate_limit": 50, "endpoint_rate_limit": 25}
LATENCY = 0.25


def grow(account, name, count, days, now):
    """Each quarter of the time has more rows than the one before."""
    for quarter, share in enumerate((0.03, 0.1, 0.27, 0.6)):
        start = now - (4 - quarter) * days * DAY // 4
        account.seed(name, int(count * share), start=start, end=start + days * DAY // 4 - 60)


def shop(stripe, dice, now):
    """A growing shop, with the default streams"""
    days = dice.randint(200, 1500)
    for name in "charge", "balance_transaction", "payment_intent":
        grow(stripe.account, name, dice.randint(1500, 4000), days, now)
    grow(stripe.account, "customer", dice.randint(150, 500), days, now)
    return None, {}


def billing(stripe, dice, now):
    """Long invoices, and inline prices"""
    account = stripe.account
    for invoice in account.seed("invoice", dice.randint(800, 2000)):
        if dice.random() < 0.12:
            account.seed("line_item", dice.randint(11, 16), parent=invoice)
    customer = account.add("customer")
    for _ in range(dice.randint(20, 80)):
        account.bill(customer, account.add_inline_price())
    return ["invoice", "line_item", "price", "product"], {}


def imported(stripe, dice, now):
    """An import within an hour, and slow years"""
    moved = now - dice.randint(100, 900) * DAY
    stripe.account.seed("balance_transaction", dice.randint(8000, 20000), start=moved,
                        end=moved + 3600)
    stripe.account.seed("balance_transaction", dice.randint(2000, 5000), start=moved)
    return ["balance_transaction"], {}


def monthly(stripe, dice, now):
    """Bursts on the first day of each month"""
    for month in range(1, dice.randint(12, 30)):
        start = now - month * 30 * DAY
        stripe.account.seed("balance_transaction", dice.randint(400, 900), start=start,
                            end=start + 4 * 3600)
    stripe.account.seed("balance_transaction", dice.randint(500, 3000), start=start)
    return ["balance_transaction"], {}


def platform(stripe, dice, now):
    """Connected accounts of uneven sizes"""
    for number in range(dice.randint(15, 40)):
        stripe.connect(f"acct_1Shop{number}").seed("charge", int(dice.lognormvariate(4.5, 1)))
    return ["charge", "refund", "payout"], {"connected_accounts": "all"}


def estimates(programs, config):
    run = programs.run(programs.syncd, "doctor", "--json", "--config",
                       programs.file("doctor.json", config), timeout=TIME_LIMIT)
    return {each["check"]: each.get("details") for each in json.loads(run.stdout)["findings"]}


def measure(bench):
    with bench.setting("sqlite") as setting:
        seed_business(setting.stripe.account, customers=300)
        found = estimates(setting.programs, pipeline_config(setting.stripe, setting.destination))
    yield Result("The account of idle-month: a first load and 30 days",
                 found["first_load"]["requests"] + found["following"]["monthly_requests"],
                 "requests")
    dice = random.Random(int(os.environ.get("SEED", 1)))
    for shape in shop, billing, imported, monthly, platform:
        with bench.setting("sqlite") as setting:
            stripe, programs = setting.stripe, setting.programs
            streams, source = shape(stripe, dice, stripe.clock.now())
            stripe.latency = LATENCY
            config = pipeline_config(stripe, setting.destination, streams, **LIMITS, **source)
            estimate = estimates(programs, config)["first_load"]
            spent = len(stripe.requests)
            usage = setting.sync(streams, {}, **LIMITS, **source)
            requests = len(stripe.requests) - spent
        yield Result(f"{shape.__doc__}: the doctor's own", spent, "requests")
        yield Result(f"  requests, against {requests}", estimate["requests"] / requests, "times",
                     at_most=2, at_least=0.5)
        yield Result(f"  time, against {usage.seconds:.0f} s", estimate["seconds"] / usage.seconds,
                     "times")
