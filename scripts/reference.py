"""Rewrites the generated parts of the manual from the tables in a build's programs.

A page marks such a part with the comments "generated: NAME" and "end generated". To change its
text, change the command's descriptor, the spec, the route or the metric, and run ./dev docs.
"""

import argparse
import http.client
import json
import re
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PART = re.compile(r'^((?:<!--|\.\\") generated: ([\w.-]+)[^\n]*\n).*?'
                  r'^((?:<!--|\.\\") end generated)', re.M | re.S)
FLAG = re.compile(r" +(?:-(\w), )?--([\w-]+)(?: (\S+))? +(.+?)(?: \[\$(\w+)\])?")
SHARED_FROM = 3  # a flag of this many commands is described once, after them
PAGING = {"limit", "starting_after"}  # api.md describes these once, for all lists
TIMEOUT = 60

Schema = dict[str, Any]


@dataclass(frozen=True)
class Flag:
    letter: str | None
    name: str
    value: str | None
    help: str
    variable: str | None


@dataclass(frozen=True)
class Command:
    name: str
    usage: str
    summary: str
    flags: list[Flag]


def help_of(program: Path, command: str = "") -> str:
    return subprocess.run([program, *command.split(), "--help"], check=True, text=True,
                          stdout=subprocess.PIPE, timeout=TIMEOUT).stdout


def parse_flag(line: str) -> Flag:
    found = FLAG.fullmatch(line)
    if not found:
        sys.exit(f"error: cannot read this line of --help: {line}")
    return Flag(*found.groups())


def commands_of(program: Path) -> Iterator[Command]:
    listed = help_of(program).split("\nCommands:\n")[1].split("\n\n")[0]
    for line in listed.splitlines():
        name = re.split(r"  +", line.strip())[0]
        head, options = help_of(program, name).split("\nOptions:\n")
        summary, _, usage = head.splitlines()[:3]
        yield Command(name, usage.split(" ", 2)[2].removesuffix(" [OPTIONS]"), summary,
                      [parse_flag(each) for each in options.splitlines()])


def mdoc_text(text: str) -> Iterator[str]:
    """Each sentence starts a line, as mandoc asks."""
    for sentence in re.split(r"(?<=\.) (?=[A-Z])", text.replace("\\", "\\e")):
        for line in textwrap.wrap(sentence, 78, break_on_hyphens=False, break_long_words=False):
            yield "\\&" + line if line[0] in ".'" else line


def mdoc_list(items: list[tuple[str, str]]) -> Iterator[str]:
    if not items:
        return
    yield ".Bl -tag -width Ds"
    for tag, text in items:
        yield f".It {tag}"
        yield from mdoc_text(text)
    yield ".El"


def flag_item(flag: Flag) -> tuple[str, str]:
    tag = f"Fl {flag.letter} , " if flag.letter else ""
    tag += f"Fl -{flag.name}" + (f" Ar {flag.value}" if flag.value else "")
    return tag, flag.help + (f" [${flag.variable}]." if flag.variable else ".")


def command_lines(program: Path) -> Iterator[str]:
    commands = list(commands_of(program))
    takers = {flag: tuple(each.name for each in commands if flag in each.flags)
              for command in commands for flag in command.flags}
    yield ".Sh COMMANDS"
    yield "Options that several commands take are under SHARED OPTIONS."
    for command in commands:
        yield f".Ss {command.usage}" + ("\\&" if command.usage[-1] in "]." else "")
        yield from mdoc_text(command.summary + ".")
        yield from mdoc_list([flag_item(flag) for flag in command.flags
                              if len(takers[flag]) < SHARED_FROM])
    yield ".Sh SHARED OPTIONS"
    for names in sorted(dict.fromkeys(takers.values()), key=len, reverse=True):
        if len(names) >= SHARED_FROM:
            yield from (["For every command:"] if len(names) == len(commands)
                        else [".Pp", *mdoc_text(f"For {', '.join(names)}:")])
            yield from mdoc_list([flag_item(flag) for flag in takers if takers[flag] == names])


def key_label(name: str, key: Schema) -> str:
    if "default" not in key:
        return name
    default = key["default"]
    return f"{name} ({default if isinstance(default, str) else json.dumps(default)})"


def key_text(name: str, key: Schema) -> str:
    if "description" not in key:
        sys.exit(f"error: the key {name} has no description in its schema")
    inner = [key_label(*each) for each in key.get("properties", {}).items() if each[0] != "type"]
    return str(key["description"]) + (f" Its keys are {', '.join(inner)}." if inner else "")


def key_lines(schema: Schema, like_postgres: Schema | None = None) -> Iterator[str]:
    keys = schema["properties"]
    same = [name for name in keys if keys[name] == (like_postgres or {}).get(name)]
    items = [("Cm " + key_label(name, key).replace(" (", " Pq ", 1).removesuffix(")"),
              key_text(name, key)) for name, key in keys.items() if name not in same]
    if same:
        items.append(("Cm " + " , ".join(same), "As for Postgres."))
    return mdoc_list(items)


def table(heads: tuple[str, str], rows: list[tuple[str, str]]) -> Iterator[str]:
    yield f"| {heads[0]} | {heads[1]} |"
    yield "|---|---|"
    for name, text in rows:
        yield "| `{}` | {} |".format(name, text.replace("|", "\\|"))


def route_lines(description: Schema) -> Iterator[str]:
    rows = []
    for path, methods in sorted(description["paths"].items()):
        for method, operation in methods.items():
            query = [f"`{each['name']}`" for each in operation["parameters"]
                     if each["in"] == "query" and each["name"] not in PAGING]
            rows.append((f"{method.upper()} {path}",
                         operation["summary"] + (f" ({', '.join(query)})" if query else "")))
    return table(("Route", "What it does (query parameters)"), rows)


def get(path: Path, route: str) -> str:
    with closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(TIMEOUT)
        connection.sock.connect(str(path))
        connection.request("GET", route)
        answer = connection.getresponse()
        if answer.status != 200:
            raise ConnectionError(f"GET {route} was answered with {answer.status}")
        return answer.read().decode()


def ask_daemon(syncd: Path, routes: list[str]) -> list[str]:
    """The daemon inherits no environment, so it sees none of the user's settings."""
    quiet = {"SYNCD_LOG_LEVEL": "error"}
    with tempfile.TemporaryDirectory() as folder, \
            subprocess.Popen([syncd, "serve", "--data-dir", folder], env=quiet) as daemon:
        deadline = time.monotonic() + TIMEOUT
        try:
            while True:
                try:
                    return [get(Path(folder, "syncd.sock"), route) for route in routes]
                except OSError:
                    if daemon.poll() is not None or time.monotonic() > deadline:
                        raise
                    time.sleep(0.05)
        finally:
            daemon.terminate()


def generate(build: Path) -> dict[str, str]:
    syncd = build / "daemon/syncd"
    metrics, description, *sides = ask_daemon(
        syncd, ["/metrics", "/openapi.json", "/meta/sources", "/meta/destinations"])
    specs = {each["type"]: each["config_schema"]
             for side in sides for each in json.loads(side)["items"]}
    pipeline = json.loads((ROOT / "lib/engine/pipeline.json").read_text())
    parts = {
        "syncd": command_lines(syncd),
        "syncctl": command_lines(build / "ctl/syncctl"),
        "pipeline": key_lines(pipeline),
        "streams": key_lines(pipeline["properties"]["streams"]["items"]),
        "schedules": key_lines(pipeline["properties"]["schedules"]["items"]),
        "routes": route_lines(json.loads(description)),
        "metrics": table(("Metric", "Meaning"),
                         re.findall(r"^# HELP (\w+) (.+)\.$", metrics, re.M)),
    }
    postgres = specs["postgres"]["properties"]
    for name, spec in specs.items():
        parts[name] = key_lines(spec, None if name == "postgres" else postgres)
    return {name: "".join(f"{line}\n" for line in lines) for name, lines in parts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder of a finished build")
    parser.add_argument("--check", action="store_true", help="change nothing; fail if one is stale")
    arguments = parser.parse_args()
    parts = generate(arguments.build.resolve())
    pages = {page: page.read_text()
             for page in (*ROOT.glob("man/*.[1-9]"), *ROOT.glob("docs/reference/*.md"))}
    marked = {found[2] for text in pages.values() for found in PART.finditer(text)}
    if marked != set(parts):
        sys.exit(f"error: the pages' marks and the parts differ: {sorted(marked ^ set(parts))}")
    stale = []
    for page, text in pages.items():
        fresh = PART.sub(lambda found: found[1] + parts[found[2]] + found[3], text)
        if fresh != text and arguments.check:
            stale.append(str(page.relative_to(ROOT)))
        elif fresh != text:
            page.write_text(fresh)
    if stale:
        sys.exit(f"error: out of date: {', '.join(stale)}\nhint: run ./dev docs")


if __name__ == "__main__":
    main()
