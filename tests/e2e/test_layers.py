"""The shape of the project: which layer may use which, and where JSON keys may be named."""

import json
import re
import subprocess
from collections import defaultdict
from functools import cache
from graphlib import CycleError, TopologicalSorter
from os.path import dirname

import pytest

from harness import ROOT
from harness.source_text import STRING, code_of, source_files

STRIPE = "lib/connectors/stripe"
CONNECTORS = [f"lib/connectors/{folder.name}" for folder in (ROOT / "lib/connectors").iterdir()
              if (folder / "Makemodule.am").exists()]
# From the bottom up. A folder may use those of lower rows, and not its neighbours in a row.
LAYERS = [
    ["common"],
    ["lib/aws"],
    ["lib/export"],
    ["lib/engine"],
    ["lib/driver", "lib/pg", "lib/sql"],
    CONNECTORS,
    ["lib/connectors"],
    ["lib/public", "workflows"],
    ["daemon/store"],
    ["daemon/pipeline", "daemon/worker"],
    ["daemon/scheduler", "daemon/http"],
    ["daemon/fleet"],
    ["daemon/api"],
    ["daemon/cmd"],
    ["daemon"],
]
STRIPE_LAYERS = [
    [f"{STRIPE}/config"],
    [f"{STRIPE}/catalog"],
    [f"{STRIPE}/http", f"{STRIPE}/finance"],
    [f"{STRIPE}/core"],
    [f"{STRIPE}/backfill", f"{STRIPE}/events", f"{STRIPE}/webhooks"],
    [f"{STRIPE}/sync", f"{STRIPE}/doctor"],
    [f"{STRIPE}/connect"],
    [STRIPE],
]
# All that syncctl has of the connectors: their flags.
CONNECTOR_FLAGS = re.compile(r"lib/connectors/(registry_|\w+/)cli\.[ch]")
ENGINE_PUBLIC_HEADERS = {"catalog.h", "catalog_cache.h", "connector.h", "destination.h", "filter.h",
                         "owed.h", "probe.h", "rate_limiter.h", "record.h", "record_queue.h",
                         "row_parser.h", "schema.h", "source.h", "wire.h", "personal.h", "ties.h",
                         "digest.h", "views.h", "polling.h", "finding.h"}


def place_in(layers, path):
    """The innermost folder of `layers` that holds the file, and the number of its row."""
    return max(((folder, row) for row, folders in enumerate(layers) for folder in folders
                if path.startswith(folder + "/")), key=lambda place: len(place[0]))


def may_use(path, target):
    if path.startswith("ctl/"):
        return target.startswith(("ctl/", "common/")) or bool(CONNECTOR_FLAGS.fullmatch(target))
    if path.startswith("daemon/http/"):
        return target.startswith(("daemon/http/", "common/"))
    if target.startswith("ctl/"):
        return False
    in_stripe = path.startswith(STRIPE + "/") and target.startswith(STRIPE + "/")
    (folder, row), (used, used_row) = (place_in(STRIPE_LAYERS if in_stripe else LAYERS, each)
                                       for each in (path, target))
    if used in CONNECTORS and folder != used and not in_stripe:
        return folder == "lib/connectors"
    return folder == used or row > used_row


def may_include(path, header):
    if path.startswith((*CONNECTORS, "lib/sql/")) and header.startswith("lib/engine/"):
        return header.split("/")[-1] in ENGINE_PUBLIC_HEADERS
    if path.startswith("lib/connectors/") and header.startswith("lib/sql/"):
        return header == "lib/sql/sql.h"
    return may_use(path, header)


def find_cycle(edges):
    graph = defaultdict(set)
    for user, used in edges:
        if user != used:
            graph[user].add(used)
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return None


def calls_among(objects):
    """Given object files by their sources: who uses a function or a table of whom, and its name."""
    listing = subprocess.check_output(["nm", "--extern-only", "--portability", "--print-file-name",
                                       *objects.values()], text=True)
    source_of = {str(file): source for source, file in objects.items()}
    symbols = [(source_of[file], name, kind == "U")
               for file, name, kind in re.findall(r"^(.+): (\S+) (\w)", listing, re.M)]
    definers = {name: source for source, name, is_needed in symbols if not is_needed}
    return [(source, definers[name], name) for source, name, is_needed in symbols
            if is_needed and name in definers]


def upward(calls):
    return [f"{path} uses {name} of {target}" for path, target, name in calls
            if not may_use(path, target)]


@pytest.fixture(params=["syncd", "syncctl"])
def calls(request, build):
    """Each program apart, since the two may have a function of the same name."""
    folders = ("ctl", "common") if request.param == "syncctl" else (
        "common", "lib", "workflows", "daemon")
    sources = [path for path in source_files(*folders) if path.endswith(".c")]
    objects = {path: (build / path).with_suffix(".o") for path in sources}
    # Only a build with crash points has this one.
    if not objects["common/crash.c"].exists():
        del objects["common/crash.c"]
    found = calls_among(objects)
    assert ("common/json.c", "common/error.c", "error_set") in found
    return found


def test_no_object_file_calls_upwards(calls):
    assert upward(calls) == []


def test_object_files_make_no_cycle(calls):
    assert find_cycle((path, target) for path, target, _ in calls) is None


def test_a_made_up_cycle_and_upward_call_are_found(tmp_path):
    texts = {"common/low.c": "int high(void); int low(void) { return high(); }",
             "lib/engine/middle.c": "int low(void); int (*const table[])(void) = {low};",
             "daemon/api/high.c": "extern int (*const table[])(void);"
                                  "int high(void) { return table[0](); }"}
    objects = {path: tmp_path / f"{number}.o" for number, path in enumerate(texts)}
    for path, text in texts.items():
        subprocess.run(["cc", "-xc", "-c", "-o", objects[path], "-"], input=text, text=True,
                       check=True)
    calls = calls_among(objects)
    assert upward(calls) == ["common/low.c uses high of daemon/api/high.c"]
    assert set(find_cycle((path, target) for path, target, _ in calls)) == set(texts)


def includes():
    """Each source file and a header of the project that it includes, as paths from the root."""
    for path in source_files():
        for name in re.findall(r'^\s*#\s*include\s*"(.+)"', (ROOT / path).read_text(), re.M):
            places = [ROOT / base / name for base in (dirname(path), ".", "lib", "daemon")]
            header = next((place.resolve() for place in places if place.exists()), None)
            if header and name != "config.h":
                yield path, str(header.relative_to(ROOT))


def test_includes_point_one_way():
    found = list(includes())
    assert ("lib/engine/run.c", "lib/engine/run.h") in found
    assert [f"{path} includes {header}" for path, header in found
            if not may_include(path, header)] == []


@pytest.mark.parametrize("path, header", [
    ("common/log.c", "lib/engine/run.h"),
    ("ctl/main.c", "daemon/store/store.h"),
    ("ctl/main.c", "lib/connectors/registry.h"),
    ("lib/engine/run.c", "daemon/store/store.h"),
    ("lib/engine/run.c", "lib/connectors/registry.h"),
    ("lib/connectors/sqlite/sqlite.c", "lib/connectors/postgres/schema.h"),
    ("lib/connectors/sqlite/sqlite.c", "lib/engine/run.h"),
    (f"{STRIPE}/http/client.c", f"{STRIPE}/stripe.h"),
    (f"{STRIPE}/backfill/window.c", f"{STRIPE}/events/poller.h"),
    (f"{STRIPE}/events/poller.c", f"{STRIPE}/backfill/window.h"),
    ("workflows/plan.c", "daemon/store/store.h"),
    ("daemon/store/store.c", "daemon/scheduler/scheduler.h"),
    ("daemon/http/listen.c", "lib/engine/run.h"),
    ("daemon/api/api.c", f"{STRIPE}/stripe.h"),
])
def test_the_rules_refuse_a_wrong_include(path, header):
    assert not may_include(path, header)


def folder_of(path):
    """The kinds of job are part of the workflows, whose table lists them."""
    return dirname(path).removesuffix("/kinds")


@pytest.mark.parametrize("unit", [folder_of, str], ids=["folders", "headers"])
def test_includes_make_no_cycle(unit):
    """Whatever the rules allow, so that a change to them cannot close a loop."""
    found = [(unit(path), unit(header)) for path, header in includes()]
    assert find_cycle(found) is None
    assert find_cycle([*found, (unit("common/error.h"), unit("daemon/api/api.h"))])


def test_syncctl_links_no_database_library(programs):
    dynamic = subprocess.check_output(["readelf", "--dynamic", "--dyn-syms", "--wide",
                                       programs.syncctl], text=True)
    assert "libcurl" in dynamic
    assert not re.findall(r"libpq|libsqlite|\bPQ\w+|\bsqlite3_\w+", dynamic)


JSON_GETTER = (r"\b(?:json_(?:object_getn?|text|\w+_or|at|child|differ_at)|slice_get)"
               r"\(((?:[^(),;]|\((?:[^();]|\([^();]*\))*\))*?),\s*")
JSON_SETTER = r"\bjson_object_(?:set\w*|del)\(([^;]*?),\s*"
# Connectors that are built on these libraries hand them their configs.
SHARED_CODE = {"postgres": ["lib/pg", "lib/sql"], "sqlite": ["lib/sql"]}
# An external program has no spec.json here. These are the keys of its config that syncd reads.
PROGRAM_KEYS = ["account_id", "batch_size", "poll_interval"]


def config_keys():
    """By key, the connectors that have it."""
    owners = defaultdict(set, {key: {"exec"} for key in PROGRAM_KEYS})
    for spec in (ROOT / "lib/connectors").glob("*/spec.json"):
        for key in json.loads(spec.read_text())["config"]["properties"]:
            owners[key].add(spec.parent.name)
    return owners


@cache
def vocabulary(connector):
    """The names in the API's and the pipeline's schemas, and in a connector's own data files."""
    files = [ROOT / "daemon/api/schemas.json", ROOT / "lib/engine/pipeline.json",
             *((ROOT / connector).rglob("*.json") if connector else ())]
    return {word for file in files for word in re.findall(r'"(\w+)"', file.read_text())}


def foreign_keys(path, code, owners):
    """
    The config keys that the code names, though it belongs to none of their connectors.

    A key that is a single word, or in the vocabulary, has other meanings too. Such a key counts
    only where it is used on a value whose name says "config", or follows its connector's type.
    """
    connector = next((folder for folder in CONNECTORS if path.startswith(folder + "/")), None)
    named = {word for literal in re.findall(STRING, code) for word in literal[1:-1].split(".")}
    found = []
    for key in sorted(named & set(owners)):
        homes = [folder for name in owners[key]
                 for folder in (f"lib/connectors/{name}", *SHARED_CODE.get(name, ()))]
        if any(path.startswith(home + "/") for home in homes):
            continue
        is_ambiguous = "_" not in key or key in vocabulary(connector)
        on_config = any("config" in value for access in (JSON_GETTER, JSON_SETTER)
                        for value in re.findall(f'{access}"{key}"', code))
        after_type = re.search(rf'[".](?:{"|".join(owners[key])})(?:\.|"[^;{{}}]*"){key}"', code)
        if not is_ambiguous or on_config or after_type:
            found.append(key)
    return found


def test_no_config_key_is_named_outside_its_connector():
    owners = config_keys()
    assert owners["api_key"] == {"stripe"}
    found = {path: foreign_keys(path, code_of(path), owners) for path in source_files()}
    # Endpoints at Stripe hold a hash of a fixed list of keys, so that list is a stored format.
    assert {path: keys for path, keys in found.items() if keys} == {
        f"{STRIPE}/webhooks/webhook_endpoint.c": ["connection_string", "spreadsheet_id"]}


@pytest.mark.parametrize("path, code, keys", [
    ("daemon/api/api.c", 'const char *keys[] = {"poll_events"};', ["poll_events"]),
    ("ctl/input.c", 'json_at(pipeline, "source.stripe.api_key");', ["api_key"]),
    ("ctl/input.c", 'anchor(pipeline, "destination.sqlite.path");', ["path"]),
    ("ctl/input.c", 'secrets[] = {{"postgres", "url"}};', ["url"]),
    ("lib/engine/run.c", 'json_text(pipeline_config(it, side), "account_id");', ["account_id"]),
    ("lib/engine/run.c", 'json_object_del(config, "schema");', ["schema"]),
    (f"{STRIPE}/stripe.c", 'json_text(other, "spreadsheet_id");', ["spreadsheet_id"]),
    (f"{STRIPE}/stripe.c", 'json_text(config, "api_key"); json_text(it, "client_secret");', []),
    ("lib/pg/connection.c", 'json_text(config, "url");', []),
    ("ctl/address.c", 'flag_value(invocation, "url"); json_text(owed, "account_id");', []),
])
def test_a_made_up_use_of_a_config_key_is_found(path, code, keys):
    assert foreign_keys(path, code, config_keys()) == keys


def looked_up_keys(code):
    """A json_unpack counts as a look-up, whatever its keys."""
    getters = re.findall(f"{JSON_GETTER}({STRING})", code)
    return [key for _, key in getters] + re.findall(r"\bjson_unpack", code)


def test_the_core_looks_up_no_json_key():
    """Its state has types. One file parses a pipeline's document, and one renders."""
    paths = set(source_files("daemon/scheduler", "daemon/pipeline", "workflows"))
    paths -= {"daemon/pipeline/document.c", "daemon/pipeline/render.c"}
    assert "workflows/plan.c" in paths
    assert [f"{path} looks up {key}" for path in sorted(paths)
            for key in looked_up_keys(code_of(path))] == []


@pytest.mark.parametrize("code, keys", [
    ('json_int_or(job, "generation", 0);', ['"generation"']),
    ('json_text(json_array_get(list(), 0),\n "name");', ['"name"']),
    ('json_unpack(job, "{si}", "epoch", &epoch);', ["json_unpack"]),
    ('json_text_or(labels, name, ""); log("done"); json_pack("{ss}", "id", id);', []),
])
def test_a_made_up_look_up_is_found(code, keys):
    assert looked_up_keys(code) == keys
