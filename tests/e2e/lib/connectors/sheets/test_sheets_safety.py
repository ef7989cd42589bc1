"""A spreadsheet keeps the promises that a database does: whose rows it holds, and no leftovers."""

import json
from copy import deepcopy

import pytest

from fakes.sheets import ApiError, Sheet
from fakes.stripe import TEST_KEY
from harness import eventually

pytestmark = pytest.mark.parametrize("destination", ["sheets"], indirect=True)
PRIVATE = "left-out@example.com"


@pytest.fixture(autouse=True)
def no_quota(sheets):
    sheets.google.quota = 10_000


def as_if_released(sheets):
    """Leaves in the state only what 0.1.0 wrote."""
    tab = sheets.book.find("_syncd")
    state = json.loads("".join(row[0][1:] for row in tab.rows))
    kept = ("pipeline_id", "account_id", "epoch", "checkpoint", "digests", "streams", "accounts")
    tab.rows = [["|" + json.dumps({"version": 1, "fields": state["fields"],
                                   "owner": {key: state["owner"][key] for key in kept}})]]


def load(daemon, config, name="books"):
    daemon.create(name, config)
    daemon.reaches(name, "ready")


def delete(daemon, *flags, expect=0):
    done = daemon.ctl("pipeline", "delete", "books", "--yes", *flags, expect=expect)
    eventually(lambda: daemon.api("GET", "/pipelines/books").status == 404)
    return done


@pytest.mark.parametrize("history", ["recorded", "released", "state deleted"])
def test_a_test_key_is_refused_on_a_live_copy(account, sync, sheets, history):
    account.seed("customer", 3)
    sync([{"name": "customer", "exclude_fields": ["livemode"] if history == "recorded" else []}])
    if history == "released":
        as_if_released(sheets)
    elif history == "state deleted":
        sheets.book.sheets.remove(sheets.book.find("_syncd"))
    config = sync.config(["customer"], api_key=TEST_KEY)
    for command in "check", "sync":
        error = sync.start_with(config, command=command).wait(1).eof["error"]
        assert error["code"] == "mode_mismatch"
        assert "live" in error["message"] and "test" in error["message"]
    assert sheets.count("customer") == 3
    sync(["customer"])


def test_a_key_that_names_no_account_is_proved_by_the_rows(stripe, account, sync, sheets):
    account.seed("customer", 5)
    sync(["customer"], account_id=account.id)
    holders = {"rk_live_stranger": stripe.new_account("acct_2"), "rk_live_new": account}
    for text, holder in holders.items():
        stripe.add_key(text, readable=["customer", "event"], account=holder)
        stripe.keys[text].names_account = False
    refused = sync(["customer"], api_key="rk_live_stranger", account_id=account.id, expect=1)
    assert refused.eof["error"]["code"] == "wrong_account"
    sync(["customer"], api_key="rk_live_new", account_id=account.id)
    sheets.assert_exact(account, "customer")


def test_a_daemon_yields_to_another_writer_until_it_is_started(account, daemon, sync, sheets):
    account.seed("customer", 3)
    config = sync.config(["customer"], poll_interval=1)
    load(daemon, config)
    eventually(lambda: sync.start_with({**config, "id": "books"}).wait(None).returncode == 0)
    eventually(lambda: (daemon.get("/pipelines/books/status")["last_error"] or {}).get("code")
               == "another_writer")
    account.create("customer")
    daemon.ctl("pipeline", "start", "books")
    sheets.becomes_exact(account, "customer")


def test_pipelines_with_no_id_do_not_make_each_other_reload(stripe, account, sync, sheets):
    account.seed("customer", 3)
    account.seed("product", 3)
    sync(["customer"])
    sync(["product"])
    stripe.requests.clear()
    for stream in "customer", "product":
        account.create(stream)
        sync([stream])
        assert not stripe.requests_to(f"/v1/{stream}s")
    sheets.assert_exact(account, "customer", "product")


def test_a_repair_mends_rows_with_a_later_stamp(account, sync, sheets):
    edited, gone, _ = account.seed("customer", 3)
    sync(["customer"])
    account.delete("customer", gone, event=None)
    header, *rows = sheets.book.find("customer").rows
    for row in rows:
        if row and row[0] in (edited, gone):
            row[2] += 10 ** 8
            row[header.index("name")] = "by hand"
    sync.start_with(sync.config(["customer"]), "--repair", command="verify").wait(0)
    sheets.assert_exact(account, "customer")


@pytest.mark.parametrize("history", ["recorded", "released"])
def test_an_exclusion_reaches_rows_that_stripe_no_longer_lists(account, sync, sheets, history):
    fields = {"email": PRIVATE, "address": {"line1": PRIVATE, "city": "Oslo"}, "name": "12",
              "description": '{"a": 1}', "shipping": {"name": PRIVATE, "phone": "1" * 60_000}}
    old = account.add("customer", fields)
    sync(["customer"])
    if history == "released":
        as_if_released(sheets)
    sync([{"name": "customer", "exclude_fields": ["email", "address.line1", "shipping.name"],
           "skip_backfill": True}])
    assert PRIVATE not in str(sheets.book.sheets)
    [row] = sheets.cells("customer")
    assert row.items() >= {"id": old, "address": '{"city":"Oslo"}', "name": "12",
                           "description": '{"a": 1}'}.items()


def test_an_exclusion_reaches_every_row_of_a_long_tab_of_children(account, sync, sheets):
    invoice = account.add("invoice")
    account.seed("line_item", 2100, {"description": PRIVATE}, parent=invoice)
    kept = [{"name": "line_item", "fields": ["amount", "description"]}]
    sync(kept)
    sync([{**kept[0], "fields": ["amount"], "skip_backfill": True}])
    assert PRIVATE not in str(sheets.book.sheets)
    assert [row["_parent_id"] for row in sheets.cells("line_item") if "amount" in row] == [
        invoice] * 2100


def test_a_write_that_could_not_be_checked_is_checked_by_the_next_run(account, sync, sheets):
    def sort_and_go_away(request):
        if struck:
            raise ApiError(403, "Not now")
        if b"racing" in request.body:
            struck.append(request)
            tab = sheets.book.find("customer")
            tab.rows[1:] = reversed([row for row in tab.rows[1:] if row])

    struck, customers = [], account.seed("customer", 4)
    sync(["customer"])
    account.update("customer", customers[0], {"name": "racing"})
    sheets.google.before = sort_and_go_away
    sync(["customer"], expect=1)
    sheets.google.before = lambda request: None
    sync(["customer"])
    sheets.assert_exact(account, "customer")


def test_a_version_that_is_restored_during_a_run_catches_up(account, sync, sheets):
    account.seed("customer", 3)
    sync(["customer"])
    earlier = deepcopy(sheets.book)
    follower = sync.start(["customer"], "--follow", poll_interval=0.2)
    account.create("customer")
    sheets.becomes_exact(account, "customer")
    with sheets.google.lock:
        sheets.google.spreadsheets[sheets.id] = earlier
    account.create("customer")
    sheets.becomes_exact(account, "customer")
    assert "restored from its history" in follower.kill().stdout


@pytest.mark.parametrize("how", ["rows deleted", "cells cleared"])
def test_an_emptied_tab_is_loaded_again(account, sync, sheets, how):
    def empty():
        with sheets.google.lock:
            tab = sheets.book.find("customer")
            del tab.rows[1:]
            tab.row_count = 2 if how == "rows deleted" else tab.row_count

    account.seed("customer", 5)
    sync(["customer"])
    empty()
    assert "was emptied" in sync(["customer"]).stdout
    sheets.assert_exact(account, "customer")

    follower = sync.start(["customer"], "--follow", poll_interval=0.2)
    account.create("customer")
    sheets.becomes_exact(account, "customer")
    empty()
    account.create("customer")
    sheets.becomes_exact(account, "customer")
    follower.kill()


def test_the_data_goes_with_streams_and_pipelines_that_ended_earlier(account, daemon, sync, sheets):
    account.seed("customer", 3)
    account.seed("product", 3)
    load(daemon, sync.config(["customer", "product"]))
    daemon.api("PATCH", "/pipelines/books", {"streams": [{"name": "customer"}]}, expect=200)
    delete(daemon)
    assert sheets.count("customer") == sheets.count("product") == 3

    sheets.book.sheets.append(Sheet(99, "Archive", rows=sheets.book.find("product").rows[:]))
    daemon.create("books", {**sync.config(["customer"]), "desired_status": "paused"})
    assert '"Archive"' in delete(daemon, "--drop-data", expect=None).stderr
    assert sheets.count("customer") == sheets.count("product") == 0
    assert sheets.count("Archive") == 3
    sync(["customer"], api_key=TEST_KEY)


def test_another_address_of_the_same_spreadsheet_keeps_the_copy(stripe, account, daemon, sync,
                                                                sheets):
    account.seed("customer", 3)
    load(daemon, sync.config(["customer"], poll_interval=1))
    moved = sheets.config()
    moved["google_sheets"]["base_url"] += "/"
    stripe.requests.clear()
    daemon.api("PATCH", "/pipelines/books", {"destination": moved}, expect=200)
    account.create("customer")
    sheets.becomes_exact(account, "customer")
    assert not stripe.requests_to("/v1/customers")


def test_a_row_that_cannot_be_stored_is_owed_and_costs_only_itself(account, sync, sheets):
    account.seed("customer", 3)
    odd = account.add("customer", {"x" * 3000: 1})
    for rows in 3, 4:
        eof = sync(["customer"], expect=1).eof
        [owed] = eof["run_progress"]["owed"]
        assert (owed["what"], owed["error"]["code"]) == (odd, "key_too_long")
        assert sheets.count("customer") == rows
        account.clock.skip(5)
        account.create("customer")
    account.delete("customer", odd)
    sync(["customer"])
    sheets.assert_exact(account, "customer")


def test_a_default_stream_that_lost_its_rows_and_its_permission_fails(stripe, account, sync,
                                                                      sheets):
    account.seed("charge", 2)
    sync()
    with sheets.google.lock:
        del sheets.book.find("charge").rows[1:]
    stripe.withdraw("charge")
    for _ in range(2):
        assert sync(expect=1).eof["run_progress"]["streams"]["charge"]["status"] == "errored"


def test_an_emptied_tab_outweighs_the_callers_state(account, daemon, sync, sheets):
    account.seed("customer", 3)
    body = {"pipeline": sync.config(["customer"])}
    body["state"] = daemon.api("POST", "/pipeline_sync_batch", body).json["ending_state"]
    del sheets.book.find("customer").rows[1:]
    # This call is the one to notice, and its answer is lost.
    daemon.api("POST", "/pipeline_sync_batch", {**body, "stdin": []}, expect=200)
    daemon.api("POST", "/pipeline_sync_batch", body, expect=200)
    sheets.assert_exact(account, "customer")
