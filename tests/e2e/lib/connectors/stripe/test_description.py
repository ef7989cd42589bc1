"""Streams and columns from an OpenAPI description of Stripe's API."""

import ctypes
import json
import os
import re
import select
import signal

import pytest

from fakes.stripe import API_VERSION, STREAMS, api, catalog
from fakes.stripe.table import Table
from harness import ROOT, eventually
from harness.descriptions import TEXT, describe, listing, query, reference
from harness.marks import on_sqlite
from harness.remote import Remote

NEXT_VERSION = "2031-03-26.kumquat"
IN_OPEN = 0x20
BUILT_IN = ROOT / "lib/connectors/stripe/catalog"
KNOWN = {stream["name"]: stream
         for stream in json.loads((BUILT_IN / "catalog.json").read_text())["streams"]}
IDENTITY = {"id": "string", "object": "string"}
CRATE = {"name": "depot_crate", "object": "depot.crate", "path": "/v1/depot/crates",
         "created_filter": True, "created_field": "created",
         "columns": {**IDENTITY, "created": "integer", "weight": "number", "sealed": "boolean",
                     "customer": "ref", "labels": "json", "items": "json"}}
ITEM = {"name": "depot_item", "object": "depot.item", "path": "/v1/depot/crates/{id}/items",
        "parent": {"stream": "depot_crate", "field": "crate", "add_field": True,
                   "embedded": "items"},
        "columns": {**IDENTITY, "amount": "integer", "crate": "string"}}
SCAN = {"name": "depot_scan", "object": "depot.scan", "path": "/v1/depot/scans",
        "parent": {"stream": "depot_crate", "query": "crate", "field": "crate"},
        "columns": {**IDENTITY, "crate": "ref"}}
TRUCK = {"name": "v2_depot_truck", "object": "v2.depot.truck", "path": "/v2/depot/trucks",
         "created_field": "created", "columns": {**IDENTITY, "created": "string"}}
NEW = [CRATE, ITEM, SCAN, TRUCK]


@pytest.fixture
def depot(account, monkeypatch):
    """The fake serves the new streams too."""
    monkeypatch.setattr(api, "NESTED", [
        *api.NESTED, (re.compile(ITEM["path"].format(id="([^/]+)")), ITEM["path"])])
    for entry in NEW:
        stream = catalog.stream_of(entry)
        for index, value in (STREAMS, stream), (catalog.CHILDREN, []), (catalog.EMBEDDED, {}):
            monkeypatch.setitem(index, stream.name, value)
        monkeypatch.setitem(api.BY_PATH, stream.path, [stream])
        catalog.link_to_parent(stream)
        account.tables[stream.name] = Table()


@pytest.fixture
def remake(programs, build):
    return lambda description: programs.run(
        build / "lib/connectors/stripe/catalog/remake", programs.file("spec3.json", description))


@pytest.fixture
def discover(programs):
    def run(path, expect=0, **settings):
        source = {"type": "stripe", "stripe": {"openapi_spec": str(path), **settings}}
        return programs.run(programs.syncd, "discover", "--config",
                            programs.file("pipeline.json", {"source": source}), expect=expect)

    return run


def test_the_quirks_name_only_what_exists_and_use_only_documented_keys():
    quirks = json.loads((BUILT_IN / "quirks.json").read_text())
    del quirks["/groups"]
    assert set(quirks) - set(KNOWN) == {"balance", "discount"}
    views = {f"{name}.{suffix}": view for name, quirk in quirks.items()
             for suffix, view in quirk.get("hidden", {}).items()}
    rules = [rule for quirk in quirks.values()
             for rule in quirk.get("implies", []) + quirk.get("turns", [])]
    named = {*(name for quirk in quirks.values() for name in quirk.get("fetch_referenced", {})),
             *(name for rule in rules for name in rule.get("embedded_in", [])),
             *(each.get(key) for each in (*rules, *views.values())
               for key in ("stream", "also", "holder")),
             *(view.get("parent", {}).get("stream") for view in views.values())}
    assert named <= {None, *KNOWN, *views}
    for quirk in quirks.values():
        for rule in quirk.get("implies", []):
            assert set(rule.get("on", [])) <= set(quirk.get("events", []))
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/development/quirks.md").read_text()))
    assert {key for each in (*quirks.values(), *views.values(), *rules)
            for key in each} <= documented


def test_the_built_in_catalog_is_what_its_description_gives(remake):
    remade = remake(describe(KNOWN.values()))
    assert (remade.stdout, remade.stderr) == ((BUILT_IN / "catalog.json").read_text(), "")


def test_discover_says_which_streams_a_field_refers_to(discover, programs):
    crate = {**CRATE, "columns": {**CRATE["columns"], "truck": "string", "sender": "ref"},
             "references": {"sender": ["customer", "unlisted"], "labels": ["depot.scan"]}}
    truck = {**TRUCK, "name": "depot_truck", "object": "depot.truck", "path": "/v1/depot/trucks"}
    path = programs.file("spec3.json", describe([KNOWN["customer"], crate, ITEM, SCAN, truck]))
    found = {stream["name"]: stream["metadata"]["references"]
             for stream in discover(path).json["catalog"]["streams"]}
    assert found["depot_crate"] == {
        "sender": ["customer"], "labels": ["depot_scan"], "truck": ["depot_truck"]}
    assert found["depot_item"] == {"crate": ["depot_crate"]}


def test_only_plain_lists_of_new_objects_become_streams(remake):
    description = describe([KNOWN["customer"], *NEW])
    schemas, paths = description["components"]["schemas"], description["paths"]
    schemas["depot.crate"]["properties"].update(
        dict.fromkeys(["_raw_data", "Weight", 'a"; DROP TABLE b', "", "\x1b[2J", "a" * 300], TEXT))
    paths["/v1/customers/search"] = listing(reference("customer"), kind="search_result")
    odd = {
        "/v1/all_customers": ("customer", {}), "/v1/twins": ("depot_crate", {}),
        "/v1/old": ("old", {"deprecated": True}), "/v1/unlisted/{id}/parts": ("part", {}),
        "/v1/filtered": ("filtered", {"parameters": [query("period", required=True)]}),
        "/v1/named": ('a"b', {}), "/v1/bookkeeping": ("_pipelines", {}),
        **{path: ("thing", {}) for path in (
            "/v1/../things", "/v1//things", "/v1/things?a=b", "/v1/things\r\nA: b", "/v1/%2e",
            "@127.0.0.1/v1/things", "/v3/things", "/v1/depot/crates/{a}/b/{c}/d", "/v1/{a")},
    }
    for path, (kind, operation) in odd.items():
        paths[path] = listing({"properties": {"id": TEXT, "object": {"enum": [kind]}}}, **operation)

    remade = remake(description)
    assert remade.json["streams"] == [KNOWN["customer"], *NEW]
    assert remade.stderr.count("left out: ") == len(odd) and "\r" not in remade.stderr
    assert "gone: invoice\n" in remade.stderr and "new: depot_crate\n" in remade.stderr


def test_new_streams_are_loaded_in_the_descriptions_version(
        depot, stripe, account, sync, destination, programs):
    crates = account.seed("depot_crate", 3, {"weight": 2.5})
    account.seed("depot_item", 12, parent=crates[0])
    account.seed("depot_scan", 2, parent=crates[1])
    account.seed("v2_depot_truck", 25)
    account.seed("subscription_item", 2, parent=account.add("subscription"))
    # It has no prices, for which subscriptions are otherwise searched.
    streams = [*NEW, KNOWN["subscription"], KNOWN["subscription_item"]]
    names = [stream["name"] for stream in streams]
    text = json.dumps(describe(streams, NEXT_VERSION), indent=1).replace("\n", "\r\n")
    path = str(programs.file("spec3.json", "\ufeff" + text))

    assert "unknown stream" in sync(names, expect=2).stderr
    sync(names, openapi_spec=path)
    destination.assert_exact(account, *names)
    assert destination.value("SELECT sum(weight) FROM @depot_crate") == 7.5
    assert {request.headers["stripe-version"] for request in stripe.requests
            if request.path != "/v1/account"} == {NEXT_VERSION}
    assert stripe.requests_to("/v1/subscriptions")[0].query["status"] == "all"


def test_an_api_that_the_file_lacks_keeps_its_built_in_streams(discover, programs):
    path = programs.file("spec3.json", describe([TRUCK], "2031-04-30.kumquat"))
    streams = discover(path, api_version=NEXT_VERSION).json["catalog"]["streams"]
    assert {stream["name"]: stream["metadata"]["default"] for stream in streams} == {
        "v2_depot_truck": False, "balance": False, "discount": False,
        **{name: stream.default for name, stream in STREAMS.items() if not stream.v2}}
    assert f"api_version is {API_VERSION}" in discover(path, 2, api_version=API_VERSION).stderr


def test_a_file_that_cannot_be_used_is_refused_with_the_cause(discover, programs):
    def with_crate(schema, **others):
        return {**describe([CRATE]), "components": {"schemas": {"depot.crate": schema, **others}}}

    def with_fields(count, schema):
        return {"properties": {"id": TEXT, "object": {"enum": ["a"]},
                               **{f"f{i}": schema for i in range(count)}}}

    def with_lists(count, fields):
        return {**with_crate(with_fields(fields, TEXT)),
                "paths": {f"/v1/l{i}": listing(reference("depot.crate")) for i in range(count)}}

    os.mkfifo(programs.folder / "pipe")
    for name, cause in ("absent", "No such file"), ("pipe", "not a regular file"):
        assert cause in discover(programs.folder / name, 2).stderr
    for cause, content in {
        "is not JSON": json.dumps(describe([CRATE]))[:-1],
        "not UTF-8": "{}".encode("utf-16"),
        "limit of 16 MiB": " " * (17 << 20),
        "not OpenAPI 3": ["sk_private"],
        "info.version": describe([CRATE], "2031-03-26\r\nsk_private: b"),
        "no list": describe([]),
        "in a circle": with_crate(reference("other"), other=reference("depot.crate")),
        "not among its components": with_crate({"$ref": "sk_private.json#/a"}),
        "1,000 fields": with_crate(with_fields(1001, TEXT)),
        "10,000 paths": {**describe([CRATE]), "paths": {f"/{i}": {} for i in range(10_001)}},
        "50,000 components": with_crate(TEXT, **{f"c{i}": {} for i in range(50_001)}),
        "2,000 lists": with_lists(2001, 0),
        "50,000 fields in all": with_lists(60, 900),
        "128 MiB": with_crate(with_fields(999, reference("big")), big={"title": "a" * 200000}),
    }.items():
        message = discover(programs.file("spec3.json", content), 2).stderr
        assert cause in message and "source.stripe.openapi_spec" in message
        assert "sk_private" not in message


@on_sqlite
def test_a_running_pipeline_reads_the_file_only_when_it_changes(
        depot, stripe, account, daemon, destination, pipeline, programs, cleanup):
    def publish(content):
        programs.file("draft.json", content).replace(programs.folder / "spec3.json")

    def poll_in_a_new_worker():
        daemon.ctl("pipeline", "pause", "one")
        daemon.reaches("one", "paused")
        for worker in daemon.workers:
            os.kill(worker, signal.SIGKILL)
        account.create("customer")
        daemon.ctl("pipeline", "start", "one")
        destination.becomes_exact(account, "customer")

    account.add("depot_crate")
    publish(describe([KNOWN["customer"]]))
    config = pipeline(destination, openapi_spec="spec3.json", poll_interval=0.1)
    daemon.ctl("pipeline", "apply", "-f", programs.file("one.json", {"id": "one", **config}))
    daemon.reaches("one", "ready")

    libc = ctypes.CDLL(None)
    openings = cleanup.enter_context(open(libc.inotify_init(), "rb"))
    watched = bytes(programs.folder / "spec3.json")
    assert libc.inotify_add_watch(openings.fileno(), watched, IN_OPEN) >= 0
    poll_in_a_new_worker()
    assert not select.select([openings], [], [], 0)[0]

    publish("{")
    daemon.reaches("one", "error")
    assert "cut short" in json.dumps(daemon.get("/pipelines/one/status")["last_error"])
    publish(describe([KNOWN["customer"], CRATE]))
    daemon.ctl("pipeline", "start", "one")
    eventually(lambda: "depot_crate" in destination.tables(), "the new table")
    destination.becomes_exact(account, "depot_crate")


@on_sqlite
def test_a_pipeline_whose_file_is_gone_can_be_paused_and_deleted(
        account, daemon, destination, pipeline, programs):
    account.seed("customer", 1)
    path = programs.file("spec3.json", describe([KNOWN["customer"]]))
    daemon.create("one", pipeline(destination, ["customer"], openapi_spec=str(path)))
    daemon.reaches("one", "ready")
    path.unlink()
    daemon.ctl("pipeline", "pause", "one")
    daemon.reaches("one", "paused")
    daemon.api("PATCH", "/pipelines/one", {"desired_status": "asleep"}, expect=400)
    daemon.api("PATCH", "/pipelines/one", {"streams": [{"name": "invoice"}]}, expect=400)
    daemon.ctl("pipeline", "delete", "one", "--yes", "--drop-data")
    eventually(lambda: not daemon.get("/pipelines")["data"], "the pipeline to go")
    assert destination.count("customer") == destination.count("_pipelines") == 0


def test_over_tcp_the_file_must_be_on_the_allow_list(new_daemon, programs, stripe, paused):
    remote, inside = Remote(programs), programs.file("inside.json", describe([KNOWN["customer"]]))
    allowed = f"{stripe.url},{inside},{paused['destination']['sqlite']['path']}"
    new_daemon("syncd", *remote.flags, "--allow", allowed).start()
    for path, status in (inside, 200), (programs.file("outside.json", inside.read_text()), 403):
        paused["source"]["stripe"]["openapi_spec"] = str(path)
        remote.api("PUT", "/pipelines/one?dry_run=true", paused, expect=status)
