"""Adjusting the default selection, and what must be in no stream's rows."""

import json

import pytest

from harness import ROOT
from harness.descriptions import TEXT, page_of, reference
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


def test_an_exclusion_reloads_the_streams_that_expand_the_object(stripe, account, sync,
                                                                 destination):
    def reloaded(**customer):
        stripe.requests.clear()
        sync([{"name": "customer", **customer}, {"name": "charge", "expand": ["customer"]},
              "product"])
        return {name for name in ("charges", "products") if stripe.requests_to(f"/v1/{name}")}

    charge = account.add("charge", {"customer": account.add("customer", {"email": SECRET})})
    assert reloaded() == {"charges", "products"}
    assert reloaded() == set()
    assert reloaded(exclude_fields=["email"]) == {"charges"}
    assert SECRET not in stored_text(destination)
    assert reloaded() == {"charges"}
    assert destination.row("charge", charge)["customer"]["email"] == SECRET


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


@pytest.mark.parametrize("path, complaint", [
    ("id", '"id" cannot be left out of customer'),
    ("address.lin1", 'did you mean "address.line1"?'),
    ("line1", 'did you mean "address.line1"?'),
    ("email.domain", '"email" has no fields inside it'),
    ("address.*", "no wildcards"),
    ("social_security_number", 'no field "social_security_number"'),
])
def test_an_exclusion_that_matches_nothing_is_refused(sync, stripe, path, complaint):
    refused = sync([{"name": "customer", "exclude_fields": [path]}], expect=2)
    assert complaint in refused.stderr and not stripe.requests


def test_keys_of_maps_and_unchecked_fields_can_be_left_out(account, sync, destination):
    account.add("customer", {"metadata": {"a.b": SECRET}})
    account.add("product", {"in_preview": {"contact": SECRET}})
    sync([{"name": "customer", "exclude_fields": ["metadata.a.b"]},
          {"name": "product", "exclude_fields": ["in_preview.contact"], "check_fields": False}])
    assert destination.count("product") == 1 and SECRET not in stored_text(destination)


def test_the_daemon_checks_only_paths_that_are_new(daemon, paused, destination):
    entry = {"name": "customer", "exclude_fields": ["address.lin1"]}
    refusal = daemon.api("POST", "/pipelines", {**paused, "streams": [entry]}, expect=400)
    assert "address.line1" in refusal.text

    # It is stored as 0.1.0, which looked only at first names, would have let it be.
    daemon.create("books", {**paused, "streams": [{**entry, "check_fields": False}]})
    daemon.api("PATCH", "/pipelines/books", {"streams": [entry]}, expect=200)
    entry["exclude_fields"].append("address.lin2")
    refusal = daemon.api("PATCH", "/pipelines/books", {"streams": [entry]}, expect=400)
    assert "address.lin2" in refusal.text


def test_the_daemon_follows_an_edit_of_the_default_selection(account, daemon, sync, destination):
    account.seed("customer", 2)
    account.seed("product", 2)
    daemon.create("books", sync.config([{"name": "customer"}]))
    daemon.reaches("books", "ready")
    daemon.api("PATCH", "/pipelines/books", {
        "default_streams": True, "streams": [{"name": "customer", "enabled": False}]}, expect=200)
    destination.becomes_exact(account, "product")
    daemon.reaches("books", "ready")
    account.create("customer")
    account.create("product")
    daemon.ctl("pipeline", "sync", "books")
    assert (destination.count("customer"), destination.count("product")) == (2, 3)


def test_the_known_fields_are_remade_from_a_description(programs, destination):
    folder = ROOT / "lib/connectors/stripe/catalog"
    stub = {"required": ["deleted"], "properties": {"object": {"enum": ["customer"]}}}
    fields = {"object": {**TEXT, "enum": ["customer"]}, "address": {"anyOf": [reference("postal")]},
              "metadata": {"type": "object", "additionalProperties": TEXT},
              "twin": {"anyOf": [TEXT, reference("customer"), reference("deleted_customer")]},
              "homes": page_of(reference("postal"))}
    schemas = {"deleted_customer": stub, "customer": {"properties": fields},
               "postal": {"properties": {"city": TEXT}}}
    shapes = programs.run("/usr/bin/python3", folder / "remake_fields.py",
                          programs.file("spec3.json", {"components": {"schemas": schemas}}),
                          folder / "fields.json").json
    assert [shapes[name] for name in ("customer", "customer.homes", "postal")] == [
        "object address=postal metadata=* twin=customer homes=customer.homes",
        "object=* data=postal", "city"]
    assert "amount" in shapes["charge"].split()
