"""The Google Sheets destination: signing in, and making the spreadsheet."""

import json
import subprocess

import pytest

from fakes.sheets import CLIENT
from harness.remote import Remote

pytestmark = pytest.mark.parametrize("destination", ["sheets"], indirect=True)
NO_CLIENT = dict.fromkeys(CLIENT)


@pytest.fixture
def config(sync, sheets):
    return lambda **settings: {**sync.config(["customer"]),
                               "destination": sheets.config(**settings)}


def test_a_service_account_signs_in_at_the_token_url_alone(account, sync, sheets, config, tmp_path):
    pem = tmp_path / "key.pem"
    subprocess.run(["openssl", "genrsa", "-out", pem, "2048"], check=True, capture_output=True)
    key = {"client_email": "robot@example.com", "private_key": pem.read_text(),
           "token_uri": f"{sheets.google.url}/elsewhere"}
    account.seed("customer", 3)
    unknown = sync.start_with(config(**NO_CLIENT, service_account=key)).wait(1)
    assert "invalid_grant" in unknown.stderr

    sheets.google.service_accounts["robot@example.com"] = pem
    sync.start_with(config(**NO_CLIENT, service_account=f"\ufeff{json.dumps(key)}\r\n")).wait(0)
    sheets.assert_exact(account, "customer")
    assert "/elsewhere" not in {request.path for request in sheets.google.requests}

    nameless = config(**NO_CLIENT, service_account=key, spreadsheet_id=None)
    assert "spreadsheet_id" in sync.start_with(nameless, command="check").wait(2).stderr


def test_a_token_that_expires_is_replaced(account, sync, sheets, config):
    account.seed("customer", 3)
    sheets.google.after = lambda request: (
        request.path.endswith(":batchUpdate") and sheets.google.tokens.clear())
    sync.start_with(config(access_token="ya29.expired")).wait(0)
    sheets.assert_exact(account, "customer")


def test_a_passing_fault_of_the_token_endpoint_is_retried(sync, sheets, config):
    sheets.google.grant_faults += [(400, {"error": "temporarily_unavailable"}), (408, {}),
                                   (401, {"error_description": "internal_failure"})]
    sync.start_with(config(), command="check").wait(0)
    assert not sheets.google.grant_faults


@pytest.mark.parametrize("settings, status, words", [
    (NO_CLIENT, 2, "google_sheets.refresh_token: is required"),
    ({"client_secret": None}, 2, "needs client_id and client_secret"),
    ({**NO_CLIENT, "service_account": "key.json"}, 2, "not its name"),
    ({**NO_CLIENT, "service_account": '{\n"private_key": "Secret&",}'}, 2, "JSON: line 2"),
    ({"spreadsheet_id": "https://docs.example/d/1/edit"}, 2, "between /d/"),
    ({"spreadsheet_id": None}, 2, "would make one each time"),
    ({"spreadsheet_id": "unknown"}, 1, "check spreadsheet_id"),
    ({"refresh_token": "1//revoked"}, 1, "invalid_grant"),
    ({**NO_CLIENT, "access_token": "ya29.expired"}, 1, "answered 401"),
])
def test_a_mistake_is_named(sync, sheets, config, settings, status, words):
    run = sync.start_with(config(**settings)).wait(status)
    assert words in run.stderr
    assert not any(secret in run.stdout + run.stderr for secret in ("1//", "ya29", "Secret&"))
    assert len(sheets.google.spreadsheets) == 1


def test_the_daemon_makes_one_spreadsheet_and_keeps_its_id(account, daemon, sheets, config):
    account.seed("customer", 3)
    wanted = config(spreadsheet_id=None, spreadsheet_title="Books")
    daemon.create("books", wanted)
    daemon.reaches("books", "ready")
    shown = daemon.get("/pipelines/books")["destination"]["google_sheets"]
    sheets.id = shown["spreadsheet_id"]
    assert sheets.book.title == "Books" and CLIENT["refresh_token"] not in str(shown)
    assert sheets.id in str(daemon.get("/pipelines/books/logs"))

    daemon.restart()
    account.seed("coupon", 2)
    wanted["streams"].append({"name": "coupon"})
    daemon.api("PUT", "/pipelines/books", wanted, expect=200)
    sheets.becomes_exact(account, "customer", "coupon")
    assert len(sheets.google.spreadsheets) == 2


def test_a_caller_that_keeps_the_state_is_given_the_id(account, daemon, sheets, config):
    customers = account.seed("customer", 120)
    wanted = config(spreadsheet_id=None)
    made = daemon.api("POST", "/pipeline_setup", {"pipeline": wanted}, expect=200).messages
    [sheets.id] = [each["control"]["destination_config"]["spreadsheet_id"] for each in made
                   if "destination_config" in each.get("control", {})]
    body, eofs = {"pipeline": config(), "state_limit": 1}, []
    while not eofs or eofs[-1]["has_more"]:
        eofs.append(daemon.api("POST", "/pipeline_sync_batch", body, expect=200).json)
        assert eofs[-1]["status"] != "failed" and len(eofs) < 10, eofs[-1]
        body["state"] = eofs[-1]["ending_state"]
        if len(eofs) == 1:
            account.delete("customer", customers[-1])
    sheets.assert_exact(account, "customer")
    assert len(eofs) > 1


def test_a_lost_answer_to_making_it_needs_a_person(daemon, sheets, config):
    def lose(request):
        if request.path == "/v4/spreadsheets":
            request.fault = "reset"

    sheets.google.after = lose
    daemon.create("books", config(spreadsheet_id=None))
    daemon.reaches("books", "error")
    assert "may or may not have been made" in str(daemon.get("/pipelines/books/status"))
    assert len(sheets.google.spreadsheets) == 2


def test_over_tcp_both_addresses_must_be_allowed(new_daemon, programs, stripe, sheets, config):
    remote, google = Remote(programs), sheets.google.url
    new_daemon("syncd", *remote.flags, "--allow", f"{stripe.url},{google}/allowed").start()

    def status(base_url, token_url):
        wanted = config()
        wanted["destination"]["google_sheets"].update(base_url=f"{google}/{base_url}",
                                                      token_url=f"{google}/{token_url}")
        return remote.api("PUT", "/pipelines/books?dry_run=true", wanted).status

    assert status("allowed", "allowed/token") == 200
    assert status("allowed", "token") == status("other", "allowed/token") == 403
    assert not sheets.google.requests
