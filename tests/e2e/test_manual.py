"""The manual against the programs: it leaves nothing out, and its links hold."""

import json
import re

import pytest

from harness import ROOT
from released.surface import commands_of

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
MAN_PAGES = {"syncd": "man/syncd.8", "syncctl": "man/syncctl.1"}
PAGING = {"limit", "starting_after"}  # described once, for all lists


def read(name):
    return (ROOT / name).read_text()


def without_code(text):
    return re.sub(r"```.*?```", "", text, flags=re.S)


def keys_of(schema):
    for name, inner in schema.get("items", schema).get("properties", {}).items():
        yield name
        yield from keys_of(inner)


@pytest.mark.parametrize("name", MAN_PAGES)
def test_commands_flags_and_variables(programs, name):
    commands, page = dict(commands_of(programs, name)), read(MAN_PAGES[name])
    assert set(commands) == set(re.findall(
        r"^\.Ss syncd (\w+)" if name == "syncd" else r"^\.It Cm (\w+(?: [a-z]+)?)", page, re.M))

    # In mdoc, `Fl -name` gives --name. One rule covers the variables of the daemon's settings.
    macros = "\n".join(re.findall(r"^\..*", page, re.M))
    flags = {f"-{flag}" for flag in re.findall(r"(?:Fl|\|) (-[\w-]+)", macros)}
    variables = {f"${each}" for line in re.findall(r"\bEv .*", macros) for each in line.split()}
    variables |= {"$SYNCD_" + flag[2:].upper().replace("-", "_")
                  for flag in commands.get("serve", ())}
    long_names = {each for each in set().union(*commands.values()) if len(each) > 2}
    assert long_names - flags - variables == set()

    for page in PAGES:
        for command, taken in commands.items():
            for rest in re.findall(rf"\b{name} {command} ([^`|\n]*)", page.read_text()):
                assert set(re.findall(r"--[\w-]+", rest)) <= taken, f"{page}: {command} {rest}"


def test_keys_routes_and_metrics(daemon):
    sections = dict(re.findall(r"^\.Sh ([A-Z ]+)\n(.*?)(?=^\.Sh|\Z)", read("man/syncd-pipeline.5"),
                               re.M | re.S))
    schemas = {each["type"].upper().replace("_", " "): each["config_schema"]
               for side in ("sources", "destinations")
               for each in daemon.get(f"/meta/{side}")["items"]}
    schemas["DESCRIPTION"] = json.loads(read("lib/engine/pipeline.json"))
    schemas["STREAMS"] = schemas["DESCRIPTION"]["properties"].pop("streams")
    for title, schema in schemas.items():
        named = re.findall(r"\w+", " ".join(re.findall(r"\b(?:Cm|Li) .*", sections[title])))
        assert set(keys_of(schema)) - set(named) == set(), title

    rows = {route: line for line in read("docs/reference/api.md").splitlines()
            if line.startswith("| `")
            for route in re.findall(r"`([A-Z]+ /\S*)`", line.split("|")[1])}
    routes = {f"{method.upper()} {path}": operation
              for path, methods in daemon.get("/openapi.json")["paths"].items()
              for method, operation in methods.items()}
    assert set(rows) == set(routes)
    for route, operation in routes.items():
        query = {each["name"] for each in operation["parameters"] if each["in"] == "query"}
        assert query - PAGING - set(re.findall(r"`(\w+)", rows[route])) == set(), route

    metrics = re.findall(r"^# TYPE (\w+)", daemon.api("GET", "/metrics").text, re.M)
    assert set(metrics) == set(re.findall(r"`(syncd_\w+)`", read("docs/reference/metrics.md")))


def test_links_and_dev_commands():
    def anchors(page):
        titles = re.findall(r"^#+ (.+)", without_code(page.read_text()), re.M)
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}

    offered = re.findall(r"^(\w+)(?: \|.*)?\)$", read("dev"), re.M)
    for page in PAGES:
        text = page.read_text()
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", without_code(text)):
            target = page.parent / path if path else page
            assert target.exists(), f"{page}: {path}"
            assert not anchor or anchor in anchors(target), f"{page}: {path}#{anchor}"
        assert set(re.findall(r"\./dev (\w+)", text)) <= set(offered), page
    assert [page for page in ROOT.glob("docs/**/*.md")
            if f"({page.relative_to(ROOT)})" not in read("README.md")] == []
