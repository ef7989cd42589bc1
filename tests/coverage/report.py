"""Prints the share of the product's lines that ran in the given build, and fails if it is low."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

LEAST_PERCENT = 90


def main(build: Path) -> None:
    pages, summary = build / "report/index.html", build / "report/summary.json"
    pages.parent.mkdir(exist_ok=True)
    # A process that is killed within a function can leave a branch with a negative count.
    subprocess.run([sys.executable, "-m", "gcovr", "--filter", "(common|ctl|daemon|lib|workflows)/",
                    "--gcov-ignore-parse-errors", "--html-details", pages,
                    "--txt", build / "report/missed.txt", "--json-summary", summary, build],
                   check=True)
    ran: Counter[str] = Counter()
    lines: Counter[str] = Counter()
    for file in json.loads(summary.read_text())["files"]:
        for folder in (os.path.dirname(file["filename"]), "total"):
            ran[folder] += file["line_covered"]
            lines[folder] += file["line_total"]
    for folder in sorted(lines, key=lambda name: (name == "total", name)):
        share = ran[folder] / lines[folder]
        print(f"{folder:28}{ran[folder]:7,} of {lines[folder]:6,}{share:8.1%}")
    print(f"Each line is in {pages}, and those that never ran in {pages.parent}/missed.txt")
    if 100 * ran["total"] < LEAST_PERCENT * lines["total"] or not lines:
        sys.exit(f"error: under {LEAST_PERCENT}% of lines ran")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
