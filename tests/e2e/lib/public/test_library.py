"""libsyncd inside another program, which host.c plays."""

import json
import os
import re
import resource
import signal
import socket
import socketserver
import subprocess
import threading
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from fakes.stripe import API_KEY, DAY
from harness import ROOT, Postgres, PostgresServer, Sqlite, eventually
from harness.connectors import SCRIPTED, Shelf, install, install_examples
from harness.marks import on_sqlite
from released.surface import exports_of

OK, FAILED, INVALID, TRANSIENT, STOPPED, UNFINISHED = range(6)
ONE_CHAIN = {"max_segments_per_stream": 1}


class Host:
    """host("load,run", pipeline) gives each step's result. The library may print nothing."""

    def __init__(self, programs, build):
        self._programs, self._program = programs, build / "tests/e2e/lib/public/host"

    def start(self, steps, *pipelines, env=None):
        files = [each if isinstance(each, str) else self._programs.file(f"{number}.json", each)
                 for number, each in enumerate(pipelines)]
        return self._programs.start(self._program, steps, *files, env=env)

    def results(self, process):
        process.wait(0)
        assert process.stderr == ""
        self.logs = [each["log"] for each in process.messages if "log" in each]
        return [each for each in process.messages if "step" in each]

    def __call__(self, *arguments, **options):
        return self.results(self.start(*arguments, **options))


@pytest.fixture
def host(programs, build):
    return Host(programs, build)


def statuses(results):
    return [each["status"] for each in results]


@contextmanager
def slow_after_a_page(stripe):
    def slow_down(request, response):
        if request.path == "/v1/customers":
            stripe.latency = 0.3

    usual, stripe.after = stripe.after, slow_down
    yield
    stripe.after, stripe.latency = usual, 0


def assert_no_page_came_twice(stripe):
    cursors = [page.query.get("starting_after") for page in stripe.pages_of("/v1/customers")]
    assert len(cursors) == len(set(cursors)), cursors


def test_the_command_goes_on_where_a_callback_stopped(host, stripe, account, sync, destination):
    account.seed("customer", 900)
    with slow_after_a_page(stripe):
        _, begun = host("load,begin", sync.config(["customer"], **ONE_CHAIN))
    assert begun["status"] == STOPPED and not begun["progress"]["is_loaded"]
    assert 0 < begun["progress"]["records"] == destination.count("customer") < 900

    sync(["customer"], **ONE_CHAIN)
    assert_no_page_came_twice(stripe)
    account.create("customer")
    progress = host("load,run", sync.config(["customer"], **ONE_CHAIN))[1]["progress"]
    destination.assert_exact(account, "customer")
    assert progress["is_loaded"] and progress["synced_through"] > stripe.clock.now() - DAY
    assert progress["streams"] == {"customer": ["completed", 1]}
    assert progress["json"]["derived"]["status"] == "succeeded"


@on_sqlite
def test_it_follows_through_an_outage_until_a_signal(host, stripe, account, sync, destination):
    account.seed("customer", 3)
    stripe.fail("400", path="/v1/account")
    process = host.start("load,follow", sync.config(["customer"], poll_interval=1))
    destination.becomes_exact(account, "customer")
    account.create("customer")
    destination.becomes_exact(account, "customer")

    def is_inherited(descriptor):
        flags = re.search(r"flags:\s*(\d+)", descriptor.read_text())[1]
        return int(descriptor.name) > 2 and not int(flags, 8) & os.O_CLOEXEC

    # libcurl makes pairs of Unix sockets for itself, with no way to ask for O_CLOEXEC.
    root = Path(f"/proc/{process.pid}")
    pairs = {f"socket:[{line.split()[6]}]" for line in (root / "net/unix").read_text().splitlines()}
    eventually(lambda: {os.readlink(root / "fd" / each.name) for each in (root / "fdinfo").iterdir()
                        if is_inherited(each)} <= pairs)
    process.signal(signal.SIGTERM)
    assert statuses(host.results(process)) == [OK, STOPPED]
    assert any("next try in" in line for line in host.logs)


def test_a_destination_of_ones_own_stays_exact(host, stripe, account, pipeline, tmp_path):
    streams, shelf = ["customer", "invoice", "line_item"], Shelf(tmp_path / "shelf.db")
    customers, invoice = account.seed("customer", 700), account.add("invoice")
    lines = account.seed("line_item", 12, parent=invoice)
    config = pipeline(shelf, streams, **ONE_CHAIN)
    with slow_after_a_page(stripe):
        assert statuses(host("load,begin", config)) == [OK, STOPPED]

    def assert_exact_after_a_run():
        assert statuses(host("load,run", config)) == [OK, OK]
        shelf.assert_exact(account, *streams)

    assert_exact_after_a_run()
    assert_no_page_came_twice(stripe)
    account.update("customer", customers[0], {"name": "Zoë"})
    account.delete("customer", customers[1])
    account.delete("line_item", lines[-1])
    assert_exact_after_a_run()
    account.delete("customer", customers[2])
    stripe.clock.skip(31 * DAY)  # its event is gone, so only `list` can show the row
    assert_exact_after_a_run()


def test_a_list_that_does_not_page_fails_the_run(host, stripe, account, pipeline, tmp_path):
    customers = account.seed("customer", 2)
    config = pipeline(Shelf(tmp_path / "shelf.db"), ["customer"])
    config["destination"]["shelf"]["never_pages"] = True
    host("load,run", config)
    account.delete("customer", customers[0])
    stripe.fail("400", path="/v1/customers/", times=10**6)  # so that the row stays
    stripe.clock.skip(31 * DAY)
    _, ran = host("load,run", config)
    assert ran["status"] == FAILED and "after_id" in ran["message"]


@on_sqlite
def test_it_aborts_in_silence_when_jansson_gets_no_memory(host, sync):
    """To go on with parts of its state missing could report a failed run as done."""
    process = host.start("load,starve", sync.config(["customer"]))
    process.wait(-signal.SIGABRT)
    assert process.stderr == ""


def test_handles_run_at_once_and_again_and_leave_nothing(host, account, pipeline, postgres,
                                                         tmp_path):
    account.seed("customer", 120)
    copies = [postgres, Sqlite(tmp_path / "1.db"), Sqlite(tmp_path / "2.db"),
              Shelf(tmp_path / "3.db")]
    results = host("load,run,run,load,run", *(pipeline(each, ["customer"]) for each in copies))
    assert statuses(results) == [OK] * 20
    for each in copies:
        each.assert_exact(account, "customer")


def test_text_is_read_as_a_file_is_in_any_locale(host, stripe, account, sqlite, tmp_path):
    """Turkish has a decimal comma, and a dotless lower case of I."""
    subprocess.run(["localedef", "-i", "tr_TR", "-f", "ISO-8859-9", tmp_path / "tr"], check=True)
    account.seed("invoice", 3)
    text = f"""
        source:
          type: stripe
          stripe: {{base_url: {{from_env: BASE}}, poll_interval: 1.5m, rate_limit: 900.5}}
        destination: {{type: sqlite, sqlite: {{path: {sqlite.path}}}}}
        streams: [Invoices]"""
    env = {"LOCPATH": str(tmp_path), "LANG": "tr", "BASE": stripe.url, "STRIPE_API_KEY": API_KEY,
           "LSAN_OPTIONS": "detect_leaks=0"}  # glibc leaks its copy of LOCPATH
    _, ran = host("text,run", text, env=env)
    assert ran["status"] == OK and 60 < ran["progress"]["json"]["source"]["next_run_in"] <= 90
    sqlite.assert_exact(account, "invoice")


@on_sqlite
def test_errors_are_those_of_the_command(host, stripe, sync, programs):
    stripe.revoke_key()
    for config, status in (sync.config(["custmer"]), INVALID), (sync.config(["customer"]), FAILED):
        failed = next(each for each in host("load,run", config) if each["status"])
        printed = programs.run(programs.syncd, "sync", "--config", programs.folder / "0.json",
                               expect=status).stderr
        assert failed["status"] == status and failed["code"]
        assert failed["message"].split("req_")[0] in printed and failed["hint"] in printed
    mistaken = {**sync.config(["custmer"], poll_interval="soon"), "lables": {}}
    lines = host("load", mistaken)[0]["message"].split("\n")
    printed = programs.run(programs.syncd, "sync", "-c", programs.folder / "0.json",
                           expect=2).stderr
    assert lines == re.findall(r"^error: (.*)", printed, re.M) and len(lines) > 1
    _, refused = host("load,follow", sync.config(["customer"], webhook_url="https://a.example/"))
    assert refused["status"] == INVALID and "webhooks" in refused["message"]


def test_a_silent_postgres_host_gives_way_to_the_next(host, pipeline, store):
    address = urlsplit(store.url)
    with socket.create_server(("127.0.0.1", 0)) as silent, \
            closing(Postgres(PostgresServer(store.url, None))) as copy:
        config = pipeline(copy, ["customer"])
        hosts = f"@127.0.0.1:{silent.getsockname()[1]},"
        config["destination"]["postgres"]["url"] = address._replace(
            netloc=address.netloc.replace("@", hosts), query="connect_timeout=1").geturl()
        assert statuses(host("load,run", config)) == [OK, OK]


def test_a_warning_of_the_login_is_not_printed(host, programs, pipeline, store):
    store.query(f"ALTER DATABASE {store.query('SELECT current_database()')[0][0]} "
                "SET default_text_search_config = 'pg_catalog.none'")
    login = f"import psycopg2; psycopg2.connect({store.url!r})"
    assert "WARNING" in programs.run("/usr/bin/python3", "-c", login).stderr
    copy = Postgres(PostgresServer(store.url, None))
    with closing(copy):
        assert statuses(host("load,run", pipeline(copy, ["customer"]))) == [OK, OK]


def test_no_connection_to_postgres_is_dropped_before_its_login(host, programs):
    """Servers log those, and guards ban their senders."""
    firsts = []

    class Refuser(socketserver.BaseRequestHandler):
        def handle(self):
            firsts.append(self.request.recv(1000))
            self.request.sendall(b"E\0\0\0\x1cMauthentication failed\0\0")

    notes = programs.file("notes.txt", "a\n")
    install_examples(programs)
    with socketserver.TCPServer(("127.0.0.1", 0), Refuser) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"postgres://u@127.0.0.1:{server.server_address[1]}/d?sslmode=disable"
        try:
            _, ran = host("load,run", {
                "source": {"type": "notes", "notes": {"file": str(notes)}},
                "destination": {"type": "postgres", "postgres": {"url": url, "schema": "s"}}})
        finally:
            server.shutdown()
    assert ran["code"] == "login_refused" and firsts and all(firsts)


def test_a_file_at_its_limit_fails_the_run_and_not_the_program(host, stripe, account, pipeline,
                                                               sqlite):
    account.seed("customer", 400)
    stripe.after = lambda *_: resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (200_000,) * 2)
    process = host.start("load,run", pipeline(sqlite, ["customer"]))
    assert statuses(host.results(process)) == [OK, TRANSIENT]


def test_connectors_that_are_programs(host, programs, sqlite):
    install_examples(programs)
    install(programs.folder / "bin", "destination-scripted", f'#!/bin/sh\nexec {SCRIPTED} "$@"\n')
    notes = programs.file("notes.txt", ("x" * 1000 + "\n") * 300)
    source = {"type": "notes", "notes": {"file": str(notes)}}
    config = {"source": source, "destination": sqlite.config()}
    assert statuses(host("load,run", config)) == [OK, OK] and sqlite.count("note") == 300
    assert "SIGCHLD" in host("load,run", config, env={"IGNORE_CHILDREN": "1"})[1]["message"]

    deaf = {"level": 1, "write": "import time; os.close(0); time.sleep(0.2); sys.exit(1)"}
    config["destination"] = {"type": "scripted", "scripted": deaf}
    assert statuses(host("load,run", config)) == [OK, TRANSIENT]  # and no SIGPIPE


def test_it_has_the_names_of_its_header_and_its_page_and_no_way_to_exit(build):
    library = build / "lib/public/libsyncd.so.0"
    header = (ROOT / "lib/public/syncd.h").read_text()
    declared = set(re.findall(r"^(?!typedef)\w.*?\b(syncd_\w+)\(", header, re.M))
    assert exports_of(library) == declared and "syncd_run" in declared
    assert set(re.findall(r"^\.Nm (syncd_\w+)", (ROOT / "man/libsyncd.3").read_text(),
                          re.M)) == declared
    assert set(re.findall(r"^ (\w+)@Base", (ROOT / "debian/libsyncd0.symbols").read_text(),
                          re.M)) == declared
    needed = subprocess.check_output(["nm", "-Du", "--just-symbols", library], text=True)
    assert {"malloc"} == {each.split("@")[0] for each in needed.split()} & {
        "malloc", "exit", "_exit", "stdout", "signal", "setenv", "setlocale", "chdir", "strtod",
        "strtold", "json_dumps", "sqlite3_config", "__assert_fail"}


def test_the_example_builds_from_the_installed_files(build, programs, account, pipeline, sqlite):
    prefix = programs.folder / "prefix"
    subprocess.run(["make", "-s", "install-sharedexecPROGRAMS", "install-includeHEADERS",
                    "install-exec-hook", f"prefix={prefix}"], cwd=build, check=True)
    env = {"PKG_CONFIG_LIBDIR": f"{prefix}/lib/pkgconfig", "LD_LIBRARY_PATH": f"{prefix}/lib"}
    flags = programs.run("pkg-config", "--cflags", "--libs", "syncd", env=env).stdout.split()
    flags += ["-Wall", "-Wextra", "-pedantic", "-Werror"]
    flags += re.findall(r"-fsanitize=address\S*", (build / "Makefile").read_text())[:1]
    example = ROOT / "contrib/examples/embed.c"
    programs.run("c++", "-xc++", "-o", "embed", example, *flags)
    programs.run("cc", "-std=c99", "-o", "embed", example, *flags)
    account.seed("customer", 3)
    config = programs.file("books.yaml", json.dumps(pipeline(sqlite, ["customer"])))
    assert programs.run("./embed", config, env=env).stdout.endswith("3 records, loaded\n")
    sqlite.assert_exact(account, "customer")
    assert "cannot read" in programs.run("./embed", "absent", env=env, expect=2).stderr
