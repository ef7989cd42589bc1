"""A re-list and a verify that find nothing, against reading the pages and the table alone."""

import http.client
import ssl
import time
from contextlib import closing
from urllib.parse import urlsplit

import psycopg2

from fakes.stripe import API_KEY, DAY

from .support import Result

STREAM, PATH = "customer", "/v1/customers?limit=100"
ROWS = 1_000_000


def read_pages(setting):
    """Seconds for a bare client to download every page, without parsing any."""
    context = ssl.create_default_context(cafile=setting.programs.env["SSL_CERT_FILE"])
    address = urlsplit(setting.stripe.url).netloc
    started, path = time.monotonic(), PATH
    with closing(http.client.HTTPSConnection(address, context=context)) as connection:
        while path:
            connection.request("GET", path, headers={"Authorization": f"Bearer {API_KEY}"})
            page = connection.getresponse().read()
            last = page.rsplit(b'"id": "cus_', 1)[1].split(b'"', 1)[0].decode()
            path = f"{PATH}&starting_after=cus_{last}" if b'"has_more": true' in page else ""
    return time.monotonic() - started


def read_table(destination):
    """Seconds for Postgres to print every row's object."""
    started = time.monotonic()
    with closing(psycopg2.connect(destination.url)) as connection, open("/dev/null", "wb") as sink:
        connection.cursor().copy_expert(
            f"COPY (SELECT _raw_data FROM {destination.table(STREAM)}) TO STDOUT", sink)
    return time.monotonic() - started


def writes_so_far(destination):
    """Rows, marks, and bytes of write-ahead log. A session reports its counts as it ends."""
    def count(table):
        return int(destination.value(
            "SELECT n_tup_ins + n_tup_upd + n_tup_del FROM pg_stat_user_tables "
            "WHERE schemaname = ? AND relname = ?", destination.schema, table))

    time.sleep(1)
    return (count(STREAM), count("_marks"),
            int(destination.value("SELECT pg_current_wal_insert_lsn() - '0/0'")))


def walk(setting, rows, command):
    destination = setting.destination
    setting.stripe.clock.skip(8 * DAY if command == "sync" else 60)
    destination.query("CHECKPOINT")
    before = writes_so_far(destination)
    usage = setting.sync([STREAM], {STREAM: rows}, command=command)
    return usage, [now - then for now, then in zip(writes_so_far(destination), before)]


def measure_size(bench, rows):
    with bench.setting("postgres") as setting:
        destination = setting.destination
        setting.speak_tls()
        setting.stripe.account.synthesize(STREAM, rows)
        setting.sync([STREAM], {STREAM: rows})
        destination.query(f"VACUUM ANALYZE @{STREAM}")  # or autovacuum's log would count
        size = destination.value("SELECT pg_total_relation_size(?)", destination.table(STREAM))
        floor = read_pages(setting) + read_table(destination)
        yield Result(f"{rows:,} rows: the floor", floor, "s")
        for work, command in (("re-list", "sync"), ("verify", "verify")):
            usage, (written, marks, logged) = walk(setting, rows, command)
            yield Result(f"  {work}: rows written", written, "rows", 0)
            yield Result(f"  {work}: marks written", marks, "marks", 0)
            yield Result(f"  {work}: log", logged / 2**20, "MiB")
            yield Result(f"  {work}: log, against the table", 100 * logged / size, "%", 10)
            yield Result(f"  {work}: time", usage.seconds / floor, "x floor")
            yield Result(f"  {work}: peak memory", usage.peak_mib, "MiB", 32)


def measure(bench):
    for rows in (ROWS // 10, ROWS):
        yield from measure_size(bench, rows)
