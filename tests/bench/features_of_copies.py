"""The features whose work grows with an account, through each interface that has them."""

import json
from contextlib import ExitStack, closing, contextmanager

from fakes.lambda_runtime import SCHEDULED, FakeRuntimeApi
from harness import Daemon, Postgres, Sqlite, pipeline_config
from harness.connectors import as_program, command_map

from .meter import run_sql
from .support import TIME_LIMIT, UNLIMITED
from .unlimited import NESTED

STREAMS = ["customer", "charge", "invoice"]
LOAD, VERIFY, ERASE = "load: syncd sync", "verify: syncd verify", "erase: syncd erase"
PLAIN_SCAN = "plain SQL: search the text of every stored object"


class Copies:
    """One account of `count` objects, and a new copy of it for each load."""

    def __init__(self, setting, server, count, meter, stack):
        self.stripe, self.programs, self.account = (setting.stripe, setting.programs,
                                                    setting.stripe.account)
        self.kind, self.each, self.meter = setting.destination.kind, count // len(STREAMS), meter
        self._server, self._stack, self._made = server, stack, 0
        for name in STREAMS:
            self.account.synthesize(name, self.each, NESTED[name])

    def new(self, streams=STREAMS):
        self._made += 1
        copy = (Sqlite(self.programs.folder / f"copy-{self._made}.db") if self.kind == "sqlite" else
                self._stack.enter_context(closing(Postgres(self._server))))
        return copy, pipeline_config(self.stripe, copy, streams, rate_limit=UNLIMITED,
                                     endpoint_rate_limit=UNLIMITED)

    @contextmanager
    def load(self, name):
        """Times a first load into a new copy, and checks that it is complete."""
        copy, config = self.new()
        with self.meter(name, LOAD):
            yield config
        assert [copy.count(each) for each in STREAMS] == [self.each] * len(STREAMS), name

    def syncd(self, command, config, *flags):
        return self.programs.run(self.programs.syncd, command, "--config",
                                 self.programs.file("pipeline.json", config), *flags,
                                 timeout=TIME_LIMIT)


def succeed(daemon, route, body=None):
    answer = daemon.api("POST", route, body, expect=200)
    assert '"status":"failed"' not in answer.text.rstrip().rpartition("\n")[2], answer.text[-2000:]
    return answer


def time_lambda(copies):
    programs = copies.programs
    with closing(FakeRuntimeApi()) as runtime, copies.load("load: syncd lambda") as config:
        programs.start(programs.syncd, "lambda", env={
            "AWS_LAMBDA_RUNTIME_API": runtime.address, "SYNCD_PIPELINE_TEXT": json.dumps(config)})
        runtime.invoke(SCHEDULED, 100).result(120)


def time_commands(copies):
    programs = copies.programs
    with copies.load(LOAD) as config:
        copies.syncd("sync", config)
    with copies.meter(VERIFY, LOAD):
        copies.syncd("verify", config)
    with copies.meter("syncd doctor", LOAD):
        copies.syncd("doctor", config)
    with copies.load("load: libsyncd") as config:
        programs.run(programs.syncd.parents[1] / "tests/e2e/lib/public/host", "load,run",
                     programs.file("pipeline.json", config), timeout=TIME_LIMIT)
    if copies.kind == "postgres":  # Lambda keeps no file
        time_lambda(copies)
    flag, commands = command_map(programs)
    commands = json.dumps({**json.loads(commands), "destination-postgres-program":
                           f"{programs.syncd} connector destination-postgres"})
    for end in "source", "destination":
        with copies.load(f"load: syncd connector, as the {end}") as config:
            copies.syncd("sync", {**config, end: as_program(config[end])}, flag, commands)


def time_stateless_routes(copies, daemon):
    with copies.load("load: /pipeline_sync") as config:
        succeed(daemon, "/pipeline_sync", {"pipeline": config})
    with copies.load("load: /pipeline_sync_batch, 10 checkpoints each") as config:
        eof = {"has_more": True, "ending_state": {}}
        while eof["has_more"]:
            eof = succeed(daemon, "/pipeline_sync_batch", {
                "pipeline": config, "state_limit": 10, "state": eof["ending_state"]}).json
    with copies.load("load: /pipeline_read, then /pipeline_write") as config:
        records = [each for each in succeed(daemon, "/pipeline_read", {"pipeline": config}).messages
                   if each["type"] == "record"]
        succeed(daemon, "/pipeline_setup", {"pipeline": config})
        for start in range(0, len(records), 200):  # a body's size is limited
            succeed(daemon, "/pipeline_write",
                    {"pipeline": config, "stdin": records[start:start + 200]})


def time_daemon(copies, daemon):
    with copies.load("load: syncctl pipeline apply --wait") as config:
        daemon.ctl("pipeline", "apply", "--wait", "-f",
                   copies.programs.file("books.json", {"id": "books", **config}))
    for work, against in ("verify", VERIFY), ("resync", LOAD):
        with copies.meter(f"{work}: syncctl", against):
            daemon.ctl("pipeline", work, "books")
        with copies.meter(f"{work}: the API", against):
            succeed(daemon, f"/pipelines/books/{work}")
    daemon.ctl("pipeline", "delete", "books", "--yes")


def time_erasures(copies, daemon):
    """The copy has history, the feed and events, which all hold objects that no index covers."""
    account, meter = copies.account, copies.meter
    customers = account.ids("customer")[:3]
    copy, config = copies.new([*({"name": name, "history": True} for name in STREAMS), "event",
                               "payment_intent"])
    config["destination"] = copy.config(changes=True)
    for number in range(copies.each):
        account.emit("charge.succeeded", {"id": f"ch_old_{number}", "object": "charge",
                                          "customer": f"cus_old_{number}", **NESTED["charge"]},
                     at=account.clock.now() - 7200)
    copies.syncd("sync", config)
    assert copy.count("event") >= copies.each <= copy.count("invoice_history")
    if copies.kind == "postgres":
        copy.query("ANALYZE")
    columns = {"_changes": "data", "event": "_raw_data",
               **{name + end: "_raw_data" for name in STREAMS for end in ("", "_history")}}
    search = "; ".join(
        f"SELECT count(*) FROM {copy.table(table)} WHERE CAST({column} AS text) LIKE '%cus_none%'"
        for table, column in columns.items())
    with meter(PLAIN_SCAN):
        run_sql(copies.programs, copy, search)
    with meter(ERASE, PLAIN_SCAN):
        copies.syncd("erase", config, "--customer", customers[0])
    ordinary = "a sync of one new payment"
    for name, customer in (ordinary, customers[1]), (f"{ordinary} of an erased one", customers[0]):
        account.clock.skip(5)
        payment = account.create("payment_intent", {"customer": customer})
        with meter(name, ordinary):
            copies.syncd("sync", config)
        assert copy.query("SELECT 1 FROM @payment_intent WHERE id = ?", payment)
    daemon.create("default", config)  # the id that `syncd sync` gave it
    daemon.reaches("default", "ready")
    succeed(daemon, "/pipelines/default/sync")
    with meter("erase: syncctl", ERASE):
        daemon.ctl("pipeline", "erase", "default", customers[1])
    with meter("erase: the API", ERASE):
        succeed(daemon, "/pipelines/default/erase", {"customer": customers[2]})


def time_copies(bench, server, kind, count, meter):
    with bench.setting(kind) as setting, ExitStack() as stack:
        copies = Copies(setting, server, count, meter, stack)
        daemon = stack.enter_context(closing(Daemon(setting.programs))).start()
        time_commands(copies)
        time_stateless_routes(copies, daemon)
        time_daemon(copies, daemon)
        time_erasures(copies, daemon)
        daemon.stop()
