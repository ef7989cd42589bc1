"""Builds of syncd that each lack a part of one rule, to show that the model test notices."""

import shutil
import subprocess
from contextlib import contextmanager
from typing import NamedTuple

from harness import ROOT

STRIPE = "lib/connectors/stripe/"
QUIRKS = STRIPE + "catalog/quirks.json"
DRAFTS = "lib/sql/change_drafts.c"
SQLITE = "lib/connectors/sqlite/sqlite.c"


class Mutant(NamedTuple):
    rule: str
    fault: str
    path: str
    old: str
    new: str
    topic: str | None = None  # only seeds with this topic can notice it
    scene: str | None = None  # the fixed history that notices it; see scenes.py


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
    Mutant("feed", "a deletion is left out", DRAFTS,
           "*has_gap |= list_keys(part->deletes, part->delete_count, &keys);", ""),
    Mutant("feed", "a child that its set removes is left out", DRAFTS,
           '"t._account_id, t.id, k.stamp, " ROW_DATA " " OLDER_CHILDREN',
           '"t._account_id, t.id, k.stamp, " ROW_DATA " " OLDER_CHILDREN " AND false"'),
    Mutant("feed", "a row that is only stamped again appears", DRAFTS,
           "add_for_each_stream(db, DROP_UNCHANGED, sql);", "(void)DROP_UNCHANGED;"),
    Mutant("feed", "a load leaves no gap", "lib/sql/apply.c", "if (ok && has_gap)", "if (false)"),
    Mutant("feed", "the counter stays behind", DRAFTS,
           "SET seq = seq + (SELECT count(*) ", "SET seq = seq + (SELECT 0 * count(*) ",
           scene="SeveralWriters"),
    Mutant("history", "a deletion closes no version", "lib/sql/history.c",
           "add_records(&update, part->deletes, part->delete_count, false);", ""),
    Mutant("history", "a child that its set removes stays open", "lib/sql/history.c",
           "add_keys(&update, children);", ""),
    Mutant("history", "an unchanged row is a new version", "lib/sql/versions.c",
           "(state->is_absent || state->content != open->version.content)",
           "(state->is_absent || state->content != open->version.content ||"
           " points.list[end - 1].kind == POINT_CURRENT)"),
    Mutant("history", "a version outlasts the start of the next", "lib/sql/versions.c",
           "open->version.to = state->at;", "open->version.to = state->at + 1;",
           scene="SeveralWriters"),
    Mutant("events", "polls do not overlap", STRIPE + "config/stripe_config.c",
           '"events_overlap", 60)', '"events_overlap", 0)'),
    Mutant("payloads", "a payload in a tie is used", STRIPE + "events/apply.c",
           "tied || event->created <=", "(tied && false) || event->created <="),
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
           "range ? CHECK_NONE : CHECK_ASK", "CHECK_NONE", scene="UnannouncedChanges"),
    Mutant("absence", "a child that its parent's list has lost stays",
           STRIPE + "backfill/deletion_check.c",
           "listing->walk.number && listing->walk.checks == CHECK_ASK", "false",
           scene="UnannouncedChanges"),
    Mutant("re-lists", "a row that differs is confirmed", "lib/engine/compare.c",
           "? SAME : DIFFERENT", "? SAME : SAME", scene="UnannouncedChanges"),
    Mutant("re-lists", "a set removes the children that were only confirmed",
           STRIPE + "core/records.c",
           "queue_set(fetches, resource, origin, fetches->comparing.walk);",
           "queue_set(fetches, resource, origin, NO_WALK);", scene="UnannouncedChanges"),
    Mutant("absence", "no re-list follows lost events", STRIPE + "events/poll_chain.h",
           "RETENTION = 30 * DAY", "RETENTION = 3000 * DAY"),
    Mutant("owed work", "a refused fetch is dropped", STRIPE + "core/fetch.c",
           "fetch_refuse(fetch, reply);", "fetch_free(fetch);"),
    Mutant("owed work", "a refused fetch does not hold the watermark",
           STRIPE + "core/fetch_retry.c",
           'fetch->through, "%s", fetch->id', 'NO_BOUND, "%s", fetch->id'),
    Mutant("owed work", "refused Events do not hold the watermark",
           STRIPE + "events/poll_request.c",
           "    if (!poller->coverage->cursor)\n        poller_set_cursor(poller, now + 1);",
           "    if (chain == &poller->head)\n        poller_set_cursor(poller, now + 1);"),
    Mutant("changes", "dirty objects are not saved", STRIPE + "core/change_state.c",
           'read_chunk(changes, json_text_or(saved, "open", "[]"));', ""),
    Mutant("changes", "an object that its page lacks is forgotten", STRIPE + "core/change_fetch.c",
           "    spec.event_at = lane_settle(",
           "    if (entry->created && lane->stream->shape.budget.pages) {\n"
           "        lane_remove(lane, entry);\n        return;\n    }\n"
           "    spec.event_at = lane_settle(", "Bulk"),
    Mutant("changes", "any stored row makes a fetch needless", STRIPE + "core/change_lookup.c",
           "stamp > entry->at &&", "stamp > 0 &&"),
    Mutant("changes", "a tied change is fetched within its second", STRIPE + "core/change.c",
           "change->is_untied ? 0 : change->at", "0", scene="OvertakenFetch"),
    Mutant("changes", "a dirty object does not hold the watermark", STRIPE + "sync/watermark.c",
           "changes_through(listing->account->changes, selected->resource)", "NO_BOUND", "Bulk"),
    Mutant("events", "a minute that differs is not applied again", STRIPE + "events/poll_page.c",
           "read_again(poller, low, high);", "continue;", "LateEvents"),
    Mutant("payloads", "a payload from before a re-list is used", STRIPE + "events/apply.c",
           "event->created <= listed_at[i]", "!listed_at", scene="UndoneBeforeARelist"),
    Mutant("owed work", "a connected account does not hold the watermark",
           STRIPE + "connect/account_entry.c",
           "? 0 : facts->through", "? 0 : NO_BOUND"),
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
           "if (!text_equal(\n", "if (false && !text_equal(\n", scene="FieldsComeBack"),
    Mutant("edits", "a removed stream keeps its checkpoint", "lib/engine/operation_sync.c",
           "if (!is_of_catalog(context->catalog, key) ||", "if (false ||"),
    Mutant("hidden rows", "no view is listed", STRIPE + "backfill/plan.c",
           "if (view->fills && selection_needs_view(", "if (false && selection_needs_view(",
           "TestClocks"),
    Mutant("hidden rows", "a holder's old discounts stay", STRIPE + "core/records.c",
           "if (!holder.has_bare_ids)\n        records_close_set(fetches, view->fills, below);",
           "if (!holder.has_bare_ids)\n        return;", "Discounts"),
    Mutant("hidden rows", "references are not followed", STRIPE + "core/records.c",
           "referenced_scan(account, resource, object);", "", "References"),
    Mutant("hidden rows", "references that waited for a load are lost",
           STRIPE + "core/referenced.c", "target ? ids : NULL", "NULL", "References"),
    Mutant("implied changes", "an event implies nothing", STRIPE + "core/implied.c",
           "if (applies)", "if (applies && false)", "OtherObjects"),
    Mutant("implied changes", "no timer is set", STRIPE + "core/implied.c",
           "if (!has_turned && at > 0", "if (false && at > 0", "ByTheClock"),
    Mutant("implied changes", "a search passes over the rows that it finds",
           STRIPE + "core/copy_search.c", 'if (json_flag_or(row, "mentions", true))',
           "if (false)", "EmbeddedCopies"),
    Mutant("implied changes", "edits with no event are not swept", STRIPE + "backfill/schedule.c",
           "gap = GAP_EDITS;", "gap = GAP_NONE;", "PartialEvents"),
    Mutant("implied changes", "a connected account's event misses the platform's row",
           STRIPE + "core/implied.c", "(account->connected && match_rules(",
           "(false && match_rules(", scene="OldConnectedAccount"),
    Mutant("implied changes", "a row that is stored behind a search keeps its old copy",
           STRIPE + "core/copy_search.c", "if (record->stamp < at + is_payload &&",
           "if (false && record->stamp < at + is_payload &&", scene="LateHolder"),
    Mutant("implied changes", "lines beyond an event's tenth imply nothing",
           STRIPE + "core/implied.c", "if (origin->event_at <= 1 ||",
           "if (true || origin->event_at <= 1 ||", "OtherObjects"),
    Mutant("hidden rows", "a view does not hold the watermark", STRIPE + "backfill/views.c",
           "return listing->is_view && !listing->relist ?", "return false ?",
           scene="RefusedHiddenList"),
    Mutant("hidden rows", "archived tax rates are not listed", QUIRKS,
           '"archived": {"passes": [{"active": "false"}]}', "", "References"),
    Mutant("hidden rows", "no customer is asked for its payment methods", QUIRKS,
           '"by_customer": {"path": "/v1/customers/{id}/payment_methods",',
           '"by_customer": {"test_mode": true, "path": "/v1/customers/{id}/payment_methods",'),
    Mutant("absence", "archived rows are always spared", STRIPE + "backfill/deletion_check.c",
           "(!resource->delete_events || listing->walk.archived == ARCHIVED_SPARED)", "true"),
    Mutant("implied changes", "the balance is not read each day", STRIPE + "backfill/schedule.c",
           "if (event_gap(listing) == GAP_EDITS || listing->is_rationed)",
           "if (listing->root->form == FORM_DAILY)\n        return NO_BOUND;\n"
           "    if (event_gap(listing) == GAP_EDITS || listing->is_rationed)", "DailyBalance"),
    Mutant("payloads", "a coupon lacks the fields that come only by expansion", QUIRKS,
           '"expand": ["applies_to", "currency_options"]', '"expand": []'),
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
