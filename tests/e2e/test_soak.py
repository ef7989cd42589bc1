"""A few seconds of the soak, and its verdict on growth. `./dev soak` takes half an hour."""

import os

import pytest

from soak import faults, levels
from soak.storm import Storm


@pytest.mark.parametrize("daemons", [1, 3])
def test_a_short_storm_ends_exact(programs, daemons):
    storm = Storm(12, int(os.environ.get("SEED", 1)), daemons)
    # A request that hangs holds its run for longer than a test may take.
    storm.play(programs, barred=[faults.stripe_hangs])
    assert storm.counts["comparisons"]


def test_a_leak_is_growth_but_warming_up_and_bursts_are_not():
    samples = [dict.fromkeys(levels.SLACK, 0) | {
        "daemon KiB": 5000 + 2 * second,
        "daemon descriptors": 18 + second // 100,
        "store KiB": min(1200, 3 * second),
        "worker KiB": 30000 if second > 1200 else 4000,
    } for second in range(1350)]
    assert levels.growing(samples) == ["daemon KiB", "daemon descriptors"]
