"""Kills syncd just before and just after each commit of each workflow, and checks what follows."""

import argparse
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed
from fnmatch import fnmatch
from itertools import count

from harness import ROOT, disposable_postgres
from model.__main__ import positive

from .walk import WALKS, Failure, trial


def go(server, walk, only):
    """Gives the points at which it died, and the failure that ended it, if one did."""
    deaths = Counter()
    for number in [only] if only else count(1):
        try:
            fatal = trial(ROOT / os.environ["SYNCD_BUILD"], server, walk, number).fatal
        except Failure as failure:
            return deaths, str(failure)
        if not fatal:
            break
        deaths[fatal.point] += 1
    return deaths, None


def main():
    parser = argparse.ArgumentParser(prog="./dev crashes", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="WALK",
                        help="WORKFLOW/STORE/DESTINATION/VICTIM, or its start, or a glob; "
                             "default: all")
    parser.add_argument("--at", type=positive, metavar="N", help="die at this boundary alone")
    parser.add_argument("--jobs", type=positive, default=8, help="walks at once (8)")
    options = parser.parse_args()

    walks = [walk for walk in WALKS
             if any(fnmatch(f"{walk}/", f"{each}/*") for each in options.patterns)]
    if not walks:
        parser.error("no walk matches; the workflows are "
                     + ", ".join(dict.fromkeys(walk.workflow for walk in WALKS)))
    total, failed = Counter(), 0
    with disposable_postgres() as server, ProcessPoolExecutor(options.jobs) as pool:
        running = {pool.submit(go, server, walk, options.at): walk for walk in walks}
        for done in as_completed(running):
            deaths, failure = done.result()
            total, failed = total + deaths, failed + bool(failure)
            print(f"FAILED {failure}" if failure else f"{deaths.total():>4} {running[done]}",
                  flush=True)
    print(f"{total.total()} crashes survived in {len(walks)} walks, of which {failed} failed:",
          ", ".join(f"{number} at {point}" for point, number in total.most_common()))
    return not failed


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
