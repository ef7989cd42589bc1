"""The reads of an idle pipeline with default settings, in 30 days of Stripe's clock."""

from fakes.stripe import DAY, seed_business
from harness import pipeline_config
from harness.idle import run_on_schedule

from .support import Result

ALLOWANCE = 10_000  # what Stripe allots a small account


def measure(bench):
    with bench.setting("sqlite") as setting:
        stripe = setting.stripe
        seed_business(stripe.account, customers=300)
        config = pipeline_config(stripe, setting.destination)
        report = run_on_schedule(setting.programs, stripe, config, 30 * DAY)
    yield Result("reads, with the first load", len(stripe.requests), "requests", ALLOWANCE)
    yield Result("reads that its status projects", report["reads"]["projected"], "requests")
