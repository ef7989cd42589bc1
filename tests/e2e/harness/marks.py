"""Marks that change what a test's fixtures give it."""

import pytest

# For a test that is about something which the ordinary account hides: see FakeStripe.make_ideal.
ideal_account = pytest.mark.ideal_account

# These run a test of `destination` or `sync` on one kind, where the kind does not matter.
on_postgres = pytest.mark.parametrize("destination", ["postgres"], indirect=True)
on_sqlite = pytest.mark.parametrize("destination", ["sqlite"], indirect=True)
