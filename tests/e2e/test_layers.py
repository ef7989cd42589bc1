"""The shape of the project: which layer may use which."""

import re
import subprocess
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from os.path import dirname

import pytest

from harness import ROOT

# What a layer may include, beside itself and common/.
USES = {
    "common": set(),
    "ctl": set(),
    "workflows": set(),
    "engine": set(),
    "libpq": set(),
    "connectors/postgres": {"libpq"},
    "store": {"workflows", "libpq"},
    "queue": {"workflows", "store", "engine"},
    "api": {"queue", "workflows", "store", "engine"},
    "daemon": {"api", "queue", "workflows", "store", "engine"},
}
ENGINE_PUBLIC_HEADERS = {"rate_limiter.h", "catalog.h", "connector.h", "destination.h", "record_queue.h",
                         "filter.h", "intake.h", "catalog_cache.h", "owed.h", "record.h", "scan.h",
                         "schema.h", "source.h", "wire.h"}
REGISTRY = "lib/connectors/registry.c"


def layer_of(path):
    """Each connector is a layer of its own."""
    folders = path.split("/")[:-1]
    if folders[0] != "daemon" or len(folders) == 1:
        return folders[0]
    return "/".join(folders[1:3]) if folders[1] == "connectors" else folders[1]


def may_include(path, header):
    layer, target = layer_of(path), layer_of(header)
    if target in (layer, "common"):
        return True
    if layer.startswith("connectors") and target == "tables":
        return header == "lib/sql/sql.h"
    if layer.startswith(("connectors", "tables")) and target == "engine":
        return header.split("/")[-1] in ENGINE_PUBLIC_HEADERS
    if target.startswith("connectors"):
        return path == REGISTRY
    return target in USES.get(layer, ())


def includes():
    """Each source file and a header of the project that it includes, as paths from the root."""
    for folder in ("common", "ctl", "daemon", "workflows"):
        for path in (ROOT / folder).rglob("*.[ch]"):
            for name in re.findall(r'^\s*#\s*include\s*["<](.+)[">]', path.read_text(), re.M):
                places = [base / name for base in (path.parent, ROOT, ROOT / "daemon")]
                header = next((place.resolve() for place in places if place.exists()), None)
                if header and name != "config.h":
                    yield str(path.relative_to(ROOT)), str(header.relative_to(ROOT))


def test_includes_point_one_way():
    found = list(includes())
    assert ("ctl/client.c", "common/text.h") in found
    assert [f"{path} includes {header}" for path, header in found
            if not may_include(path, header)] == []


@pytest.mark.parametrize("path, header", [
    ("common/log.c", "lib/engine/run.h"),
    ("ctl/main.c", "daemon/store/store.h"),
    ("lib/engine/run.c", "daemon/store/store.h"),
    ("lib/engine/run.c", "lib/connectors/stripe/stripe.h"),
    ("daemon/store/store.c", "daemon/scheduler/scheduler.h"),
    ("lib/connectors/sqlite/sqlite.c", "lib/connectors/postgres/postgres.h"),
    ("lib/connectors/sqlite/sqlite.c", "lib/engine/run.h"),
])
def test_the_rules_refuse_a_wrong_include(path, header):
    assert not may_include(path, header)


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


@pytest.mark.parametrize("unit", [dirname, str], ids=["folders", "headers"])
def test_includes_make_no_cycle(unit):
    """Whatever USES allows, so that a new row there cannot close a loop."""
    found = [(unit(path), unit(header)) for path, header in includes()]
    assert find_cycle(found) is None
    assert find_cycle([*found, (unit("common/error.h"), unit("daemon/api/api.h"))])


def test_syncctl_links_no_database_library(programs):
    dynamic = subprocess.check_output(["readelf", "--dynamic", "--dyn-syms", "--wide",
                                       programs.syncctl], text=True)
    assert "libcurl" in dynamic
    assert not re.findall(r"libpq|libsqlite|\bPQ\w+|\bsqlite3_\w+", dynamic)
