"""The Google Sheets destination: what ends up in the cells, whatever people and networks do."""

import json
import os
import random
import signal
import threading

import pytest

from fakes.sheets import CELL_LIMIT, ApiError, Sheet
from harness import TIMEOUT, eventually

pytestmark = pytest.mark.parametrize("destination", ["sheets"], indirect=True)
FAMILY = ["customer", "subscription", "subscription_item"]


def is_write(request):
    return request.path.endswith(":batchUpdate")


def writes(sheets):
    return [request for request in sheets.google.requests if is_write(request)]


def cells_of(sheets, object_id):
    [row] = [row for row in sheets.cells("customer") if row["id"] == object_id]
    return row


def sort(sheets, stream):
    tab = sheets.book.find(stream)
    tab.rows[1:] = reversed([row for row in tab.rows[1:] if row])


def test_rows_are_loaded_changed_and_deleted_in_a_sorted_tab(account, sync, sheets):
    customers, subscription = account.seed("customer", 250), account.add("subscription")
    items = account.seed("subscription_item", 4, parent=subscription)
    account.update("customer", customers[7], {"description": "soon gone"})
    sync(FAMILY)
    sheets.assert_exact(account, *FAMILY)

    sort(sheets, "customer")
    account.update("customer", customers[7], {"description": None, "brand_new": {"a": [1]}})
    for gone in (customers[0], *customers[100:103], customers[-1]):
        account.delete("customer", gone)
    account.delete("subscription_item", items[1], parent=subscription)
    account.create("customer")
    sync(FAMILY)
    sheets.assert_exact(account, *FAMILY)
    changed = cells_of(sheets, customers[7])
    assert changed["brand_new"] == '{"a":[1]}' and "description" not in changed


def test_any_order_of_writes_ends_as_it_does_in_sqlite(daemon, pipeline, destination, sheets,
                                                       sqlite):
    chance = random.Random(int(os.environ.get("SEED", 1)))
    sheets.google.quota = 1000

    def message(now):
        account, child = chance.choice(["acct_1FakeMain", "acct_2"]), chance.randrange(12)
        about = {"stream": "line_item", "parent_id": f"in_{child % 3}"}
        stamp = now + chance.randrange(8)
        if chance.random() < 0.1:
            return {"type": "child_set", **about, "account_id": account, "stamp": stamp}
        data = {"id": f"il_{child}", "_account_id": account, "_updated_at": stamp,
                f"field_{chance.randrange(5)}": chance.randrange(1000)}
        return {"type": "record", **about, "data": data, "recordDeleted": chance.random() < 0.25}

    def rows(copy):
        return sorted(copy.rows("line_item"), key=lambda row: (row["_account_id"], row["id"]))

    for turn in range(12):
        messages = [message(1_700_000_000 + 2 * turn) for _ in range(30)]
        for copy in sheets, sqlite:
            config = {**pipeline(copy, ["line_item"]), "destination": copy.config(batch_size=6)}
            daemon.api("POST", "/pipeline_write", {"pipeline": config, "stdin": messages})
        assert rows(sheets) == rows(sqlite) != []
        sort(sheets, "line_item")


def test_a_state_larger_than_a_cell_is_kept(stripe, account, sync, sheets):
    account.add("customer", {f"{number}{'é' * 100}": number for number in range(200)})
    sync(["customer"])
    assert sheets.book.find("_syncd").row_count > 2
    stripe.requests.clear()
    sheets.google.requests.clear()
    stripe.clock.skip(10)
    sync(["customer"])
    assert "/v1/customers" not in {request.path for request in stripe.requests}
    # Those of the start. At a poll every five seconds, each further one is a fifth of the quota.
    assert [request.method for request in sheets.google.requests].count("GET") == 3
    sheets.assert_exact(account, "customer")


def test_values_stay_what_they_are(account, sync, sheets):
    texts = ['=IMPORTXML("x")', "+1", "-2", "@a", "007", "'quoted", 'a "b",\r\n\tc\\', "1/2", "é😀"]
    ids = [account.add("customer", {"name": text}) for text in texts]
    numbers = account.add("customer", {"balance": 2**63 - 1, "next_invoice_sequence": 10**15 - 1,
                                       "rate": -0.125, "delinquent": True, "name": "a\0\ud800"})
    long = account.add("customer", {"description": "😀x" * 20_000, "name": "n" * 50_000})
    assert sync(["customer"]).stdout.count(f'\\"description\\" of {long} is cut') == 1
    assert [cells_of(sheets, each)["name"] for each in ids] == texts
    assert cells_of(sheets, numbers).items() >= {
        "balance": str(2**63 - 1), "next_invoice_sequence": 10**15 - 1, "rate": -0.125,
        "delinquent": "true", "name": "a\ufffd\ufffd"}.items()
    assert cells_of(sheets, long)["name"] == "n" * 50_000
    assert cells_of(sheets, long)["description"] == (
        "😀x" * 16_633 + "[cut by syncd: 60000 characters in all]")


def test_a_load_stops_at_googles_cell_limit_and_goes_on_when_there_is_room(account, sync, sheets):
    account.seed("customer", 300)
    sheets.book.sheets[0] = Sheet(0, "Mine", (CELL_LIMIT - 6000) // 10, 10)
    config = {**sync.config(["customer"]), "destination": sheets.config(batch_size=100)}
    error = sync.start_with(config).wait(1).eof["error"]
    assert error["code"] == "spreadsheet_full" and '"Mine"' in error["message"]
    assert 0 < sheets.count("customer") < 300
    assert [request.status for request in writes(sheets)].count(400) == 1

    sheets.book.cell_limit = 2 * CELL_LIMIT
    sync(["customer"])
    assert sheets.book.cell_count > CELL_LIMIT
    sheets.assert_exact(account, "customer")


@pytest.mark.parametrize("fault", ["reset", "cut_body", "applied late", "503", "429"])
def test_a_write_that_is_retried_takes_effect_once(account, sync, sheets, fault):
    customers = account.seed("customer", 30)
    sync(["customer"])
    account.delete("customer", customers[3])
    account.update("customer", customers[20], {"brand_new": 1})
    account.create("customer")
    struck = []

    def strike(request):
        if b"insertDimension" not in request.body:
            return
        struck.append(request)
        if len(struck) == 2 and fault == "applied late":
            sheets.book.update(json.loads(struck[0].body)["requests"])
        if len(struck) == 1 and fault in ("reset", "cut_body"):
            request.fault = fault
        elif len(struck) == 1:
            if fault != "applied late":
                sort(sheets, "customer")
            raise ApiError(429 if fault == "429" else 503, "Not now")

    sheets.google.before = strike
    assert "--repair" not in sync(["customer"]).stdout and struck
    sheets.assert_exact(account, "customer")


def test_a_row_lost_to_a_sort_just_before_a_write_is_loaded_again(account, sync, sheets):
    customers = account.seed("customer", 4)
    sync(["customer"])
    sheets.google.before = lambda request: (
        b"racing" in request.body and sort(sheets, "customer"))
    account.update("customer", customers[0], {"name": "racing"})
    assert sync(["customer"], expect=1).eof["error"]["code"] == "tab_moving"
    sheets.google.before = lambda request: None
    sync(["customer"])
    sheets.assert_exact(account, "customer")

    del sheets.book.find("customer").rows[2]
    account.create("customer")
    assert "verify default --repair" in sync(["customer"]).stdout


def test_idle_syncs_do_not_grow_the_grid(account, daemon, pipeline, sheets, destination):
    account.seed("customer", 5)
    sheets.google.quota = 10_000
    daemon.create("books", pipeline(sheets, ["customer"]))
    daemon.reaches("books", "ready")
    size = sheets.book.cell_count
    for _ in range(100):
        assert daemon.api("POST", "/pipelines/books/sync").messages[-1]["eof"]["status"] != "failed"
    assert sheets.book.cell_count == size and len(sheets.book.named_ranges) == 1
    sheets.assert_exact(account, "customer")


def test_a_slow_source_does_not_spend_a_write_on_each_page(stripe, account, sync, sheets):
    account.seed("coupon", 1200)
    stripe.latency = 0.08
    sync([{"name": "coupon", "fields": ["id"]}], max_segments_per_stream=1)
    assert sheets.count("coupon") == 1200
    made = writes(sheets)
    # A few do not wait their turn, such as the takeover, the first and the last.
    assert len(made) <= 5 + (made[-1].at - made[0].at) / 2.5


def test_the_default_streams_do_not_cost_a_request_each(account, sync, sheets):
    account.seed("invoice", 5)
    for _ in range(2):
        sheets.google.requests.clear()
        sync()
        made = writes(sheets)
        assert len(made) <= 10 + (made[-1].at - made[0].at) / 2.5
        assert len(sheets.google.requests) <= 10 + 3 * len(made)
    sheets.assert_exact(account, "invoice", "line_item")


def test_wide_rows_are_sent_in_requests_of_the_advised_size(account, sync, sheets):
    account.seed("customer", 300, {"description": "d" * 9000})
    sync(["customer"])
    sheets.assert_exact(account, "customer")


def test_a_late_page_undoes_neither_a_change_nor_a_delete(stripe, account, sync, sheets):
    changed, deleted, _ = account.seed("customer", 3)
    applied = threading.Event()

    def hold_page(request, response):
        if request.path == "/v1/customers":
            stripe.clock.skip(5)
            account.update("customer", changed, {"name": "newer"})
            account.delete("customer", deleted)
            applied.wait(TIMEOUT)

    stripe.after = hold_page
    run = sync.start(["customer"], poll_interval=0.1)
    eventually(lambda: sheets.count("customer") and "_syncd_notes" in sheets.tables(), "the events")
    applied.set()
    run.wait(0)
    sheets.assert_exact(account, "customer")


def test_a_newer_run_fences_off_an_older_one(account, sync, sheets):
    account.seed("customer", 10)
    held, release = threading.Event(), threading.Event()

    def hold_first_rows(request):
        if b"insertDimension" in request.body and not held.is_set():
            held.set()
            release.wait(TIMEOUT)

    sheets.google.before = hold_first_rows
    older = sync.start(["customer"])
    assert held.wait(TIMEOUT)
    sync(["customer"])
    release.set()
    assert older.wait(1).eof["error"]["code"] == "fenced"
    sheets.assert_exact(account, "customer")

    sync.start_with(sync.config(["customer"]), command="check").wait(0)
    for command in "check", "sync":
        other = sync.start_with({**sync.config(["customer"]), "id": "other"}, command=command)
        assert 'already written by pipeline "default"' in other.wait(1).stderr


def test_what_people_add_is_kept_and_what_they_remove_comes_back(account, sync, sheets):
    customers = account.seed("customer", 5, {"email": "a@example.com"})
    account.seed("coupon", 3)
    sync(["customer", "coupon"])
    tab = sheets.book.find("customer")
    email = tab.rows[0].index("email")
    tab.rows[0][email] = "my notes"
    tab.rows.insert(1, tab.rows[2])
    tab.row_count += 1
    sheets.book.sheets.remove(sheets.book.find("coupon"))
    account.update("customer", customers[0], {"email": "b@example.com"})
    sync(["customer", "coupon"])
    assert [row["my notes"] for row in sheets.cells("customer")] == ["a@example.com"] * 5
    for row in sheets.book.find("customer").rows:
        del row[email:email + 1]
    sheets.assert_exact(account, "customer", "coupon")

    sheets.book.sheets.append(Sheet(99, "Product", rows=[["my", "own"]]))
    assert sync(["product"], expect=1).eof["error"]["code"] == "foreign_tab"
    assert sheets.book.find("product").rows == [["my", "own"]]


def test_cells_without_a_heading_are_not_written_over(account, sync, sheets):
    [customer] = account.seed("customer", 1)
    sync(["customer"])
    tab = sheets.book.find("customer")
    tab.column_count += 1
    tab.put(1, tab.column_count - 1, ["call back"])
    account.update("customer", customer, {"brand_new": 1})
    sync(["customer"])
    assert sheets.book.find("customer").rows[1][-2:] == [1, "call back"]

    mine = [[], ["pens", 3], ["pens", 3]]
    sheets.book.sheets.append(Sheet(99, "Product", rows=mine[:]))
    assert sync(["product"], expect=1).eof["error"]["code"] == "foreign_tab"
    assert sheets.book.find("product").rows == mine


def test_a_load_that_is_killed_or_stopped_goes_on_from_there(stripe, account, sync, sheets):
    def interrupt(request):
        if b"insertDimension" in request.body and sheets.count("coupon") >= 100:
            reached.set()
            if refuses:
                raise ApiError(429, "Quota exceeded")
            killed.wait(TIMEOUT)

    coupons = account.seed("coupon", 450)
    config = {**sync.config(["coupon"], max_segments_per_stream=1),
              "destination": sheets.config(batch_size=110)}
    reached, killed = threading.Event(), threading.Event()
    refuses, sheets.google.before = False, interrupt
    run = sync.start_with(config)
    assert reached.wait(TIMEOUT)
    run.kill()
    stored = sheets.count("coupon")
    killed.set()
    eventually(lambda: sheets.count("coupon") > stored, "the write of the killed run")

    reached.clear()
    refuses = True
    run = sync.start_with(config)
    assert reached.wait(TIMEOUT)
    run.signal(signal.SIGTERM)
    assert run.wait(128 + signal.SIGTERM).eof["has_more"]

    sheets.google.before = lambda request: None
    account.delete("coupon", coupons[-1])
    account.update("coupon", coupons[-2], {"name": "changed meanwhile"})
    stripe.requests.clear()
    sync.start_with(config).wait(0)
    sheets.assert_exact(account, "coupon")
    assert len(stripe.requests_to("/v1/coupons")) < 5


def test_verify_reads_the_cells_and_repairs_them(account, daemon, pipeline, sheets, destination):
    def verify(*flags, expect=0):
        done = daemon.ctl("pipeline", "verify", "books", "-o", "json", *flags, expect=expect)
        return json.loads(done.stdout)["streams"]

    sheets.google.quota = 1000
    missing, edited, extra, *_ = account.seed("customer", 40)
    account.add("customer", {"description": "x" * 60_000, "balance": 2**60, "name": "12", "a": ""})
    account.seed("subscription_item", 3, parent=account.add("subscription"))
    daemon.create("books", pipeline(sheets, FAMILY, events_overlap=1, poll_interval=3600))
    daemon.reaches("books", "ready")
    with sheets.google.lock:
        sort(sheets, "customer")
        tab = sheets.book.find("customer")
        tab.rows = [row for row in tab.rows if row[0] != missing]
        next(row for row in tab.rows if row[0] == edited)[tab.rows[0].index("name")] = "by hand"
    account.delete("customer", extra, event=None)
    found = verify(expect=1)
    assert found["customer"]["samples"] == {"missing": [missing], "different": [edited],
                                            "extra": [extra]}
    assert [found["subscription_item"][key] for key in ("checked", "remaining")] == [
        len(account.ids("subscription_item")), 0]
    with sheets.google.lock:
        del sheets.book.find("subscription_item").rows[1]
    assert verify("--repair")["subscription_item"]["missing"] == 1
    sheets.assert_exact(account, "subscription_item")
    assert cells_of(sheets, missing) and cells_of(sheets, edited).get("name") != "by hand"
    assert sheets.row("customer", extra) is None

    daemon.ctl("pipeline", "delete", "books", "--yes", "--drop-data")
    eventually(lambda: not any(sheets.count(stream) for stream in FAMILY), "empty tabs")


def test_only_old_tombstones_are_pruned(account, sync, sheets):
    customers = account.seed("customer", 3)
    sync(["customer"])
    for customer, seconds in zip(customers, (5, 60 * 24 * 3600, 5)):
        account.clock.skip(seconds)
        account.delete("customer", customer)
        sync(["customer"])
    notes = str(sheets.book.find("_syncd_notes").rows)
    assert [each in notes for each in customers] == [False, True, True]
