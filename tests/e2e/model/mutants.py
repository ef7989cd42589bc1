"""Builds of syncd that each lack a part of one rule, to show that the model test notices."""

import shutil
import subprocess
from contextlib import contextmanager
from typing import NamedTuple

from harness import ROOT

STRIPE = "lib/connectors/stripe/"
SQLITE = "lib/connectors/sqlite/sqlite.c"


class Mutant(NamedTuple):
    rule: str
    fault: str
    path: str
    old: str
    new: str


MUTANTS = [
    Mutant("stamps", "an older record replaces a newer one", SQLITE,
           "WHERE {trusted_stamp} < ?4 OR", "WHERE true OR"),
    Mutant("stamps", "a page is stamped when it arrives", STRIPE + "http/client.c",
           "return (int64_t)floor(began) - 1;", "return (int64_t)fmax(began, (double)date);"),
    Mutant("tombstones", "a late write brings a row back", SQLITE,
           "AND stamp >= ?4)", "AND false)"),
    Mutant("tombstones", "an older set adds children", SQLITE, "AND stamp > ?4)", "AND false)"),
    Mutant("tombstones", "a set removes no children", "lib/sql/apply.c",
           ': "{parent} = k.id AND {trusted_stamp} < k.stamp"', ': "false"'),
    Mutant("events", "polls do not overlap", STRIPE + "config/stripe_config.c",
           '"events_overlap", 60)', '"events_overlap", 0)'),
    Mutant("payloads", "a payload in a tie is used", STRIPE + "events/apply.c",
           "&resources->all[i], tied);", "&resources->all[i], tied && false);"),
    Mutant("payloads", "a payload in another API version is used", STRIPE + "events/apply.c",
           "slice_equals(event->api_version,", "!slice_equals(event->object_type,"),
    Mutant("payloads", "a payload without the expanded fields is used", STRIPE + "core/selection.c",
           ".always_fetches = json_array_size(expand) ||", ".always_fetches ="),
    Mutant("payloads", "an embedded list is taken as whole", STRIPE + "core/records.c",
           " || page.has_more)", ")"),
    Mutant("absence", "a row that a list leaves out is deleted unasked",
           STRIPE + "backfill/deletion_check.c",
           "    if (listing->walk.checks == CHECK_ASK)\n",
           "    if (!parent_id)\n"
           "        records_delete_object(&listing->fetches, resource, id,\n"
           "                              &(struct origin){.stamp = listing->walk.stamp});\n"
           "    else if (listing->walk.checks == CHECK_ASK)\n"),
    Mutant("absence", "a re-list deletes nothing", STRIPE + "backfill/schedule.c",
           "range ? CHECK_NONE : CHECK_ASK", "CHECK_NONE"),
    Mutant("absence", "no re-list follows lost events", STRIPE + "events/poller.c",
           "RETENTION = 30 * DAY", "RETENTION = 3000 * DAY"),
    Mutant("owed work", "a refused fetch is dropped", STRIPE + "core/fetch.c",
           "fetch_refuse(fetch, reply);", "fetch_free(fetch);"),
    Mutant("owed work", "a refused fetch does not hold the watermark",
           STRIPE + "core/fetch_retry.c",
           'fetch->through, "%s", fetch->id', 'NO_BOUND, "%s", fetch->id'),
    Mutant("owed work", "refused Events do not hold the watermark", STRIPE + "events/poller.c",
           "poller->coverage->cursor ? poller->coverage->cursor : now + 1", "now + 1"),
    Mutant("owed work", "a connected account does not hold the watermark",
           STRIPE + "connect/connected_accounts.c",
           "? 0 : entry->through", "? 0 : NO_BOUND"),
    Mutant("keys", "a test key may write to a live copy", "lib/sql/mode.c",
           "if (!stored || !mode || text_equal(stored, mode))", "if (true)"),
    Mutant("keys", "a refusal may name another account", STRIPE + "identity.c",
           "account_id && !text_equal(account_id, pinned)", "false"),
    Mutant("keys", "a key that finds none of the copy's objects is used", STRIPE + "identity.c",
           "return (!asked && !absent) || refuse_unproved(", "return true || refuse_unproved("),
    Mutant("keys", "an object of the same id proves a key", STRIPE + "identity.c",
           "? !created || created ==", "? true || created =="),
    Mutant("edits", "an excluded field is stored", "lib/engine/catalog.c",
           'filter_new(json_object_get(entry, "fields"), json_object_get(entry, "exclude_fields"),',
           'filter_new(json_object_get(entry, "fields"), NULL,'),
    Mutant("edits", "an edit of fields reloads nothing", STRIPE + "backfill/plan.c",
           "if (!text_equal(\n", "if (false && !text_equal(\n"),
    Mutant("edits", "a removed stream keeps its checkpoint", "lib/engine/operation_sync.c",
           "if (!is_of_catalog(context->catalog, key) ||", "if (false ||"),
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
