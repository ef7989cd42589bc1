"""Postgres as people really run it: few privileges, poolers, TLS, and tables with a past."""

import re
import secrets
import select
import signal
import socket
import ssl
from contextlib import closing, suppress
from threading import Thread
from urllib.parse import urlsplit

import psycopg2
import pytest

from harness import Postgres, PostgresServer, Sync, eventually
from harness.servers import OwnPostgres, start_pooler


@pytest.fixture
def destination(postgres):
    return postgres


def sync_with(sync, streams=("customer",), command="sync", **settings):
    """Starts a run whose destination has other settings."""
    config = sync.config(streams)
    config["destination"]["postgres"].update(settings)
    return sync.start_with(config, command=command)


def output(process):
    return process.stdout + process.stderr


def with_login(url, user, password):
    parts = urlsplit(url)
    return parts._replace(netloc=f"{user}:{password}@{parts.netloc.rpartition('@')[2]}").geturl()


@pytest.fixture
def role(postgres, cleanup):
    """A role with no privileges, whose password is its name."""
    name = f"role_{secrets.token_hex(6)}"
    postgres.query(f"CREATE ROLE {name} LOGIN PASSWORD '{name}'")
    cleanup.callback(postgres.query, f"DROP OWNED BY {name} CASCADE; DROP ROLE {name}")
    return name


@pytest.fixture
def new_database(postgres, cleanup):
    """new_database("UTF8") gives the URL of an empty one."""
    def create(encoding):
        name = f"database_{secrets.token_hex(6)}"
        postgres.query(f"CREATE DATABASE {name} ENCODING {encoding} LOCALE 'C' TEMPLATE template0")
        cleanup.callback(postgres.query, f"DROP DATABASE {name} WITH (FORCE)")
        return urlsplit(postgres.url)._replace(path=f"/{name}").geturl()
    return create


@pytest.fixture
def pooler(postgres, programs):
    return start_pooler(programs, postgres.url)


def test_a_plain_role_needs_only_its_schema(sync, account, postgres, role):
    account.seed("customer", 5)
    postgres.schema = f"Billing-EU {role}"
    url = with_login(postgres.url, role, role)
    assert "GRANT CREATE ON DATABASE" in output(sync_with(sync, command="check", url=url).wait(1))
    postgres.query(f'CREATE SCHEMA "{postgres.schema}"')
    assert "permission denied" in output(sync_with(sync, url=url).wait(1))
    assert postgres.tables() == set()

    postgres.query(f'GRANT USAGE, CREATE ON SCHEMA "{postgres.schema}" TO {role}')
    for command in ("check", "sync", "sync"):
        sync_with(sync, command=command, url=url).wait(0)
    postgres.assert_exact(account, "customer")


def test_many_pipelines_set_up_one_schema_at_once(sync, stripe, postgres):
    accounts = [stripe.new_account(f"acct_{number}") for number in range(5)]
    for each in accounts:
        each.seed("customer", 3)
        stripe.add_key(f"sk_test_{each.id}", account=each)
    runs = [sync.start(["customer", "invoice"], api_key=f"sk_test_{each.id}") for each in accounts]
    for each, run in zip(accounts, runs):
        run.wait(0)
        postgres.assert_exact(each, "customer")


def test_a_second_owner_is_refused(sync, account, postgres):
    account.seed("customer", 2)
    sync(["customer"])
    rival = {**sync.config(["customer"]), "id": "rival"}
    assert "_pipelines WHERE pipeline_id = 'default'" in output(sync.start_with(rival).wait(1))
    postgres.query("DELETE FROM @_pipelines WHERE pipeline_id = 'default'")
    sync.start_with(rival).wait(0)


def test_nothing_outlives_a_transaction_in_pgbouncer(sync, account, postgres, pooler):
    account.seed("customer", 250)
    product = account.add("product")
    sync_with(sync, ["customer", "product"], url=pooler).wait(0)
    account.delete("product", product)
    sync_with(sync, ["customer", "product"], url=pooler).wait(0)
    postgres.assert_exact(account, "customer", "product")

    with closing(Postgres(PostgresServer(pooler, None))) as next_client:
        assert next_client.query("""
            SELECT name FROM pg_settings WHERE source = 'session' AND name <> ALL (
                '{application_name, client_encoding, DateStyle, TimeZone}')
            UNION ALL SELECT name FROM pg_prepared_statements
            UNION ALL SELECT relname FROM pg_class WHERE relnamespace = pg_my_temp_schema()
            UNION ALL SELECT mode FROM pg_locks
                WHERE locktype = 'advisory' AND pid = pg_backend_pid()""") == []


def test_a_private_ca_is_verified(sync, account, postgres, programs):
    if not postgres.ca:
        pytest.skip("POSTGRES_CA is not set")
    account.seed("customer", 2)
    programs.run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=other",
                 "-keyout", "other.key", "-out", "other.pem")
    wrong = (programs.folder / "other.pem").read_text()
    with open(postgres.ca) as file:
        right = file.read()
    server = urlsplit(postgres.url)
    misnamed = (f"postgres://{server.username}:{server.password}@other.invalid:{server.port}"
                f"{server.path}?hostaddr=127.0.0.1")

    assert "certificate verify failed" in output(sync_with(sync, ssl_ca_pem=wrong).wait(1))
    assert "does not match" in output(sync_with(sync, url=misnamed, ssl_ca_pem=right).wait(1))
    assert postgres.tables() == set()
    sync_with(sync, url=misnamed + "&sslmode=verify-ca", ssl_ca_pem=right).wait(0)
    sync_with(sync, ssl_ca_pem="\ufeff" + right.replace("\n", "\r\n")).wait(0)
    postgres.assert_exact(account, "customer")


def relay_in_full_records(listener, tls, target):
    """Ends TLS as a proxy does, and fills the last record of each long answer to its 16 KiB."""
    def relay(plain):
        with suppress(OSError), plain, socket.create_connection(target) as server:
            plain.recv(8)
            plain.sendall(b"S")
            with tls.wrap_socket(plain, server_side=True) as client:
                answer = b""
                while data := (end := select.select([client, server], [], [])[0][0]).recv(1 << 16):
                    if end is client:
                        server.sendall(data)
                        continue
                    answer += data
                    if answer.startswith(b"R") or answer[-6:-1] == b"Z\0\0\0\5":
                        client.sendall(answer[:-16384])
                        client.sendall(answer[-16384:])
                        answer = b""

    with suppress(OSError):
        while True:
            Thread(target=relay, args=listener.accept()[:1], daemon=True).start()


def test_an_answer_in_large_tls_records_is_read_to_its_end(sync, account, postgres, programs):
    account.seed("customer", 2)
    programs.run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=proxy",
                 "-keyout", "proxy.key", "-out", "proxy.pem")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(programs.folder / "proxy.pem", programs.folder / "proxy.key")
    server = urlsplit(postgres.url)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        Thread(target=relay_in_full_records, daemon=True,
               args=(listener, tls, (server.hostname, server.port))).start()
        url = (f"postgres://{server.username}:{server.password}@127.0.0.1:"
               f"{listener.getsockname()[1]}{server.path}?sslmode=require&channel_binding=disable")
        # The description of these tables is longer than one record.
        sync_with(sync, ["customer", "invoice", "charge", "subscription", "payment_intent",
                         "credit_note", "quote", "checkout_session"], url=url).wait(0)
        listener.shutdown(socket.SHUT_RDWR)
    postgres.assert_exact(account, "customer")


def test_a_failure_to_connect_names_the_cause_but_not_the_password(sync, postgres, role):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        for url, status, cause in [
            (with_login(postgres.url, role, "hunter2"), 1, "authentication failed"),
            (f"postgres://me:hunter2@{address}/db?connect_timeout=2", 1, "timeout expired"),
            (f"postgres://me:hunter2@{address}/my@db", 2, "percent-encoded"),
        ]:
            text = output(sync_with(sync, command="check", url=url).wait(status))
            assert cause in text and "hunter2" not in text


def test_a_database_that_is_not_utf8_is_refused(sync, new_database):
    assert "LATIN1, not UTF8" in output(sync_with(sync, url=new_database("LATIN1")).wait(1))


def test_a_databases_own_defaults_change_nothing(programs, stripe, account, new_database, cleanup):
    account.add("customer", {"name": "Zoë \\ 山田"})
    url = new_database("UTF8")
    copy = cleanup.enter_context(closing(Postgres(PostgresServer(url, None))))
    for setting in ("client_encoding = LATIN1", "standard_conforming_strings = off",
                    "search_path = ''", "TimeZone = 'Asia/Kathmandu'", "DateStyle = German",
                    "default_transaction_isolation = serializable", "synchronous_commit = off"):
        copy.query(f"ALTER DATABASE {urlsplit(url).path[1:]} SET {setting}")
    Sync(programs, stripe, copy)(["customer"])
    copy.assert_exact(account, "customer")
    assert copy.value("SELECT _updated_at = to_timestamp((_raw_data -> '_updated_at')::bigint) "
                      "FROM @customer")


def test_odd_values_land(sync, account, postgres):
    account.add("coupon", {"id": "nul\0 lone\ud800", "name": "\0 \udc00 \\u0000 🎉",
                           "amount_off": 2**40, "percent_off": 12.5, "times_redeemed": "many"})
    sync(["coupon"])
    assert postgres.query("SELECT id, name, amount_off, percent_off, times_redeemed FROM @coupon") \
        == [("nul\ufffd lone\ufffd", "\ufffd \ufffd \\u0000 🎉", 2**40, 12.5, None)]


@pytest.mark.parametrize("obstacle", ["none", "row security", "another writer", "another type"])
def test_a_page_of_new_rows_goes_by_copy_where_it_can(sync, account, postgres, role, obstacle):
    postgres.query(f"CREATE SCHEMA {postgres.schema} AUTHORIZATION {role}")
    url = with_login(postgres.url, role, role)
    sync_with(sync, url=url).wait(0)
    postgres.query("ALTER TABLE @customer ADD how text DEFAULT current_query()")
    if obstacle == "row security":
        postgres.query("ALTER TABLE @customer ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;"
                       "CREATE POLICY everything ON @customer USING (true)")
    if obstacle == "another type":
        postgres.query("ALTER TABLE @customer ALTER _synced_at TYPE timestamp")
        url += "?options=-cTimeZone%3DAsia/Tokyo"
    if obstacle == "another writer":
        postgres.query("""
            CREATE FUNCTION @get_there_first() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                INSERT INTO @customer (id, _account_id, _raw_data, _updated_at)
                    VALUES (new.id, new._account_id, new._raw_data, 'epoch');
                RETURN new; END $$;
            CREATE TRIGGER rival BEFORE INSERT ON @customer FOR EACH ROW
                WHEN (new._updated_at <> 'epoch' AND current_query() LIKE '%COPY%')
                EXECUTE FUNCTION @get_there_first()""")
    for _ in range(3):
        account.create("customer", {"description": "long " * 10_000})
    sync_with(sync, url=url).wait(0)
    postgres.assert_exact(account, "customer")
    postgres.query("SET TimeZone = 'Asia/Tokyo'")
    assert postgres.query("""SELECT DISTINCT how LIKE '%COPY%', _synced_at BETWEEN now() - interval
                             '10 min' AND now() FROM @customer""") == [(obstacle == "none", True)]


def test_a_row_that_a_policy_refuses_has_a_hint_of_its_own(sync, account, postgres, role):
    postgres.query(f"CREATE SCHEMA {postgres.schema} AUTHORIZATION {role}")
    url = with_login(postgres.url, role, role)
    sync_with(sync, url=url).wait(0)
    postgres.query("ALTER TABLE @customer ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;"
                   "CREATE POLICY some_rows ON @customer USING (_raw_data ->> 'name' = 'Ada')")
    allowed, refused = (account.create("customer", {"name": name}) for name in ("Ada", "Bob"))
    [owed] = sync_with(sync, url=url).wait(1).eof["run_progress"]["owed"]
    assert (owed["what"], owed["error"]["code"]) == (refused, "row_security")
    assert owed["error"]["hint"] == "give the role a policy that allows all rows of the table"
    assert [row["id"] for row in postgres.rows("customer")] == [allowed]


def test_a_poll_and_a_small_commit_take_few_round_trips(programs, stripe, account, cleanup):
    server = cleanup.enter_context(closing(OwnPostgres()))
    sync = Sync(programs, stripe, cleanup.enter_context(closing(Postgres(server))))

    def transactions():
        """The round trips of each transaction of a run. The rate limit's are in none."""
        config = {**sync.config(["customer"]), "id": "books"}
        config["destination"]["postgres"]["url"] += "?options=-clog_statement%3Dall"
        logged = len(server.log())
        account.clock.skip(120)
        sync.start_with(config).wait(0)
        trips = re.split(r"LOG:  (?:statement|execute <unnamed>): ", server.log()[logged:])[1:]
        text = "\0".join(each for each in trips if "INTO" not in each or "._budgets" not in each)
        return [each.split("\0") for each in re.findall(r"BEGIN ISO.*?COMMIT\n", text, re.S)]

    def commit_with(sign):
        return next(each for each in transactions() if any(sign in trip for trip in each))

    _, second, last = sorted(account.seed("customer", 3))
    transactions()
    account.delete("customer", second)  # a day's first deletion also prunes the tombstones
    transactions()
    idle = transactions()
    opened = next(i for i, each in enumerate(idle) if any("_runners AS r" in trip for trip in each))
    assert [len(each) for each in idle[opened:]][:2] == [8, 4]
    account.update("customer", last, {"name": "Ada"})
    assert len(commit_with("WITH written")) <= 8
    account.delete("customer", last)
    assert len(commit_with("._tombstones AS s SELECT")) <= 7


def test_a_table_of_the_reference_is_adopted(sync, account, postgres):
    account.seed("customer", 3)
    postgres.query(f"""
        CREATE SCHEMA {postgres.schema};
        CREATE TABLE @customer (
            _raw_data jsonb NOT NULL,
            _synced_at timestamptz NOT NULL DEFAULT now(),
            _updated_at timestamptz NOT NULL DEFAULT now(),
            id text GENERATED ALWAYS AS (_raw_data ->> 'id') STORED,
            _account_id text GENERATED ALWAYS AS (_raw_data ->> '_account_id') STORED,
            PRIMARY KEY (id, _account_id),
            CONSTRAINT chk_customer__account_id CHECK (_raw_data ->> '_account_id' = 'acct_old'));
        INSERT INTO @customer VALUES ('{{"id": "cus_old", "_account_id": "acct_old"}}')""")
    sync(["customer"])
    postgres.assert_exact(account, "customer")
    assert postgres.count("customer") == 4


def test_views_indexes_and_grants_survive_a_reload_with_new_columns(sync, account, postgres, role):
    account.seed("customer", 3, {"name": "Ada"})
    sync([{"name": "customer", "fields": ["email"]}])
    postgres.query(f"""
        CREATE VIEW @emails AS SELECT email FROM @customer;
        CREATE INDEX by_email ON @customer (email);
        GRANT SELECT ON @customer TO {role}""")
    sync(["customer"], "--no-state", "--alter-tables")
    assert postgres.query("SELECT DISTINCT name FROM @customer") == [("Ada",)]
    assert postgres.value("SELECT count(*) FROM @emails") == 3
    assert postgres.value("SELECT to_regclass(?)", postgres.table("by_email"))
    assert postgres.value("SELECT has_table_privilege(?, ?, 'SELECT')", role,
                          postgres.table("customer"))


def test_a_frozen_run_does_not_block_its_successor(sync, account, postgres):
    sync(["customer"])
    account.create("customer")
    with closing(psycopg2.connect(postgres.url)) as blocker:
        blocker.cursor().execute(f"LOCK {postgres.table('customer')} IN SHARE MODE")
        frozen = sync.start(["customer"])
        [(backend,)] = eventually(lambda: postgres.query(
            "SELECT pid FROM pg_locks WHERE relation = ?::regclass AND NOT granted",
            postgres.table("customer")), "a write that waits")
        frozen.signal_group(signal.SIGSTOP)
    sync(["customer"])
    postgres.assert_exact(account, "customer")
    assert postgres.query("SELECT 1 FROM pg_locks WHERE pid = ?", backend) == []


def test_dropping_data_spares_another_accounts_pipeline_of_the_same_id(
        stripe, account, daemon, pipeline, programs, postgres):
    other = stripe.new_account("acct_2Other")
    for each in (account, other):
        each.seed("customer", 3)
    config = pipeline(postgres, ["customer"], api_key=stripe.add_key("sk_test_2", account=other))
    programs.run(programs.syncd, "sync", "--config",
                 programs.file("other.json", {"id": "billing", **config}))
    daemon.create("billing", pipeline(postgres, ["customer"]))
    daemon.reaches("billing", "ready")
    daemon.ctl("pipeline", "delete", "billing", "--yes", "--drop-data")
    daemon.ctl("pipeline", "wait", "billing", "--for", "deleted")
    assert postgres.query("SELECT DISTINCT _account_id FROM @customer") == [(other.id,)]
