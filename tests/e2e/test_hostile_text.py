"""Text from users, Stripe, Postgres and connector programs stays text. One test for each sink."""

import json
import re
import secrets
from contextlib import closing
from urllib.parse import quote, unquote

from fakes.stripe import Refusal, Response
from harness import Postgres, eventually
from harness.connectors import command_map
from harness.marks import on_sqlite
from harness.terminal import CONTROLS, Terminal

PIECES = ["'; DROP TABLE x; --", '"); /*', "\\", "\\.", "$$ $1 ?", "%s%n%2F", "../..", "..",
          "a&b=c#d +", "\r\nX-Made: 1", "\x1b[2J\x1b]0;\x07", "\x9b1m\x85", "\u202eabc\u2066",
          "=1+1", "-rf", "{a,b}", "NULL"]
ALL = "MARK" + "".join(PIECES)
BEYOND_UTF8 = "\0\ud800"


def scripted(read, **settings):
    return {"type": "scripted", "scripted": {"read": read, **settings}}


def hostile_stream(name):
    fields = {"id": {"type": "string"}, **dict.fromkeys(PIECES, {"type": "string"})}
    return {"name": name, "primary_key": [["id"]], "json_schema": {"properties": fields}}


def complaining_source():
    """It says ALL in each way that a program can say anything, and then fails."""
    talk = (f"t = {ALL!r}; send('log', level=t, message=t); send('log', level='warn', message=t); "
            "sys.stderr.buffer.write(t.encode() + b'\\0\\xff\\n'); ")
    return scripted(talk + "send('record', stream=t, data={'id': t}); "
                    "send('stream_status', stream=t, status='error', error=t); "
                    "send('error', failure_type='config_error', message=t * 500); sys.exit(1)",
                    discover=talk + f"send('catalog', streams=[{hostile_stream(ALL)!r}])",
                    check=talk + "send('connection_status', status='failed', message=t)")


def refuse_customers(request):
    if request.path == "/v1/customers":
        raise Refusal(400, ALL + BEYOND_UTF8 + "x" * 100_000, code=ALL)


def test_sql_values(account, sync, destination):
    """Small batches go as parameters, and one of over 1 MiB by COPY."""
    for padding in "", "x" * 70_000:
        for piece in PIECES:
            customer = account.create("customer", {
                "id": piece + padding[:1], "name": padding, "metadata": {piece: ALL + BEYOND_UTF8}})
        sync(["customer"])
        destination.assert_exact(account, "customer")
    account.delete("customer", customer)
    account.delete("customer", PIECES[0])
    sync(["customer"])
    destination.assert_exact(account, "customer")


def test_sql_names(programs, postgres_server, sqlite, cleanup):
    schema = secrets.token_hex(6) + "\"'; --\\\n$$%s\x1b"
    postgres = cleanup.enter_context(closing(Postgres(postgres_server, schema)))
    read = (f"[send('record', stream=name, data={{'id': name, **{{p: p for p in {PIECES!r}}}}}) "
            f"for name in {PIECES!r}]")
    unescaped = [piece for piece in PIECES if json.dumps(piece) == f'"{piece}"']
    for destination in sqlite, postgres:
        config = programs.file("pipeline.json", {
            "source": scripted(read, streams=[hostile_stream(piece) for piece in PIECES]),
            "destination": destination.config()})
        flags = "--config", config, *command_map(programs)
        if destination is postgres:
            ddl = programs.run(programs.syncd, "schema", "--streams", "coupon", "--postgres-url",
                               postgres.url, "--postgres-schema", schema).output
            postgres.query(ddl.decode())
            assert "coupon" in postgres.tables()
        programs.run(programs.syncd, "sync", *flags)
        for name in PIECES:
            [row] = destination.query(f"SELECT * FROM {destination.table(name)}")
            assert set(PIECES if destination is postgres else unescaped) <= set(map(str, row))


@on_sqlite
def test_urls(stripe, account, sync, destination):
    for piece in PIECES:
        account.add("customer", {"id": piece})
        account.add("customer_balance_transaction", {"id": f"{piece}1"}, parent=piece)
    cursors = list(PIECES)

    def page_by_each(request):
        if request.path == "/v1/coupons":
            page = [{"id": cursors.pop(0), "object": "coupon"}] if cursors else []
            return Response.json({"data": page, "has_more": bool(page)})

    stripe.before = page_by_each
    sync(["customer", "customer_balance_transaction", "coupon"], max_segments_per_stream=1)
    destination.assert_exact(account, "customer", "customer_balance_transaction")
    assert [each.query.get("starting_after")
            for each in stripe.requests_to("/v1/coupons")] == [None, *PIECES]
    segments = [each.path.split("/") for each in stripe.requests if "balance_tr" in each.path]
    assert {unquote(parent) for _, _, _, parent, _ in segments} == set(PIECES)
    assert not [path for path in segments if ".." in path]


@on_sqlite
def test_headers(stripe, account, sync, daemon):
    stripe.connect("acct_plain").seed("customer", 1)
    for piece in PIECES:
        account.add("account", {"id": f"acct_{piece}."})
    sync(["customer"], connected_accounts="all")
    for key, value in [("connected_accounts", ["acct_1\nX: 1"]), ("account_id", "acct_1\nX: 1"),
                       ("api_key", "sk_test_1\nX-Made: 1"), ("api_version", "2026-01-01\nX: 1")]:
        assert key in sync(["customer"], expect=2, **{key: value}).stderr
    assert {each.acting_as for each in stripe.requests} == {None, "acct_plain"}
    assert not [each for each in stripe.requests if "x-made" in each.headers]

    for path in "/pipelines/", "/", "/pipelines?status=", "/pipelines?label=a%00":
        answer = daemon.api("GET", path + quote(ALL.encode() + b"\xff", safe=""))
        assert answer.status in (400, 404) and answer.json["error"]
        assert "MARK" not in str(answer.headers)


def start_troubled_daemon(new_daemon, programs, stripe, pipeline, sqlite, postgres):
    """Each of its pipelines fails with ALL, which comes from the one that its id names."""
    daemon = new_daemon("syncd", "--log-level", "debug", *command_map(programs)).start()
    stripe.before = refuse_customers
    stripe.account.seed("coupon", 1)
    daemon.api("POST", "/pipeline_setup", {"pipeline": pipeline(postgres, ["coupon"])})
    daemon.api("POST", "/pipeline_teardown", {"pipeline": pipeline(postgres, ["coupon"])})
    postgres.query("CREATE FUNCTION @complain() RETURNS trigger LANGUAGE plpgsql AS "
                   "$body$ BEGIN RAISE '%', TG_ARGV[0]; END $body$")
    postgres.query("CREATE TRIGGER complain BEFORE INSERT ON @coupon EXECUTE FUNCTION @complain(?)",
                   ALL)
    for name, config in {
        "stripe": pipeline(sqlite, ["customer"]),
        "postgres": pipeline(postgres, ["coupon"]),
        "program": {"source": complaining_source(), "destination": sqlite.config()},
    }.items():
        daemon.api("PUT", f"/pipelines/{name}?skip_check=true", {**config, "labels": {"a": ALL}},
                   expect=201)
    for name in "stripe", "postgres", "program":
        eventually(lambda: "MARK" in json.dumps(daemon.get(f"/pipelines/{name}/status")), name)
    return daemon


def test_logs_metrics_and_syncctl(new_daemon, programs, stripe, pipeline, sqlite, postgres):
    daemon = start_troubled_daemon(new_daemon, programs, stripe, pipeline, sqlite, postgres)
    assert len(daemon.get(f"/pipelines?label=a={quote(ALL, safe='')}")["data"]) == 3

    metrics = daemon.api("GET", "/metrics").text
    programs.run("promtool", "check", "metrics", stdin=metrics)
    assert "syncd_pipelines_failing{" in metrics and not CONTROLS.search(metrics)

    syncctl = programs, programs.syncctl, "--socket", daemon.socket
    for line in ["status", "pipeline list", "job list", "pipeline get stripe",
                 "pipeline get stripe -o json", "pipeline describe stripe",
                 "pipeline describe postgres", "pipeline describe program", "pipeline logs program",
                 "pipeline check program", "pipeline sync program",
                 "pipeline sync stripe -o json", "pipeline watch program --timeout 0"]:
        assert_shown_as_text(*syncctl, *line.split())
    assert_shown_as_text(*syncctl, "pipeline", "get", ALL)
    assert_shown_as_text(*syncctl, "status", "--" + ALL)
    offered = daemon.ctl("--complete", "pipeline", "get", "").stdout
    assert offered.split() == ["postgres", "program", "stripe"]

    lines = daemon.log.split("\n")[:-1]
    assert "MARK" in daemon.log and not CONTROLS.search(daemon.log)
    assert all(json.loads(line)["level"] and len(line) < 10_000 for line in lines)


def assert_shown_as_text(programs, *command):
    with closing(Terminal(programs, *command, size=(50, 400))) as terminal:
        terminal.wait()
    # The progress bars' own: back, up, and clear to the end of the line or of the screen.
    shown = re.sub(r"\x1b\[(\d+A|[JK])|\r(?!\r\n)", "", terminal.text)
    assert "MARK" in shown and not CONTROLS.search(shown), (command[-3:], shown)


def test_the_terminal_of_syncd(programs, sqlite):
    config = programs.file("pipeline.json",
                           {"source": complaining_source(), "destination": sqlite.config()})
    for name in "sync", "check", "discover":
        command = programs.syncd, name, "--config", config, *command_map(programs)
        assert_shown_as_text(programs, *command)
        piped = programs.run(*command, expect=None)
        assert "MARK" in piped.stdout and not CONTROLS.search(piped.stdout + piped.stderr), name
    assert_shown_as_text(programs, programs.syncd, "schema", "--streams", "coupon",
                         "--postgres-url", "postgres://127.0.0.1/unused", "--postgres-schema",
                         "MARK\x1b[2J\x9b")
