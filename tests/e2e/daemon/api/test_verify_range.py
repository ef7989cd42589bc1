"""A verify of a range of time is clean only if every row of that range is right."""

import json

import pytest

from fakes.stripe import DAY, seed_business
from harness import eventually
from harness.marks import on_sqlite

KINDS = ("missing", "different", "extra")


class Month:
    """The range from 90 to 60 days ago, and `syncd verify` of it."""

    def __init__(self, stripe, sync):
        self._sync = sync
        self.start, self.end = (stripe.clock.now() - days * DAY for days in (90, 60))
        self.flags = ["--from", str(self.start), "--to", str(self.end)]

    def verify(self, streams, *flags, expect=0, **source):
        config = self._sync.config(streams, events_overlap=1, **source)
        done = self._sync.start_with(config, *(flags or self.flags), command="verify").wait(expect)
        return done.eof["run_progress"]["source"]["job"]["streams"]


@pytest.fixture
def month(stripe, sync):
    return Month(stripe, sync)


def damage(account, destination, stream, ids, change, parent=None):
    """Makes the three rows missing, different and extra, without an event."""
    destination.query(f"DELETE FROM @{stream} WHERE id = ?", ids[0])
    account.update(stream, ids[1], change, parent=parent, event=None)
    account.delete(stream, ids[2], parent=parent, event=None)


def samples(stream):
    return [stream["samples"][kind] for kind in KINDS]


def test_only_the_range_is_read_and_all_of_it(stripe, account, sync, destination, month):
    before = [account.add("customer", at=month.start - 1) for _ in range(3)]
    within = [account.add("customer", at=at) for at in (month.start, month.start, month.end - 1)]
    after = [account.add("customer", at=month.end) for _ in range(3)]
    first = account.add("customer", at=month.start)
    sync(["customer"])
    for ids in before, after:
        damage(account, destination, "customer", ids, {"name": "drifted"})
    assert month.verify(["customer"])["customer"]["checked"] == 4
    assert not any(stripe.requests_to(f"/v1/customers/{each}") for each in before + after)

    damage(account, destination, "customer", within, {"name": "drifted"})
    account.delete("customer", first, event=None)
    missing, different, extra = samples(month.verify(["customer"], expect=1)["customer"])
    assert (missing, different, set(extra)) == ([within[0]], [within[1]], {within[2], first})
    month.verify(["customer"], *month.flags, "--repair")
    month.verify(["customer"])
    assert destination.row("customer", before[0]) is None


@on_sqlite
def test_children_are_found_whatever_the_age_of_their_parent(account, sync, destination, month):
    streams = ["subscription", "subscription_item", "invoice", "line_item"]
    old = account.add("subscription", at=month.start - DAY)
    items = account.seed("subscription_item", 4, parent=old, start=month.start, end=month.end - 1)
    invoices = [account.add("invoice", at=at) for at in (month.start, month.end)]
    lines = [account.seed("line_item", 4, parent=invoice) for invoice in invoices]
    sync(streams)
    damage(account, destination, "subscription_item", items, {"quantity": 77}, old)
    for invoice, ids in zip(invoices, lines):
        damage(account, destination, "line_item", ids, {"quantity": 77}, invoice)
    found = month.verify(streams, expect=1)
    assert samples(found["subscription_item"]) == [[each] for each in items[:3]]
    assert "in full" in found["subscription_item"]["message"]
    assert samples(found["line_item"]) == [[each] for each in lines[0][:3]]


@on_sqlite
def test_a_list_with_no_time_is_compared_in_full(account, sync, destination, month):
    ids = account.seed("payment_link", 3, start=month.start, end=month.end - 1)
    sync(["payment_link"])
    damage(account, destination, "payment_link", ids, {"url": "drifted"})
    assert samples(month.verify(["payment_link"], expect=1)["payment_link"]) == [
        [each] for each in ids]


@on_sqlite
@pytest.mark.parametrize("name, settings, cause", [
    ("coupon", lambda month: {"time_range": {"gte": month.start + 1}}, "nothing from before"),
    ("coupon", lambda month: {"time_range": {"lt": month.end - 1}}, "created before"),
    ("coupon", lambda month: {"backfill_limit": 2}, "nothing from before"),
    ("coupon", lambda month: {"skip_backfill": True}, "nothing from before"),
    ("event", lambda month: {}, "Stripe lists nothing"),
    ("balance", lambda month: {}, "past days"),
])
def test_a_stream_that_cannot_cover_the_range_fails_it(account, month, name, settings, cause):
    account.seed("coupon", 5, start=month.start + 1, end=month.end - 2)
    streams = [{"name": name, **settings(month)}, {"name": "product"}]
    month.verify(streams, "--repair")
    found = month.verify(streams, expect=1)
    assert found[name]["status"] != "completed" and cause in found[name]["message"]
    assert found["product"]["status"] == "completed"
    month.verify(streams, "--repair")


@on_sqlite
def test_a_month_of_a_business_with_the_default_streams(account, sync, month):
    seed_business(account, 12)
    sync()
    within = [each["id"] for each in account.truth("charge")
              if month.start <= each["created"] < month.end]
    assert month.verify(None)["charge"]["checked"] == len(within) > 0


@on_sqlite
def test_connected_accounts_are_verified_in_the_range(stripe, month):
    connected = stripe.connect("acct_connected")
    inside, outside = (connected.add("coupon", at=at) for at in (month.start, month.end))
    month.verify(["coupon"], connected_accounts="all")
    for each in inside, outside:
        connected.delete("coupon", each, event=None)
    found = month.verify(["coupon"], expect=1, connected_accounts="all")
    assert samples(found["coupon"]) == [[], [], [inside]]


@on_sqlite
def test_bad_ranges_are_refused(sync):
    for flags in ["--from", "soon"], ["--from", "2026-02-01", "--to", "2026-01-01"]:
        sync.start_with(sync.config(["coupon"]), *flags, command="verify").wait(2)


@pytest.mark.parametrize("destination", ["sqlite", "sheets"], indirect=True)
def test_the_daemon_verifies_a_range(account, daemon, pipeline, destination, month):
    inside, outside = (account.add("coupon", at=at) for at in (month.start, month.end))
    daemon.create("books", pipeline(destination, ["coupon"], events_overlap=1))
    daemon.reaches("books", "ready")
    account.delete("coupon", outside, event=None)
    assert "in the range" in daemon.ctl("pipeline", "verify", "books", *month.flags).stdout
    account.delete("coupon", inside, event=None)
    job = json.loads(
        daemon.ctl("pipeline", "verify", "books", *month.flags, "-o", "json", expect=1).stdout)
    assert samples(job["streams"]["coupon"]) == [[], [], [inside]]
    assert set(job["request"]["time_range"]) == {"gte", "lt"}


@on_sqlite
@pytest.mark.parametrize("name, holder", [
    ("balance", "platform"), ("coupon", "platform"), ("payment_link", "platform"),
    ("coupon", "connected"),
])
def test_a_range_that_is_not_covered_fails_only_the_verify(stripe, account, daemon, pipeline,
                                                           destination, month, name, holder):
    source = {"connected_accounts": "all"} if holder == "connected" else {}
    owner = stripe.connect("acct_connected") if source else account
    for kind in "coupon", "payment_link":
        owner.seed(kind, 5, start=month.start + 1, end=month.end - 2)
    streams = [{"name": name, "backfill_limit": 2}, {"name": "product"}]
    daemon.create("books", pipeline(destination, streams, events_overlap=1, poll_interval=3600,
                                    **source))
    daemon.reaches("books", "ready")
    assert name in daemon.ctl("pipeline", "verify", "books", *month.flags, expect=1).stderr
    eventually(lambda: not daemon.get("/jobs?state=running")["data"], "the end of the run")
    status = daemon.get("/pipelines/books/status")
    assert (status["status"], status["streams"][name]["status"]) == ("ready", "completed")
    assert "error" not in [each["to"] for each in daemon.get("/pipelines/books/history")["data"]]


@on_sqlite
def test_a_range_may_begin_before_1970(account, month):
    account.seed("coupon", 2, start=month.start, end=month.end - 1)
    found = month.verify(["coupon"], "--from", "1900-01-01", "--to", str(month.end))
    assert found["coupon"]["checked"] == 2
