"""`./dev supabase` and `./dev rds` install this folder's package.json in build/serverless."""

import os
from contextlib import closing

import pytest

from fakes.stripe import FakeStripe
from harness import ROOT, Programs


@pytest.fixture(scope="session")
def tools():
    return ROOT / "build/serverless/node_modules"


@pytest.fixture
def programs(tmp_path):
    with closing(Programs(ROOT / os.environ.get("SYNCD_BUILD", "build"), tmp_path)) as programs:
        yield programs


@pytest.fixture
def stripe():
    with FakeStripe() as stripe:
        yield stripe
    assert not stripe.crashes, stripe.crashes[0]
