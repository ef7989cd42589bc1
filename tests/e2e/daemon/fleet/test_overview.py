"""What an operator sees of a fleet: its daemons, its labels in metrics, and its past."""

import os

from harness import eventually


def test_status_lists_the_live_daemons(new_daemon, store):
    def listed():
        return {each["pid"]: each["self"] for each in first.get("/status")["daemons"]}

    first, stopped, killed = (new_daemon(name, *store.flags()).start() for name in "abc")
    everyone = {first.process.pid: True, stopped.process.pid: False, killed.process.pid: False}
    eventually(lambda: listed() == everyone)
    shown = first.ctl("status").stdout
    assert all(f" {pid} " in shown for pid in everyone) and shown.count("(this one)") == 1
    assert "\nsyncd_daemons 3\n" in first.api("GET", "/metrics").text

    stopped.stop()
    killed.kill()
    assert stopped.process.pid not in listed()
    store.query("UPDATE syncd.daemons SET seen_at = seen_at - 31000")
    assert listed() == {first.process.pid: True}


def test_a_daemon_on_sqlite_lists_itself(new_daemon):
    daemon = new_daemon().start().restart()
    [only] = daemon.get("/status")["daemons"]
    assert (only["pid"], only["host"], only["notifies"]) == (
        daemon.process.pid, os.uname().nodename, False)


def test_the_info_metric_has_each_pipelines_labels(programs, daemon, paused):
    daemon.create("bare", paused)
    daemon.create("odd", {**paused, "labels": {
        "a.b": "dot", "a_b": "line", "a/b": "slash", "a_b_2": "taken", "9": "", "pipeline": "mine",
        "text": 'é "x" \\ = \n'}})
    text = daemon.api("GET", "/metrics").text
    programs.run("promtool", "check", "metrics", stdin=text)
    assert [line for line in text.splitlines() if line.startswith("syncd_pipeline_info")] == [
        'syncd_pipeline_info{pipeline="bare"} 1',
        'syncd_pipeline_info{pipeline="odd",label_9="",label_a_b="dot",label_a_b_2="slash",'
        'label_a_b_3="line",label_a_b_2_2="taken",label_pipeline="mine",'
        'label_text="é \\"x\\" \\\\ = \\n"} 1']


def test_history_outlives_a_deletion(account, daemon, pipeline, sqlite, paused):
    def events(query=""):
        return [each["event"] for each in daemon.get(f"/pipelines/books/history{query}")["data"]]

    daemon.api("GET", "/pipelines/books/history", expect=404)
    daemon.create("books", pipeline(sqlite, ["customer"]))
    daemon.reaches("books", "ready")
    daemon.ctl("pipeline", "delete", "books", "--yes")
    first = ["torn_down", "delete", "loaded", "set_up", "create"]
    assert events() == first

    daemon.create("books", paused)
    assert (events(), events("?deleted=true")) == (["pause"], first)
    daemon.api("DELETE", "/pipelines/books?force=true", expect=200)
    assert (events(), events("?deleted=true")) == (["delete", "pause"], ["delete", "pause", *first])
    assert "without a teardown" in daemon.ctl("pipeline", "history", "books").stdout
    assert "torn_down" in daemon.ctl("pipeline", "history", "books", "--deleted").stdout


def test_history_says_what_was_found_and_read(account, daemon, pipeline, sqlite):
    account.seed("customer", 4)
    daemon.create("books", pipeline(sqlite, ["customer", "product"], events_overlap=1))
    daemon.reaches("books", "ready")
    sqlite.query("DELETE FROM customer WHERE id = (SELECT min(id) FROM customer)")
    daemon.ctl("pipeline", "verify", "books", expect=1)
    daemon.api("POST", "/pipelines/books/resync?streams=customer&created_after=2020-01-01")
    details = {each["event"]: (each["detail"] or "").partition(": ")[2]
               for each in daemon.get("/pipelines/books/history")["data"]}
    assert details["verify_finished"] == ("checked 4 rows in 2 streams; 1 missing, 0 different, "
                                          "0 extra (customer); 1 difference left")
    assert details["resync_requested"] == "customer; created from 2020-01-01T00:00:00Z"
    assert details["resync_finished"] == "read customer"


def test_history_does_not_call_a_failed_verify_clean(daemon, pipeline, sqlite):
    daemon.create("books", pipeline(sqlite, ["balance", "product"], events_overlap=1))
    daemon.reaches("books", "ready")
    daemon.ctl("pipeline", "verify", "books", "--from", "2020-01-01", expect=1)
    [detail] = [each["detail"] for each in daemon.get("/pipelines/books/history")["data"]
                if each["event"] == "verify_failed"]
    assert "checked 0 rows in 1 stream; incomplete; " in detail and "no differences" not in detail
