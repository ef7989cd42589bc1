"""A first load with no rate limit, against the database alone taking the same rows."""

import sqlite3
import time
from contextlib import closing
from statistics import median

import psycopg2

from .support import Result

ROWS = {"customer": 20_000, "charge": 20_000, "invoice": 10_000}
ROUNDS = 3


def details(name, count):
    """Stands in for nested objects, which the fake leaves null. Stripe's are mostly null inside."""
    return {f"{name}_detail_{number}": None if number % 3 else f"{hash((number, count)):x}"
            for number in range(count)}


# These bring a customer to 1 kB, a charge to 3 and an invoice to 4, as at Stripe.
NESTED = {"customer": {"invoice_settings": details("invoice", 12)},
          "charge": {"payment_method_details": details("card", 50),
                     "outcome": details("risk", 15)},
          "invoice": {"payment_settings": details("payment", 40),
                      "parent": details("subscription", 20)}}


def copy_into_postgres(setting, name):
    destination = setting.destination
    destination.query(f"CREATE TABLE @bare (LIKE @{name} INCLUDING ALL)")
    with (closing(psycopg2.connect(destination.url)) as connection,
          open(setting.programs.folder / "rows", "w+b") as file):
        connection.cursor().copy_expert(f"COPY {destination.table(name)} TO STDOUT", file)
        file.seek(0)
        started = time.monotonic()
        connection.cursor().copy_expert(f"COPY {destination.table('bare')} FROM STDIN", file,
                                        size=1 << 16)
        connection.commit()
        seconds = time.monotonic() - started
    destination.query("DROP TABLE @bare")
    return seconds


def insert_into_sqlite(setting, name):
    source = setting.destination
    rows = source.query(f"SELECT id, _account_id, _raw_data, _updated_at, _synced_at FROM @{name}")
    with closing(sqlite3.connect(setting.programs.folder / f"{name}.db")) as bare:
        bare.execute("PRAGMA journal_mode = WAL")
        for (definition,) in source.query(
                "SELECT sql FROM sqlite_master WHERE tbl_name = ? AND sql IS NOT NULL", name):
            bare.execute(definition)
        started = time.monotonic()
        with bare:
            bare.executemany(f"INSERT INTO {name} VALUES (?, ?, ?, ?, ?)", rows)
        return time.monotonic() - started


def load(bench, kind, load_bare):
    """Gives syncd's usage, and the seconds that the database takes alone."""
    with bench.setting(kind) as setting:
        for name, count in ROWS.items():
            setting.stripe.account.synthesize(name, count, NESTED[name])
        usage = setting.sync(list(ROWS), ROWS)
        return usage, sum(load_bare(setting, name) for name in ROWS)


def measure(bench):
    for kind, load_bare, unit, time_goal, cpu_goal, memory_goal in (
            ("postgres", copy_into_postgres, "x COPY", 1.0, 0.25, 32),
            ("sqlite", insert_into_sqlite, "x inserts", 1.2, None, None)):
        rounds = [load(bench, kind, load_bare) for _ in range(ROUNDS)]
        usages = [usage for usage, _ in rounds]
        yield Result(f"into {kind}: time",
                     median(usage.seconds / bare for usage, bare in rounds), unit, time_goal)
        yield Result(f"into {kind}: own CPU",
                     median(usage.cpu_seconds / bare for usage, bare in rounds), unit, cpu_goal)
        yield Result(f"into {kind}: peak memory",
                     max(usage.peak_mib for usage in usages), "MiB", memory_goal)
        yield Result(f"into {kind}: speed",
                     sum(ROWS.values()) / median(usage.seconds for usage in usages), "rows/s")
        yield Result(f"into {kind}: the fake's CPU",
                     median(usage.fake_cpu_seconds / usage.seconds for usage in usages), "cores")
