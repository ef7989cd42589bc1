"""Processes that share only a destination keep to one request budget for their account."""

from harness.traffic import busiest

STREAMS = ["customer", "charge", "product"]
RATE = 20


def test_runs_into_one_destination_share_the_budget(stripe, account, sync, destination):
    for stream in STREAMS:
        account.seed(stream, 2500)
    runs = [sync.start_with({"id": f"only-{stream}", **sync.config([stream], rate_limit=RATE)})
            for stream in STREAMS]
    for run in runs:
        run.wait(0)
    destination.assert_exact(account, *STREAMS)

    # Apart, they would make three times the rate. The slack is for bursts, and late arrivals.
    assert busiest(stripe.requests, 3) <= 3 * RATE + 12
