#include "connectors/stripe/core/copy_search.h"

#include "common/json.h"
#include "connectors/stripe/core/change.h"

#include <string.h>
#include <sys/param.h>

enum {
    ID_LIMIT = 200, /* in one search. Past that, every older row is fetched again */
    ROWS_AT_ONCE = 1000,
    FETCH_BACKLOG = 100,
    LONGEST_LOCK_PAUSE = 30,
};

static struct copy_search *append(struct copy_searches *searches, struct copy_search search)
{
    searches->all = xreallocarray(searches->all, searches->count + 1, sizeof search);
    searches->all[searches->count] = search;
    return &searches->all[searches->count++];
}

static void erase(struct copy_searches *searches, struct copy_search *search)
{
    json_decref(search->ids);
    free(search->after_id);
    retry_clear(&search->retry);
    memmove(search, search + 1,
            (size_t)(searches->all + --searches->count - search) * sizeof *search);
}

void copy_searches_release(struct copy_searches *searches)
{
    while (searches->count)
        erase(searches, searches->all);
    free(searches->all);
    free(searches->searched_for);
}

void copy_searches_save(const struct copy_searches *searches, json_t *state,
                        const struct resources *resources)
{
    json_t *list = searches->count ? json_array() : NULL;

    for (size_t i = 0; i < resources->count; i++)
        if (searches->searched_for[i])
            json_set_nonzero(json_child(state, "copies_searched_for"), resources->all[i].name,
                             searches->searched_for[i]);
    for (size_t i = 0; i < searches->count; i++) {
        const struct copy_search *search = &searches->all[i];

        json_array_append_new(
            list, json_pack("{ss so* sI sI ss*}", "stream", search->resource->name, "ids",
                            json_deep_copy(search->ids), "at", (json_int_t)search->at, "through",
                            (json_int_t)search->through, "after_id", search->after_id));
    }
    json_object_set_new(state, "copy_searches", list);
}

void copy_searches_init(struct copy_searches *searches, const json_t *state,
                        const struct resources *resources)
{
    json_t *each;
    size_t i;

    *searches = (struct copy_searches){.searched_for = xcalloc(resources->count, sizeof(int64_t))};
    for (i = 0; i < resources->count; i++)
        searches->searched_for[i] =
            json_int_or(json_object_get(state, "copies_searched_for"), resources->all[i].name, 0);
    json_array_foreach (json_object_get(state, "copy_searches"), i, each) {
        const struct resource *resource = resources_find(resources, json_text(each, "stream"));

        if (resource && !resource->fills)
            append(searches, (struct copy_search){
                                 .resource = resource,
                                 .ids = json_deep_copy(json_object_get(each, "ids")),
                                 .at = json_int_or(each, "at", 0),
                                 .through = json_int_or(each, "through", 0),
                                 .after_id = xstrdup(json_text(each, "after_id")),
                             });
    }
}

void copy_search_add(struct account *account, const struct resource *resource, const char *id,
                     int64_t at)
{
    struct copy_searches *searches = &account->copy_searches;
    struct copy_search *search = NULL;
    int64_t through = MAX(MIN(account->coverage[resource->v2].cursor, at) - 1, 0);

    if (!account->event_fetches.wanted[resource->index])
        return;
    for (size_t i = 0; i < searches->count; i++)
        if (searches->all[i].resource == resource && !searches->all[i].after_id)
            search = &searches->all[i];
    if (!search)
        search = append(searches, (struct copy_search){resource, json_array(), .through = through});
    search->at = MAX(search->at, at);
    search->through = MIN(search->through, through);
    if (search->ids && !json_contains_text(search->ids, id))
        json_array_append_new(search->ids, json_string(id));
    if (json_array_size(search->ids) > ID_LIMIT) {
        json_decref(search->ids);
        search->ids = NULL;
    }
    account->changed = true;
}

/* An embedded child comes with its parent, and one page of parents brings many. */
static void take_row(struct account *account, const struct resource *resource, const char *id,
                     const char *parent_id, int64_t at)
{
    struct change change = {.resource = resource, .id = id, .at = at};

    if (resource->parent && parent_id && resource_is_embedded(resource)) {
        change.resource = resource->parent;
        change.id = parent_id;
    } else if (resource->parent && parent_id) {
        change.id = NULL;
        change.parent_id = parent_id;
    }
    change_note(account, &change);
}

void copy_search_check_row(struct account *account, const struct record *record,
                           const struct resource *resource, bool is_payload)
{
    int64_t at = account->copy_searches.searched_for[resource->index];

    /* A payload may be from the start of its second. Anything fetched is from after its stamp. */
    if (record->stamp < at + is_payload && !record->deleted)
        take_row(account, resource, record->id, record->parent_id, at);
}

/* False once the search is over. */
static bool step(struct account *account, struct copy_search *search)
{
    struct reader *reader = account->reader;
    struct stale_query query = {.stream = reader_selection(reader, search->resource)->stream,
                                .account_id = account->id,
                                .before = search->at + 1,
                                .after_id = search->after_id ? search->after_id : "",
                                .limit = ROWS_AT_ONCE,
                                .can_wait = true,
                                .mentions = search->ids};
    AUTO_JSON json_t *rows = query.stream ? record_queue_stale_rows(reader->queue, &query) : NULL;
    int64_t *searched_for = &account->copy_searches.searched_for[search->resource->index];
    json_t *row;
    size_t i;

    *searched_for = MAX(*searched_for, search->at);
    retry_clear(&search->retry);
    if (json_is_object(rows)) {
        search->retry = (struct retry){.since = reader_now(reader), .cause = json_incref(rows)};
        search->retry.due = search->retry.since + LONGEST_LOCK_PAUSE;
        return true;
    }
    json_array_foreach (rows, i, row)
        if (json_flag_or(row, "mentions", true))
            take_row(account, search->resource, json_text(row, "id"), json_text(row, "parent_id"),
                     search->at);
    free(search->after_id);
    search->after_id = xstrdup(json_text(json_array_get(rows, json_array_size(rows) - 1), "id"));
    return search->after_id;
}

static struct copy_search *next_search(const struct account *account)
{
    const struct copy_searches *searches = &account->copy_searches;

    for (size_t i = 0; account->event_fetches.pending_count < FETCH_BACKLOG && i < searches->count;
         i++)
        if (retry_is_due(&searches->all[i].retry, account->reader))
            return &searches->all[i];
    return NULL;
}

bool copy_searches_pump(struct account *account)
{
    struct copy_search *search = next_search(account);

    if (!search)
        return false;
    if (!step(account, search))
        erase(&account->copy_searches, search);
    account->changed = account->reader->report_is_stale = true;
    return true;
}

bool copy_searches_are_active(const struct account *account)
{
    return next_search(account) != NULL;
}

void copy_searches_tally(const struct account *account, const struct resource *resource,
                         struct owed_tally *tally)
{
    const struct copy_searches *searches = &account->copy_searches;

    for (size_t i = 0; i < searches->count; i++)
        if (searches->all[i].resource == resource)
            owed_tally_add(tally, &searches->all[i].retry, searches->all[i].through,
                           "a search for outdated copies");
}
