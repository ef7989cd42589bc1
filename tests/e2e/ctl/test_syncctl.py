"""syncctl against the daemon, and against a scripted socket for what a daemon should never do."""

import json
import os
import re
import signal
import tempfile
import threading
from contextlib import closing
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer

import pytest

from fakes.stripe import API_KEY
from harness import TIMEOUT, eventually
from harness.terminal import CONTROLS, Terminal

HOSTILE = "a\x1b[2J\x9b1m\rb"


class Script(ThreadingUnixStreamServer):
    """Gives its `answers` in turn, and then the last again: JSON, raw bytes, or None to hang."""

    daemon_threads = True

    def __init__(self, path):
        super().__init__(path, ScriptHandler)
        self.answers, self.requests, self.ended = [], [], threading.Event()


class ScriptHandler(StreamRequestHandler):
    def handle(self):
        script = self.server
        script.requests.append(self.rfile.readline().decode().rsplit(" ", 1)[0])
        while self.rfile.readline().strip():
            pass
        answer = script.answers[min(len(script.requests), len(script.answers)) - 1]
        if answer is None:
            script.ended.wait(TIMEOUT)
        else:
            self.wfile.write(answer if isinstance(answer, bytes) else http(json.dumps(answer)))


def http(body, status=200):
    return f"HTTP/1.1 {status} X\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


@pytest.fixture
def scripted(programs):
    """scripted(answers, *arguments) gives the ended syncctl, and the requests that it made."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, Script(f"{folder}/socket") as script:
        threading.Thread(target=script.serve_forever, args=[0.01], daemon=True).start()

        def run(answers, *arguments, expect=0):
            script.answers, script.requests = answers, []
            return programs.run(programs.syncctl, "--socket", script.server_address, *arguments,
                                expect=expect), script.requests

        yield run
        script.ended.set()
        script.shutdown()


@pytest.fixture
def terminal(programs, daemon, cleanup):
    return lambda *arguments, **options: cleanup.enter_context(
        closing(Terminal(programs, programs.syncctl, "--socket", daemon.socket, *arguments,
                         **options)))


@pytest.fixture
def ctl_with(programs, daemon):
    """ctl_with(environment, *arguments)"""
    return lambda env, *arguments, expect=0: programs.run(
        programs.syncctl, "--socket", daemon.socket, *arguments, env=env, expect=expect)


@pytest.fixture
def billing(daemon, account, sqlite, pipeline):
    """A ready pipeline of 150 customers."""
    account.seed("customer", 150)
    daemon.create("billing", pipeline(sqlite, ["customer"]))
    daemon.reaches("billing", "ready")


def assert_one_error(process, *phrases):
    lines = process.stderr.splitlines()
    assert [line.split(":")[0] for line in lines] in (["error"], ["error", "hint"]), process
    assert all(phrase in process.stderr for phrase in phrases), process


def test_a_pipeline_from_creation_to_deletion(daemon, programs, account, postgres, pipeline):
    account.seed("customer", 250)
    config = {"id": "billing", **pipeline(postgres, ["customer"], poll_interval=1)}
    saved = "\ufeff" + json.dumps(config, indent=1).replace("\n", "\r\n")
    daemon.ctl("pipeline", "create", "-f", programs.file("billing.json", saved), "-l", "team=a=b")
    assert daemon.ctl("pipeline", "wait", "billing").stdout == "billing: ready\n"
    postgres.assert_exact(account, "customer")

    shown = {command: daemon.ctl("pipeline", *command.split()).stdout
             for command in ("list", "get billing", "describe billing", "history billing")}
    assert re.search(r"^billing +ready +postgres +1 +\w+ ago +\w+ ago +team=a=b$", shown["list"],
                     re.M)
    assert shown["get billing"].split()[:11] == shown["list"].split()[:11]
    assert re.search(r"^customer +completed +250 +100%", shown["describe billing"], re.M)
    assert re.search(r"backfill +ready", shown["history billing"])
    assert API_KEY not in "".join(shown.values())

    daemon.ctl("pipeline", "pause", "billing")
    daemon.ctl("pipeline", "wait", "billing", "--for", "paused")
    assert_one_error(daemon.ctl("pipeline", "wait", "billing", "--timeout", "0", expect=1),
                     "timed out", "syncctl pipeline start billing")
    account.create("customer")
    assert daemon.ctl("pipeline", "start", "billing", "-o", "json").json["id"] == "billing"
    postgres.becomes_exact(account, "customer")

    assert_one_error(daemon.ctl("pipeline", "delete", "billing", expect=2), "--yes")
    daemon.ctl("pipeline", "delete", "billing", "--yes")
    daemon.ctl("pipeline", "wait", "billing", "--for", "deleted")
    assert_one_error(daemon.ctl("pipeline", "get", "billing", expect=1), "billing")
    assert postgres.count("customer") == 251


def test_create_from_flags_and_the_environment(daemon, ctl_with, stripe, account, sqlite):
    account.seed("customer", 20)
    env = {"STRIPE_API_KEY": API_KEY, "POSTGRES_URL": "postgres:///unused", "RATE_LIMIT": "500"}
    made = ctl_with(env, "pipeline", "create", "small", "--stripe-base-url", stripe.url, "--paused",
                    "--sqlite-path", sqlite.path.name, "--streams", "customer", "-o", "json").json
    assert made["destination"]["sqlite"]["path"] == str(sqlite.path.resolve())
    assert (made["desired_status"], made["source"]["stripe"]["rate_limit"]) == ("paused", 500)
    daemon.ctl("pipeline", "start", "small")
    daemon.ctl("pipeline", "wait", "small")
    sqlite.assert_exact(account, "customer")


def test_a_file_is_not_filled_from_the_environment(daemon, programs, ctl_with, sqlite, pipeline):
    path = programs.file("keyless.json", pipeline(sqlite, ["customer"], api_key=None))
    refused = ctl_with({"STRIPE_API_KEY": API_KEY}, "pipeline", "create", "-f", path, expect=2)
    assert_one_error(refused, "api_key")
    daemon.ctl("pipeline", "create", "keyed", "-f", path, "--stripe-api-key-file", "-",
               stdin=f"{API_KEY}\r\n")
    assert [each["id"] for each in daemon.get("/pipelines")["data"]] == ["keyed"]


def test_a_refused_pipeline_is_not_created(daemon, stripe, sqlite, pipeline):
    stripe.revoke_key(stripe.add_key("rk_live_revoked"))
    for config, culprit in [(pipeline(sqlite, ["custmer"]), "customer"),
                            (pipeline(sqlite, ["customer"], rate_limt=1), "rate_limit"),
                            (pipeline(sqlite, ["customer"], api_key="rk_live_revoked"), "key"),
                            (pipeline(sqlite, api_key="rk_live_1", webhook_url="http://127.0.0.1/"),
                             " source.stripe.webhook_url: must be https")]:
        refused = daemon.ctl("pipeline", "create", "-f", "-", stdin=json.dumps(config), expect=2)
        assert_one_error(refused, culprit)
    assert daemon.ctl("pipeline", "list", "-o", "json").json == {"data": [], "has_more": False}


def test_a_failing_pipeline_is_explained_everywhere(daemon, stripe, sqlite, pipeline):
    stripe.revoke_key()
    daemon.ctl("pipeline", "create", "broken", "-f", "-", "--skip-check",
               stdin=json.dumps(pipeline(sqlite, ["customer"])))
    waited = daemon.ctl("pipeline", "wait", "broken", expect=1)
    error = daemon.get("/pipelines/broken")["last_error"]
    assert_one_error(waited, error["message"], error["hint"])
    for command in ("status", "pipeline list --status error", "pipeline describe broken"):
        assert error["hint"] in daemon.ctl(*command.split()).stdout
    assert error["message"] in daemon.ctl("pipeline", "logs", "broken", "--level", "warn").stdout
    assert "source: failed" in daemon.ctl("pipeline", "check", "broken", expect=1).stdout
    synced = daemon.ctl("pipeline", "sync", "broken", "-o", "json", expect=1)
    assert synced.eof["status"] == "failed"

    stripe.add_key(API_KEY)
    listing = ("job", "list", "--pipeline", "broken", "--state", "queued")
    [job] = eventually(lambda: daemon.ctl(*listing, "-o", "json").json["data"])
    assert re.search(rf"^{job['id']} +broken +\w+ +queued +in ", daemon.ctl(*listing).stdout, re.M)
    assert daemon.ctl("job", "retry", job["id"]).stdout == f"retrying job {job['id']}\n"
    daemon.reaches("broken", "ready")


def test_start_then_wait_does_not_report_the_old_error(daemon, stripe, sqlite, pipeline):
    stripe.revoke_key()
    daemon.api("POST", "/pipelines?skip_check=true",
               {"id": "mended", **pipeline(sqlite, ["customer"])}, expect=201)
    daemon.ctl("pipeline", "wait", "mended", "--for", "error")
    stripe.add_key(API_KEY)
    stripe.latency = 0.3
    daemon.ctl("pipeline", "start", "mended")
    daemon.ctl("pipeline", "wait", "mended")


def test_credentials(daemon, programs, ctl_with, stripe, account, postgres):
    account.seed("customer", 5)
    ctl_with({"STRIPE_API_KEY": API_KEY}, "credential", "create", "live")
    ctl_with({"POSTGRES_URL": postgres.url}, "credential", "create", "store", "--type", "postgres")
    daemon.ctl("pipeline", "create", "named", "--credential", "live", "--credential", "store",
               "--postgres-schema", postgres.schema, "--stripe-base-url", stripe.url,
               "--streams", "customer")
    daemon.ctl("pipeline", "wait", "named")
    postgres.assert_exact(account, "customer")
    assert re.search(r"^live +stripe +1 ", daemon.ctl("credential", "list").stdout, re.M)
    assert "api_key=" in (shown := daemon.ctl("credential", "get", "live").stdout)
    assert API_KEY not in shown
    assert "named" in daemon.ctl("pipeline", "list", "--credential", "live").stdout
    assert_one_error(daemon.ctl("credential", "delete", "live", expect=1), "live")
    assert_one_error(daemon.ctl("pipeline", "create", "both", "--credential", "live",
                                "--stripe-api-key", API_KEY, expect=2), "--credential live")
    assert_one_error(daemon.ctl("credential", "update", "store", "--stripe-api-key", API_KEY,
                                expect=2), "postgres")

    key_file = programs.file("new.key", f"\ufeff{stripe.add_key('rk_live_rotated')}\r\n")
    daemon.ctl("credential", "update", "live", "--stripe-api-key-file", key_file)
    stripe.revoke_key()
    assert daemon.ctl("pipeline", "check", "named").stdout.count(": ok") == 2

    daemon.ctl("pipeline", "delete", "named", "--yes", "--force")
    daemon.ctl("credential", "delete", "live")
    assert [each["id"] for each in daemon.get("/credentials")["data"]] == ["store"]


def test_sync_runs_now(daemon, billing, account, sqlite):
    account.create("customer")
    assert "1 of 1 stream done" in daemon.ctl("pipeline", "sync", "billing").stdout
    sqlite.assert_exact(account, "customer")
    assert "empty" not in daemon.ctl("pipeline", "sync", "billing").stdout
    again = daemon.ctl("pipeline", "sync", "billing", "--reset-state", "-o", "json")
    assert again.eof["request_progress"]["streams"]["customer"]["record_count"] >= 151


def test_an_id_stays_an_id(daemon, billing):
    for name in ("billing/status", "billing?x", "../pipelines/billing", "billing#", HOSTILE):
        refused = daemon.ctl("pipeline", "get", name, expect=None)
        assert refused.returncode in (1, 2) and not CONTROLS.search(refused.stderr), refused


def test_delete_asks_on_a_terminal(daemon, billing, terminal, sqlite):
    declined = terminal("pipeline", "delete", "billing")
    declined.read_until(r"rows stay in sqlite(?s:.*)\[y/N\]")
    declined.type("\n")
    assert declined.wait() == 1
    assert daemon.get("/pipelines/billing")["desired_status"] == "active"

    accepted = terminal("pipeline", "delete", "billing", "--drop-data")
    accepted.read_until(r"ALL ITS ROWS(?s:.*)\[y/N\]")
    accepted.type("Yes\n")
    assert accepted.wait() == 0
    daemon.ctl("pipeline", "wait", "billing", "--for", "deleted")
    assert sqlite.count("customer") == 0


def test_watch_draws_bars_that_fit(daemon, terminal, stripe, account, sqlite, pipeline):
    account.seed("charge", 3000)
    account.seed("customer", 10)
    seen = threading.Event()

    def hold_back(request):
        if request.path == "/v1/charges":
            seen.wait(1)

    stripe.before = hold_back
    daemon.create("big", pipeline(sqlite, ["charge", "customer", "coupon"], backfill_concurrency=2))
    plain = daemon.start_ctl("pipeline", "watch", "big", "--until", "ready")
    screen = terminal("pipeline", "watch", "big", "--until", "ready", size=(8, 70))
    screen.read_until(r"charge +\[[#.]+\] +\d+% +[1-9][\d,]* writes +[\d,]+/s +\w+ left")
    seen.set()
    assert screen.wait() == 0

    pictures = [re.sub(r"\x1b\[[JK]|\r", "", picture).splitlines()
                for picture in re.split(r"\x1b\[\d+A", screen.text)]
    moves = [int(count) for count in re.findall(r"\x1b\[(\d+)A", screen.text)]
    assert moves == [len(picture) for picture in pictures if picture][:len(moves)]
    assert max(len(line) for picture in pictures for line in picture) < 70
    assert pictures[-1][0].startswith("big: ready")
    assert pictures[-1][1].startswith("3 of 3 streams done; 3,010 writes")

    lines = [line.split(" ", 1)[1] for line in plain.wait(0).stdout.splitlines()]
    assert not CONTROLS.search(plain.stdout)
    assert all(line != following for line, following in zip(lines, lines[1:]))
    assert lines[-1].startswith("big: ready")


def test_watch_and_logs_outlast_a_restart(daemon, billing):
    daemon.ctl("pipeline", "pause", "billing")
    daemon.reaches("billing", "paused")
    watching = daemon.start_ctl("pipeline", "watch", "billing", "--until", "ready")
    following = daemon.start_ctl("pipeline", "logs", "billing", "--follow", "-o", "json")
    eventually(lambda: bool(watching.stdout and following.stdout))
    daemon.kill()
    eventually(lambda: "trying again" in watching.stderr and "trying again" in following.stderr)
    before = len(following.messages)
    daemon.start().ctl("pipeline", "start", "billing")
    watching.wait(0)
    eventually(lambda: following.stdout.count("\n") > before)
    daemon.ctl("pipeline", "delete", "billing", "--yes")
    ids = [entry["id"] for entry in following.wait(1).messages]
    assert ids == sorted(set(ids))


def test_a_frozen_daemon(daemon):
    daemon.process.signal(signal.SIGSTOP)
    for command in ("status", "pipeline sync billing"):
        assert_one_error(daemon.ctl(*command.split(), "--request-timeout", "0.2", expect=1),
                         "did not answer", "--request-timeout")


def test_no_daemon(programs):
    refused = programs.run(programs.syncctl, "pipeline", "wait", "billing", "--socket", "none.sock",
                           expect=1)
    assert_one_error(refused, "not running at none.sock", "syncd serve")


def test_the_default_socket_is_the_daemons(programs):
    with tempfile.TemporaryDirectory(dir="/tmp") as state:
        env = {"XDG_STATE_HOME": state}
        serving = programs.start(programs.syncd, "serve", env=env)
        eventually(lambda: os.path.exists(f"{state}/syncd/syncd.sock"))
        shown = eventually(lambda: programs.run(programs.syncctl, "status", env=env).stdout)
        serving.signal(signal.SIGTERM)
        serving.wait(0)
    assert re.search(r"^Pipelines: +none$", shown, re.M)


def test_a_socket_that_is_not_ours(programs, daemon):
    daemon.socket.chmod(0)
    # Root opens any socket, unless it gives that power up.
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    refused = programs.run(*prefix, programs.syncctl, "--socket", daemon.socket, "status", expect=1)
    assert_one_error(refused, "permission denied", "group")


@pytest.mark.parametrize("line, stdin, culprit", [
    ("pipeline lsit", "", "pipeline list"),
    ("pipeline resume billing", "", "hint: --help"),  # and not resync, which loads it all again
    ("status -o yaml", "", "table or json"),
    ("status --socket " + "x" * 108, "", "107"),
    ("pipeline wait billing --for done", "", "ready"),
    ("pipeline wait billing --timeout soon", "", "--timeout"),
    ("pipeline delete billing -y --force --drop-data", "", "--drop-data"),
    ("pipeline create", "", "give an id"),
    ("pipeline create billing", "", "STRIPE_API_KEY"),
    ("pipeline create billing --stripe-api-key k", "", "--sqlite-path"),
    ("pipeline create billing --label team", "", "NAME=VALUE"),
    ("pipeline create -f absent.json", "", "absent.json"),
    ("pipeline create -f -", '{"id":\n', "<stdin>:2"),
    ("pipeline create -f -", "[]", "object"),
    ("pipeline create -f - --stripe-api-key-file -", "{}", "standard input"),
    ("credential create live", "", "STRIPE_API_KEY"),
    ("credential create live --stripe-api-key-file -", "a\nb\n", "one line"),
])
def test_bad_usage_needs_no_daemon(programs, line, stdin, culprit):
    assert_one_error(programs.run(programs.syncctl, *line.split(), stdin=stdin, expect=2,
                                  env={"SYNCD_SOCKET": "none.sock"}), culprit)


@pytest.mark.parametrize("command, answer, cause", [
    ("status", b"", "hung up"),
    ("status", http('{"version": "1"}')[:-5], "hung up"),
    ("status", http("<html>"), "does not speak"),
    ("status", b"SSH-2.0-OpenSSH\r\n", "does not speak"),
    ("status", http("<html>", 500), "HTTP 500"),
    ("pipeline sync billing", http('{"type": "progress", "progress": {}}\n'), "hung up"),
    ("pipeline list", {"data": [{"id": "same"}], "has_more": True}, "does not speak"),
])
def test_a_broken_answer(scripted, command, answer, cause):
    assert_one_error(scripted([answer], *command.split(), expect=1)[0], cause, "hint")


def test_pages_are_joined(scripted):
    pages = [{"data": [{"id": 9}, {"id": 8}], "has_more": True},
             {"data": [{"id": 7}], "has_more": False}]
    listed, requests = scripted(pages, "job", "list", "--pipeline", "a&b", "-o", "json")
    assert listed.json == {"data": [{"id": 9}, {"id": 8}, {"id": 7}], "has_more": False}
    assert requests[1] == "GET /jobs?pipeline=a%26b&limit=1000&starting_after=8"
    assert scripted(pages, "job", "list", "-n", "2")[1] == ["GET /jobs?limit=2"]


def test_wait_ignores_the_status_of_an_older_generation(scripted):
    answers = [{"status": status, "generation": 2, "observed_generation": observed}
               for status, observed in [("ready", 1), ("error", 1), ("backfill", 2), ("ready", 2)]]
    answers.insert(1, b"")
    assert scripted(answers, "pipeline", "wait", "billing", "-o", "json")[0].json == answers[-1]


def test_a_slow_teardown_is_reported(scripted):
    answers = [{"id": "billing", "deleted": True}, {"status": "teardown"}]
    deleted, _ = scripted(answers, "pipeline", "delete", "billing", "--yes")
    assert "is not over" in deleted.stderr and "--force" in deleted.stderr and not deleted.stdout


@pytest.mark.parametrize("command", ["pipeline list", "pipeline describe x", "pipeline logs x",
                                     "pipeline watch x --timeout 0", "credential get x", "status",
                                     "job list", "pipeline get x -o json"])
def test_text_from_the_daemon_is_printable(scripted, command):
    item = {"id": HOSTILE, "status": HOSTILE, "message": HOSTILE, "labels": {HOSTILE: HOSTILE},
            "last_error": {"message": HOSTILE, "hint": HOSTILE}}
    answer = {**item, "data": [item], "failing": [item], "streams": {HOSTILE: item}}
    shown, _ = scripted([answer], *command.split())
    assert "[2J" in shown.stdout and not CONTROLS.search(shown.stdout)


@pytest.mark.parametrize("status", [403, 503])
def test_a_prune_that_cannot_list_again_fails_the_apply(scripted, programs, status):
    path = programs.file("kept.json", {"id": "kept", "labels": {"a": "b"}, "source": {}})
    answers = [{"data": [{"id": "surplus"}], "has_more": False},
               {"change": {"action": "unchanged", "diff": []}},
               http(json.dumps({"error": {"code": "refused", "message": "not now"}}), status)]
    ended, requests = scripted(answers, "pipeline", "apply", "-f", path, "--prune", "-l", "a=b",
                               expect=1)
    assert len(requests) == 3 and "not now" in ended.stderr
