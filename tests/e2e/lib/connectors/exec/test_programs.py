"""Connectors that are programs: finding them, driving them, and outliving their faults."""

import json
import os
import re
import signal
from pathlib import Path

import pytest
from harness import Sync, eventually, pipeline_config
from harness.connectors import (GUIDE, SCRIPTED, Shelf, as_program, command_map, install,
                                install_examples, members_of)
from harness.remote import Remote

TOKEN = 'tok_s3cr"et-välue'
LINGERING_CHILD = "subprocess.Popen(['sleep', '600']); "


class Scripts:
    """Pipelines with the scripted program at either end, and what it was asked to do."""

    def __init__(self, programs, sqlite):
        self._programs, self._sqlite = programs, sqlite
        self._trace = programs.folder / "trace"

    def end(self, **config):
        return {"type": "scripted", "scripted": {"trace": str(self._trace), **config}}

    def pipeline(self, destination=None, **source):
        return {"source": self.end(**source), "destination": destination or self._sqlite.config()}

    def start(self, pipeline, *flags, command="sync"):
        return self._programs.start(self._programs.syncd, command, "--config", "-", *flags,
                                    *command_map(self._programs), stdin=json.dumps(pipeline))

    def calls(self, command=None):
        lines = self._trace.read_text().split("\n")[:-1] if self._trace.exists() else []
        return [call for call in map(json.loads, lines) if command in (None, call["command"])]

    def leave_nothing(self):
        groups = {call["group"] for call in self.calls()}
        eventually(lambda: not any(map(members_of, groups)), "the programs to end")


@pytest.fixture
def scripts(programs, sqlite):
    scripts = Scripts(programs, sqlite)
    yield scripts
    scripts.leave_nothing()


@pytest.fixture
def host(programs, new_daemon):
    return new_daemon("syncd", *command_map(programs)).start()


def states(process):
    return process.eof["ending_state"]["source"]["streams"]


def test_calls_with_one_run_id_share_a_ceiling_and_leave_ended_streams_out(scripts, host):
    read = """for entry in given['catalog']['streams']:
        name = entry['stream']['name']
        send('record', stream=name, data={'id': 'one'})
        send('source_state', stream=name, data={'at': 1})
        send('stream_status', stream=name, status='complete')"""
    streams = [{"name": name, "primary_key": [["id"]]} for name in ("first", "second")]
    body = {"pipeline": scripts.pipeline(streams=streams, read=read), "state_limit": 1,
            "run_id": "a"}
    for _ in streams:
        eof = host.api("POST", "/pipeline_sync_batch", body, expect=200).json
        body["state"] = eof["ending_state"]
    assert eof["run_progress"]["streams"]["second"]["status"] == "completed"
    bound = {"lt": body["state"]["sync_run"]["time_ceiling"]}
    host.api("POST", "/pipeline_sync_batch", {**body, "run_id": "b"}, expect=200)
    ranges = [[entry["time_range"] for entry in call["catalog"]["streams"]]
              for call in scripts.calls("read")]
    assert ranges[:2] == [[bound] * 2, [bound]] and len(ranges[2]) == 2


def test_a_programs_end_is_seen_under_a_parent_that_ignores_children(scripts, programs, sqlite):
    programs.run("env", "--ignore-signal=CHLD", programs.syncd, "sync", "--config", "-",
                 "--connector-timeout", "20", *command_map(programs),
                 stdin=json.dumps(scripts.pipeline(read="row(1)")))
    assert sqlite.count("thing") == 1


def test_the_guides_examples_work(programs, sqlite):
    install_examples(programs)
    pipeline = json.loads(re.search(r"```json\n(.*?)```", GUIDE, re.S)[1])
    sqlite.path, shelf = programs.folder / "notes.db", Shelf(programs.folder / "shelf.db")

    def run(command, expect=0):
        return programs.run(programs.syncd, command, "-c", "-", stdin=json.dumps(pipeline),
                            expect=expect)

    assert "No such file" in run("check", expect=1).stderr
    programs.file("notes.txt", "one\ntwo\n")
    run("sync")
    programs.file("notes.txt", "never read again\ntwo\nthree\n")
    run("sync")
    assert sqlite.query("SELECT id, number, text FROM note ORDER BY 1") == [
        ("1", 1, "one"), ("2", 2, "two"), ("3", 3, "three")]
    assert run("discover").json["catalog"]["streams"][0]["name"] == "note"

    pipeline["destination"] = shelf.config()
    run("sync")
    assert [set(row) for row in shelf.rows("note")] == [
        {"number", "text", "_account_id", "_updated_at"}] * 3
    pipeline["source"]["notes"]["fiel"] = "x"
    assert 'source.notes.fiel: unknown key; the nearest is "file"' in run("sync", expect=2).stderr


def test_types_resolve_in_order(programs, sqlite):
    def announcing(folder, name):
        install(programs.folder / folder, name, f'#!/bin/sh\necho "{folder}/{name} $*" >&2; exit 3')

    def resolved(kind, *flags):
        pipeline = {"source": {"type": kind, kind: {}}, "destination": sqlite.config()}
        return programs.run(programs.syncd, "check", "-c", "-", *flags, stdin=json.dumps(pipeline),
                            expect=None).stderr

    for name in ("source-a-b", "source-c", "source-stripe", "npx", "node"):
        announcing("bin", name)
    announcing("node_modules/.bin", "source-c")
    programs.env["PATH"] = f"{programs.folder}/bin:{programs.env['PATH']}"
    map_file = programs.file("map.json", '\ufeff{"source-c": " c.js  $HOME;x "}\r\n')

    assert "api_key: is missing" in resolved("stripe")
    assert "bin/source-a-b spec" in resolved("a_b", "--connectors-from-npm")
    assert ".bin/source-c spec" in resolved("c")
    assert "node c.js $HOME;x spec" in resolved("c", f"--connectors-from-command-map=@{map_file}")
    assert 'unknown type "c"' in resolved("c", "--no-connectors-from-path")
    assert 'unknown type "a-bb"; the nearest is "a-b"' in resolved("a-bb")
    assert "npx @stripe/sync-source-x-y spec" in resolved("x_y", "--connectors-from-npm")
    assert "unknown type" in resolved("x/../y", "--connectors-from-npm")
    assert "source-TYPE" in resolved("c", "--connectors-from-command-map", '{"c": "c.js"}')
    listing = programs.run(programs.syncd, "connector", "--connectors-from-command-map", map_file)
    assert {("source-stripe", "built-in"), ("destination-sqlite", "built-in"), ("source-c", "map"),
            ("source-a-b", "path")} <= {tuple(line.split()[:2])
                                        for line in listing.stdout.splitlines()}


def test_workers_find_programs_as_the_daemon_does(programs, new_daemon, scripts, sqlite):
    install(programs.folder / "bin", "npx",
            f'#!/bin/sh\n[ "$1" = @stripe/sync-source-scripted ] && shift && exec {SCRIPTED} "$@"')
    programs.env["PATH"] = f"{programs.folder}/bin:{programs.env['PATH']}"
    settings = programs.file("syncd.json", {"connectors_from_npm": True})
    daemon = new_daemon("syncd", "--config", settings).start()
    daemon.create("npm", scripts.pipeline(read="row(1)"))
    daemon.reaches("npm", "ready")
    assert sqlite.count("thing") == 1


def test_foreign_records_get_keys_and_times(scripts, destination):
    streams = [
        {"name": "pair", "primary_key": [["id"], ["place", "zone"]], "newer_than_field": "edited",
         "soft_delete_field": "gone"},
        {"name": "keyless"}, {"name": "thing", "primary_key": [["id"], ["_account_id"]]}]
    read = """
def pair(zone, edited, **more):
    send("record", stream="pair", data={"id": 7, "place": {"zone": zone}, "edited": edited, **more})
pair("a", "2026-01-02T00:00:00.000Z", name="newer")
pair("a", 1700000000, name="older")
pair("b", 1700000000000, name="\\ud800")
pair("b", 1700000001, gone=True)
for n in 1, 2, 1: send("record", stream="keyless", data={"n": n})
send("record", stream="unselected", data={})
row(1); send("record", stream="thing", data={"id": "thing_1"}, recordDeleted=True); row(1, again=1)
print('{"type":"record","stream":"thing","data":{"id":"flat","_account_id":"a"}}\\r\\n')
print('{"type":"state","stream":"thing","data":{"at":5}}')
send("source_state", stream="thing", data={"fails": "its spec"})
print('{"type":"from_the_future"}', end="")
"""
    process = scripts.start(scripts.pipeline(destination.config(), streams=streams, read=read))
    assert states(process.wait(0)) == {"thing": {"at": 5}}
    assert destination.rows("pair") == [{
        "id": '[7,"a"]', "_source_id": 7, "place": {"zone": "a"}, "name": "newer",
        "edited": "2026-01-02T00:00:00.000Z", "_account_id": "", "_updated_at": 1767312000}]
    assert sorted(row["n"] for row in destination.rows("keyless")) == [1, 2]
    assert destination.query("SELECT id, _account_id FROM @thing ORDER BY 1") == [
        ("flat", "a"), ("thing_1", "")]

    # A program gets them as their source gave them.
    write = "for line in sys.stdin: print(line, end='', flush=True); print(line, file=sys.stderr)"
    output = scripts.start(scripts.pipeline(scripts.end(write=write), streams=streams,
                                            read=read)).wait(0).messages
    written = "".join(each["log"]["message"] for each in output if each["type"] == "log")
    assert '"data":{"id":7,"place":{"zone":"a"}' in written
    assert '"gone":true,"id":7,"place":{"zone":"b"}}' in written


SOURCE_FAULTS = {
    "send('source_state', stream='thing')": "a state has no stream or no data",
    "send('record', data={'id': 'lost'})": "a record names no stream",
    "send('record', stream='thing', data=[])": 'a record has no "data" object',
    "send('child_set', stream='thing')": "a child_set needs a stream with a parent",
    "os.kill(os.getpid(), signal.SIGKILL)": "was ended by signal 9",
    "print('{\"type\": \"rec', end=''); sys.exit('out of luck')": "status 1: out of luck",
    "print('Hello'); sys.stdout.flush(); time.sleep(600)": "a line is not JSON",
    "while True: sys.stdout.write('x' * 65536)": "a line is over 16 MiB",
    "send('record', stream='thing', data={})": 'primary key "id" is absent',
    "send('connection_status', status='failed', message='revoked')": "read: revoked",
    "send('eof', status='failed', reason='error')": "read: it reports a failure",
    "send('trace', trace_type='error', error={'message': 'broken'})": "read: broken",
    "send('stream_status', stream='thing', status='error', error='denied')": '"thing": denied',
}


@pytest.mark.parametrize("fault", SOURCE_FAULTS, ids=SOURCE_FAULTS.values())
def test_a_failing_source_keeps_what_it_has_sent(scripts, sqlite, fault):
    read = f"{LINGERING_CHILD}row(1); state(1)\n{fault}"
    process = scripts.start(scripts.pipeline(read=read)).wait(1)
    assert SOURCE_FAULTS[fault] in process.eof["error"]["message"]
    assert (states(process), sqlite.count("thing")) == ({"thing": {"at": 1}}, 1)


TWO_STREAMS = [{"name": name, "primary_key": [["id"]]} for name in ("thing", "other")]


def test_a_bad_record_holds_back_only_its_stream(scripts, sqlite):
    read = """
row(1); state(1); send("record", stream="thing", data={}); row(2); state(2)
send("stream_status", stream="thing", status="complete")
send("record", stream="other", data={"id": "one"})
send("source_state", stream="other", data={"at": 1})
send("source_state", state_type="global", data={"at": 1})
"""
    eof = scripts.start(scripts.pipeline(streams=TWO_STREAMS, read=read)).wait(1).eof
    assert (sqlite.count("thing"), sqlite.count("other")) == (2, 1)
    assert eof["ending_state"]["source"] == {"streams": {"thing": {"at": 1}, "other": {"at": 1}},
                                             "global": {}}
    progress = eof["run_progress"]
    assert [bool(each.get("synced_through")) for each in (
        progress["source"], progress["streams"]["thing"], progress["streams"]["other"])] == [
        False, False, True]


def test_only_a_stream_that_is_neither_named_nor_loaded_may_be_skipped(scripts):
    skipping = scripts.pipeline(read="send('stream_status', stream='thing', status='skip', "
                                     "reason='switched off')")
    scripts.start(skipping).wait(0)
    named = {**skipping, "streams": [{"name": "thing"}]}
    assert "switched off" in scripts.start(named).wait(1).stderr
    scripts.start(scripts.pipeline(read="row(1); state(1)")).wait(0)
    assert "synced_through" not in scripts.start(skipping).wait(1).eof["run_progress"]["source"]


def test_following_clears_a_streams_error_once_a_read_goes_well(scripts):
    read = "if 'state' not in given: state(1); send('record', stream='thing', data={})"
    process = scripts.start(scripts.pipeline(read=read, poll_interval=0.1), "--follow")
    eventually(lambda: scripts.calls("read")[2:])
    process.signal(signal.SIGTERM)
    assert '"status":"error"' in process.wait(0).stdout


def test_a_deletion_tells_that_a_program_cannot_drop_its_data(host, scripts):
    host.create("keeps", scripts.pipeline(scripts.end(), read="row(1); state(1)"))
    host.reaches("keeps", "ready")
    done = host.ctl("pipeline", "delete", "keeps", "--yes", "--drop-data", expect=None)
    assert "destination-scripted has no teardown" in done.stderr


def test_a_hung_program_is_given_up_on_however_much_it_logs(scripts):
    read = "while True: sys.stderr.write('stuck\\n' * 99 + 'x' * 99999)"
    process = scripts.start(scripts.pipeline(read=read), "--connector-timeout", "1").wait(1)
    assert "made no progress for 1s" in process.eof["error"]["message"]
    assert len(process.messages) < 300


DESTINATION_FAULTS = {
    "sys.exit(4)": "exited with status 4",
    "input()": "without echoing a state",
    "send('stream_status', stream='thing', status='error', error='full')\n"
    "for line in sys.stdin: print(line, end='', flush=True)": "write: full",
}


@pytest.mark.parametrize("fault", DESTINATION_FAULTS, ids=DESTINATION_FAULTS.values())
def test_no_state_is_kept_that_a_destination_has_not_committed(scripts, fault):
    read = "row(1); send('source_state', state_type='global', data={'at': 1}); state(1)"
    process = scripts.start(scripts.pipeline(scripts.end(write=fault), read=read)).wait(1)
    assert DESTINATION_FAULTS[fault] in process.eof["error"]["message"]
    assert process.eof["ending_state"]["source"] == {"streams": {}, "global": {}}


def test_a_destination_may_commit_only_at_the_end_of_its_input(scripts):
    late = scripts.end(write="print(sys.stdin.read())")
    pipeline = scripts.pipeline(late, read="row(1); state(1)")
    assert states(scripts.start(pipeline).wait(0)) == {"thing": {"at": 1}}


def test_a_destination_is_heard_to_its_end(scripts):
    write = "for line in sys.stdin: print(line, end='', flush=True)\nsys.exit(5)"
    process = scripts.start(scripts.pipeline(scripts.end(write=write), read="row(1); state(1)"))
    assert "write: it exited with status 5" in process.wait(1).eof["error"]["message"]


def test_a_global_state_waits_for_every_stream(scripts):
    read = ("send('record', stream='other', data={'id': 'one'}); row(1)\n"
            "send('source_state', state_type='global', data={'at': 1})")
    write = "for line in sys.stdin:\n    if 'other' not in line: print(line, end='', flush=True)"
    write += "\n    elif 'source_state' in line: print(line.replace('other', 'thing')); break"
    streams = [{"name": name, "primary_key": [["id"]]} for name in ("thing", "other")]
    process = scripts.start(scripts.pipeline(scripts.end(write=write), streams=streams, read=read))
    assert process.wait(1).eof["ending_state"]["source"]["global"] == {}


def test_a_sync_says_that_it_has_no_checkpoint_and_takes_one_from_the_pipeline(scripts):
    pipeline = scripts.pipeline(scripts.end(), read="row(1); state(1)")
    first = scripts.start(pipeline).wait(0)
    assert "keeps no checkpoint" in first.stdout
    second = scripts.start({**pipeline, "sync_state": first.eof["ending_state"]}).wait(0)
    assert "keeps no checkpoint" not in second.stdout
    assert scripts.calls("read")[1]["state"]["streams"] == {"thing": {"at": 1}}


def test_a_destination_is_told_every_streams_time_field(scripts):
    streams = [{"name": "thing", "primary_key": [["id"]]},
               {"name": "timed", "primary_key": [["id"]], "newer_than_field": "edited"}]
    scripts.start(scripts.pipeline(scripts.end(), streams=streams, read="row(1)")).wait(0)

    def fields(command):
        return [entry["stream"].get("newer_than_field")
                for entry in scripts.calls(command)[0]["catalog"]["streams"]]

    assert (fields("read"), fields("write")) == ([None, "edited"], ["_updated_at", "edited"])


def test_following_keeps_a_row_that_the_next_read_makes_again(scripts, sqlite):
    read = """
at = given.get("state", {}).get("streams", {}).get("thing", {}).get("at", 0)
if at == 0:
    time.sleep(1 - time.time() % 1)  # so that both reads can fall in one second
    row(1); send("record", stream="thing", data={"id": "thing_1"}, recordDeleted=True)
if at == 1:
    row(1)
state(at + 1)
"""
    process = scripts.start(scripts.pipeline(read=read, poll_interval=0.1), "--follow")
    eventually(lambda: scripts.calls("read")[2:])
    process.signal(signal.SIGTERM)
    process.wait(0)
    assert sqlite.count("thing") == 1


def test_a_teardown_says_what_it_leaves_out(host, scripts):
    body = {"pipeline": scripts.pipeline(scripts.end(teardown="pass")), "only": "destination"}
    assert "teardown is not run" in host.api("POST", "/pipeline_teardown", body, expect=200).text
    assert not scripts.calls("teardown")


def test_a_stalled_destination_holds_the_source_back(programs, scripts):
    read = "for n in range(2000): open('sent', 'a').write('.'); row(n, text='x' * 50000)"
    stalled = scripts.end(write=LINGERING_CHILD + "time.sleep(600)")
    process = scripts.start(scripts.pipeline(stalled, read=read))
    sent, seen = programs.folder / "sent", []

    def has_stopped():
        seen.append(sent.stat().st_size if sent.exists() and scripts.calls("write") else 0)
        return len(seen) > 10 and seen[-1] == seen[-10] > 80

    eventually(has_stopped)
    assert seen[-1] < 400
    process.signal(signal.SIGKILL)


def test_limits_stop_a_program_and_the_next_run_resumes(scripts, sqlite):
    read = ("at = given.get('state', {}).get('streams', {}).get('thing', {}).get('at', 0)\n"
            "for n in range(at + 1, 4): row(n); state(n)")
    for count, has_more in (2, True), (3, False):
        process = scripts.start(scripts.pipeline(read=read), "--state-limit", "2").wait(0)
        assert (sqlite.count("thing"), process.eof["has_more"]) == (count, has_more)
    assert scripts.calls("read")[1]["state"] == {"streams": {"thing": {"at": 2}}, "global": {}}


def test_the_state_limit_stops_a_program_that_waits_and_logs(scripts):
    read = "row(1); state(1)\nwhile True: send('log', level='debug', message='.'); time.sleep(0.1)"
    process = scripts.start(scripts.pipeline(read=read), "--state-limit", "1").wait(0)
    assert process.eof["reason"] == "state_limit"


def test_the_daemon_saves_configs_and_hides_secrets(host, scripts, sqlite):
    read = """
def tell():
    print("using", config["token"], json.dumps(config["token"]), file=sys.stderr, flush=True)
    send("log", level="warn", message="still using " + config["token"])
tell()
if "turns" not in config:
    for turn in 1, 2:
        config = {**config, "token": config["token"] + "+", "turns": turn}
        send("control", control_type="source_config", source_config=config)
        time.sleep(0.7)
    sys.exit("refused " + config["token"])
row(config["turns"])
"""
    setup = ("send('control', control_type='source_config', "
             "source_config={**config, 'account_id': 'acct_mine'})")
    assert "level" in host.get("/meta/sources/scripted")["config_schema"]["properties"]
    assert "sqlite-program" in [each["type"] for each in host.get("/meta/destinations")["items"]]
    refusal = host.api("POST", "/pipelines", scripts.pipeline(level="high"))
    assert refusal.status >= 400 and "source.scripted.level: must be" in refusal.text
    host.create("keeps", scripts.pipeline(token=TOKEN, read=read, setup=setup))
    shown = host.reaches("keeps", "ready")
    assert sqlite.query("SELECT id, _account_id FROM thing") == [("thing_2", "acct_mine")]
    assert scripts.calls("read")[-1]["config"]["token"] == TOKEN + "++"

    logs = host.api("GET", "/pipelines/keeps/logs").text
    assert 'source-scripted: using ******** \\"********\\"' in logs
    assert "exited with status 1: refused ********" in logs
    stored = b"".join(path.read_bytes() for path in host.data_dir.glob("store.db*"))
    arguments = [call["arguments"] for call in scripts.calls()]
    assert "s3cr" not in f"{logs} {shown} {host.log} {stored} {arguments}"
    printed = scripts.start(scripts.pipeline(token=TOKEN, read=read)).wait(1)
    assert "s3cr" not in printed.stdout + printed.stderr


def test_a_programs_children_die_with_the_worker_and_the_daemon(host, scripts):
    host.create("hangs", scripts.pipeline(read=LINGERING_CHILD + "time.sleep(600)"))
    for attempt in 0, 1:
        group = eventually(lambda: scripts.calls("read")[attempt:])[0]["group"]
        eventually(lambda: len(members_of(group)) == 3)
        worker = int(Path(f"/proc/{group}/stat").read_text().rpartition(")")[2].split()[1])
        os.kill(host.process.pid if attempt else worker, signal.SIGKILL)
        eventually(lambda: not members_of(group), "its group to end")
    host.process.wait()


def test_a_new_destination_config_loads_again_and_teardown_needs_asking(host, scripts):
    keeper = scripts.end(teardown="pass")
    host.create("moves", scripts.pipeline(keeper, read="row(1); state(1)"))
    host.reaches("moves", "ready")
    host.api("PATCH", "/pipelines/moves", {"destination": scripts.end(teardown="pass", level=2)},
             expect=200)
    assert "state" not in eventually(lambda: scripts.calls("read")[1:])[0]
    host.ctl("pipeline", "delete", "moves", "--yes")
    eventually(lambda: host.api("GET", "/pipelines/moves").status == 404)
    assert not any("teardown" in call["config"] for call in scripts.calls("teardown"))


def test_built_in_programs_keep_children_exact_through_the_additions(host, stripe, account, sqlite):
    invoice = account.add("invoice")
    lines = [account.add("line_item", parent=invoice) for _ in range(3)]
    pipeline = pipeline_config(stripe, sqlite, ["invoice", "line_item"], poll_interval=0.5)
    host.create("both", {**pipeline, "source": as_program(pipeline["source"]),
                         "destination": as_program(pipeline["destination"])})
    host.reaches("both", "ready")
    sqlite.assert_exact(account, "invoice", "line_item")
    stripe.clock.skip(5)
    account.delete("line_item", lines[0], parent=invoice)
    sqlite.becomes_exact(account, "invoice", "line_item")


def test_a_relist_by_a_program_finds_what_is_gone(programs, stripe, account, sqlite):
    gone = account.seed("customer", 3)[0]
    sync = Sync(programs, stripe, sqlite)
    pipeline = sync.config(["customer"])
    pipeline["source"] = as_program(pipeline["source"])
    sync.start_with(pipeline, *command_map(programs)).wait(0)
    account.delete("customer", gone)
    stripe.clock.skip(40 * 86400)
    sync.start_with(pipeline, *command_map(programs)).wait(0)
    sqlite.assert_exact(account, "customer")


def test_another_engine_can_drive_the_built_in_connectors(programs, stripe, account, sqlite):
    def run(name, command, *flags, **options):
        config = pipeline[name.split("-")[0]][name.split("-")[1]]
        return programs.run(programs.syncd, "connector", name, command, "--config",
                            json.dumps(config), *flags, **options)

    account.seed("customer", 150)
    pipeline = pipeline_config(stripe, sqlite)
    assert "api_key" in run("source-stripe", "spec").json["spec"]["config"]["properties"]
    assert run("source-stripe", "check").json["connection_status"]["status"] == "succeeded"
    streams = run("source-stripe", "discover").json["catalog"]["streams"]
    catalog = "--catalog", programs.file("catalog.json", {"streams": [
        {"stream": each, "sync_mode": "incremental"} for each in streams
        if each["name"] == "customer"]})
    read = run("source-stripe", "read", *catalog)
    assert {each["type"] for each in read.messages} <= {"record", "source_state", "stream_status",
                                                        "log"}
    echoed = run("destination-sqlite", "write", *catalog, stdin=read.stdout)
    assert echoed.messages == read.messages
    sqlite.assert_exact(account, "customer")

    pipeline["source"]["stripe"]["api_key"] = "sk_test_wrong"
    assert run("source-stripe", "check", expect=1).json["connection_status"]["status"] == "failed"
    assert "Unknown command" in run("destination-sqlite", "read", expect=2).stderr


def test_no_program_can_be_set_up_over_tcp(programs, new_daemon, scripts):
    remote = Remote(programs)
    new_daemon("syncd", *remote.flags, "--connectors-from-command-map",
               json.dumps({"source-sqlite": SCRIPTED})).start()
    # Its type is also that of a built-in destination, which may be set up.
    source = {"type": "sqlite", "sqlite": scripts.end()["scripted"]}
    for path, body in ("/pipelines", {**scripts.pipeline(), "source": source}), (
            "/source_discover", {"source": source}):
        assert "source.sqlite: cannot be set up over TCP" in remote.api("POST", path, body).text
    assert not scripts.calls()


def test_pushed_events_reach_a_source_program(scripts, host, sqlite):
    read = "for line in sys.stdin: row(json.loads(line)['number'])"
    events = [{"number": number, "text": "two\nlines " * 10_000} for number in range(3)]
    host.api("POST", "/pipeline_handle_events",
             {"pipeline": scripts.pipeline(read=read), "events": events}, expect=200)
    assert sqlite.query("SELECT id FROM @thing ORDER BY id") == [(f"thing_{n}",) for n in range(3)]
