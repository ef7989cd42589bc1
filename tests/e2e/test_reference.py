"""The reference's generated lists are those of this build."""

import sys

from harness import ROOT


def test_no_page_is_stale(programs, build):
    programs.run(sys.executable, ROOT / "scripts/reference.py", "--check", build)
