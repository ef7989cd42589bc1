"""Builds the explorer's site from syncd's own DDL and catalog, and a real sync of a fake Stripe."""

import argparse
import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from os.path import normpath
from pathlib import Path
from tempfile import TemporaryDirectory

from fakes.stripe import API_KEY, API_VERSION, FakeStripe, Json
from fakes.stripe.business import NOW, replay_months, seed_sample_business

SOURCES = Path(__file__).resolve().parent
PGLITE = SOURCES.parent / "node_modules/@electric-sql/pglite"
PGLITE_FILES = ["LICENSE", "dist/index.js", "dist/chunk-*.js", "dist/pglite.wasm",
                "dist/pglite.data"]
# A relative path in quotes or url(), as pages, stylesheets and modules name what they load.
LINK = re.compile(r"""(?:\b(?:href=|src=|from\s+|import\s*\(?|new URL\()["']|\burl\(["']?)"""
                  r"([\w./-]+\.\w+)")
# The comment on a view other than a stream's.
REPORT = re.compile(r"""^COMMENT ON VIEW "stripe"\."(v_\w+)" IS '(?!Live rows)([^.]+)""", re.M)
# What the finance views read beside the streams' tables.
BOOKKEEPING = ["_copies", "_pipelines", "_account_status", "_months"]


def run_syncd(syncd: Path, command: str, pipeline: Json) -> str:
    """Without the user's environment, where a real key or database could be named."""
    return subprocess.check_output([syncd, command, "--config", "-"], input=json.dumps(pipeline),
                                   env={"LANG": "C.UTF-8"}, encoding="utf-8")


def sync_sample(syncd: Path, copy: Path) -> None:
    with FakeStripe() as stripe:
        seed_sample_business(stripe.account)
        source = {"api_key": API_KEY, "base_url": stripe.url, "rate_limit": 1000,
                  "endpoint_rate_limit": 1000}
        streams = [name for name, rows in stripe.account.tables.items() if rows]

        def sync(names: list[str]) -> None:
            run_syncd(syncd, "sync", {
                "id": "sample", "source": {"type": "stripe", "stripe": source},
                "destination": {"type": "sqlite", "sqlite": {"path": str(copy), "views": True}},
                "streams": [{"name": name} for name in names]})

        for _ in replay_months(stripe.account):
            sync(["subscription"])
        sync(streams)


def export_rows(copy: Path) -> tuple[str, dict[str, int]]:
    """SQL that fills the tables, and the count of each table's rows."""
    script, counts = "", {}
    with closing(sqlite3.connect(copy)) as database:
        for (name,) in database.execute(
                "SELECT name FROM sqlite_master WHERE type = 'table' AND (name NOT GLOB '_*' "
                "OR name IN (SELECT value FROM json_each(?)))", [json.dumps(BOOKKEEPING)]):
            columns = [f'"{row[1]}"' for row in database.execute(f'PRAGMA table_xinfo("{name}")')]
            # Postgres reads a quoted value as its column's type, also 1 and 0 as booleans.
            literals = ", ".join(f"quote(CAST({column} AS TEXT))" for column in columns)
            rows = [f"({', '.join(row)})"
                    for row in database.execute(f'SELECT {literals} FROM "{name}" ORDER BY 1')]
            script += (f'INSERT INTO stripe."{name}" ({", ".join(columns)}) '
                       f'VALUES {", ".join(rows)}; ANALYZE stripe."{name}";')
            counts[name] = len(rows)
    return script, counts


def write_snapshot(script: str, path: Path) -> None:
    # Optimising Postgres's code would take Node longer than this one run of it.
    with open(path, "wb") as file:
        subprocess.run(["node", "--liftoff-only", SOURCES / "snapshot.js"], input=script.encode(),
                       stdout=file, check=True)


def read_descriptions() -> dict[str, str]:
    return dict(re.findall(r"(?m)^(\w+) (.+)", (SOURCES / "tables.txt").read_text("utf-8")))


def describe_table(stream: Json, ddl: str, rows: int) -> Json:
    name, metadata = stream["name"], stream["metadata"]
    description = read_descriptions().get(name)
    if not description:
        raise SystemExit(f"error: {SOURCES / 'tables.txt'} has no line for the table {name}")
    [statement] = re.findall(rf'^CREATE TABLE "stripe"\."{name}" \(.*?^\);', ddl, re.M | re.S)
    columns = re.findall(r'^  "?([a-z_]\w*)"? (\w+)', statement, re.M)
    return {"name": name, "description": description, "rows": rows,
            "byDefault": metadata["default"], "references": metadata["references"],
            "columns": [{"name": column, "type": kind} for column, kind in columns]}


def read_query(path: Path) -> Json:
    """A file starts with a comment: its title, and then paragraphs that explain it."""
    comment, _, sql = path.read_text(encoding="utf-8").partition("\n\n")
    title, *notes = re.sub(r"(?m)^-- ?", "", comment).split("\n\n")
    return {"name": path.stem.partition("-")[2], "title": title, "sql": sql,
            "notes": [note.replace("\n", " ") for note in notes]}


def copy_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def copy_linked(web: Path, site: Path, name: str = "index.html") -> None:
    """Copies a file of the site and all that it loads, with what is shared with the dashboard."""
    if name.startswith("pglite/") or (site / name).exists():
        return
    source = web / name if name.startswith("dashboard/") else web / "explorer" / name
    if not source.is_file():
        raise SystemExit(f"error: the site loads {name}, but there is no {source}")
    copy_file(source, site / name)
    if source.suffix in (".html", ".css", ".js"):
        for link in LINK.findall(source.read_text(encoding="utf-8")):
            copy_linked(web, site, normpath(Path(name).parent / link))


def copy_pglite(target: Path) -> None:
    for pattern in PGLITE_FILES:
        paths = list(PGLITE.glob(pattern))
        if not paths:
            raise SystemExit(f"error: there is no {PGLITE / pattern}\nhint: run ./dev explorer")
        for path in paths:
            copy_file(path, target / path.relative_to(PGLITE))


def build(syncd: Path, site: Path) -> None:
    copy_linked(SOURCES.parent, site)
    copy_pglite(site / "pglite")
    pipeline: Json = {"source": {"type": "stripe", "stripe": {}}}
    streams = json.loads(run_syncd(syncd, "discover", pipeline))["catalog"]["streams"]
    pipeline["streams"] = [{"name": stream["name"]} for stream in streams]
    pipeline["destination"] = {"type": "postgres", "postgres": {"views": True}}
    ddl = run_syncd(syncd, "schema", pipeline)
    with TemporaryDirectory() as folder:
        sync_sample(syncd, Path(folder, "sample.db"))
        inserts, counts = export_rows(Path(folder, "sample.db"))
    write_snapshot(ddl + inserts, site / "sample.data")
    (site / "catalog.json").write_text(json.dumps({
        "apiVersion": API_VERSION, "sampleEnds": NOW,
        "tables": [describe_table(each, ddl, counts.get(each["name"], 0)) for each in streams],
        "views": re.findall(r'^CREATE OR REPLACE VIEW "stripe"\."(v_\w+)"', ddl, re.M),
        "reports": [{"name": name, "meaning": meaning} for name, meaning in REPORT.findall(ddl)],
        "queries": [read_query(path) for path in sorted(SOURCES.glob("queries/*.sql"))]}))


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *arguments: object) -> None:
        pass


def serve(site: Path, port: int) -> None:
    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), partial(QuietHandler, directory=site))
    except (OSError, OverflowError) as error:
        raise SystemExit(f"error: cannot listen on port {port}: {error}") from None
    with server, suppress(KeyboardInterrupt):
        print(f"The explorer is at http://127.0.0.1:{server.server_port}/ until you press Ctrl+C",
              flush=True)
        server.serve_forever()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev explorer", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--output", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--port", type=int, default=0, help="default: any free one")
    parser.add_argument("--no-serve", action="store_true", help="only build the site")
    options = parser.parse_args()
    site = (options.output or options.build) / "explorer"
    if site.exists():
        shutil.rmtree(site)
    build(options.build / "daemon/syncd", site)
    print(f"Built {site}/, which any static host can serve", flush=True)
    if not options.no_serve:
        serve(site, options.port)


if __name__ == "__main__":
    main()
