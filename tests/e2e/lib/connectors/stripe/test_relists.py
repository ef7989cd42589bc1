"""Re-lists, sweeps and verifies compare what Stripe lists with the rows, and write what differs."""

import json
import threading

import pytest

from fakes.stripe import DAY, Refusal
from harness import eventually
from harness.marks import on_postgres, on_sqlite

everywhere = pytest.mark.parametrize("destination", ["postgres", "sqlite", "sheets"], indirect=True)
WEEK = 8 * DAY  # and a little, so that a re-list is due
BILLING = ["invoice", "line_item"]


def stamps(destination, *streams):
    return {row["id"]: row["_updated_at"] for name in streams for row in destination.rows(name)}


def written(destination, before, *streams):
    return {key for key, stamp in stamps(destination, *streams).items() if before.get(key) != stamp}


def retrieved(stripe, path):
    return [each.path.rsplit("/", 1)[1] for each in stripe.requests
            if each.path.startswith(path + "/")]


def mended(done, stream):
    return done.eof["run_progress"]["streams"][stream]["mended"]


@everywhere
def test_a_relist_writes_only_what_differs(stripe, account, sync, destination):
    customers = account.seed("customer", 230)
    sync(["customer"])
    before = stamps(destination, "customer")
    account.update("customer", customers[5], {"name": "quietly"}, event=None)
    account.delete("customer", customers[150], event=None)
    added = account.add("customer", at=account.clock.now() - 30 * DAY)
    account.clock.skip(WEEK)
    stripe.requests.clear()
    done = sync(["customer"])
    destination.assert_exact(account, "customer")
    assert written(destination, before, "customer") == {customers[5], added}
    assert retrieved(stripe, "/v1/customers") == [customers[150]]
    assert mended(done, "customer") == 3 and "mended 3 rows" in done.stdout + done.stderr
    assert mended(sync(["customer"]), "customer") == 3
    account.clock.skip(WEEK)
    done = sync(["customer"])
    assert done.eof["run_progress"]["derived"]["total_record_count"] == 0
    assert mended(done, "customer") == 0


@everywhere
def test_children_are_compared_too(account, sync, destination):
    invoices = account.seed("invoice", 3)
    lines = [account.seed("line_item", count, parent=invoice)
             for invoice, count in zip(invoices, (3, 130, 2))]
    sync(BILLING)
    before = stamps(destination, "line_item")
    account.delete("line_item", lines[0][0], parent=invoices[0], event=None)
    account.delete("line_item", lines[1][60], parent=invoices[1], event=None)
    account.update("line_item", lines[1][70], {"amount": 7}, parent=invoices[1], event=None)
    account.delete("invoice", invoices[2], event=None)
    account.clock.skip(WEEK)
    sync(BILLING)
    destination.assert_exact(account, *BILLING)
    assert written(destination, before, "line_item") == {lines[1][70]}


def test_walks_that_find_nothing_leave_every_table_alone(account, sync, destination):
    """Prices take two passes, value lists have no events, and these rows lack `created`."""
    streams = [{"name": "customer", "fields": ["name"]}, "price", "radar_value_list", *BILLING]
    account.seed("customer", 120)
    account.seed("price", 3, {"active": False})
    account.seed("price", 3, {"active": True})
    account.seed("radar_value_list", 3)
    account.seed("line_item", 12, parent=account.add("invoice"))
    sync(streams)
    sets = destination.query("SELECT * FROM @_child_sets")
    for command, pause in (("sync", 60), ("sync", WEEK), ("verify", 60)):
        account.clock.skip(pause)
        done = sync.start_with(sync.config(streams), command=command).wait(0)
        assert done.eof["run_progress"]["derived"]["total_record_count"] == 0
        assert destination.count("_listed") == 0
    assert destination.query("SELECT * FROM @_child_sets") == sets


@on_sqlite
def test_a_view_is_compared_too(account, sync, destination):
    streams, coupon = ["customer", "discount"], account.add("coupon")
    customers = account.seed("customer", 2)
    kept, gone = (account.add_discount("customer", each, coupon) for each in customers)
    sync(streams)
    before = stamps(destination, "discount")
    account.clock.skip(5)
    account.remove_discount("customer", customers[1], gone)
    account.clock.skip(40 * DAY)  # its event has expired
    sync(streams)
    assert stamps(destination, "discount") == {kept: before[kept]}


@on_sqlite
def test_a_hidden_row_that_stripe_still_has_stays(stripe, account, sync, destination):
    sync(["customer"])
    hidden = account.create("customer", {"test_clock": account.add("test_helpers_test_clock")})
    gone = account.create("customer")
    account.clock.skip(5)
    sync(["customer"])
    account.delete("customer", gone, event=None)
    account.clock.skip(WEEK)
    stripe.requests.clear()
    sync(["customer"])
    assert [row["id"] for row in destination.rows("customer")] == [hidden]
    assert sorted(retrieved(stripe, "/v1/customers")) == sorted([gone, hidden])


@on_sqlite
def test_a_clean_verify_leaves_no_mark_even_for_a_while(account, sync, destination):
    account.seed("customer", 120)
    sync(["customer"])
    destination.query("CREATE TRIGGER no_marks BEFORE INSERT ON _marks "
                      "BEGIN SELECT raise(ABORT, 'a mark'); END")
    done = sync.start_with(sync.config(["customer"]), command="verify").wait(0)
    assert done.eof["run_progress"]["source"]["job"]["streams"]["customer"]["checked"] == 120


def test_a_relist_resumes_at_any_checkpoint(stripe, account, sync, destination):
    invoices = account.seed("invoice", 120)
    lines = account.seed("line_item", 210, parent=invoices[0])
    sync(BILLING)
    before = stamps(destination, *BILLING)
    account.delete("invoice", invoices[50], event=None)
    account.delete("line_item", lines[100], parent=invoices[0], event=None)
    account.clock.skip(WEEK)
    stripe.requests.clear()
    runs = next(n for n in range(1, 40) if not sync(BILLING, "--state-limit", "1").eof["has_more"])
    destination.assert_exact(account, *BILLING)
    assert runs > 5 and not written(destination, before, *BILLING)
    assert set(retrieved(stripe, "/v1/invoices")) == {invoices[50], "lines"}


@on_sqlite
def test_a_list_refused_half_way_loses_no_confirmed_child(stripe, account, sync, destination):
    def refuse_later_pages(request):
        if request.path.endswith("/lines") and "starting_after" in request.query:
            raise Refusal(403, "No permission.")

    invoice = account.add("invoice")
    lines = account.seed("line_item", 130, parent=invoice)
    sync(BILLING)
    account.delete("line_item", lines[110], parent=invoice, event=None)
    account.clock.skip(WEEK)
    stripe.before, usual = refuse_later_pages, stripe.before
    sync(BILLING, expect=1)
    assert destination.count("line_item") == 130
    stripe.before = usual
    sync(BILLING)
    destination.assert_exact(account, *BILLING)


@on_sqlite
def test_a_change_that_is_owed_cannot_undo_a_relist(account, sync, destination):
    customer = account.add("customer", {"name": "first"})
    sync(["customer"])
    destination.query("CREATE TRIGGER picky BEFORE UPDATE ON customer WHEN "
                      "new._raw_data ->> 'name' = 'second' BEGIN SELECT raise(ABORT, 'no'); END")
    account.clock.skip(5)
    account.update("customer", customer, {"name": "second"})
    sync(["customer"], expect=1)
    account.clock.skip(600)
    sync(["customer"], expect=1)
    account.update("customer", customer, {"name": "first"}, event=None)
    account.clock.skip(WEEK)
    sync(["customer"])
    destination.query("DROP TRIGGER picky")
    sync(["customer"])
    destination.assert_exact(account, "customer")


@on_sqlite
def test_a_slow_answer_cannot_undo_a_resync(stripe, account, daemon, pipeline, destination):
    def hold(request, response):
        if b'"second"' in response.body and request.path.startswith("/v1/customers"):
            is_held.set()
            may_go.wait(30)
        elif is_held.is_set() and request.path == "/v1/customers":
            threading.Timer(0.5, may_go.set).start()

    customer = account.add("customer", {"name": "first"})
    is_held, may_go = threading.Event(), threading.Event()
    config = pipeline(destination, ["customer"], poll_interval=0.2, reconcile_interval=3600)
    daemon.create("books", config)
    daemon.reaches("books", "ready")
    stripe.after = hold
    account.clock.skip(5)
    account.update("customer", customer, {"name": "second"})
    assert is_held.wait(30)
    account.update("customer", customer, {"name": "first"}, event=None)
    daemon.ctl("pipeline", "resync", "books")
    assert may_go.wait(30)
    destination.becomes_exact(account, "customer")


@on_sqlite
def test_changes_on_their_way_are_not_counted_as_mended(stripe, account, sync, destination):
    def change_meanwhile(request):
        if request.path == "/v1/customers" and not changed:
            changed.append(account.update("customer", customers[0], {"name": "during"}))
            account.create("customer")

    customers, changed = account.seed("customer", 150), []
    sync(["customer"])
    account.clock.skip(DAY)
    for each in customers[100:110]:
        account.update("customer", each, {"name": "before"})
    account.update("customer", customers[1], {"name": "quietly"}, event=None)
    account.clock.skip(WEEK)
    stripe.before = change_meanwhile
    assert mended(sync(["customer"]), "customer") == 1
    destination.assert_exact(account, "customer")


@on_sqlite
def test_mended_rows_show_in_a_healthy_status(account, machine, new_daemon, pipeline, destination):
    customers = account.seed("customer", 3)
    daemon = new_daemon("syncd", "--lease", "1d").start(machine.env)
    daemon.create("books", pipeline(destination, ["customer"], poll_interval=0.3,
                                    reconcile_interval=3600))
    daemon.reaches("books", "ready")
    destination.query("DELETE FROM @customer WHERE id = ?", customers[1])
    machine.skip(7200)
    path = "/pipelines/books/status"
    eventually(lambda: daemon.get(path)["streams"]["customer"]["mended"] == 1)
    status = daemon.get(path)
    assert (status["status"], status["drift"], status.get("warning")) == ("ready", None, None)


@on_postgres
def test_a_caller_that_keeps_the_state_gets_every_record(account, sync, destination):
    account.seed("customer", 3)
    config = sync.config(["customer"])
    read = sync.start_with(config, "--no-state").wait(0)
    before = stamps(destination, "customer")
    account.clock.skip(WEEK)
    sync.start_with({**config, "sync_state": read.eof["ending_state"]}).wait(0)
    assert len(written(destination, before, "customer")) == 3


@on_sqlite
def test_a_verify_that_an_earlier_release_began_finishes(account, daemon, stripe, pipeline,
                                                         destination):
    """That release marked each row that matched, and its walks have no `number`."""
    def stop_half_way(request):
        if request.path == "/v1/customers" and "starting_after" in request.query:
            is_half_way.set()
            may_go.wait(30)

    customers = account.seed("customer", 150)
    is_half_way, may_go = threading.Event(), threading.Event()
    daemon.create("books", pipeline(destination, ["customer"], events_overlap=1,
                                    max_segments_per_stream=1))
    daemon.reaches("books", "ready")
    account.delete("customer", customers[-1], event=None)
    stripe.before = stop_half_way
    job = daemon.api("POST", "/pipelines/books/verify?wait=false").json
    assert is_half_way.wait(30)
    eventually(lambda: destination.count("_listed") > 0)
    daemon.kill()
    may_go.set()
    destination.query("INSERT INTO _marks SELECT pipeline_id, source_account_id, stream, "
                      "account_id, value, 'same', 1 FROM _listed, json_each(ids)")
    destination.query("DELETE FROM _listed")
    destination.query("UPDATE _checkpoints SET state = json_remove(state, '$.round.number') "
                      "WHERE key = 'customer.job'")
    stripe.requests.clear()
    daemon.start()
    found = eventually(lambda: daemon.get(f"/jobs/{job['id']}")["streams"] or False)["customer"]
    assert (found["checked"], found["extra"]) == (149, 1)
    assert retrieved(stripe, "/v1/customers") == [customers[-1]]


@on_sqlite
def test_a_relist_that_an_earlier_release_began_finishes(stripe, account, sync, destination):
    """That release wrote each row that it listed, and its walks have no `number`."""
    customers = account.seed("customer", 250)
    sync(["customer"])
    account.delete("customer", customers[0], event=None)
    account.clock.skip(WEEK)
    while not destination.count("_listed"):
        sync(["customer"], "--state-limit", "1")
    state = json.loads(destination.value("SELECT state FROM _checkpoints WHERE key = 'customer'"))
    del state["round"]["number"]
    destination.query("UPDATE _checkpoints SET state = ? WHERE key = 'customer'", json.dumps(state))
    destination.query("UPDATE customer SET _updated_at = datetime(?, 'unixepoch') WHERE id IN "
                      "(SELECT value FROM _listed, json_each(ids))", state["round"]["stamp"])
    destination.query("DELETE FROM _listed")
    stripe.requests.clear()
    sync(["customer"])
    destination.assert_exact(account, "customer")
    assert retrieved(stripe, "/v1/customers") == [customers[0]]
