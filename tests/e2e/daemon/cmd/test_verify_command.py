"""`syncd verify`: a comparison with no daemon, whose exit status is a claim about the rows."""

from contextlib import closing

import pytest

from harness.marks import on_postgres, on_sqlite
from harness.terminal import Terminal

QUICK = {"events_overlap": 1}


@pytest.fixture
def verify(sync):
    def run(streams, *flags, expect=0):
        config = sync.config(streams, **QUICK)
        return sync.start_with(config, *flags, command="verify").wait(expect)

    return run


def findings(done, stream):
    return done.eof["run_progress"]["source"]["job"]["streams"][stream]


def test_differences_fail_it_until_they_are_repaired(account, sync, verify, destination):
    customers = account.seed("customer", 450)
    sync(["customer"])
    assert findings(verify(["customer"]), "customer")["checked"] == 450
    destination.query("DELETE FROM @customer WHERE id = ?", customers[0])
    account.update("customer", customers[1], {"name": "drifted"}, event=None)
    done = verify(["customer"], expect=1)
    assert done.eof["error"]["code"] == "differences" and "2 rows differ" in done.stderr
    assert destination.row("customer", customers[0]) is None
    assert findings(verify(["customer"], "--repair"), "customer")["remaining"] == 0
    destination.assert_exact(account, "customer")


@on_postgres
def test_a_repair_mends_a_row_with_a_stamp_in_the_future(account, sync, verify, destination):
    customers = account.seed("customer", 3)
    sync(["customer"])
    destination.query("""UPDATE @customer SET _raw_data = _raw_data || '{"name": "wrong"}',
                         _updated_at = '2100-01-01' WHERE id = ?""", customers[0])
    verify(["customer"], expect=1)
    verify(["customer"], "--repair")
    destination.assert_exact(account, "customer")


@on_sqlite
def test_a_stream_that_cannot_be_read_fails_it(stripe, account, sync, verify):
    account.seed("charge", 3)
    sync()
    verify(None)
    stripe.withdraw("charge")
    assert '"charge"' in verify(None, expect=1).stderr


@on_sqlite
def test_a_comparison_that_is_cut_short_fails_it(account, sync, verify):
    account.seed("customer", 450)
    sync(["customer"])
    assert verify(["customer"], "--state-limit", "1", expect=1).eof["error"]["code"] == \
        "not_compared"


@on_sqlite
def test_a_terminal_is_told_what_differs(account, programs, sync, destination):
    customers = account.seed("customer", 3)
    sync(["customer"])
    destination.query("DELETE FROM @customer WHERE id = ?", customers[0])
    path = programs.file("verify.json", sync.config(["customer"], **QUICK))
    with closing(Terminal(programs, programs.syncd, "verify", "--config", path)) as terminal:
        terminal.read_until(f"customer: 1 missing, such as {customers[0]}")
        terminal.read_until("objects compared: 3; differences left: 1")
