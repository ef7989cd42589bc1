"""Reads the project's C sources, for the tests of its structure."""

import re

from .processes import ROOT

FOLDERS = ("common", "ctl", "daemon", "lib", "workflows")
STRING = r'"(?:\\.|[^"\\\n])*"'


def source_files(*folders):
    """The .c and .h files, as paths from the root."""
    return sorted(str(path.relative_to(ROOT)) for folder in folders or FOLDERS
                  for path in (ROOT / folder).rglob("*.[ch]"))


def code_of(path):
    """The file's text, without its comments, character constants and includes."""
    return re.sub(rf"({STRING})|/\*.*?\*/|'(?:\\.|[^'\\])+'|#include[^\n]*",
                  lambda found: found[1] or "", (ROOT / path).read_text(), flags=re.S)
