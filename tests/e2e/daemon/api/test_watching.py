"""/ready, /status, /metrics, the alert rules and their runbook."""

import re
import sqlite3
from contextlib import closing

import pytest

from harness import ROOT, eventually

RULES = ROOT / "contrib/alerts.yml"


@pytest.fixture
def daemon(new_daemon):
    """Always on SQLite, whose file these tests reach into."""
    return new_daemon().start()


def open_store(daemon):
    return closing(sqlite3.connect(daemon.data_dir / "store.db", timeout=60, isolation_level=None))


def test_status_and_metrics_say_what_is_wrong(stripe, account, daemon, pipeline, sqlite, programs):
    account.seed("customer", 3)
    stripe.add_key("rk_live_doomed")
    stripe.fail("429", path="/v1/customers")
    daemon.api("PUT", "/pipelines/behind?skip_check=true",
               pipeline(sqlite, ["customer"], poll_interval=3600), expect=201)
    daemon.reaches("behind", "ready")
    daemon.create("broken", pipeline(sqlite, ["product"], api_key="rk_live_doomed"))
    stripe.revoke_key("rk_live_doomed")
    code = daemon.reaches("broken", "error")["last_error"]["code"]
    eventually(lambda: daemon.get("/status")["jobs"]["running"] == 0)
    assert daemon.get("/status")["problems"] == {"failing": 1, "stale": 0, "warned": 0,
                                                 "drifted": 0, "causes": {code: 1}}

    with open_store(daemon) as store:
        store.execute("UPDATE pipelines SET synced_through = synced_through - 4 * 3600000"
                      " WHERE id = 'behind'")
    shown = daemon.ctl("status").stdout
    for text in (f"1 failing (1 {code}), 1 stale", "broken: ", "behind is stale: ", "4h0",
                 "syncctl pipeline describe behind"):
        assert text in shown

    text = daemon.api("GET", "/metrics").text
    programs.run("promtool", "check", "metrics", stdin=text)
    values = {name: float(value) for name, value in re.findall(r"^syncd_(\S+) (.+)", text, re.M)}
    reads = daemon.get("/pipelines/behind/status")["reads"]
    assert values['pipeline_reads_used{pipeline="behind"}'] == reads["last_30_days"]
    assert values['pipeline_reads_projected{pipeline="behind"}'] == reads["projected"]
    assert values['pipeline_stale_seconds{pipeline="behind"}'] >= 4 * 3600
    assert values[f'pipelines_failing{{code="{code}"}}'] == values["source_throttled_total"] == 1
    assert values["records_total"] >= 3
    assert set(re.findall(r"syncd_\w+", RULES.read_text())) <= set(re.findall(r"syncd_\w+", text))


def test_a_first_load_lags_and_is_stale_only_if_it_keeps_failing(stripe, daemon, pipeline, sqlite):
    def age(column):
        with open_store(daemon) as store:
            store.execute(f"UPDATE pipelines SET {column} = {column} - 4 * 3600000")
        series = re.findall(r'^syncd_pipeline_(\w+)_seconds{pipeline="new"} (.+)',
                            daemon.api("GET", "/metrics").text, re.M)
        return {name for name, value in series if float(value) >= 4 * 3600}

    daemon.api("PUT", "/pipelines/new?skip_check=true",
               pipeline(sqlite, ["customer"], api_key="rk_live_unknown"), expect=201)
    daemon.reaches("new", "error")
    assert age("created_at") == {"lag"}
    assert age("failing_since") == {"lag", "failing", "stale"}
    shown = daemon.ctl("status").stdout
    assert "new is stale: it is failing" in shown and "synced: never" in shown


def test_a_stuck_store_is_not_ready_but_healthy(daemon):
    with open_store(daemon) as store:
        store.execute("BEGIN IMMEDIATE")
        daemon.api("GET", "/ready", expect=503)
        assert daemon.get("/health")["ok"]
    eventually(lambda: daemon.get("/ready"))


def test_each_alert_is_tested_and_in_the_runbook(programs):
    tests = RULES.with_name("alerts_test.yml")
    programs.run("promtool", "test", "rules", tests)
    alerts = re.findall(r"alert: (\w+)", RULES.read_text())
    assert set(alerts) == set(re.findall(r'alertname="(\w+)"', tests.read_text()))
    assert alerts == re.findall(r"^## (Syncd\w+)", (ROOT / "docs/on-call.md").read_text(), re.M)
