"""Postgres and SQLite, behind one interface, for looking at what a sync wrote."""

import json
import os
import re
import secrets
import sqlite3
import threading
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass

import psycopg2

from fakes.stripe import KINDS
from fakes.stripe.catalog import EMBEDDED

from .servers import OwnPostgres
from .waiting import TIMEOUT, eventually

ABSENT = "<absent>"


@dataclass
class PostgresServer:
    url: str
    ca: str | None  # the path of the CA's certificate, when known


@contextmanager
def disposable_postgres():
    """The server of POSTGRES_URL if that is set, and otherwise a new one."""
    if "POSTGRES_URL" in os.environ:
        yield PostgresServer(os.environ["POSTGRES_URL"], os.environ.get("POSTGRES_CA"))
        return
    with closing(OwnPostgres()) as server:
        yield PostgresServer(server.url, server.ca)


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class Destination:
    """In SQL given to `query`, `@name` is that table and `?` is a parameter."""

    kind = None

    def config(self, **settings):
        """The `destination` of a pipeline."""
        return {"type": self.kind, self.kind: {**self._settings(), **settings}}

    def query(self, sql, *parameters):
        """Runs and commits one statement, and gives its rows as tuples."""
        return self._execute(re.sub(r"(?<![\w'])@(\w+)", lambda match: self.table(match[1]), sql),
                             parameters)

    def value(self, sql, *parameters):
        [(value,)] = self.query(sql, *parameters)
        return value

    def count(self, stream):
        """0 if there is no such table yet."""
        return self.value(f"SELECT count(*) FROM @{stream}") if stream in self.tables() else 0

    def rows(self, stream):
        """Every row's `_raw_data`."""
        assert stream in self.tables(), f"there is no table {stream}"
        return [json.loads(text) for text in self.row_texts(stream)]

    def row_texts(self, stream):
        return [text for (text,) in self.query(f"SELECT CAST(_raw_data AS text) FROM @{stream}")]

    def connected(self):
        """A block whose queries share one connection."""
        return nullcontext()

    def row(self, stream, object_id):
        """One row's `_raw_data`, or None."""
        return next((row for row in self.rows(stream) if row["id"] == object_id), None)

    def assert_exact(self, account, *streams, excluded=()):
        """Fails unless the account's rows in each table are its objects, less `excluded` fields."""
        with self.connected():
            problems = [problem for stream in streams
                        for problem in self._compare(account, stream, excluded)]
        assert streams and not problems, "\n".join(problems)

    def becomes_exact(self, account, *streams):
        eventually(lambda: self.assert_exact(account, *streams), "an exact copy")

    def differing_fields(self, stream, stored, wanted, excluded=()):
        """The names of the fields in which a row is not an object of `Account.truth`."""
        def differs(name):
            found, value = stored.get(name, ABSENT), wanted.get(name, ABSENT)
            if name in excluded:
                return name in stored
            return found != value and found != self._storable(value)

        if stream == "discount":  # its copy has the coupon's id, and its terms as they were
            source = stored["source"]
            stored = {**stored, "source": {**source, "coupon": source["coupon"]["id"]}}
            wanted = {**wanted, "coupon": wanted["source"]["coupon"]}
        # An embedded list is a first page at some moment; the child's own table is what is exact.
        ignored = dict.fromkeys(["_updated_at", *EMBEDDED[stream]])
        if not excluded and {**stored, **ignored} == {**wanted, **ignored}:
            return []
        return sorted(filter(differs, {*wanted, *stored} - ignored.keys()))

    def _compare(self, account, stream, excluded):
        parent = KINDS[stream].parent
        wanted = {(row["_account_id"], row["id"]): row for row in account.snapshot(stream)}
        rows = [row for row in self.rows(stream)
                if row["_account_id"] == account.id or (parent and parent.owns_rows)]
        stored = {(row["_account_id"], row["id"]): row for row in rows}
        different = [
            f"{key[1]}.{name} is {stored[key].get(name, ABSENT)!r}, "
            f"not {ABSENT if name in excluded else row.get(name, ABSENT)!r}"
            for key, row in wanted.items() if key in stored
            for name in self.differing_fields(stream, stored[key], row, excluded)]
        findings = {"missing": sorted(wanted.keys() - stored.keys()), "different": different,
                    "extra": sorted(stored.keys() - wanted.keys()),
                    "doubled": rows[len(stored):]}
        return [f"{stream}: {len(found)} {kind} of {len(wanted)}, such as {str(found[:3])[:600]}"
                for kind, found in findings.items() if found]

    def _storable(self, value):
        return value


class Postgres(Destination):
    kind = "postgres"

    def __init__(self, server, schema=None):
        self.url, self.ca = server.url, server.ca
        self.schema = schema or f"test_{secrets.token_hex(6)}"
        self._connection = psycopg2.connect(self.url)
        self._connection.autocommit = True

    def table(self, name):
        return f"{quoted(self.schema)}.{quoted(name)}"

    def tables(self):
        found = self.query("SELECT tablename FROM pg_tables WHERE schemaname = ?", self.schema)
        return {name for (name,) in found}

    def close(self):
        self._execute(f"DROP SCHEMA IF EXISTS {quoted(self.schema)} CASCADE", ())
        self.disconnect()

    def disconnect(self):
        """Unlike `close`, it leaves the schema."""
        self._connection.close()

    def _settings(self):
        return {"url": self.url, "schema": self.schema}

    def _execute(self, sql, parameters):
        if parameters:
            sql = sql.replace("%", "%%").replace("?", "%s")
        with self._connection.cursor() as cursor:
            cursor.execute(sql, parameters or None)
            return cursor.fetchall() if cursor.description else []

    def _storable(self, value):
        """jsonb holds neither NUL nor a lone surrogate."""
        if isinstance(value, str):
            return re.sub("[\0\ud800-\udfff]", "\ufffd", value)
        if isinstance(value, dict):
            return {self._storable(name): self._storable(item) for name, item in value.items()}
        return [self._storable(item) for item in value] if isinstance(value, list) else value


class Sqlite(Destination):
    kind = "sqlite"

    def __init__(self, path):
        self.path = path
        self._held = threading.local()

    def table(self, name):
        return quoted(name)

    def tables(self):
        if not self.path.exists():
            return set()
        return {name for (name,) in self.query("SELECT name FROM sqlite_master WHERE type='table'")}

    def _settings(self):
        return {"path": str(self.path)}

    @contextmanager
    def connected(self):
        """Each new connection parses every table's definition."""
        if getattr(self._held, "connection", None) or not self.path.exists():
            yield
            return
        with self._connect() as self._held.connection:
            try:
                yield
            finally:
                self._held.connection = None

    def _connect(self):
        return closing(sqlite3.connect(self.path, TIMEOUT, isolation_level=None))

    def _execute(self, sql, parameters):
        held = getattr(self._held, "connection", None)
        with nullcontext(held) if held else self._connect() as connection:
            return connection.execute(sql, parameters).fetchall()
