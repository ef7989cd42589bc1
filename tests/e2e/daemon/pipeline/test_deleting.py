"""What a deletion removes, and how it tells of what it cannot."""

import resource

import pytest

from fakes.stripe import WEBHOOK_WRITE
from harness import Sqlite, eventually
from harness.webhooks import SECRET, post


def load(daemon, config):
    daemon.create("books", config)
    daemon.reaches("books", "ready")


def pause(daemon):
    daemon.ctl("pipeline", "pause", "books")
    daemon.reaches("books", "paused")


def test_a_dry_run_says_what_would_go_and_changes_nothing(stripe, account, daemon, pipeline,
                                                          sqlite, tmp_path):
    def plan(query=""):
        answer = daemon.api("DELETE", f"/pipelines/books?dry_run=true{query}", expect=200).json
        assert answer["deleted"] is False
        return [{each["code"] for each in answer["plan"][key]} - {"pipeline", "history"}
                for key in ("removes", "keeps")]

    account.seed("customer", 5)
    config = pipeline(sqlite, ["customer"], webhook_url=stripe.url.replace("http", "https"))
    daemon.create("books", {**config, "desired_status": "paused"})
    assert plan() == [set(), set()]
    daemon.ctl("pipeline", "start", "books")
    daemon.reaches("books", "ready")
    assert plan() == [{"webhook_endpoint"}, {"rows"}]
    assert plan("&drop_data=true") == [{"webhook_endpoint", "rows", "versions"}, {"tables"}]
    assert plan("&force=true") == [set(), {"webhook_endpoint", "rows", "claims"}]
    daemon.api("DELETE", "/pipelines/books?dry_run=true&force=true&drop_data=true", expect=400)
    assert daemon.get("/pipelines/books")["status"] == "ready"
    sqlite.assert_exact(account, "customer")

    daemon.api("PATCH", "/pipelines/books", {"destination": Sqlite(tmp_path / "new.db").config()},
               expect=200)
    eventually(lambda: "earlier_rows" in plan("&drop_data=true")[1])


def test_a_dry_run_tells_of_inherited_rows_and_of_history(account, daemon, pipeline, sqlite):
    account.seed("customer", 5)
    load(daemon, pipeline(sqlite, [{"name": "customer", "history": True}]))
    daemon.ctl("pipeline", "delete", "books", "--yes")
    daemon.create("heir", pipeline(sqlite, [{"name": "customer", "skip_backfill": True}]))
    daemon.reaches("heir", "ready")
    assert sqlite.count("customer") == sqlite.count("customer_history") == 5
    plan = daemon.api("DELETE", "/pipelines/heir?dry_run=true&drop_data=true").json["plan"]
    daemon.ctl("pipeline", "delete", "heir", "--yes", "--drop-data")
    assert sqlite.count("customer") == sqlite.count("customer_history") == 0
    removes = {each["code"]: each["message"] for each in plan["removes"]}
    assert "whoever wrote it" in removes["rows"] and "history" in removes["versions"]
    assert "other pipelines" not in str(plan["keeps"])


def test_the_data_goes_from_a_destination_that_was_left_while_paused(
        account, daemon, pipeline, sqlite, tmp_path):
    account.seed("customer", 5)
    load(daemon, pipeline(sqlite, ["customer"]))
    pause(daemon)
    for name in ("second.db", "third.db"):
        daemon.api("PATCH", "/pipelines/books", {"destination": Sqlite(tmp_path / name).config()},
                   expect=200)
    daemon.ctl("pipeline", "delete", "books", "--yes", "--drop-data")
    eventually(lambda: daemon.api("GET", "/pipelines/books").status == 404)
    assert sqlite.count("customer") == 0


def test_the_data_goes_with_a_pipeline_that_was_made_again_and_never_started(
        account, daemon, pipeline, destination):
    account.seed("customer", 5)
    load(daemon, pipeline(destination, ["customer"]))
    forced = daemon.ctl("pipeline", "delete", "books", "--yes", "--force")
    assert "keeps the pipeline's rows" in forced.stderr
    daemon.create("books", {**pipeline(destination, ["customer"]), "desired_status": "paused"})
    daemon.ctl("pipeline", "delete", "books", "--yes", "--drop-data")
    daemon.ctl("pipeline", "wait", "books", "--for", "deleted")
    assert destination.count("customer") == 0


def test_the_data_goes_from_a_stream_that_was_removed_earlier(account, daemon, pipeline,
                                                              destination):
    account.seed("customer", 5)
    account.seed("product", 5)
    load(daemon, pipeline(destination, ["customer", "product"]))
    daemon.api("PATCH", "/pipelines/books", {"streams": [{"name": "product"}]}, expect=200)
    daemon.ctl("pipeline", "wait", "books")
    assert destination.count("customer") == 5
    daemon.ctl("pipeline", "delete", "books", "--yes", "--drop-data")
    daemon.ctl("pipeline", "wait", "books", "--for", "deleted")
    assert destination.count("customer") == destination.count("product") == 0


def test_rows_that_an_earlier_destination_kept_are_told(account, daemon, pipeline, sqlite,
                                                        tmp_path):
    account.seed("customer", 5)
    load(daemon, pipeline(sqlite, ["customer"]))
    new = Sqlite(tmp_path / "new.db")
    daemon.api("PATCH", "/pipelines/books", {"destination": new.config()}, expect=200)
    daemon.ctl("pipeline", "wait", "books")
    told = daemon.ctl("pipeline", "delete", "books", "--yes", "--drop-data", expect=1).stderr
    assert "earlier destinations" in told
    assert (sqlite.count("customer"), new.count("customer")) == (5, 0)


@pytest.mark.parametrize("by", ["api", "delete", "prune"])
def test_an_endpoint_under_a_revoked_key_is_told(stripe, programs, daemon, pipeline, paused,
                                                 postgres, by):
    labels = {"labels": {"team": "billing"}}
    load(daemon, {**pipeline(postgres, ["customer"], webhook_url="https://127.0.0.1/books"),
                  **labels})
    stripe.revoke_key()
    if by == "api":
        told = str(daemon.api("DELETE", "/pipelines/books", expect=200).json["left_behind"])
    elif by == "delete":
        told = daemon.ctl("pipeline", "delete", "books", "--yes", expect=1).stderr
    else:
        file = programs.file("other.json", {"id": "other", **paused, **labels})
        told = daemon.ctl("pipeline", "apply", "-f", file, "--skip-check", "--prune", "-l",
                          "team=billing", expect=1).stderr
    assert "webhook endpoint" in told and len(stripe.endpoints.all) == 1
    [cause] = daemon.get("/pipelines/books/leftovers")["data"]
    assert cause["code"] == "webhook_endpoint_left"


@pytest.mark.parametrize("is_granted", [False, True])
def test_an_endpoint_that_an_edit_could_not_remove_is_not_forgotten(stripe, daemon, pipeline,
                                                                    sqlite, is_granted):
    load(daemon, pipeline(sqlite, ["customer"], webhook_url="https://127.0.0.1/books"))
    stripe.withdraw(WEBHOOK_WRITE)
    daemon.api("PATCH", "/pipelines/books", pipeline(sqlite, ["customer"]), expect=200)
    daemon.ctl("pipeline", "wait", "books")
    if is_granted:
        stripe.grant(WEBHOOK_WRITE)
        eventually(lambda: not stripe.endpoints.all)
    daemon.ctl("pipeline", "delete", "books", "--yes", expect=0 if is_granted else 1)


def test_an_old_destination_that_cannot_be_reached_is_told(account, daemon, pipeline, sqlite,
                                                           tmp_path):
    load(daemon, pipeline(sqlite, ["customer"]))
    pause(daemon)
    daemon.api("PATCH", "/pipelines/books", {"destination": Sqlite(tmp_path / "new.db").config()},
               expect=200)
    sqlite.path.write_text("no database" * 100)
    daemon.api("DELETE", "/pipelines/books?drop_data=true", expect=200)
    told = daemon.ctl("pipeline", "wait", "books", "--for", "deleted", expect=1).stderr
    assert "cannot delete the rows in the old destination" in told


def test_a_teardown_that_fails_is_told(daemon, pipeline, sqlite):
    load(daemon, pipeline(sqlite, ["customer"]))
    pause(daemon)
    sqlite.path.write_text("no database" * 100)
    answer = daemon.api("DELETE", "/pipelines/books?drop_data=true", expect=200).json
    [cause] = answer["left_behind"]
    assert answer["status"] == "teardown"
    told = daemon.ctl("pipeline", "delete", "books", "--yes", "--drop-data", expect=1).stderr
    assert cause["message"] in told and "--force" in told


def test_an_inbox_leaves_room_for_others_and_for_its_deletion(account, daemon, pipeline, sqlite,
                                                              postgres):
    def send(number):
        return post(daemon, {"id": f"evt_{number}", "type": "x", "pad": "x" * 200_000}, "books")

    load(daemon, pipeline(sqlite, ["customer"], webhook_secret=SECRET))
    pause(daemon)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (16 << 20, 16 << 20))
    refusal = next(answer for answer in map(send, range(200)) if answer.status != 200)
    assert refusal.json["error"]["code"] == "inbox_full"
    status = daemon.get("/pipelines/books/status")
    assert status["inbox_depth"] > 5 and status["warning"]["code"] == "inbox_full"

    daemon.create("live", pipeline(postgres, ["customer"], webhook_secret=SECRET))
    assert post(daemon, account.update("customer", account.add("customer"), {})).status == 200
    daemon.ctl("pipeline", "delete", "books", "--yes")
    eventually(lambda: daemon.api("GET", "/pipelines/books").status == 404)


def test_a_deletion_fits_in_a_log_that_cannot_grow(daemon, pipeline, postgres):
    load(daemon, pipeline(postgres, ["customer"], webhook_secret=SECRET))
    pause(daemon)
    for number in range(3):
        post(daemon, {"id": f"evt_{number}", "type": "x", "pad": "x" * 200_000}, "books")
    size = (daemon.data_dir / "store.db-wal").stat().st_size
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size, size))
    daemon.api("DELETE", "/pipelines/books", expect=200)
    eventually(lambda: daemon.api("GET", "/pipelines/books").status == 404)


def test_a_deletion_frees_the_reserve_of_a_full_disk(machine, new_daemon, paused):
    daemon = new_daemon().start(machine.env)
    daemon.create("books", paused)
    reserve = daemon.data_dir / "store.db.reserve"
    assert reserve.stat().st_blocks * 512 >= 1 << 20
    machine.fill_disk(daemon.data_dir)
    daemon.api("DELETE", "/pipelines/books", expect=503)  # this disk stays full whatever is freed
    assert not reserve.exists()
