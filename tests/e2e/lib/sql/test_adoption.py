"""Taking over the Sync Engines' plural tables. `./dev moving` uses the real packages' own."""

import json
import re

import pytest

from fakes.stripe import API_KEY
from harness import ROOT
from harness.marks import ideal_account, on_postgres, on_sqlite

OLD_VERSION = "2025-02-24.acacia"
DOCUMENTS = """_raw_data jsonb NOT NULL, _last_synced_at timestamptz,
    _updated_at timestamptz NOT NULL DEFAULT now(),
    id text GENERATED ALWAYS AS (_raw_data ->> 'id') STORED,"""


def make_table(postgres, layout, account, stream, **columns):
    """The table as that engine would have it, with the account's present objects."""
    table, rows = f"{stream}s", json.dumps(account.truth(stream))
    generated = "".join(f"{name} {kind} GENERATED ALWAYS AS ((_raw_data ->> '{name}')::{kind}) "
                        "STORED, " for name, kind in columns.items())
    postgres.query(f"CREATE SCHEMA IF NOT EXISTS {postgres.schema}")
    if layout == "main":
        postgres.query(f"""CREATE TABLE @{table} ({DOCUMENTS} {generated}
            _account_id text GENERATED ALWAYS AS (_raw_data ->> '_account_id') STORED,
            PRIMARY KEY (id, _account_id));
            INSERT INTO @{table} (_raw_data) SELECT jsonb_array_elements(?)""", rows)
    elif layout == "stripe":
        postgres.query(f"""CREATE TABLE IF NOT EXISTS @accounts (
                {DOCUMENTS} api_key_hashes text[], PRIMARY KEY (id));
            INSERT INTO @accounts VALUES ('{{"id": "{account.id}"}}') ON CONFLICT DO NOTHING;
            CREATE TABLE @{table} ({DOCUMENTS} {generated} _account_id text NOT NULL
                CONSTRAINT fk_{table}_account REFERENCES @accounts, PRIMARY KEY (id));
            CREATE OR REPLACE FUNCTION @stamp() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN NEW._updated_at = now(); RETURN NEW; END';
            CREATE TRIGGER handle_updated_at BEFORE UPDATE ON @{table}
                FOR EACH ROW EXECUTE FUNCTION @stamp();
            INSERT INTO @{table} (_raw_data, _account_id)
                SELECT value - '_account_id', ? FROM jsonb_array_elements(?)""", account.id, rows)
    else:
        plain = "".join(f"{name} {kind}, " for name, kind in columns.items())
        postgres.query(f"""CREATE TABLE @{table} (id text PRIMARY KEY, object text, {plain}
                created integer, livemode boolean, last_synced_at timestamptz);
            INSERT INTO @{table} SELECT * FROM jsonb_populate_recordset(NULL::@{table}, ?)""", rows)


def run(sync, command, streams, *flags, expect=0, **settings):
    config = sync.config(streams)
    config["destination"][config["destination"]["type"]].update(settings)
    return sync.start_with(config, *flags, command=command).wait(expect)


@on_postgres
@pytest.mark.parametrize("layout", ["main", "stripe", "supabase"])
def test_every_feature_uses_the_plural_table(layout, sync, account, postgres, tmp_path):
    kept, erased, gone, long_gone = account.seed("customer", 4, {"email": "old@example.com"})
    products = account.seed("product", 2)
    account.update("customer", long_gone, {"deleted": True})
    make_table(postgres, layout, account, "customer", email="text", deleted="boolean")
    make_table(postgres, layout, account, "product", name="text")
    make_table(postgres, layout, account, "coupon")
    postgres.query("""CREATE TABLE @users (customer text); INSERT INTO @users SELECT id FROM
        @customers; CREATE VIEW @mine AS SELECT id, email FROM @customers WHERE deleted IS NOT TRUE;
        ALTER TABLE @customers ADD note text DEFAULT 'mine'""")
    if layout != "main":
        postgres.query("ALTER TABLE @users ADD FOREIGN KEY (customer) REFERENCES @customers (id)")
    account.delete("customer", long_gone)
    account.delete("product", products[0])
    streams = [{"name": "customer", "history": True}, "product"]
    settings = {"changes": True, "views": True}
    assert "coupons (coupon)" in run(sync, "sync", streams, **settings).stdout

    account.clock.skip(120)
    account.update("customer", kept, {"email": "new@example.com"})
    account.delete("customer", gone)
    added = account.create("customer", {"email": "added@example.com"})
    run(sync, "sync", streams, **settings)
    run(sync, "verify", streams, **settings)
    run(sync, "erase", ["product"], "--customer", erased)
    wanted = {kept: "new@example.com", erased: None, added: "added@example.com"}
    assert dict(postgres.query("SELECT * FROM @mine")) == wanted
    assert dict(postgres.query("SELECT id, email FROM @v_customer")) == wanted
    assert postgres.query("SELECT DISTINCT note FROM @customers") == [("mine",)]
    assert postgres.value("SELECT count(*) FROM @customers WHERE deleted") == 2
    assert postgres.query("SELECT id FROM @products") == [(products[1],)]
    assert postgres.value("SELECT count(*) FROM @customer_history WHERE id = ?", kept) >= 2
    assert not postgres.value("SELECT max(email) FROM @customer_history WHERE id = ?", erased)
    assert postgres.query("SELECT 1 FROM @_changes WHERE stream = 'customer' AND id = ?", added)
    assert not {"customer", "product"} & postgres.tables()
    run(sync, "export", streams, "--to", tmp_path / "lake", **settings)
    assert list((tmp_path / "lake" / "customer").rglob("*.gz"))


def test_a_daemon_marks_resyncs_and_drops_the_rows(daemon, pipeline, account, postgres):
    first, second = account.seed("product", 2)
    make_table(postgres, "supabase", account, "product", name="text")
    account.delete("product", first)
    config = pipeline(postgres, ["product"])
    config["destination"]["postgres"]["on_delete"] = "mark"
    daemon.create("billing", config)
    daemon.reaches("billing", "ready")
    postgres.query("UPDATE @products SET name = 'damaged'")
    daemon.ctl("pipeline", "resync", "billing")
    assert postgres.query("SELECT id, name FROM @products WHERE _deleted_at IS NULL") == [
        (second, account.get("product", second)["name"])]
    assert postgres.count("products") == 2
    daemon.ctl("pipeline", "delete", "billing", "--drop-data", "--yes")
    assert postgres.count("products") == 0


@on_postgres
@pytest.mark.parametrize("layout", ["stripe", "supabase"])
def test_columns_of_an_older_version_ask_for_it(layout, sync, account, postgres):
    invoice = account.add("invoice", {"subscription": "sub_1"})
    make_table(postgres, layout, account, "invoice", subscription="text", tax="bigint")
    before = postgres.tables()
    for command in ("check", "sync"):
        process = run(sync, command, ["invoice"], expect=1)
        assert "invoices.subscription" in process.stderr + process.stdout
    assert OLD_VERSION in process.stderr and "invoices.tax" not in process.stderr
    assert postgres.tables() == before
    account.clock.skip(60)
    account.update("invoice", invoice, {"subscription": "sub_2"})
    sync(["invoice"], api_version=OLD_VERSION)
    assert postgres.query("SELECT subscription FROM @invoices") == [("sub_2",)]


def test_an_older_version_gives_new_tables_its_columns(sync, account, destination):
    account.add("invoice", {"subscription": "sub_1"})
    sync(["invoice"], api_version=OLD_VERSION)
    assert destination.query("SELECT subscription FROM @invoice") == [("sub_1",)]


@on_postgres
@ideal_account
def test_rows_that_name_no_account_must_be_the_keys(sync, stripe, postgres):
    other = stripe.connect("acct_1Other")
    other.seed("customer", 2)
    make_table(postgres, "supabase", other, "customer")
    assert "finds none of the objects" in sync(["customer"], api_key=API_KEY, expect=1).stderr
    assert postgres.tables() == {"customers"} and postgres.count("customers") == 2


@on_postgres
def test_a_users_own_table_is_left(sync, account, postgres):
    account.seed("customer", 2)
    postgres.query(f"CREATE SCHEMA {postgres.schema}; CREATE TABLE @customers (id text, name text)")
    assert "stale" not in sync(["customer"]).stdout
    assert (postgres.count("customer"), postgres.count("customers")) == (2, 0)
    postgres.query("DROP TABLE @customers; CREATE TABLE @customers AS TABLE @customer LIMIT 1; "
                   "DROP TABLE @customer")
    assert "stale" not in sync(["customer"]).stdout
    assert (postgres.count("customer"), postgres.count("customers")) == (2, 1)


@on_postgres
@pytest.mark.parametrize("layout", ["stripe", "supabase"])
def test_the_plural_table_replaces_syncds_own(layout, sync, account, postgres):
    kept, erased, gone = account.seed("customer", 3, {"email": "old@example.com"})
    sync(["customer"])
    make_table(postgres, layout, account, "customer", email="text", deleted="boolean")
    postgres.query("""GRANT SELECT ON @customer TO PUBLIC;
        CREATE VIEW @mine WITH (security_barrier) AS SELECT id, email FROM @customer;
        CREATE MATERIALIZED VIEW @frozen AS SELECT id FROM @customer""")
    account.clock.skip(60)
    account.update("customer", kept, {"email": "new@example.com"})
    account.delete("customer", gone)
    assert "frozen still reads customer_replaced" in sync(["customer"]).stdout
    run(sync, "erase", ["customer"], "--customer", erased)
    for name in ("customers WHERE deleted IS NOT TRUE", "customer", "mine"):
        assert dict(postgres.query(f"SELECT id, email FROM @{name}")) == {
            kept: "new@example.com", erased: None}
    assert postgres.query("SELECT email, _raw_data ->> 'email' FROM @customer_replaced "
                          "WHERE id = ?", erased) == [(None, None)]
    assert postgres.value("SELECT reloptions::text FROM pg_class WHERE oid = ?::regclass",
                          f"{postgres.schema}.mine") == "{security_barrier=true}"
    assert postgres.value("SELECT has_table_privilege('public', ?, 'SELECT')",
                          f"{postgres.schema}.customer")


def test_the_default_streams_include_the_engines_others(daemon, pipeline, account, postgres, sync):
    customer = account.add("customer")
    make_table(postgres, "supabase", account, "customer")
    make_table(postgres, "supabase", account, "tax_id", customer="text")
    first = account.add("customer_tax_id", parent=customer)
    config = pipeline(postgres, ["customer"])
    discovered = json.loads((ROOT / "lib/connectors/stripe/catalog/catalog.json").read_text())
    config["default_streams"] = True
    config["streams"] = [{"name": each["name"], "enabled": False} for each in discovered["streams"]
                         if each["name"] not in ("customer", "customer_tax_id")]
    daemon.create("billing", config)
    daemon.reaches("billing", "ready")
    assert postgres.query("SELECT id FROM @tax_ids") == [(first,)]
    account.clock.skip(60)
    account.create("customer_tax_id", parent=customer)
    daemon.ctl("pipeline", "sync", "billing")
    assert postgres.count("tax_ids") == 2
    printed = sync.start_with(config, "--dbt", "--connect", command="schema").wait(0).stdout
    assert re.findall(r"identifier: \W?(\w+s)\b", printed) == ["customers", "tax_ids"]


@on_postgres
def test_a_column_that_needs_an_expansion_asks_for_it(sync, account, postgres):
    account.seed("charge", 1)
    make_table(postgres, "supabase", account, "charge", refunds="jsonb")
    postgres.query("UPDATE @charges SET refunds = '{}'")
    assert "charges.refunds (unless" in sync(["charge"], expect=1).stderr
    sync([{"name": "charge", "expand": ["refunds"]}])
    assert postgres.value("SELECT refunds ->> 'object' FROM @charges") == "list"


@on_postgres
@ideal_account
def test_syncds_own_rows_prove_nothing_of_an_engines(sync, stripe, account, postgres):
    account.seed("product", 1)
    sync(["product"])
    other = stripe.connect("acct_1Other")
    other.seed("customer", 2)
    make_table(postgres, "supabase", other, "customer")
    assert "finds none of the objects" in sync(["product", "customer"], expect=1).stderr

    account.seed("price", 1)
    make_table(postgres, "main", account, "price")
    postgres.query("UPDATE @prices SET _raw_data = _raw_data || jsonb_build_object("
                   "'livemode', NOT (_raw_data -> 'livemode')::boolean)")
    assert "mode rows of account" in sync(["product", "price"], expect=1).stderr


@on_sqlite
def test_sqlite_has_plural_tables_too(sync, account, sqlite):
    account.seed("customer", 2)
    sqlite.query("CREATE TABLE customers (id text, _account_id text, _raw_data text, "
                 "_synced_at text, _updated_at text, PRIMARY KEY (id, _account_id))")
    sync(["customer"])
    run(sync, "verify", ["customer"])
    assert sqlite.count("customers") == 2 and "customer" not in sqlite.tables()


@on_postgres
def test_the_packages_tax_ids_are_the_customers(sync, account, postgres):
    customer = account.add("customer")
    own, theirs = account.add("tax_id"), account.add("customer_tax_id", parent=customer)
    account.update("tax_id", own, {"customer": None})
    make_table(postgres, "supabase", account, "tax_id", customer="text")
    postgres.query("INSERT INTO @tax_ids (id, customer) VALUES ('txi_gone', ?)", customer)
    assert "tax_ids that have no customer" in sync(["tax_id", "customer_tax_id"]).stdout
    assert postgres.query("SELECT id FROM @tax_ids WHERE customer IS NOT NULL") == [(theirs,)]
    run(sync, "verify", ["customer_tax_id"])
    postgres.assert_exact(account, "tax_id")
