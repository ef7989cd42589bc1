"""Runs benchmarks, prints a row for each result, and exits 1 if any misses its goal."""

import argparse
import sys

from harness import disposable_postgres

from . import (busy, changes, doctor, export, features, first_load, fleet, growth, idle, idle_month,
               idle_sync, platform, refresh, relist, routes, steps, tracking, unlimited, views,
               webhooks)
from .support import Bench

BENCHMARKS = {
    "first-load": first_load,
    "doctor": doctor,
    "changes": changes,
    "tracking": tracking,
    "unlimited": unlimited,
    "export": export,
    "growth": growth,
    "platform": platform,
    "idle-month": idle_month,
    "idle-sync": idle_sync,
    "relist": relist,
    "webhooks": webhooks,
    "refresh": refresh,
    "busy": busy,
    "steps": steps,
    "idle": idle,
    "fleet": fleet,
    "routes": routes,
    "views": views,
    "features": features,
}


def show_row(work, figure, unit, goal, verdict):
    print(f"{work:<60}{figure:>10} {unit:<12}{goal:<18}{verdict}".rstrip(), flush=True)


def show(result):
    places = 0 if result.value >= 100 or isinstance(result.value, int) else 2
    verdict = "MISSED" if result.missed else "met" if result.goal else ""
    show_row(f"  {result.name}", f"{result.value:,.{places}f}", result.unit, result.goal, verdict)


def main():
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or list(BENCHMARKS)
    for name in names:
        if name not in BENCHMARKS:
            parser.error(f"there is no benchmark {name!r}; choose from {', '.join(BENCHMARKS)}")
    missed = False
    show_row("Work", "Figure", "", "Goal", "")
    with disposable_postgres() as server:
        for name in names:
            print(BENCHMARKS[name].__doc__.splitlines()[0], flush=True)
            for result in BENCHMARKS[name].measure(Bench(server)):
                show(result)
                missed |= result.missed
    return int(missed)


sys.exit(main())
