"""Keeps a small fleet under random changes and faults, and sees that nothing is lost or leaks."""

import argparse
import os
import shutil
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from harness import ROOT, Programs
from model.__main__ import positive

from . import levels
from .storm import Storm

SHORTEST_JUDGED = 15  # minutes; caches are still filling before that


def report(storm, judged):
    print(", ".join(f"{count} {name}" for name, count in storm.counts.most_common()))
    print(f"\n{'Median since the last kill, in the':<34}{'1st':>8}{'2nd':>8}{'3rd third':>14}")
    growing = levels.growing(storm.samples) if judged else []
    for name in levels.SLACK:
        medians = "".join(f"{value:>8.0f}" for value in levels.thirds(storm.samples, name))
        verdict = "GROWING" if name in growing else "level" if judged else "too soon to say"
        print(f"{name:<34}{medians}  {verdict}")
    return not growing


def main():
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("minutes", nargs="?", type=positive, default=30, metavar="MINUTES",
                        help=f"30; growth is judged from {SHORTEST_JUDGED}")
    parser.add_argument("--seed", type=positive, default=1, help="of the changes and faults (1)")
    parser.add_argument("--daemons", type=positive, default=3,
                        help="3; one has its store in SQLite, and several in Postgres")
    options = parser.parse_args()

    folder = Path(tempfile.mkdtemp(prefix="syncd-soak-"))
    print(f"Logs and copies are in {folder}, which stays if the soak fails.", flush=True)
    storm = Storm(options.minutes * 60, options.seed, options.daemons, partial(print, flush=True))
    try:
        with closing(Programs(ROOT / os.environ.get("SYNCD_BUILD", "build"), folder)) as programs:
            storm.play(programs)
    finally:
        (folder / "storm.log").write_text("\n".join(storm.notes) + "\n")
    if not report(storm, options.minutes >= SHORTEST_JUDGED):
        return False
    shutil.rmtree(folder)
    return True


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
