"""Taking over an engine's table, a view of history, and commands that grow with the streams."""

import json
from contextlib import closing

from fakes.stripe.samples import seed_every_stream
from harness import Daemon, pipeline_config

from .features_of_copies import succeed
from .meter import run_sql
from .support import TIME_LIMIT, UNLIMITED
from .unlimited import NESTED
from .views import COPIES, MODELS, multiply, sync_models, written_columns

REWRITE = "plain SQL: copy the table with its indexes"
NO_RENEWALS = "v_mrr_by_month, with no renewals"
DOCUMENTS = ("_raw_data jsonb NOT NULL, _last_synced_at timestamptz, "
             "_updated_at timestamptz NOT NULL DEFAULT now(), "
             "id text GENERATED ALWAYS AS (_raw_data ->> 'id') STORED")
TYPES = {bool: "boolean", int: "bigint", str: "text", dict: "jsonb", list: "jsonb"}


def make_engine_table(setting, layout, count):
    """`count` invoices, with a column for each field, as that engine keeps them."""
    account, postgres = setting.stripe.account, setting.destination
    account.synthesize("invoice", count, NESTED["invoice"])
    ids = account.ids("invoice")
    invoice = account.get("invoice", ids[0])
    types = {name: TYPES.get(type(value), "jsonb" if value else "text")
             for name, value in invoice.items() if name != "id" and value is not None}
    rows = ("(SELECT CAST(? AS jsonb) || jsonb_build_object('id', each_id) AS object "
            "FROM unnest(?) AS each_id) AS objects")
    postgres.query(f"CREATE SCHEMA {postgres.schema}")
    if layout == "Supabase":
        columns = ", ".join(f'"{name}" {kind}' for name, kind in types.items())
        postgres.query(f"""
            CREATE TABLE @invoices (id text PRIMARY KEY, {columns}, last_synced_at timestamptz);
            INSERT INTO @invoices SELECT made.* FROM {rows},
                jsonb_populate_record(NULL::@invoices, object) AS made""",
                       json.dumps(invoice), ids)
    else:
        columns = ", ".join(
            f""""{name}" {kind} GENERATED ALWAYS AS ((_raw_data ->> '{name}')::{kind}) STORED"""
            for name, kind in types.items() if kind != "jsonb")
        postgres.query(f"""
            CREATE TABLE @invoices ({DOCUMENTS}, {columns}, _account_id text NOT NULL,
                PRIMARY KEY (id));
            INSERT INTO @invoices (_raw_data, _account_id) SELECT object, ? FROM {rows}""",
                       account.id, json.dumps(invoice), ids)


def run(setting, command, streams, *flags):
    programs = setting.programs
    config = pipeline_config(setting.stripe, setting.destination, streams, rate_limit=UNLIMITED,
                             endpoint_rate_limit=UNLIMITED)
    config["destination"] = setting.destination.config(**setting.settings)
    return programs.run(programs.syncd, command, "--config", programs.file("pipeline.json", config),
                        *flags, timeout=TIME_LIMIT)


def time_takeovers(bench, count, meter):
    """Setup holds the table's lock. The load that follows is an ordinary one, and is left out."""
    for layout in "Supabase", "Stripe":
        with bench.setting("postgres") as setting, closing(Daemon(setting.programs)) as daemon:
            postgres = setting.destination
            daemon.start()
            make_engine_table(setting, layout, count)
            with meter(f"take-over of {layout}'s invoices", f"{layout}: {REWRITE}"):
                config = pipeline_config(setting.stripe, postgres, ["invoice"])
                succeed(daemon, "/pipeline_setup", {"pipeline": config})
            assert postgres.value("SELECT count(_raw_data) FROM @invoices") == count
            assert postgres.query("SELECT 1 FROM @_tables WHERE name = 'invoices'")
            with meter(f"{layout}: {REWRITE}"):
                postgres.query("CREATE TABLE @bare (LIKE @invoices INCLUDING INDEXES); "
                               "INSERT INTO @bare SELECT * FROM @invoices")


def add_renewals(copy, table):
    """Splits each current version into 13 that bill the same, as a year of renewals would."""
    def later(renewals):
        if copy.kind == "postgres":
            return f"_valid_from + ({renewals}) * interval '26 days'"
        return f"strftime('%Y-%m-%dT%H:%M:%fZ', _valid_from, (({renewals}) * 26) || ' days')"

    names = [f'"{name}"' for name, _ in written_columns(copy, table)]
    times = {'"_valid_from"': later("n"), '"_valid_to"': later("n + 1")}
    copy.query(
        f"WITH RECURSIVE renewals(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM renewals "
        f"WHERE n < 12) INSERT INTO @{table} ({', '.join(names)}) "
        f"SELECT {', '.join(times.get(name, name) for name in names)} FROM renewals, @{table} "
        "WHERE _valid_to IS NULL")
    copy.query(f"UPDATE @{table} SET _valid_to = {later(1)} WHERE _valid_to IS NULL")
    copy.query(f"UPDATE @{table} AS t SET _valid_to = NULL WHERE NOT EXISTS (SELECT 1 FROM "
               f"@{table} AS o WHERE o.id = t.id AND o._account_id = t._account_id "
               "AND o._valid_from > t._valid_from)")
    if copy.kind == "postgres":
        copy.query(f"VACUUM ANALYZE @{table}")


def time_renewals(bench, kind, count, meter):
    with bench.setting(kind) as setting:
        copy = setting.destination
        query = f"SELECT month, mrr FROM {copy.table('v_mrr_by_month')} ORDER BY month"
        sync_models(setting)
        for table, (_, prefixes) in COPIES.items():
            if table.startswith(("subscription", "discount")):
                multiply(copy, table, count // MODELS, prefixes)
        figures = copy.query(query)
        with meter(NO_RENEWALS):
            run_sql(setting.programs, copy, query)
        for table in "subscription_history", "subscription_item_history":
            add_renewals(copy, table)
        with meter("v_mrr_by_month, after 12 renewals", NO_RENEWALS):
            run_sql(setting.programs, copy, query)
        assert figures and copy.query(query) == figures


def time_streams(bench, count, meter):
    with bench.setting("postgres") as setting:
        seed_every_stream(setting.stripe.account)
        setting.settings = {"views": True, "changes": True}
        streams = ["customer"] if count == 1 else None
        for command, *flags in ["discover"], ["schema"], ["schema", "--dbt"], ["check"], ["doctor"]:
            with meter(" ".join(["syncd", command, *flags])):
                run(setting, command, streams, *flags)
