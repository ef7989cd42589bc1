"""`syncd connector` under an engine that behaves as Stripe's Sync Engine does."""

import json
from collections import defaultdict

import pytest

from fakes.stripe import API_KEY
from harness import pipeline_config

STREAMS = ["customer", "invoice", "line_item"]


def compact(value):
    return json.dumps(value, separators=(",", ":"))


class Engine:
    """Passes values as arguments, and upserts a stream's records when that stream's state comes."""

    def __init__(self, programs, config):
        self._programs, self.config = programs, config
        self.state, self.rows = {"streams": {}, "global": {}}, defaultdict(dict)
        self.discovered = self.run("discover").json["catalog"]["streams"]

    def run(self, command, *flags, **options):
        return self._programs.run(self._programs.syncd, "connector", "source-stripe", command,
                                  "--config", compact(self.config), *flags, **options)

    def catalog(self, names=None, **more):
        return compact({"streams": [
            {"stream": each, "sync_mode": "full_refresh", "destination_sync_mode": "append", **more}
            for each in self.discovered if names is None or each["name"] in names]})

    def _write(self, stream, batch):
        assert len({row["id"] for row in batch}) == len(batch), f"an id twice in {stream}"
        self.rows[stream].update({row["id"]: row for row in batch})

    def read(self, names, limit=None, refused=None, stdin=None):
        """Whether it stopped at the limit. The destination fails to write the `refused` stream."""
        waiting, count = defaultdict(list), 0
        for message in self.run("read", "--catalog", self.catalog(names), "--state",
                                compact(self.state), stdin=stdin).messages:
            if record := message.get("record"):
                waiting[record["stream"]].append(record["data"])
            elif state := message.get("source_state"):
                if state["state_type"] == "global":
                    self.state["global"] = state["data"]
                elif state["stream"] != refused:
                    assert state["stream"] in names
                    self._write(state["stream"], waiting.pop(state["stream"], []))
                    self.state["streams"][state["stream"]] = state["data"]
                if (count := count + 1) == limit:
                    break
        for stream in waiting.keys() - {refused}:
            self._write(stream, waiting[stream])
        return count == limit

    def load(self, names, limit):
        assert not all(self.read(names, limit) for _ in range(60)), "the load never ends"

    def values(self, stream, field="id"):
        return {key: row[field] for key, row in self.rows[stream].items()}


@pytest.fixture
def engine(programs, stripe, sqlite):
    return Engine(programs, pipeline_config(stripe, sqlite)["source"]["stripe"])


def truth(account, stream, field="id"):
    return {row["id"]: row[field] for row in account.truth(stream)}


@pytest.mark.parametrize("limit", [1, 2, None])
def test_a_load_advances_and_ends(engine, stripe, account, limit):
    customers = account.seed("customer", 220)
    account.add("line_item", parent=account.add("invoice"))
    # Its event and its page both bring this one.
    account.update("customer", customers[-1], {"name": "new"})
    engine.load(STREAMS, limit)
    for stream in STREAMS:
        assert engine.values(stream) == truth(account, stream)
    assert engine.values("customer", "name") == truth(account, "customer", "name")
    assert not any("global" in each["syncd"] for each in engine.state["streams"].values())


@pytest.mark.parametrize("fault", ["refused", "left out"])
def test_a_stream_that_missed_events_is_loaded_again(engine, stripe, account, fault):
    def catalog(names):
        return Engine.catalog(engine, names, sync_mode="incremental")

    engine.catalog = catalog
    changed = {stream: account.seed(stream, 2)[0] for stream in ("customer", "product")}
    deleted = account.add("customer")
    engine.read(changed)
    stripe.clock.skip(600)
    for stream, key in changed.items():
        account.update(stream, key, {"name": "new"})
    account.delete("customer", deleted)
    stripe.clock.skip(600)
    if fault == "refused":
        engine.read(changed, refused="customer")
    else:
        for _ in range(2):
            engine.read(["product"])
            stripe.clock.skip(600)
    assert engine.rows["product"][changed["product"]]["name"] == "new"
    engine.read(changed)
    assert engine.rows["customer"][changed["customer"]]["name"] == "new"
    assert engine.rows["customer"][deleted].get("deleted")


def test_every_stream_fits_in_one_argument(engine, programs):
    catalog = engine.catalog(time_range={"gte": "2020-01-01T00:00:00.000Z",
                                         "lt": "2100-01-01T00:00:00.000Z"})
    [control] = engine.run("setup", "--catalog", catalog).messages
    assert control["control"]["source_config"]["api_key"] == API_KEY
    whole = engine.run("discover", "--catalog",
                       '{"streams": [], "additions": ["large_catalog"]}').json["catalog"]["streams"]
    assert [each["name"] for each in whole] == [each["name"] for each in engine.discovered]
    for full, short in zip(whole, engine.discovered):
        assert not full["metadata"]["default"] or full["json_schema"] == short["json_schema"]


def test_secrets_are_dropped_though_the_catalog_does_not_name_them(engine, account):
    account.add("payment_intent", {"client_secret": "pi_1_secret_2"})
    engine.read(["payment_intent"])
    [row] = engine.rows["payment_intent"].values()
    assert "client_secret" not in row


def test_an_empty_catalog_is_nothing_to_do(engine, programs, stripe, postgres):
    assert not engine.run("read", "--catalog", '{"streams":[]}').stdout and not stripe.requests
    engine.run("setup", "--catalog", '{"streams":[]}')
    for command in "setup", "write":
        programs.run(programs.syncd, "connector", "destination-postgres", command, "--catalog",
                     '{"streams":[]}', "--config", compact(postgres.config()["postgres"]))


def test_events_on_standard_input_are_applied_and_nothing_is_listed(engine, account):
    first, second, _ = account.seed("customer", 3)
    events = [{"id": f"evt_{n}", "type": "customer.updated", "created": account.clock.now(),
               "data": {"object": {"id": key, "object": "customer"}}}
              for n, key in enumerate([first, second])]
    lines = [events[0], {"type": "source_input", "source_input": events[1]}]
    engine.read(["customer"], stdin="\n".join(map(compact, lines)))
    assert engine.rows["customer"].keys() == {first, second}
    failed = engine.run("read", "--catalog", engine.catalog(["customer"]), stdin="{", expect=2)
    assert "standard input is not JSON" in failed.stderr


@pytest.mark.parametrize("names, last", [(["customer", "issuing_card"], "error"), (None, "skip")])
def test_a_refused_stream_gets_a_last_status(engine, names, last):
    statuses = {status["stream"]: status["status"]
                for message in engine.run("read", "--catalog", engine.catalog(names)).messages
                if (status := message.get("stream_status"))}
    assert (statuses["customer"], statuses["issuing_card"]) == ("complete", last)
    assert set(statuses.values()) == {"complete", last}
