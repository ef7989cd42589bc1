"""Takes over tables that the published Sync Engines have made and filled themselves.

`./dev moving` installs the packages and runs this.
"""

import json
import os
import secrets
import shutil
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from fakes.stripe import FakeStripe
from harness import ROOT, Postgres, Programs, Sync, disposable_postgres
from harness.destinations import PostgresServer

OLD_VERSION = "2025-02-24.acacia"
CATALOG = ROOT / "lib/connectors/stripe/catalog"
FILLED = ["product", "price", "customer", "subscription", "subscription_item", "invoice", "charge",
          "payment_intent", "customer_tax_id"]
OPTIONAL = ["active_entitlement", "checkout_session_line_item", "customer_tax_id", "event"]


def table_of(stream):
    return stream.removeprefix("customer_") + "s"


def description():
    """What `@stripe/sync-engine` reads of the OpenAPI description, which it would download."""
    former = json.loads((CATALOG / "former_fields.json").read_text())[OLD_VERSION]
    kinds = {"json": {"type": "object"}, "ref": {"type": "string", "x-expansionResources": {}}}
    schemas = {
        each["object"]: {"x-resourceId": each["object"], "properties": {
            name: kinds.get(kind, {"type": kind})
            for name, kind in {**each["columns"], **former.get(each["name"], {})}.items()}}
        for each in json.loads((CATALOG / "catalog.json").read_text())["streams"]}
    return {"openapi": "3.0.0", "components": {"schemas": schemas}}


@pytest.fixture
def programs(tmp_path):
    with closing(Programs(ROOT / os.environ.get("SYNCD_BUILD", "build"), tmp_path)) as programs:
        yield programs


@pytest.fixture
def postgres():
    """A database of its own, since the packages' migrations name their schema and role."""
    with disposable_postgres() as server, closing(Postgres(server)) as admin:
        name = f"moving_{secrets.token_hex(6)}"
        if not admin.query("SELECT 1 FROM pg_roles WHERE rolname = 'postgres'"):
            admin.query("CREATE ROLE postgres")
        admin.query(f"CREATE DATABASE {name}")
        url = urlsplit(server.url)._replace(path=f"/{name}").geturl()
        try:
            with closing(Postgres(PostgresServer(url, server.ca), "stripe")) as postgres:
                yield postgres
        finally:
            admin.query(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def stripe():
    with FakeStripe(1) as stripe:
        stripe.make_ideal()
        yield stripe


def do_business(account):
    customer = account.create("customer")
    price = account.create("price", {"product": account.create("product"), "type": "recurring",
                                     "tiers_mode": None})
    subscription = account.subscribe(customer, price)
    account.update("subscription", subscription, {"current_period_end": 1900000000})
    charge = account.bill(customer, price)
    for invoice in account.truth("invoice"):
        if invoice["customer"] == customer:
            account.update("invoice", invoice["id"], {"subscription": subscription})
    account.create("customer_tax_id", parent=customer)
    return customer, charge


@pytest.mark.parametrize("package", ["stripe", "supabase"])
def test_its_tables_are_taken_over(package, programs, stripe, postgres):
    account, sync = stripe.account, Sync(programs, stripe, postgres)
    (changed, _), (removed, _) = do_business(account), do_business(account)
    gone_product = account.create("product")
    objects = {table_of(stream): [{name: value for name, value in row.items() if name[0] != "_"}
                                  for row in account.truth(stream)] for stream in FILLED}
    objects["customers"].append({"id": "cus_gone", "object": "customer", "deleted": True})
    job = {"url": postgres.url, "spec": str(programs.file("spec.json", description())),
           "account": account.id, "objects": objects}
    programs.run(shutil.which("node"), Path(__file__).with_name("engine.cjs"), package,
                 programs.file("job.json", job),
                 env={"NODE_PATH": str(ROOT / "build/moving/node_modules")})
    theirs = {name for name in postgres.tables() if name[0] != "_"} - {"migrations", "accounts"}
    postgres.query("""
        CREATE TABLE public.users (customer text REFERENCES @customers (id) ON DELETE CASCADE);
        INSERT INTO public.users SELECT id FROM @customers;
        CREATE VIEW public.billed AS SELECT c.email, s.current_period_end, i.status
            FROM @customers AS c JOIN @subscriptions AS s ON s.customer = c.id
            JOIN @invoices AS i ON i.subscription = s.id WHERE c.deleted IS NOT TRUE;
        GRANT SELECT ON @customers TO postgres""")
    before = postgres.tables()

    refusal = sync(expect=1).stderr
    assert "invoices.subscription" in refusal and "subscriptions.current_period_end" in refusal
    assert OLD_VERSION in refusal and postgres.tables() == before

    stripe.clock.skip(60)
    account.update("customer", changed, {"email": "new@example.com"})
    account.delete("product", gone_product)
    warning = sync(api_version=OLD_VERSION).stdout
    assert "checkout_session_line_items (" not in warning and "tax_ids (" not in warning
    assert ("table accounts will go stale" in warning) == (package == "stripe")

    # Every table of theirs now gets rows, and each row reaches the typed columns.
    streams = {"customer_tax_id" if name == "tax_ids" else name[:-1] for name in theirs}
    for stream in sorted(streams - {*FILLED, *OPTIONAL}):
        account.create(stream, {"status": "active"} if stream == "subscription_schedule" else {})
    account.create("checkout_session_line_item", parent=account.ids("checkout_session")[0])
    account.create("active_entitlement", parent=changed)
    account.delete("customer", removed)
    do_business(account)
    stripe.clock.skip(60)
    config = {**sync.config(["event"], api_version=OLD_VERSION), "default_streams": True}
    assert "in brackets" not in sync.start_with(config).wait(0).stdout
    sync.start_with(config, "--repair", command="verify").wait()
    sync.start_with(config, command="verify").wait(0)
    assert not streams & postgres.tables()
    for stream in sorted(streams & {*FILLED, *OPTIONAL, "checkout_session", "coupon"} - {"event"}):
        live = "deleted IS NOT TRUE" if stream in ("customer", "subscription_item") else "true"
        assert {row for row, in postgres.query(f"SELECT id FROM @{table_of(stream)} WHERE {live}")
                } == set(account.ids(stream)), stream
    assert postgres.query("SELECT current_period_end FROM public.billed "
                          "WHERE email = 'new@example.com' LIMIT 1") == [(1900000000,)]
    assert set(postgres.query("SELECT id FROM @customers WHERE deleted")) == {
        ("cus_gone",), (removed,)}
    assert postgres.value("SELECT count(*) FROM public.users") == 3
    assert postgres.value("SELECT has_table_privilege('postgres', 'stripe.customers', 'SELECT')")
    assert not postgres.query("SELECT id FROM @subscription_items WHERE deleted IS NULL")
    if package == "supabase":
        assert not postgres.query("SELECT id FROM @subscription_items WHERE price NOT IN "
                                  "(SELECT id FROM @prices)")
