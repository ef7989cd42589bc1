"""What must level off, and whether it has."""

import os
from contextlib import suppress
from pathlib import Path
from statistics import median

# How far the last third of a daemon's life may lie above the middle third. SQLite's log
# rests at 4 MiB; a slow reader can stretch it, and only what exceeds 8 MiB is cut off again.
SLACK = {"daemon KiB": 512, "daemon descriptors": 2, "worker KiB": 2048, "worker descriptors": 4,
         "store KiB": 128, "store's log KiB": 4200}


def usage(pid):
    """Private memory, since the libraries' share of pages comes and goes with the machine's."""
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").open())
    return int(fields["RssAnon"].split()[0]), len(os.listdir(f"/proc/{pid}/fd"))


def store_size(fleet):
    """In Postgres, that of the live rows, since the files' size follows the vacuum."""
    with fleet.store() as store:
        if store.kind == "sqlite":
            return [path.stat().st_size >> 10 for path in (store.path, Path(f"{store.path}-wal"))]
        return [sum(store.value(f"SELECT coalesce(sum(pg_column_size(own.*)), 0) FROM @{name} own")
                    for name in store.tables()) >> 10, 0]


def measure(fleet):
    """Of the daemons and of their workers, the largest counts."""
    daemons, workers = [usage(each.process.pid) for each in fleet.daemons], [(0, 0)]
    for pid in (pid for each in fleet.daemons for pid in each.process.children):
        with suppress(OSError, KeyError):  # it has just ended
            workers.append(usage(pid))
    return dict(zip(SLACK, [*map(max, zip(*daemons)), *map(max, zip(*workers)),
                            *store_size(fleet)]))


def thirds(samples, name):
    """Medians, so that a burst of work is not taken for growth."""
    values, size = [sample[name] for sample in samples], len(samples) // 3
    return [median(part) for part in (values[:size], values[size:-size], values[-size:])]


def growing(samples):
    return [name for name, slack in SLACK.items()
            if thirds(samples, name)[2] > thirds(samples, name)[1] + slack]
