"""The dashboard in real Chromium: the fleet, a pipeline's page and its actions."""

import signal
import threading

import pytest
from selenium.webdriver.common.keys import Keys

from fakes.stripe import Refusal
from harness import TIMEOUT, Sqlite, eventually
from harness.remote import ADMIN_TOKEN, READ_TOKEN, Remote

HOSTILE = "<img src=x onerror=alert(1)><u>&amp; #?%"


@pytest.fixture
def remote(programs):
    return Remote(programs)


@pytest.fixture
def daemon(new_daemon, remote):
    return new_daemon("syncd", *remote.flags).start()


@pytest.fixture
def visit(browser, daemon, remote):
    def sign_in(address, token=ADMIN_TOKEN):
        browser.open(f"http://127.0.0.1:{remote.port}/{address}")
        browser.fill("input[type=password]", token + Keys.ENTER)

    return sign_in


def press(browser, *keys):
    browser.driver.switch_to.active_element.send_keys(*keys)


def confirm(browser):
    browser.click("dialog .primary")
    browser.gone("dialog")


def test_a_pipeline_from_its_first_load_to_its_deletion(stripe, account, daemon, pipeline, sqlite,
                                                        visit, browser):
    customers, released = account.seed("customer", 150), threading.Event()

    def hold_customers(request):
        if request in stripe.pages_of("/v1/customers"):
            released.wait(TIMEOUT)

    stripe.before = hold_customers
    visit("#/")
    browser.find("h2", "No pipelines yet")
    daemon.create("books", pipeline(sqlite, ["customer", "coupon"], events_overlap=2))
    browser.click("a", "books")
    browser.find(".title .badge", "backfill")
    released.set()
    browser.find(".title .badge", "ready")
    browser.find(".streams [data-key=customer]", "150")
    browser.find(".plot .readout", "rows/s")
    browser.fill("input[type=search]", "Customers")
    browser.gone(".streams [data-key=coupon]")
    browser.find(".streams [data-key=customer]")
    assert browser.driver.title == "books · syncd"

    browser.click("button", "Pause")
    confirm(browser)
    daemon.reaches("books", "paused")
    browser.click("button", "Start")
    confirm(browser)
    daemon.reaches("books", "ready")
    browser.click("a", "History")
    browser.find(".history tr", "token deploy")

    released.clear()
    browser.click("button", "Resync")
    browser.fill("[name=created_after]", "02022002")
    browser.click("dialog summary")
    browser.click("dialog label", "customer")
    confirm(browser)
    browser.click("button", "Cancel resync")
    confirm(browser)
    browser.gone(".job")
    released.set()

    sqlite.query("DELETE FROM @customer WHERE id = ?", customers[0])
    browser.click("a", "Verify")
    browser.find(".result .badge", "canceled")
    browser.find(".result", "1 stream, created from 2002-02-02")
    browser.click("button", "Verify")
    browser.click("dialog label", "Repair")
    confirm(browser)
    browser.find(".result .badge", "1 difference repaired")
    browser.find(".ended.good", "Repaired customer.")
    sqlite.assert_exact(account, "customer")

    browser.click("button", "Delete")
    browser.click("dialog label", "Delete the data too")
    browser.fill("dialog .field input", "book" + Keys.ENTER)
    browser.find("dialog .primary[aria-disabled=true]")
    press(browser, "s", Keys.ENTER)
    browser.find("h2", "No pipelines yet")
    assert not sqlite.query("SELECT id FROM @customer")


def test_a_failure_shows_its_remedy_and_hostile_text_stays_text(stripe, daemon, pipeline, sqlite,
                                                                visit, browser):
    def refuse(request):
        if request.path == "/v1/customers":
            raise Refusal(403, HOSTILE)

    def shown_harmlessly(selector):
        browser.find(selector, HOSTILE)
        assert not browser.all("main img, main u")

    stripe.before = refuse
    daemon.api("POST", "/pipelines?skip_check=true", {
        "id": "books", "labels": {"team": HOSTILE}, **pipeline(sqlite, ["customer"])}, expect=201)
    hint = daemon.reaches("books", "error")["last_error"]["hint"]
    visit("#/")
    shown_harmlessly(".attention")
    browser.find(".attention .remedy", hint)
    browser.click(".pipelines .chip", HOSTILE)
    shown_harmlessly(".chip.chosen")
    browser.click("[aria-busy=false] a", "books")
    shown_harmlessly(".notice")
    browser.find(".notice .remedy", hint)
    browser.click("a", "Logs")
    shown_harmlessly(".logs")

    stripe.before = lambda request: None
    browser.click("button", "Retry now")
    browser.find(".title .badge", "ready")


def test_a_stale_pipeline_says_why_and_stuck_deletions_end(account, daemon, pipeline, sqlite,
                                                           tmp_path, visit, browser):
    def delete_from_a_damaged_file(name, path):
        path.write_text("not a database" * 100)
        browser.click("button", "Delete")
        browser.click("dialog label", "Delete the data too")
        browser.find("dialog li", "Every row of its accounts")
        browser.fill("dialog .field input", name)
        confirm(browser)
        browser.find(".notice", "It cannot be deleted yet")

    account.seed("customer", 3)
    lost = Sqlite(tmp_path / "lost.db")
    for name, destination in ("books", sqlite), ("lost", lost):
        daemon.create(name, pipeline(destination, ["customer"], poll_interval=3600))
        daemon.reaches(name, "ready")
        eventually(lambda name=name: not daemon.get(f"/pipelines/{name}/status")["running"])
    Sqlite(daemon.data_dir / "store.db").query(
        "UPDATE pipelines SET synced_through = synced_through - 330 * 60 * 1000")
    visit("#/")
    browser.click(".attention a", "books")
    browser.find(".notice", daemon.get("/status")["stale"][0]["reason"])
    browser.find(".plot .readout", "5 h at")

    sqlite.query("CREATE TRIGGER keep BEFORE DELETE ON customer BEGIN SELECT raise(IGNORE); END")
    sqlite.query("VACUUM INTO ?", str(tmp_path / "backup.db"))
    delete_from_a_damaged_file("books", sqlite.path)
    (tmp_path / "backup.db").replace(sqlite.path)
    browser.expect_error("/pipelines/books.* 404")
    browser.click("button", "Retry now")
    browser.find(".leftovers", "were not deleted")
    browser.click(".empty a", "All pipelines")
    sqlite.assert_exact(account, "customer")

    browser.click("a", "lost")
    delete_from_a_damaged_file("lost", lost.path)
    browser.click("button", "Force delete")
    confirm(browser)
    browser.find("h2", "No pipelines yet")

    browser.click("button", "Sign out")
    browser.driver.refresh()
    browser.find(".sign-in")


def test_drift_warnings_and_leftovers_are_not_green(stripe, account, daemon, pipeline, sqlite,
                                                    visit, browser):
    account.seed("customer", 3)
    daemon.create("books", {**pipeline(sqlite, ["customer"], webhook_url="https://127.0.0.1/books"),
                            "schedules": [{"cron": "0 3 1 1 *", "run": "verify"}]})
    daemon.reaches("books", "ready")
    daemon.api("POST", "/webhooks/books", {}, {"Stripe-Signature": "t=1,v1=00"}, expect=401)
    visit("#/")
    browser.find(".pipelines .badge.warn", "ready (warning)")
    browser.find(".attention", "a webhook was refused")

    sqlite.query("DELETE FROM customer WHERE id = (SELECT min(id) FROM customer)")
    daemon.ctl("pipeline", "verify", "books", expect=1)
    browser.find(".attention", "1 row to differ")
    browser.click(".tile", "Warned")
    browser.find(".pipelines .cause a", "Change the signing secret")
    browser.click(".tile", "Drifted")
    browser.find(".pipelines .cause button", "Repair")
    browser.click(".pipelines a", "books")
    browser.find(".title .badge.warn", "ready (drift)")
    browser.find(".figures", "Last refused")
    browser.find(".ended.warn", "Rows differ in customer.")
    browser.click(".ended button", "Dismiss")
    browser.find(".notice", "Drift in customer")
    browser.click(".notice button", "Repair")
    confirm(browser)
    browser.find(".ended.good", "1 difference repaired")
    sqlite.assert_exact(account, "customer")

    browser.click("a", "Schedules")
    browser.click(".schedules button", "Run now")
    confirm(browser)
    browser.find(".schedules .badge.good", "no differences")
    browser.click("a", "Settings")
    browser.find(".settings", "0 3 1 1 *")
    browser.find(".settings", "(default)")

    stripe.revoke_key()
    browser.click("button", "Delete")
    confirm(browser)
    browser.find(".toasts .notice", "webhook endpoint")
    browser.click("button", "Dismiss")
    browser.gone(".toasts .notice")


def test_a_selection_has_a_result_for_each_and_causes_have_their_buttons(
        stripe, account, new_daemon, remote, pipeline, paused, tmp_path, browser):
    def act(name, title):
        browser.click(".selection button", name)
        browser.find("dialog h2", title)
        confirm(browser)

    def open_page(address):
        browser.open(f"http://127.0.0.1:{remote.port}/#/{address}")

    folder = tmp_path / "pipelines"
    folder.mkdir()
    (folder / "<u>bad.yaml").write_text("id: [")
    daemon = new_daemon("syncd", *remote.flags, "--pipelines", folder).start()
    account.seed("customer", 3)
    copies = {name: Sqlite(tmp_path / f"{name}.db") for name in ("full", "narrow", "revoked")}
    keys = {"full": stripe.add_key("sk_live_full0123456789"),
            "narrow": stripe.add_key("rk_live_narrow0123456789", readable=["customer", "event"]),
            "revoked": stripe.add_key("sk_live_revoked0123456789")}
    for name, copy in copies.items():
        daemon.api("POST", "/credentials", {"id": name, "type": "stripe", "stripe": {
            "api_key": keys[name], "webhook_secret": "whsec_0123456789abcdef"}}, expect=201)
        config = pipeline(copy, None if name == "narrow" else ["customer"], api_key=None,
                          credential_id=name, poll_interval=600)
        daemon.create(name, {**config, "labels": {"team": "Équipe"}})
    for number in range(52):
        daemon.api("POST", "/pipelines?skip_check=true", {**paused, "id": f"shop-{number:02}"},
                   expect=201)
    for name in copies:
        daemon.reaches(name, "ready")
    open_page("")
    browser.fill("input[type=password]", ADMIN_TOKEN + Keys.ENTER)
    browser.find(".unapplied", "<u>bad.yaml")
    browser.find(".daemons", f"pid {daemon.get('/status')['daemons'][0]['pid']}")

    browser.fill("input[type=search]", "shop")
    browser.find(".card-foot", "50 of 52 matching pipelines")
    browser.click("[aria-label='Select this page']")
    browser.click(".selection button", "Select all 52")
    browser.click("[aria-label='Select shop-00']")
    browser.expect_error("/verify.* 409")
    act("Verify", "Verify 51 pipelines?")
    browser.find(".batch .badge.bad", "51 failed")
    browser.find(".results [data-key=shop-01]", "Start the pipeline first.")

    copies["full"].query("DELETE FROM customer WHERE id = (SELECT min(id) FROM customer)")
    browser.fill("input[type=search]", "équipe")
    browser.find(".card-foot", "3 matching pipelines")
    browser.click("[aria-label='Select this page']")
    act("Verify", "Verify 3 pipelines?")
    browser.find(".results [data-key=revoked] .good", "no differences")
    browser.find(".results [data-key=narrow] .warn", "streams not compared")
    browser.find(".results [data-key=full]", "Rows differ in customer.")
    browser.click(".batch button", "Repair (1)")
    confirm(browser)
    browser.find(".results [data-key=full] .good", "1 difference repaired")

    browser.click("[aria-label='Select this page']")
    act("Pause", "Pause 3 pipelines?")
    browser.find(".batch .badge.good", "3 succeeded")
    assert daemon.get("/status")["pipelines"]["paused"] == 55
    stripe.revoke_key(keys["revoked"])
    browser.click("[aria-label='Select this page']")
    act("Start", "Start 3 pipelines?")
    browser.find(".results [data-key=revoked]", "Stripe refused the API key")
    browser.find(".batch .badge.good", "2 succeeded")

    open_page("pipelines/narrow")
    browser.find(".ended.warn", "Not compared in full: ")
    browser.find(".figures", "To your own endpoint")
    browser.fill("input[type=search]", "line items")
    browser.find(".streams [data-key$=line_item]")
    assert browser.driver.execute_script(
        "return import('./dashboard/search.js').then(({matches}) => arguments[0].map("
        "(pair) => matches(...pair)))",
        [["équipe", "Équipe"], ["invoice items", "invoiceitem"], ["entries", "tax_entry"],
         ["plans", "plant"]]) == [True, True, True, False]

    outage = stripe.refuse("/v1/customers/", status=400)
    account.create("customer")
    daemon.api("PATCH", "/pipelines/full", {"desired_status": "active"})
    open_page("pipelines/full")
    browser.find("[data-key=owed]", "It owes 1 piece of work")
    assert [each["id"] for each in daemon.get("/pipelines?problem=owing")["data"]].count("full")
    browser.find(".notice a", "Choose streams")
    outage.end()
    daemon.api("PATCH", "/pipelines/full", {"desired_status": "active"})
    browser.gone("[data-key=owed]")

    stripe.refuse("/v1/events", status=429)
    daemon.api("PATCH", "/pipelines/full", {"desired_status": "active"})
    store = Sqlite(daemon.data_dir / "store.db")
    browser.find(".figures", "Waiting on: Stripe is limiting the rate")
    eventually(lambda: store.query("UPDATE pipelines SET synced_through = 1000 WHERE id = 'full'")
               or browser.all(".notice", "it is held up: Stripe is limiting the rate"))
    assert "syncctl" not in browser.text and "workers" not in browser.text
    browser.click(".notice a", "Change the rate limit")
    browser.find("[data-field$='.rate_limit'] :focus")

    store.query("UPDATE pipelines SET desired_status = 'active', synced_through = 1000,"
                " failing_since = iif(id > 'shop-25', 1000, NULL), last_error = iif(id > 'shop-25',"
                " json_object('code', 'new', 'message', 'cause of ' || id), NULL)"
                " WHERE id BETWEEN 'shop-00' AND 'shop-45'")
    open_page("?problem=stale&search=shop")
    browser.find(".card-foot", "46 matching pipelines")
    eventually(lambda: len(browser.all(".pipelines .cause")) == 46)
    browser.find(".pipelines .cause", "cause of shop-45")
    assert "syncctl" not in browser.text and not browser.all("main u")


def test_a_reader_searches_and_rides_out_a_restart(daemon, remote, programs, paused, visit,
                                                   browser):
    def listed():
        return browser.driver.execute_script(
            "return [...document.querySelectorAll('.pipelines .name')].map(a => a.textContent)")

    for number in range(52):
        daemon.api("POST", "/pipelines?skip_check=true", {
            **paused, "id": f"shop-{number:02}", "labels": {"half": "ab"[number % 2]}}, expect=201)
    browser.expect_error("/caller .*401")
    visit("#/", READ_TOKEN + "x")
    browser.find("[role=alert]", "does not know this token")
    visit("#/", READ_TOKEN)
    browser.click("button", "Next")
    eventually(lambda: listed() == ["shop-50", "shop-51"])
    assert not browser.all("a[href*=new], .tick")

    press(browser, "/")
    press(browser, "SHOP-4")
    eventually(lambda: len(listed()) == 10)
    browser.find(".card-foot", "10 matching pipelines")
    browser.click("summary", "Labels")
    browser.click(".menu a", "half=b")
    browser.driver.refresh()
    eventually(lambda: listed() == [f"shop-4{digit}" for digit in "13579"])
    assert READ_TOKEN not in browser.driver.current_url

    browser.click("a", "shop-41")
    browser.find(".title .badge", "paused")
    assert not browser.all("main button:not(.segments *), a[href*=edit]")

    browser.expect_error("net::ERR_|status of (401|503)")
    daemon.stop()
    browser.find(".connection", "What you see is")
    browser.find("h1", "shop-41")
    daemon.start()
    browser.gone(".connection p")

    programs.file("tokens", f"deploy admin {ADMIN_TOKEN}\n")
    daemon.process.signal(signal.SIGHUP)
    browser.find(".sign-in", "no longer accepts your token")
