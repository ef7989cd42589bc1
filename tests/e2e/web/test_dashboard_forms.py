"""The dashboard's forms for pipelines and credentials, in Chromium."""

import json
import signal
import subprocess
import threading
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from selenium.webdriver.common.keys import Keys

from fakes.stripe import API_KEY, FakeStripe
from harness.remote import ADMIN_TOKEN, READ_TOKEN, Remote
from harness.waiting import TIMEOUT, eventually


@pytest.fixture
def site(new_daemon, programs, stripe, postgres, sheets):
    remote, server = Remote(programs), urlsplit(postgres.url)
    allowed = f"{stripe.url},postgres://{server.hostname}:{server.port or 5432}"
    (programs.folder / "copies").mkdir()
    others = f"{sheets.google.url},{sheets.google.token_url},{programs.folder}/copies"
    daemon = new_daemon("syncd", *remote.flags, "--allow", allowed, "--allow", others).start()
    return SimpleNamespace(daemon=daemon, remote=remote, url=f"http://127.0.0.1:{remote.port}/")


def visit(browser, site, view, token=ADMIN_TOKEN):
    browser.open(site.url + view)
    browser.fill(".sign-in input", token)
    browser.click("button", "Sign in")


def field(path, part="input"):
    return f'[data-field="{path}"] > {part}'


def assert_nowhere(browser, *secrets):
    page = browser.driver.execute_script(
        "return JSON.stringify([document.documentElement.outerHTML, location.href,"
        " {...localStorage}, {...sessionStorage},"
        " [...document.querySelectorAll('input, textarea')].map(each => each.value)])")
    assert not [secret for secret in secrets if secret and secret in page]


def test_a_pipeline_is_created_with_a_credential_that_is_then_rotated(site, stripe, account,
                                                                      postgres, paused, browser):
    browser.expect_error("status of 400")
    account.seed("customer", 30)
    account.seed("coupon", 5)
    visit(browser, site, "#/credentials")
    browser.click("button", "Add a credential")
    browser.fill(field("id"), "live")
    browser.fill(field("stripe.api_key"), f"  {API_KEY} ")
    browser.click("dialog button", "Add credential")
    browser.find("tr", "Unused")
    browser.expect_error("/credentials .* 409")
    browser.click("button", "Add a credential")
    browser.fill(field("id"), "live")
    browser.fill(field("stripe.api_key"), API_KEY)
    browser.click("dialog button", "Add credential")
    browser.find("dialog .remedy", "Choose another id")
    browser.click("dialog button", "Cancel")

    browser.open(site.url + "#/new")
    browser.fill(field("id"), " books ")
    browser.find(field("source.stripe.credential_id", "select")).send_keys("live")
    browser.gone(field("source.stripe.api_key"))
    browser.click("summary", "Account and API")
    browser.fill(field("source.stripe.base_url"), f" {stripe.url} ")
    browser.click(".options label", "Postgres")
    browser.fill(field("destination.postgres.url"), postgres.url)
    browser.fill(field("destination.postgres.schema"), "pg_mine")
    browser.click("label", "Chosen streams")
    browser.fill(".stream-list [type=search]", "Customer")
    browser.find("[data-stream=customer_balance_transaction]", "a request for each customer")
    browser.click("[data-stream=customer] input")
    browser.fill(".stream-list [type=search]", "coupon")
    browser.click("[aria-label='All of Billing']")
    browser.click("button", "Check connections")
    browser.find(field("destination.postgres.schema", ".field-error"), "Must not start with pg_")
    browser.fill(field("destination.postgres.schema"), postgres.schema)
    browser.click("button", "Check connections")
    browser.find("[data-check=source]", "connected")
    browser.find("[data-check=destination]", "connected")
    browser.click("button", "Create pipeline")
    browser.gone("form.editor")
    created = site.daemon.reaches("books", "ready")
    assert created["streams"] == [{"name": "customer"}, {"name": "coupon"}]
    postgres.assert_exact(account, "customer", "coupon")

    browser.click("nav a", "Credentials")
    site.daemon.api("POST", "/pipelines?skip_check=true", {**paused, "id": "other"}, expect=201)
    browser.click("td a", "1 pipeline")
    browser.find(".card-foot", "1 matching pipeline")
    browser.click(".chip.chosen", "credential live")
    browser.find(".card-foot", "2 pipelines")
    browser.click("nav a", "Credentials")
    browser.click("button", "Rotate")
    theirs = stripe.add_key("rk_live_theirs", account=stripe.new_account("acct_theirs"))
    browser.fill(field("stripe.api_key"), theirs)
    browser.click("dialog button", "Rotate credential")
    browser.find("dialog .notice", "acct_theirs")
    browser.fill(field("stripe.api_key"), stripe.add_key("rk_live_next"))
    browser.click("dialog button", "Rotate credential")
    browser.gone("dialog")
    stripe.revoke_key()
    assert site.daemon.api("POST", "/pipelines/books/check").messages[-1]["eof"][
        "status"] == "succeeded"
    assert_nowhere(browser, API_KEY, theirs, "rk_live_next", postgres.url)

    site.daemon.api("POST", "/credentials",
                    {"id": "spare", "type": "stripe", "stripe": {"api_key": theirs}}, expect=201)
    browser.driver.refresh()
    browser.fill("[type=search]", "Spares")
    browser.gone("tr", "live")
    browser.click("[aria-label='Delete spare']")
    browser.click("dialog button", "Delete credential")
    browser.gone("tr", "spare")
    browser.find("button:focus", "Add a credential")
    site.daemon.api("GET", "/credentials/spare", expect=404)

    browser.click("button", "Sign out")
    visit(browser, site, "#/credentials", READ_TOKEN)
    browser.find("tr", "live")
    assert not browser.all("main button")
    browser.open(site.url + "#/pipelines/books/edit")
    browser.find("h2", "needs an admin token")


def test_an_edit_keeps_an_adjusted_default_selection(site, pipeline, postgres, browser):
    streams = [{"name": "customer", "exclude_fields": ["email"]},
               {"name": "product", "enabled": False}]
    schedules = [{"cron": "@daily", "run": "verify"}]
    site.daemon.create("books", {**pipeline(postgres, streams), "default_streams": True,
                                 "schedules": schedules, "desired_status": "paused"})
    visit(browser, site, "#/pipelines/books/edit")
    browser.find("[data-stream=product]", "not synced")
    browser.click("summary", "Following changes")
    browser.fill(field("source.stripe.poll_interval"), "60")
    browser.click("button", "Review changes")
    browser.click("dialog button", "Save changes")
    browser.gone("dialog")
    saved = site.daemon.get("/pipelines/books")
    assert saved["source"]["stripe"]["poll_interval"] == 60
    assert (saved["streams"], saved["default_streams"]) == (streams, True)
    assert saved["schedules"] == schedules

    def merged(base, mine, theirs):
        return browser.driver.execute_script(
            "return import('./dashboard/editor/merge.js').then(({mergePipelines}) =>"
            " JSON.parse(JSON.stringify(mergePipelines(...arguments))))", base, mine, theirs)

    def leaving_out(*fields, **more):
        return {"name": "customer", "exclude_fields": list(fields), **more}

    base = {"streams": [leaving_out("email")]}
    theirs = {"streams": [leaving_out("email", "phone")]}
    assert merged(base, {"streams": [{"name": "customer"}]}, theirs) == {
        "streams": [leaving_out("phone")]}
    assert merged(base, {}, theirs) == {"streams": [leaving_out("phone")], "default_streams": True}
    assert merged(base, {"streams": [{"name": "charge"}]}, theirs) == {
        "streams": [{"name": "charge"}, leaving_out("phone", enabled=False)]}
    stopped = [{"name": "customer", "enabled": False}]
    assert merged({"streams": [{"name": "customer"}]}, {}, {"streams": stopped}) == {
        "streams": stopped, "default_streams": True}
    assert merged({}, {"schedules": [{"run": "verify"}]}, {"schedules": [{"run": "resync"}]}) == {
        "schedules": [{"run": "resync"}, {"run": "verify"}]}


def test_an_edit_keeps_what_it_does_not_show_and_what_others_changed(site, stripe, account, cleanup,
                                                                     pipeline, postgres, browser):
    browser.expect_error("status of (400|403|412)")
    unlisted = cleanup.enter_context(FakeStripe())
    account.seed("customer", 5)
    streams = [{"name": "customer"}, {"name": "coupon", "time_range": {"gte": "2020-01-01"}}]
    site.daemon.create("books", pipeline(postgres, streams, webhook_secret=["whsec_a", "whsec_b"]))
    before = site.daemon.reaches("books", "ready")
    visit(browser, site, "#/pipelines/books/edit")
    browser.click("summary", "Following changes")
    browser.fill(field("source.stripe.poll_interval"), "soon")
    browser.click("button", "Review changes")
    browser.find(".field-error", "Must be a number")
    browser.fill(field("source.stripe.poll_interval"), "2.5")
    browser.fill(field("source.stripe.revalidate_objects"), "coupon, customer")
    browser.click("summary", "Account and API")
    browser.fill(field("source.stripe.base_url"), unlisted.url)
    browser.click("button", "Check connections")
    browser.find(field("source.stripe.base_url", ".field-error"), "--allow")
    browser.fill(field("source.stripe.base_url"), stripe.url)
    browser.click("button", "Check connections")
    browser.find("[data-check=source]", "connected")
    browser.find("[data-check=destination]", "connected")
    browser.click("[data-stream=customer] button")
    browser.click("dialog [value=email]")
    browser.click("dialog button", "Use these settings")
    browser.find("[data-stream=customer]", "1 left out")

    for way_out in ("nav a", "Credentials"), ("button", "Sign out"):
        browser.click(*way_out)
        browser.find("dialog", "Discard your changes?")
        browser.click("dialog button", "Cancel")
    browser.click("button", "Review changes")
    browser.find("dialog", "1 stream will be loaded again: customer")
    theirs = [{"name": "customer", "exclude_fields": ["phone"]}, streams[1], {"name": "product"}]
    site.daemon.api("PATCH", "/pipelines/books", {"labels": {"team": "<b>ops"}, "streams": theirs},
                    expect=200)
    browser.click("dialog button", "Save changes")
    browser.find("dialog", "Someone else changed")
    assert_nowhere(browser, API_KEY, "whsec_a", postgres.url)
    assert browser.find(".label-row input").get_property("value") == "team"
    browser.find("[data-stream=customer]", "2 left out")
    browser.click("dialog button", "Save changes")
    browser.gone("form.editor")

    after = site.daemon.reaches("books", "ready")
    assert after["source"]["stripe"] == {**before["source"]["stripe"], "poll_interval": 2.5,
                                         "revalidate_objects": ["coupon", "customer"]}
    assert after["destination"] == before["destination"] and after["labels"] == {"team": "<b>ops"}
    assert after["streams"] == [{"name": "customer", "exclude_fields": ["phone", "email"]},
                                *theirs[1:]]
    assert not unlisted.requests

    browser.open(site.url + "#/new")
    browser.fill(field("id"), "half-done")
    browser.click("nav a", "Credentials")
    browser.click("dialog button", "Discard changes")
    browser.find("h2", "No credentials yet")


def test_a_paused_pipeline_takes_a_key_file_and_may_skip_a_failing_check(site, stripe, sheets,
                                                                         programs, browser):
    browser.expect_error("status of 400")
    key_file = programs.file("key.json", "\ufeff" + json.dumps({"client_email": "a@b"}, indent=2))
    visit(browser, site, "#/new")
    browser.fill(field("id"), "later")
    browser.click("button", "Add a label")
    browser.fill(".label-row input", "team")
    browser.click("label", "Create it paused")
    browser.fill(field("source.stripe.api_key"), "rk_live_unknown")
    browser.click("summary", "Account and API")
    browser.fill(field("source.stripe.base_url"), stripe.url)
    browser.fill(field("source.stripe.connected_accounts"), "ALL")
    browser.click(".options label", "Google Sheets")
    browser.click("[data-field=destination] summary", "Advanced")
    browser.fill(field("destination.google_sheets.base_url"), sheets.google.url)
    browser.fill(field("destination.google_sheets.token_url"), sheets.google.token_url)
    service_account = "destination.google_sheets.service_account"
    browser.driver.find_element("css selector", field(service_account, "div input")).send_keys(
        str(key_file))
    eventually(lambda: browser.find(field(service_account, "textarea")).get_property("value"))
    browser.click("button", "Create pipeline")
    browser.find(field(service_account, ".field-error"), "RSA private_key")

    browser.click(".options label", "SQLite")
    browser.fill(field("destination.sqlite.path"), str(programs.folder / "copies/copy.db"))
    browser.click("[data-field=destination] summary", "Advanced")
    browser.find(field("destination.sqlite.on_delete", "select")).send_keys("mark")
    browser.click("button", "Check connections")
    browser.find("[data-check=source]", "failed")
    browser.find("[data-check=destination]", "connected")
    browser.click("button", "Create pipeline")
    browser.click("label", "Save without checking")
    browser.click("button", "Create pipeline")
    browser.gone("form.editor")
    created = site.daemon.reaches("later", "paused")
    assert created["labels"] == {"team": ""} and "streams" not in created
    assert created["source"]["stripe"]["connected_accounts"] == "all"
    assert created["destination"]["sqlite"]["on_delete"] == "mark"


def test_a_spreadsheet_is_filled_from_values_as_they_are_pasted(site, stripe, account, sheets,
                                                                programs, browser):
    pem = sheets.google.service_accounts["robot@example.com"] = programs.folder / "key.pem"
    subprocess.run(["openssl", "genrsa", "-out", pem, "2048"], check=True, capture_output=True)
    key = json.dumps({"client_email": "robot@example.com", "private_key": pem.read_text()},
                     indent=2)
    account.seed("coupon", 3)

    def paste(path, text):
        browser.click(field(path, ":is(input, textarea)"))
        browser.driver.execute_cdp_cmd("Input.insertText", {"text": text})

    browser.expect_error("source_discover .* status of 400")
    visit(browser, site, "#/new")
    paste("id", "sheet")
    browser.click("label", "Chosen streams")
    browser.find("[data-field=streams] .notice", "API key: is missing")
    browser.click("summary", "Account and API")
    paste("source.stripe.base_url", stripe.url)
    paste("source.stripe.api_key", f"{API_KEY}\r\n")
    browser.click("summary", "Webhooks")
    paste("source.stripe.webhook_secret", '"whsec_a",\n')
    browser.click(".options label", "Google Sheets")
    browser.click("[data-field=destination] summary", "Advanced")
    for name, text in {
            "base_url": sheets.google.url, "token_url": sheets.google.token_url,
            "service_account": f"\ufeff{key}\n".replace("\n", "\r\n"),
            "spreadsheet_id": f"{sheets.google.url}/spreadsheets/d/{sheets.id}/edit#gid=0"}.items():
        paste(f"destination.google_sheets.{name}", text)
    browser.click("button", "Add the default")
    browser.find("[data-stream=charge] input:checked")
    browser.click("button", "Clear")
    browser.fill(".stream-list [type=search]", "coupon")
    browser.click("[data-stream=coupon] input")
    browser.click("button", "Create pipeline")
    browser.gone("form.editor")
    site.daemon.reaches("sheet", "ready")
    sheets.assert_exact(account, "coupon")
    assert stored_already(site, "sheet", webhook_secret="whsec_a")


def stored_already(site, name, **keys):
    """Whether a pipeline's source has these keys, which is the one way to ask about a secret."""
    shown = site.daemon.get(f"/pipelines/{name}")
    shown["source"]["stripe"].update(keys)
    answer = site.daemon.api("PUT", f"/pipelines/{name}?dry_run=true", shown, expect=200)
    return answer.json["change"]["action"] == "unchanged"


def test_a_review_shows_only_what_the_user_changed(site, stripe, pipeline, postgres, browser):
    browser.expect_error("status of 412")
    site.daemon.api("POST", "/credentials", {
        "id": "live", "type": "stripe", "stripe": {"api_key": API_KEY, "base_url": stripe.url}},
        expect=201)
    streams = [{"name": "charge", "expand": ["customer"], "fields": ["amount", "customer"]},
               {"name": "customer", "exclude_fields": ["email"]}]
    stripe.connect("acct_a")
    config = pipeline(postgres, streams, poll_interval=2.0, connected_accounts=["acct_a"],
                      credential_id="live", webhook_secret=["whsec_a", "whsec_b"])
    before = site.daemon.create("books", {**config, "desired_status": "paused"})
    visit(browser, site, "#/pipelines/books/edit")
    browser.click("button", "Review changes")
    browser.find(".toasts", "like this already")

    browser.open(site.url + "#/pipelines/books/edit")
    browser.find("[data-stream=charge]")
    browser.click("label", "The default selection")
    browser.click("button", "Review changes")
    browser.find("dialog dl", "Left out of customer\nemail → not set")
    browser.find("dialog dl", "charge: expand\ncustomer → not set")
    browser.find("dialog .notice",
                 "2 streams will copy fields that were left out: charge, customer")
    browser.click("dialog button", "Cancel")
    browser.click("label", "Chosen streams")
    browser.click("summary", "Webhooks")
    browser.fill(field("source.stripe.webhook_secret"), "whsec_b whsec_c")
    site.daemon.api("PATCH", "/pipelines/books", {"labels": {"team": "ops"}}, expect=200)
    browser.click("button", "Review changes")
    browser.find("dialog", "Someone else changed")
    browser.click("dialog button", "Cancel")
    assert "whsec_c" not in browser.driver.page_source
    browser.click(".label-row button", "Remove")
    browser.click("button", "Review changes")
    browser.find("dialog", "stays paused")
    assert len(browser.all("dialog dt")) == 2 and not browser.all("dialog", "Someone else")
    browser.click("dialog button", "Save changes")
    browser.gone("form.editor")

    after = site.daemon.reaches("books", "paused")
    assert not after.get("labels")
    assert all(after[key] == before[key] for key in ("source", "destination", "streams"))
    assert stored_already(site, "books", webhook_secret=["whsec_b", "whsec_c"])


def test_a_form_outlasts_mistakes_a_hang_and_an_expired_token(site, stripe, postgres, programs,
                                                              browser, cleanup):
    browser.expect_error("status of (400|401|403|412)")
    copies, file = programs.folder / "copies", "destination.sqlite.path"
    visit(browser, site, "#/new")
    browser.fill(field("id"), "books")
    browser.fill(field("source.stripe.api_key"), API_KEY)
    browser.find(field("source.stripe.personal_data", "select")).send_keys("drop")
    browser.click("summary", "Account and API")
    browser.fill(field("source.stripe.base_url"), stripe.url)
    browser.click("summary", "Following changes")
    browser.fill(field("source.stripe.poll_interval"), "soon")
    browser.click(".options label", "SQLite")
    browser.fill(field(file), "copy.db" + Keys.ENTER)
    browser.click("summary", "Views and change feed")
    for title in "Change feed", "Views":
        browser.click(".choice label", title)
    assert not browser.all(".field-error")
    for _ in range(3):
        browser.click("button", "Add a schedule")
    browser.click("button", "Remove this schedule")
    browser.fill(field("schedules[0].cron"), "often")
    browser.find(field("schedules[1].run", "select")).send_keys("export")
    browser.fill(field("schedules[1].to"), f"{copies}/absent/lake")
    browser.click("button", "Create pipeline")
    browser.find(".editor-buttons", "4 mistakes")
    for path, text in {file: f"absolute path. The daemon allows {copies}", "schedules[0].cron": "",
                       "source.stripe.poll_interval": "Must be a number",
                       "schedules[1].to": "folder that does not exist"}.items():
        browser.find(field(path, ".field-error"), text)
    browser.fill(field(file), f"{copies}/copy.db")
    browser.fill(field("source.stripe.poll_interval"), "60")
    browser.fill(field("schedules[0].cron"), "@yearly")
    browser.fill(field("schedules[1].to"), f"{copies}/lake")
    browser.click("label", "Chosen streams")
    browser.fill(".stream-list [type=search]", "line items")
    browser.find("[data-stream=line_item]")
    browser.fill(".stream-list [type=search]", "customers")
    browser.click("[data-stream=customer] input")
    browser.click("[data-stream=customer] button")
    browser.click("dialog label", "Keep history")
    browser.click("dialog button", "Use these settings")

    released = threading.Event()
    cleanup.callback(released.set)
    stripe.before = lambda request: None if released.wait(TIMEOUT) else None
    browser.click("button", "Check connections")
    browser.click("button", "Stop waiting")
    browser.gone("button", "Stop waiting")
    released.set()

    renewed = "renewed-0123456789abcdef"
    site.remote.token_file.write_text(f"deploy admin {renewed}\nmonitor read {READ_TOKEN}\n")
    site.daemon.process.signal(signal.SIGHUP)
    eventually(lambda: site.remote.api("GET", "/caller").status == 401)
    browser.click("button", "Create pipeline")
    browser.fill(".renewal input", READ_TOKEN + Keys.ENTER)
    browser.find(".renewal", "may only read")
    browser.fill(".renewal input", Keys.ESCAPE)
    browser.fill(".renewal input", renewed + Keys.ENTER)
    browser.gone("form.editor")
    created = site.daemon.reaches("books", "ready")
    assert created["source"]["stripe"]["personal_data"] == "drop"
    assert created["destination"]["sqlite"] == {"path": f"{copies}/copy.db", "changes": True,
                                                "views": True}
    assert created["streams"] == [{"name": "customer", "history": True}]
    assert created["schedules"] == [{"run": "verify", "cron": "@yearly"},
                                    {"run": "export", "cron": "@weekly", "to": f"{copies}/lake"}]

    # The review is a dry run, so nothing is asked of AWS.
    server = urlsplit(postgres.url)
    browser.click("a", "Edit")
    browser.click(".options label", "Postgres")
    browser.click("summary", "Amazon RDS")
    for key, text in {"host": server.hostname, "port": server.port, "database": "app",
                      "user": "syncd", "region": "Ireland"}.items():
        browser.fill(field(f"destination.postgres.aws.{key}"), str(text))
    browser.click("[data-field='schedules[1]'] button", "Remove this schedule")
    browser.click("button", "Review changes")
    browser.find(field("destination.postgres.aws.region", ".field-error"), "eu-west-1")
    browser.fill(field("destination.postgres.aws.region"), "eu-west-1")
    browser.click("button", "Review changes")
    browser.find("dialog dl", f"export to {copies}/lake at @weekly → not set")
    browser.find("dialog .notice", "The destination moves")
    browser.click("dialog button", "Cancel")
    browser.click(".options label", "SQLite")
    browser.fill(field("source.stripe.api_key"), stripe.add_key("rk_live_next"))
    browser.click("button", "Review changes")
    released.clear()
    browser.click("dialog button", "Save changes")
    browser.click("dialog button", "Cancel")
    browser.find(".toasts", "Stopped waiting")
    released.set()
    browser.click("a", "Cancel")
    browser.click("dialog button", "Discard changes")

    browser.click("button", "Delete")
    assert "webhook" not in browser.find("dialog .effects", "Every row in the destination").text
    browser.click("dialog label", "Delete the data too")
    browser.find("dialog [aria-label='Removed for good']", "Every row")
    browser.fill("dialog .field input", "books")
    site.daemon.api("PATCH", "/pipelines/books", {"labels": {"team": "ops"}}, expect=200)
    browser.click("dialog button", "Delete")
    browser.find("dialog", "Someone else changed")
    browser.click("dialog button", "Delete")
    browser.find("h2", "No pipelines yet")
