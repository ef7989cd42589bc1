"""Adjusting the default selection, and what must be in no stream's rows."""

import json

from harness.marks import on_sqlite

pytestmark = on_sqlite
SECRET = "left-out@example.com"


def stored_text(destination):
    return json.dumps([destination.query(f"SELECT * FROM @{name}")
                       for name in destination.tables()], default=str)


def test_entries_adjust_the_default_selection(account, sync, destination):
    account.add("customer", {"email": SECRET})
    account.add("line_item", {"description": SECRET}, parent=account.add("invoice"))
    account.seed("charge", 3)
    account.seed("tax_code", 2)
    streams = [{"name": "customer", "exclude_fields": ["email"]}, "tax_code",
               {"name": "line_item", "exclude_fields": ["description"], "enabled": False}]
    sync.start_with({**sync.config(streams), "default_streams": True}).wait(0)
    destination.assert_exact(account, "charge", "tax_code")
    assert destination.count("customer") == destination.count("invoice") == 1
    assert "line_item" not in destination.tables()
    assert SECRET not in stored_text(destination)


def test_the_streams_flag_keeps_the_files_exclusions(account, sync, destination):
    account.add("line_item", {"description": SECRET}, parent=account.add("invoice"))
    streams = [{"name": "line_item", "exclude_fields": ["description"]},
               {"name": "invoice", "enabled": False}]
    config = {**sync.config(streams), "default_streams": True}
    run = sync.start_with(config, "--streams", "invoice").wait(0)
    assert list(run.eof["run_progress"]["streams"]) == ["invoice"]
    assert destination.count("invoice") == 1 and SECRET not in stored_text(destination)


def test_an_exclusion_reaches_events_and_expansions(account, sync, destination):
    customer = account.create("customer", {"email": SECRET, "name": "Ada"})
    account.update("customer", customer, {"email": f"new-{SECRET}"})
    charge = account.add("charge", {"customer": customer})
    sync([{"name": "customer", "exclude_fields": ["email"]}, "event",
          {"name": "charge", "expand": ["customer"]}])
    assert destination.row("charge", charge)["customer"]["name"] == "Ada"
    assert destination.count("event") == 2 and SECRET not in stored_text(destination)


def test_no_bearer_secret_is_stored(account, sync, destination):
    link = "https://example.com/3ds?payment_intent=pi_1&payment_intent_client_secret="
    intent = account.create("payment_intent", {
        "next_action": {"redirect_to_url": {"url": f"{link}pi_1_secret_hidden"}}})
    account.create("apps_install", {"auth_code": "ac_hidden"})
    output = sync(["payment_intent", "apps_install", "event"]).stdout
    assert destination.row("payment_intent", intent)["next_action"] == {
        "redirect_to_url": {"url": f"{link}REDACTED"}}
    assert destination.count("event") == 2 and destination.count("apps_install") == 1
    assert "_hidden" not in output + stored_text(destination)


def test_the_id_cannot_be_left_out(sync, stripe):
    refused = sync([{"name": "customer", "exclude_fields": ["id"]}], expect=2)
    assert '"id" cannot be left out of customer' in refused.stderr and not stripe.requests
