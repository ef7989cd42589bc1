"""The reference: its generated lists are those of this build, and its example is valid."""

import re
import sys

from harness import ROOT


def test_no_page_is_stale(programs, build):
    programs.run(sys.executable, ROOT / "scripts/reference.py", "--check", build)


def test_the_example_of_a_pipeline_is_valid(programs):
    page = (ROOT / "man/syncd-pipeline.5").read_text()
    example = programs.folder / "billing.yaml"
    example.write_text(re.search(r"^\.Bd .*?\n(.*?)^\.Ed", page, re.M | re.S)[1])
    programs.run(programs.syncd, "validate", "-f", example)
