"""Whose key it is, and what it may read: a wrong key costs no row, and `check` says so first."""

import pytest

from fakes.stripe import API_KEY, CONNECT, DAY, EVENTS, OWN_ACCOUNT, TEST_KEY
from harness.marks import on_sqlite


def check(sync, streams, expect, **source):
    return sync.start_with(sync.config(streams, **source), command="check").wait(expect)


def test_the_test_twins_key_is_refused(stripe, account, sync, destination):
    account.seed("customer", 5)
    stripe.twin.seed("customer", 2)
    sync(["customer"])
    stripe.clock.skip(8 * DAY)
    done = sync(["customer"], api_key=TEST_KEY, expect=1)
    assert done.eof["error"]["code"] == "mode_mismatch"
    assert "test" in done.stderr and "live" in done.stderr
    destination.assert_exact(account, "customer")


@pytest.mark.parametrize("first_key, status", [(API_KEY, 1), (TEST_KEY, 0)])
def test_a_test_key_must_find_the_rows_of_a_copy_with_no_mode(stripe, sync, destination, first_key,
                                                              status):
    streams = [{"name": "customer", "fields": ["name"]}]
    stripe.keys[first_key].account.seed("customer", 3)
    sync(streams, api_key=first_key)
    destination.query("DROP TABLE @_copies")  # as 0.1.0 left it
    stripe.clock.skip(8 * DAY)
    sync(streams, api_key=TEST_KEY, expect=status)
    assert destination.count("customer") == 3


@pytest.mark.parametrize("names_account", [True, False])
def test_a_key_that_may_not_read_its_account_must_be_proved(stripe, account, sync, destination,
                                                            names_account):
    account.seed("customer", 5)
    other = stripe.new_account("acct_other")
    other.seed("customer", 2)
    for key, owner in (("rk_live_other", other), ("rk_live_next", account)):
        stripe.keys[stripe.add_key(key, account=owner)].names_account = names_account
        stripe.withdraw(OWN_ACCOUNT, key=key)
    sync(["customer"])
    stripe.clock.skip(8 * DAY)
    done = sync(["customer"], api_key="rk_live_other", account_id=account.id, expect=1)
    assert done.eof["error"]["code"] == "wrong_account"
    destination.assert_exact(account, "customer")
    sync(["customer"], api_key="rk_live_next", account_id=account.id)
    destination.assert_exact(account, "customer")


@pytest.mark.parametrize("destination", ["postgres", "sqlite", "sheets"], indirect=True)
@pytest.mark.parametrize("held, wanted", [("line_item", "line_item"), ("customer", "product")])
def test_a_key_is_proved_by_children_and_by_other_streams(stripe, account, sync, destination, held,
                                                          wanted):
    other = stripe.new_account("acct_other")
    for key, owner in (("rk_live_other", other), ("rk_live_next", account)):
        stripe.keys[stripe.add_key(key, account=owner)].names_account = False
        owner.add("line_item", parent=owner.add("invoice"))
        owner.add("customer")
        owner.add("product")
    sync([held])
    stripe.clock.skip(8 * DAY)
    done = sync([wanted], api_key="rk_live_other", account_id=account.id, expect=1)
    assert done.eof["error"]["code"] == "wrong_account"
    sync([wanted], api_key="rk_live_next", account_id=account.id)
    destination.assert_exact(account, held, wanted)


@on_sqlite
def test_a_key_need_not_read_another_pipelines_streams(stripe, account, sync):
    account.add("customer")
    sync(["customer"])
    stripe.keys[stripe.add_key("rk_live_shop", readable=["product", EVENTS])].names_account = False
    sync(["product"], api_key="rk_live_shop", account_id=account.id)


@on_sqlite
def test_check_tries_named_and_loaded_streams(stripe, account, sync):
    account.seed("charge", 2)
    stripe.withdraw("charge")
    assert '"charge"' in check(sync, ["customer", "charge"], 1).stderr
    check(sync, None, 0)
    stripe.grant("charge")
    sync()
    stripe.withdraw("charge")
    assert '"charge"' in check(sync, None, 1).stderr


@on_sqlite
@pytest.mark.parametrize("for_connected", [False, True])
def test_check_tries_a_named_child_stream(stripe, account, sync, for_connected):
    child = "customer_balance_transaction"
    stripe.connect("acct_seller").add("customer")
    with stripe.refuse_parent(account.add("customer")):
        check(sync, [child], 0, connected_accounts="all")
    stripe.withdraw(child, for_connected=for_connected)
    assert child in check(sync, [child], 1, connected_accounts="all").stderr


@on_sqlite
def test_check_refuses_a_key_that_reads_nothing(stripe, sync):
    stripe.add_key("rk_live_blind", readable=[OWN_ACCOUNT])
    assert check(sync, None, 1, api_key="rk_live_blind").eof["error"]["code"] == "nothing_readable"


@on_sqlite
def test_check_tries_a_connected_account_and_events(stripe, sync):
    stripe.connect("acct_seller")
    stripe.withdraw(EVENTS)
    assert "Events" in check(sync, ["charge"], 0, connected_accounts="all").stdout
    stripe.withdraw(CONNECT)
    assert "acct_seller" in check(sync, ["charge"], 1, connected_accounts="all").stderr
