"""The names that users' programs rely on, as the built programs give them.

A surface maps a group, such as a route or a table, to the set of what it has.
"""

import json
import re
import subprocess
from string import punctuation as PUNCTUATION
from urllib.parse import quote

from harness import ROOT
from harness.source_text import code_of

PROGRAMS = ("syncd", "syncctl")
ERROR_CODE = r'(?:\bERROR_[A-Z_]+,|#define (?:STORE|GOOGLE)_\w+|sizeof error->code,)\s+"(\w+)"'
FIGURE = r"(?<![\d.])\d+(?:,\d{3})*(?!\.?\d)"  # a whole number, and no part of an address
COMING_AND_GOING = {"log", "progress"}  # a short run may send none
# What is inside these is a row, a state, or surveyed in another group.
OPAQUE = {"data", "ending_state", "job", "json_schema", "references", "source_config"}


def value_in(text):
    """A default that is told in words counts by its first word, so the rest may be reworded."""
    return text.split()[0].rstrip(",;")


def commands_of(programs, name):
    """Each command's flags, short ones too, their defaults, and environment variables."""
    program = getattr(programs, name)
    overview = programs.run(program, "--help").stdout.split("Options:")[0]
    for command in re.findall(r"^  (\w+(?: \w+)?) +[A-Z]", overview, re.M):
        options = programs.run(program, *command.split(), "--help").stdout.split("\nOptions:\n")[1]
        flags = re.findall(r"^ +(?:(-\w), )?(--[\w-]+)", options, re.M)
        defaults = re.findall(r"^ +(?:-\w, )?(--[\w-]+).*\(default: ([^)]*)\)", options, re.M)
        yield command, {*(flag for pair in flags for flag in pair if flag),
                        *(f"{flag}:default={value_in(text)}" for flag, text in defaults),
                        *re.findall(r"\$[A-Z_]+", options)}


def spec_of(programs, connector):
    return programs.run(programs.syncd, "connector", connector, "spec").json["spec"]


def connectors_of(programs):
    """Each built-in one as a program, with what its `spec` says."""
    listing = programs.run(programs.syncd, "connector").stdout
    for name in re.findall(r"^(\S+) +built-in", listing, re.M):
        spec = spec_of(programs, name)
        yield name, {*spec, *(f"additions={each}" for each in spec["additions"]),
                     *keys_of(spec["config"], "config.", is_input=True),
                     *described_defaults(spec["config"])}


def described_defaults(config):
    """A default that depends on the account stands only in its key's description."""
    for name, key in config["properties"].items():
        if key.get("type") in ("integer", "number") and "default" not in key:
            for figure in re.findall(FIGURE, key.get("description", "")):
                yield f"config.{name}:described={figure}"


def keys_of(schema, prefix="", is_input=False):
    """Each key by its path, with its default, and each type and fixed value that it may have.

    An answer must keep each required key. An input may not gain one either, so there the whole set
    is one item.
    """
    for name, inner in schema.get("properties", {}).items():
        yield prefix + name
        yield from keys_of(inner, f"{prefix}{name}.", is_input)
    for inner in [schema.get("items"), schema.get("additionalProperties"),
                  *schema.get("anyOf", [])]:
        if isinstance(inner, dict):
            yield from keys_of(inner, prefix, is_input)
    path, types = prefix.removesuffix("."), schema.get("type", [])
    yield from (f"{path}={value}" for value in schema.get("enum", []))
    yield from (f"{path}:{each}" for each in ([types] if isinstance(types, str) else types))
    if "default" in schema:
        yield f"{path}:default={quote(json.dumps(schema['default']), safe=PUNCTUATION)}"
    required = sorted(schema.get("required", []))
    if not is_input:
        yield from (f"{prefix}{name}:required" for name in required)
    elif required or "properties" in schema:
        yield f"{path}:requires={','.join(required)}"
    if "$ref" in schema:
        yield f"{path}:{schema['$ref'].rpartition('/')[2]}"


def routes_of(description):
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            needed = sorted(each["name"] for each in operation["parameters"]
                            if each.get("required"))
            items = {f"role={operation['x-role']}", f"requires={','.join(needed)}"}
            for each in operation["parameters"]:
                items |= {f"{each['in']}.{key}"
                          for key in keys_of({"properties": {each["name"]: each["schema"]}})}
            bodies = {"body": operation.get("requestBody", {}), **operation["responses"]}
            for name, body in bodies.items():
                for content in body.get("content", {}).values():
                    items |= set(keys_of(content["schema"], name, is_input=name == "body"))
            yield f"{method.upper()} {path}", items


def input_shapes(description):
    """The names of the shapes that a request's body can hold."""
    schemas = description["components"]["schemas"]
    names, unread = set(), [operation.get("requestBody") for methods in
                            description["paths"].values() for operation in methods.values()]
    while unread:
        found = set(re.findall(r'/schemas/([^"]+)"', json.dumps(unread.pop()))) - names
        names |= found
        unread += [schemas[name] for name in found]
    return names


def metrics_of(daemon):
    """Labels come from the table, since a series shows only while it has a value."""
    table = (ROOT / "daemon/api/metrics.c").read_text()
    labels = dict(re.findall(r'\{"(\w+)", "(?:gauge|counter)", "[\w.]+", "(\w+)"', table))
    assert labels
    text = daemon.api("GET", "/metrics").text
    for name, kind in re.findall(r"^# TYPE syncd_(\w+) (\w+)", text, re.M):
        yield f"syncd_{name}", {kind, f"label={labels.get(name, '')}"}


def tables_of(programs):
    """In Postgres, where the columns have types. SQLite has the same names."""
    catalog = programs.run(programs.syncd, "discover").messages[0]["catalog"]
    names = ",".join(stream["name"] for stream in catalog["streams"])
    sql = programs.run(programs.syncd, "schema", "--streams", names).stdout
    for table, body in re.findall(r'^CREATE TABLE "stripe"\."?(\w+)"? \((.*?)\);$', sql,
                                  re.M | re.S):
        if not table.startswith("_"):
            columns = re.findall(r'^  "?(\w+)"? ([a-z]+)', body, re.M)
            yield table, {f"{name}:{kind}" for name, kind in columns}


def fields_of(value, prefix=""):
    """Each field by its path. A list's elements count as one."""
    if isinstance(value, list):
        for each in value:
            yield from fields_of(each, prefix)
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield prefix + name
            if name not in OPAQUE:
                yield from fields_of(inner, f"{prefix}{name}.")


def messages_of_connectors(programs, source, streams):
    """With every addition: what the source prints, and a destination's answer to a query."""
    def run(name, command, config, given):
        catalog = {"streams": [{"stream": each} for each in streams],
                   "additions": spec_of(programs, name)["additions"]}
        return programs.run(programs.syncd, "connector", name, command, "--config",
                            json.dumps(config), "--catalog", json.dumps(catalog),
                            stdin="".join(json.dumps(each) + "\n" for each in given)).messages

    none_stale = {"type": "stale_rows", "stale_rows": {"rows": []}}
    read = run("source-stripe", "read", source, [none_stale])
    records = [each for each in read if each["type"] == "record"]
    query = next(each for each in read if each["type"] == "stale_query")
    query["stale_query"]["before"] += 3600  # so that the records are stale
    return read + run("destination-sqlite", "write", {"path": "written.db"}, [*records, query])


def messages_of(programs, daemon, config):
    """Of each stateless step, of the connectors, and of a stored pipeline's verification."""
    messages = daemon.api("POST", "/source_discover", {"source": config["source"]}).messages
    streams = [each for each in messages[0]["catalog"]["streams"] if each["name"] == "line_item"]
    messages += messages_of_connectors(programs, config["source"]["stripe"], streams)
    for route in "check", "setup", "read", "sync", "teardown":
        messages += daemon.api("POST", f"/pipeline_{route}", {"pipeline": config}).messages
    daemon.create("surveyed", config)
    daemon.reaches("surveyed", "ready")
    messages += daemon.api("POST", "/pipelines/surveyed/verify").messages
    seen = {}
    for message in messages:
        seen.setdefault(message["type"], set()).update(fields_of(message[message["type"]]))
    # A run sends this only if two states happen to be saved in the same moment.
    seen["source_state"].discard("with_next")
    return ((name, seen[name]) for name in sorted(seen.keys() - COMING_AND_GOING))


def error_codes():
    """From the source, since no one run can meet them all."""
    sources = (path for folder in ("common", "daemon", "lib", "workflows")
               for path in (ROOT / folder).rglob("*.[ch]"))
    return {code for path in sources for code in re.findall(ERROR_CODE, path.read_text())}


def exports_of(library):
    listing = subprocess.check_output(["nm", "-D", "--defined-only", "--just-symbols", library])
    return set(listing.decode().split())


def library_of(programs):
    """What a program that was compiled against the header needs: names, types and layouts."""
    library = programs.syncd.parents[1] / "lib/public/libsyncd.so.0"
    yield library.name, exports_of(library)
    code = code_of("lib/public/syncd.h")
    for name, body in re.findall(r"^((?:struct|enum) \w+) \{(.*?)\};", code, re.M | re.S):
        members = "".join(body.split()).split(";" if name.startswith("struct") else ",")
        yield name, {f"{place}:{each}" for place, each in enumerate(members) if each}
    yield "declarations", {"".join(each.split()) for each in re.findall(
        r"^\w[^;{}#]*\bsyncd_\w+\([^;{}]*\);|^#define SYNCD_\w+ .+", code, re.M)}


def survey(programs, daemon, config):
    """`config` is a pipeline that can run."""
    description = daemon.get("/openapi.json")
    schemas = description["components"]["schemas"]
    schemas["pipeline file"] = json.loads((ROOT / "lib/engine/pipeline.json").read_text())
    inputs = {"pipeline file", *input_shapes(description)}
    parts = {
        "route": routes_of(description),
        "shape": ((name, set(keys_of(schema, is_input=name in inputs)))
                  for name, schema in schemas.items()),
        **{name: commands_of(programs, name) for name in PROGRAMS},
        "connector": connectors_of(programs),
        "message": messages_of(programs, daemon, config),
        "error": [("codes", error_codes())],
        "metric": metrics_of(daemon),
        "table": tables_of(programs),
        "library": library_of(programs),
    }
    return {f"{kind} {name}": items for kind, groups in parts.items() for name, items in groups}


def to_text(surface):
    return "".join(f"{group}\t{' '.join(sorted(items))}\n" for group, items in surface.items())


def from_text(text):
    lines = (line.split("\t") for line in text.splitlines())
    return {group: set(items.split()) for group, items in lines}


def lost(released, current):
    return [f"{group}: {' '.join(sorted(items - current[group]))}" if group in current else group
            for group, items in released.items()
            if group not in current or items - current[group]]
