"""Builds of syncd that each lack a part of one rule, to show that the model test notices."""

import shutil
import subprocess
from contextlib import contextmanager
from typing import NamedTuple

from harness import ROOT

STRIPE = "daemon/connectors/stripe/"
SQLITE = "daemon/connectors/sqlite/sqlite.c"


class Mutant(NamedTuple):
    rule: str
    fault: str
    path: str
    old: str
    new: str


MUTANTS = [
    Mutant("stamps", "an older record replaces a newer one", SQLITE,
           "WHERE {trusted_stamp} < ?4 OR", "WHERE true OR"),
    Mutant("stamps", "a page is stamped when it arrives", STRIPE + "client.c",
           "return (int64_t)floor(began) - 1;", "return (int64_t)fmax(began, (double)date);"),
    Mutant("tombstones", "a late write brings a row back", SQLITE,
           "AND stamp >= ?4)", "AND false)"),
    Mutant("tombstones", "an older set adds children", SQLITE, "AND stamp > ?4)", "AND false)"),
    Mutant("tombstones", "a set removes no children", "daemon/tables/write.c",
           "{parent} = k.id AND {trusted_stamp} < k.stamp", "false"),
    Mutant("events", "polls do not overlap", STRIPE + "poller.c",
           '"events_overlap", 60)', '"events_overlap", 0)'),
    Mutant("payloads", "a payload in a tie is used", STRIPE + "apply.c",
           "&resources->all[i], tied);", "&resources->all[i], tied && false);"),
    Mutant("payloads", "a payload in another API version is used", STRIPE + "apply.c",
           "slice_equals(event->api_version,", "!slice_equals(event->object_type,"),
    Mutant("payloads", "a payload without the expanded fields is used", STRIPE + "reader.c",
           ".always_fetches = json_array_size(expand) ||", ".always_fetches ="),
    Mutant("payloads", "an embedded list is taken as whole", STRIPE + "object.c",
           " || page.has_more)", ")"),
    Mutant("absence", "a row that a list leaves out is deleted unasked", STRIPE + "absence.c",
           "    if (listing->round.checks == CHECK_ASK)\n",
           "    if (!parent_id)\n"
           "        object_remove(&listing->scope, resource, id,\n"
           "                      &(struct origin){.stamp = listing->round.stamp});\n"
           "    else if (listing->round.checks == CHECK_ASK)\n"),
    Mutant("absence", "a re-list deletes nothing", STRIPE + "schedule.c",
           "range ? CHECK_NONE : CHECK_ASK", "CHECK_NONE"),
    Mutant("absence", "no re-list follows lost events", STRIPE + "poller.c",
           "RETENTION = 30 * DAY", "RETENTION = 3000 * DAY"),
]


def copy_tree(folder):
    """Times are kept, and build/ comes along, so that make has only a mutant's file to compile."""
    return shutil.copytree(ROOT, folder / "tree",
                           ignore=shutil.ignore_patterns(".git", "build-*", ".*_cache"))


def mutated(mutant, text):
    assert text.count(mutant.old) == 1, f"{mutant.path} must have {mutant.old!r} exactly once"
    return text.replace(mutant.old, mutant.new)


@contextmanager
def built(mutant, tree):
    """Gives the build folder of a copied tree, with the mutant compiled in."""
    path = tree / mutant.path
    original = path.read_text()
    path.write_text(mutated(mutant, original))
    try:
        subprocess.run(["make", "-s", "-j2", "-C", tree / "build"], check=True,
                       stdout=subprocess.DEVNULL)
        yield tree / "build"
    finally:
        path.write_text(original)
