"""What the daemon gives the dashboard: its files, the caller, searches, labels and samples."""

import threading
from datetime import datetime
from urllib.parse import quote

import pytest

from harness import ROOT, TIMEOUT, Sqlite, eventually
from harness.remote import READ_TOKEN, Remote


@pytest.fixture(params=["sqlite", "postgres"])
def daemon(request, new_daemon):
    flags = request.getfixturevalue("store").flags() if request.param == "postgres" else ()
    return new_daemon("syncd", *flags).start()


def test_files_need_no_token_and_are_served_only_over_tcp(programs, new_daemon):
    remote = Remote(programs)
    daemon = new_daemon("syncd", *remote.flags).start()
    folder = ROOT / "web/dashboard"
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        served = remote.api("GET", f"/dashboard/{file.relative_to(folder)}", token=None, expect=200)
        assert served.text == file.read_text()
    page = remote.api("GET", "/?from=chat", token=None, expect=200)
    assert page.headers["Content-Type"] == "text/html; charset=utf-8"
    policy = page.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    remote.api("GET", "/dashboard/../Makemodule.am", token=None, expect=404)
    daemon.api("GET", "/", expect=404)

    remote.api("GET", "/caller", token=None, expect=401)
    assert remote.api("GET", "/caller").json == {"name": "deploy", "role": "admin"}
    assert remote.api("GET", "/caller", token=READ_TOKEN).json["role"] == "read"


def test_search_and_labels(daemon, paused):
    for name, labels in {"Acme_eu": {"team": "Billing", "share": "5%"}, "acme-us": {"team": "tax"},
                         "globex": {"team": "tax", "city": "Zürich", "unit": "Équipe Москва",
                                    "feed": "invoice-line-item", "odd": "a*[b]\\^("}}.items():
        daemon.api("POST", "/pipelines?skip_check=true", {"id": name, **paused, "labels": labels},
                   expect=201)
    for text, found in {"ACME": ["Acme_eu", "acme-us"], "_": ["Acme_eu"], "%": ["Acme_eu"],
                        "billing": ["Acme_eu"], "zür": ["globex"], "m=t": ["acme-us", "globex"],
                        "!": [], "'": [], "_" * 30_000: [],
                        "équipe": ["globex"], "EQUIPE zurich": ["globex"], "мОСКВА": ["globex"],
                        "invoices": ["globex"], " line  items ": ["globex"], "globs": [],
                        "acme tax": ["acme-us"], "*[b]\\^(": ["globex"], "?": [], ".": [],
                        "o" * 30_000: [], "a " * 100 + "zz": [],
                        "": ["Acme_eu", "acme-us", "globex"]}.items():
        listed = daemon.get(f"/pipelines?search={quote(text)}")["data"]
        assert [each["id"] for each in listed] == found, text
    page = daemon.get("/pipelines?search=acme&limit=1&starting_after=Acme_eu&total=true")
    assert (len(page["data"]), page["total"]) == (1, 2)
    assert daemon.get("/labels?limit=1") == {
        "data": [{"name": "team", "value": "tax", "count": 2}], "has_more": True}


def test_samples_count_each_row_once_and_problems_are_listed(stripe, account, daemon, pipeline,
                                                             sqlite):
    for _ in range(250):
        account.add("customer")
    daemon.create("live", pipeline(sqlite, ["customer"], poll_interval=0.2))
    daemon.reaches("live", "ready")
    account.create("customer")

    def counted():
        samples = daemon.get("/pipelines/live/samples")["data"]
        status = daemon.get("/pipelines/live/status")
        total = sum(each["records"] for each in samples)
        assert total == status["streams"]["customer"]["record_count"] > 250

    eventually(counted)
    assert not daemon.get("/pipelines?problem=failing")["data"]
    stripe.revoke_key()
    daemon.reaches("live", "error")
    assert len(daemon.get("/pipelines?problem=failing")["data"]) == 1
    for problem in "stale", "warned", "drifted":
        assert daemon.get(f"/pipelines?problem={problem}&total=true")["total"] == 0


def test_a_late_pipeline_is_stale_and_its_old_samples_go(new_daemon, pipeline, sqlite):
    daemon = new_daemon().start()
    daemon.create("live", pipeline(sqlite, ["customer"], poll_interval=3600))
    daemon.reaches("live", "ready")
    eventually(lambda: not daemon.get("/pipelines/live/status")["running"])
    store, late = Sqlite(daemon.data_dir / "store.db"), 7 * 3600
    store.query(f"UPDATE samples SET at = at - {late} * 1000")
    store.query(f"UPDATE pipelines SET synced_through = synced_through - {late} * 1000")
    assert len(daemon.get("/pipelines?problem=stale")["data"]) == 1
    assert daemon.get("/pipelines/live/status")["lag_seconds"] > late - 60
    assert [daemon.get("/pipelines/live/status")["stale"]] == daemon.get("/status")["stale"]
    assert not daemon.get("/pipelines/live/samples")["data"]

    daemon.api("POST", "/pipelines/live/sync_batch", expect=200)
    samples = daemon.get("/pipelines/live/samples")["data"]
    assert samples[0]["lag_seconds"] > late - 60

    def is_trimmed():  # by one write in several
        daemon.api("POST", "/pipelines/live/sync_batch", expect=200)
        return not store.query("SELECT 1 FROM samples WHERE at < (unixepoch() - 3600) * 1000")

    eventually(is_trimmed)
    assert daemon.get("/pipelines/live/status")["stale"] is None
    assert not daemon.get("/pipelines?problem=stale")["data"]


def test_ranges_grow_with_each_page_and_claim_no_missing_row(stripe, account, new_daemon, pipeline,
                                                             sqlite):
    account.seed("customer", 1500)
    go_on = threading.Event()

    def stall_after_a_few_pages(request):
        if request.path == "/v1/customers" and len(stripe.requests_to(request.path)) > 5:
            go_on.wait(TIMEOUT)

    stripe.before = stall_after_a_few_pages
    daemon = new_daemon().start()
    daemon.create("live", pipeline(sqlite, ["customer"], max_segments_per_stream=1))

    def ranges():
        stream = daemon.get("/pipelines/live/status")["streams"].get("customer", {})
        return [range(*(int(datetime.fromisoformat(each[end]).timestamp())
                        for end in ("gte", "lt"))) for each in stream.get("completed_ranges", [])]

    def covered(spans):
        return {each["id"] for each in account.truth("customer")
                if any(each["created"] in span for span in spans)}

    try:
        claimed = eventually(lambda: covered(ranges()))
        assert claimed <= {row[0] for row in sqlite.query("SELECT id FROM customer")}
        assert len(claimed) < 1500
    finally:
        go_on.set()


def test_a_rate_limit_keeps_its_code_when_the_run_gives_way(stripe, new_daemon, pipeline, sqlite,
                                                            tmp_path):
    daemon = new_daemon("syncd", "--workers", "1").start()
    stripe.refuse("/v1/customers", status=429)
    daemon.api("POST", "/pipelines?skip_check=true",
               {"id": "limited", **pipeline(sqlite, ["customer"])}, expect=201)
    eventually(lambda: "429" in (daemon.get("/pipelines/limited/status")["waiting_on"] or ""))
    daemon.create("other", pipeline(Sqlite(tmp_path / "other.db"), ["coupon"]))
    error = eventually(lambda: daemon.get("/pipelines/limited")["last_error"])
    assert error["code"] == "stripe_rate_limited" and "rate_limit" in error["hint"]
