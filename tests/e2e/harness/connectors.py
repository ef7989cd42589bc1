"""Connectors that are programs: the guide's examples, a scripted one, and syncd's own."""

import json
import re
import sys
from pathlib import Path

from .destinations import Sqlite
from .processes import ROOT

GUIDE = (ROOT / "docs/reference/connectors.md").read_text()
SCRIPTED = f"{sys.executable} -S {ROOT}/tests/fakes/programs/scripted.py"


def install(folder, name, text):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)
    (folder / name).chmod(0o755)


def install_examples(programs):
    """Puts the guide's programs on the PATH of all that is started from now on."""
    folder = programs.folder / "bin"
    install(folder, "source-notes", re.search(r"```python\n(.*?)```", GUIDE, re.S)[1])
    install(folder, "destination-shelf",
            (ROOT / "contrib/examples/destination-shelf.py").read_text())
    programs.env["PATH"] = f"{folder}:{Path(sys.executable).parent}:{programs.env['PATH']}"


def command_map(programs):
    """Flags for the types `scripted`, `stripe_program` and `sqlite_program`."""
    return "--connectors-from-command-map", json.dumps({
        "source-scripted": SCRIPTED, "destination-scripted": SCRIPTED,
        "source-stripe-program": f"{programs.syncd} connector source-stripe",
        "destination-sqlite-program": f"{programs.syncd} connector destination-sqlite"})


def as_program(end):
    """A built-in source or destination of a pipeline, to be run through `syncd connector`."""
    kind = end["type"] + "_program"
    return {"type": kind, kind: end[end["type"]]}


def members_of(group):
    """The living processes of a process group."""
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, its_group = path.read_text().rpartition(")")[2].split()[:3]
        except (OSError, ValueError):
            continue
        if int(its_group) == group and state != "Z":
            found.append(int(path.parent.name))
    return found


class Shelf(Sqlite):
    """What the guide's destination wrote."""

    kind = "shelf"

    def rows(self, stream):
        found = self.query("SELECT data FROM shelf WHERE stream = ? AND data IS NOT NULL",
                           stream) if self.tables() else []
        return [json.loads(text) for (text,) in found]

    def count(self, stream):
        return len(self.rows(stream))
