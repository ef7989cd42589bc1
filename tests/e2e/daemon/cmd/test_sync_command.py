"""The command line of `syncd sync`, `check`, `discover` and `schema`, and bad input to them."""

import json

import pytest

from fakes.stripe import API_KEY, STREAMS
from harness import free_port
from harness.marks import on_postgres, on_sqlite


def assert_one_error(process, status, *words):
    process.wait(expect=status)
    assert process.stderr.count("error:") == 1, process
    assert all(word in process.stderr for word in words), process
    assert API_KEY not in process.stdout + process.stderr


def payloads(process, kind):
    return [message[kind] for message in process.messages if message["type"] == kind]


def test_flags_alone(stripe, account, programs, destination):
    account.seed("customer", 3)
    account.seed("product", 3)
    where = (["--sqlite-path", destination.path] if destination.kind == "sqlite" else
             ["--postgres-url", destination.url, "--postgres-schema", destination.schema])
    programs.run(programs.syncd, "sync", "--stripe-api-key", API_KEY, "--stripe-base-url",
                 stripe.url, "--streams", "customer,product", *where)
    destination.assert_exact(account, "customer", "product")


def test_the_environment_gives_the_key_and_the_database(stripe, account, programs, postgres):
    account.seed("customer", 3)
    programs.run(programs.syncd, "sync", "--stripe-base-url", stripe.url, "--streams", "customer",
                 "--postgres-schema", postgres.schema,
                 env={"STRIPE_API_KEY": API_KEY + "\n", "POSTGRES_URL": postgres.url})
    postgres.assert_exact(account, "customer")


@on_sqlite
def test_flags_outrank_the_file(account, sync, destination):
    account.seed("product", 3)
    sync(["customer"], "--streams", "product", "--stripe-api-key", API_KEY, api_key="sk_test_wrong")
    destination.assert_exact(account, "product")
    assert "customer" not in destination.tables()


@on_sqlite
def test_a_file_saved_on_windows(account, sync, destination):
    account.seed("customer", 3)
    text = json.dumps(sync.config(["customer"]), indent=2).replace("\n", "\r\n")
    sync.start_with("\ufeff" + text + "\r\n").wait(expect=0)
    destination.assert_exact(account, "customer")


@on_sqlite
@pytest.mark.parametrize("old, new, words", [
    ('"streams": [', '"streams": [,', ["line"]),
    ('"streams"', '"straems"', ["straems", "streams"]),
    ('"api_key"', '"apikey"', ["apikey", "api_key"]),
    ('"customer"', '"custmer"', ["custmer", "customer"]),
    ('"rate_limit": 1000', '"rate_limit": "fast"', ["rate_limit"]),
    ('"rate_limit": 1000', '"rate_limit": -1', ["rate_limit"]),
    ('"sqlite"', '"sqlight"', ["sqlight"]),
])
def test_a_bad_config_is_refused_and_nothing_is_made(sync, destination, old, new, words):
    text = json.dumps(sync.config(["customer"]), indent=2)
    assert old in text
    assert_one_error(sync.start_with(text.replace(old, new)), 2, *words)
    assert not destination.tables()


@on_sqlite
@pytest.mark.parametrize("content", [b"", b"[]", b"\xff\xfe{\0}\0", b"[" * 100_000],
                         ids=["empty", "array", "utf-16", "deep"])
def test_a_file_that_is_no_pipeline(sync, content):
    assert_one_error(sync.start_with(content), 2)


@on_sqlite
@pytest.mark.parametrize("flags, culprit", [
    (["--time-limt", "5"], "--time-limt"), (["--time-limit", "soon"], "--time-limit"),
    (["--state-limit", "-3"], "--state-limit"), (["--streams", "invoces"], "invoice")])
def test_bad_flags(sync, flags, culprit):
    assert_one_error(sync.start(["customer"], *flags), 2, culprit)


@pytest.mark.parametrize("command", ["schema", "discover"])
def test_an_error_in_a_file_gives_its_line(programs, command):
    path = programs.file("bad.yaml", "streams:\n  - name: customer\n    feilds: [email]\n")
    run = programs.start(programs.syncd, command, "--config", path, "--sqlite-path", "copy.db",
                         env={"STRIPE_API_KEY": API_KEY})
    assert_one_error(run, 2, "bad.yaml:3:", "feilds")


def test_a_missing_file(programs):
    assert_one_error(programs.start(programs.syncd, "sync", "--config", "absent.json"), 2,
                     "absent.json")


@on_sqlite
def test_a_missing_key(sync):
    assert_one_error(sync.start(["customer"], api_key=None), 2, "key")


def test_a_revoked_key(stripe, sync, destination):
    stripe.revoke_key()
    run = sync.start(["customer"])
    assert_one_error(run, 1, "Expired API Key", "hint:")
    assert (run.eof["status"], run.eof["reason"]) == ("failed", "error")
    assert not destination.tables()


@on_postgres
def test_an_unreachable_database(sync):
    config, port = sync.config(["customer"]), free_port()
    config["destination"]["postgres"]["url"] = f"postgres://syncd:hunter2@127.0.0.1:{port}/none"
    run = sync.start_with(config)
    assert_one_error(run, 1, str(port), "hint:")
    assert "hunter2" not in run.stdout + run.stderr


@on_sqlite
def test_a_file_that_is_no_database_is_left_alone(sync, destination):
    notes = "These are someone's notes.\n" * 100
    destination.path.write_text(notes)
    assert_one_error(sync.start(["customer"]), 1, destination.path.name)
    assert destination.path.read_text() == notes


def test_check_tries_both_ends_and_makes_no_table(stripe, sync, destination):
    run = sync.start_with(sync.config(["customer"]), command="check").wait(expect=0)
    assert [each["status"] for each in payloads(run, "connection_status")] == ["succeeded"] * 2
    assert stripe.requests and not destination.tables()


@on_sqlite
def test_check_names_the_end_that_fails(stripe, sync):
    stripe.revoke_key()
    run = sync.start_with(sync.config(["customer"]), command="check").wait(expect=1)
    sides = {each["side"]: each["status"] for each in payloads(run, "connection_status")}
    assert sides == {"source": "failed", "destination": "succeeded"}


@on_sqlite
def test_discover_describes_every_stream(sync):
    run = sync.start_with(sync.config(), command="discover").wait(expect=0)
    [catalog] = payloads(run, "catalog")
    streams = {each["name"]: each for each in catalog["streams"]}
    assert streams.keys() == {*STREAMS, "balance", "discount"}
    assert streams["charge"]["primary_key"] == [["id"], ["_account_id"]]
    assert streams["charge"]["newer_than_field"] == "_updated_at"
    assert streams["charge"]["json_schema"]["properties"].keys() >= STREAMS["charge"].columns.keys()


@on_postgres
def test_schema_prints_tables_that_a_sync_can_fill(account, sync, destination):
    run = sync.start_with(sync.config(["customer"]), command="schema").wait(expect=0)
    assert not destination.tables()
    destination.query(run.stdout)
    assert "customer" in destination.tables()
    account.seed("customer", 3)
    sync(["customer"])
    destination.assert_exact(account, "customer")
