"""Neither first loads nor failing pipelines keep the workers from others' changes."""

from contextlib import closing
from threading import Event
from urllib.parse import urlsplit

import pytest

from fakes.stripe import API_KEY
from fakes.stripe.faults import FAULT_ANSWERS
from harness import Sqlite, eventually
from harness.servers import Cable
from harness.traffic import Gate


def test_first_loads_leave_a_worker_and_a_connection_for_changes(
        stripe, account, new_daemon, pipeline, postgres):
    daemon = new_daemon("syncd", "--workers", "4", "--connections", "3",
                        "--time-slice", "1d").start()
    daemon.create("small", pipeline(postgres, ["customer"], poll_interval=1))
    daemon.reaches("small", "ready")
    with closing(Gate(stripe, "/v1/charges")):
        for n in range(5):
            key = stripe.add_key(f"rk_live_{n}", account=stripe.new_account(f"acct_{n}"))
            daemon.create(f"big_{n}", pipeline(postgres, ["charge"], api_key=key))
        for n in range(5):
            daemon.reaches(f"big_{n}", "backfill")
        eventually(lambda: len(stripe.pages_of("/v1/charges")) >= 2, "two loads")
        for _ in range(2):
            account.create("customer")
            postgres.becomes_exact(account, "customer")
        assert len({each.key for each in stripe.pages_of("/v1/charges")}) == 2


def test_a_hundred_failing_pipelines_give_way(
        stripe, account, new_daemon, pipeline, sqlite, tmp_path):
    def fail_the_others(request):
        if request.key == key and request.path != "/v1/account":
            return FAULT_ANSWERS["html_502"]()

    key = stripe.add_key("rk_live_failing", account=stripe.new_account("acct_failing"))
    stripe.before = fail_the_others
    daemon = new_daemon("syncd", "--time-slice", "1d").start()
    daemon.create("sound", pipeline(sqlite, ["customer"], poll_interval=1))
    daemon.reaches("sound", "ready")
    for n in range(100):
        config = pipeline(Sqlite(tmp_path / f"{n}.db"), ["customer"], api_key=key)
        daemon.api("POST", "/pipelines?skip_check=true", {"id": f"failing_{n}", **config},
                   expect=201)
    store = Sqlite(daemon.data_dir / "store.db")
    eventually(lambda: store.value("SELECT count(failing_since) FROM pipelines") == 100,
               "all to be seen failing", timeout=300)
    assert store.value("SELECT count(*) FROM logs WHERE message LIKE '%502%next try%'") >= 100
    for _ in range(2):
        account.create("customer")
        sqlite.becomes_exact(account, "customer")


@pytest.mark.parametrize("silent", ["stripe", "destination"])
def test_pipelines_that_hang_give_way(
        stripe, account, cleanup, new_daemon, pipeline, sqlite, postgres, silent):
    def hang_the_others(request):
        if silent == "stripe" and request.key != API_KEY:
            released.wait()

    released = Event()
    cleanup.callback(released.set)
    stripe.before = hang_the_others
    cable = cleanup.enter_context(closing(Cable(postgres.url)))
    if silent == "destination":
        cable.plugged.clear()
    daemon = new_daemon("syncd", "--workers", "2", "--lease", "1d", "--time-slice", "1d").start()
    for n in range(2):
        key = stripe.add_key(f"rk_live_{n}", account=stripe.new_account(f"acct_{n}"))
        config = pipeline(postgres, ["customer"], api_key=key)
        config["destination"]["postgres"]["url"] = f"{cable.url}?connect_timeout=0"
        daemon.api("POST", "/pipelines?skip_check=true", {"id": f"hung_{n}", **config}, expect=201)
    eventually(lambda: daemon.get("/status")["workers"]["busy"] == 2, "both workers to hang")
    config = pipeline(sqlite, ["customer"])
    daemon.api("POST", "/pipelines?skip_check=true", {"id": "sound", **config}, expect=201)
    eventually(lambda: daemon.get("/pipelines/sound")["status"] != "setup", "a short job to run")
    assert "timed out" not in daemon.log and "the worker (" not in daemon.log


def test_runs_share_a_connection_only_with_the_same_login_and_idle_ones_hold_none(
        account, new_daemon, pipeline, postgres):
    def sessions():
        return postgres.value("SELECT count(*) FROM pg_stat_activity WHERE application_name = ?",
                              postgres.schema)

    def logging_in_as(password):
        url = urlsplit(postgres.config()["postgres"]["url"])
        place = f"{url.username}:{password or url.password}@{url.hostname}:{url.port}"
        config = pipeline(postgres, ["customer"], poll_interval=3600)
        config["destination"]["postgres"]["url"] = url._replace(
            netloc=place, query=f"application_name={postgres.schema}").geturl()
        return config

    account.seed("customer", 3)
    daemon = new_daemon("syncd", "--workers", "1").start()
    daemon.create("good", logging_in_as(None))
    daemon.reaches("good", "ready")
    postgres.assert_exact(account, "customer")
    daemon.ctl("pipeline", "check", "good")
    refused = daemon.api("POST", "/pipelines", {"id": "bad", **logging_in_as("wrong")})
    assert "authentication failed" in refused.text
    eventually(lambda: sessions() == 0, "no connection")
