/*
 * What reports need to know of each pipeline, since many share the views. A stream's claim has its
 * `shortfall`, if the pipeline leaves out rows or fields, and the `calendar` of its history. That
 * names rows of `_months`, which are worked out here because SQLite has no time zones.
 */
#include "sql/views.h"

#include "common/json.h"
#include "common/text.h"
#include "common/time_zone.h"

#include <inttypes.h>
#include <stdio.h>

enum { FIRST_YEAR = 2010, MONTHS = 12 * 100 };

struct calendar {
    char *name; /* the zone and a digest of its months, which a new time zone database may move */
    int64_t starts[MONTHS + 1];
};

static struct time_zone *open_zone(const json_t *config, struct error *error)
{
    return time_zone_open(json_text_or(config, "time_zone", "UTC"), "time_zone", error);
}

bool sql_validate_views(const json_t *config, struct error *error)
{
    struct time_zone *zone = open_zone(config, error);
    bool is_known = zone;

    time_zone_free(zone);
    return is_known;
}

static bool calendar_load(struct calendar *calendar, const json_t *config, struct error *error)
{
    struct time_zone *zone = open_zone(config, error);
    uint64_t digest = 0;

    if (!zone)
        return false;
    for (int i = 0; i <= MONTHS; i++) {
        calendar->starts[i] = time_zone_month_start(zone, FIRST_YEAR, i + 1);
        digest = digest * 1000003 + (uint64_t)calendar->starts[i];
    }
    time_zone_free(zone);
    calendar->name = xasprintf("%s %016" PRIx64, json_text_or(config, "time_zone", "UTC"), digest);
    return true;
}

static bool calendar_store(struct sql_destination *db, const struct calendar *calendar,
                           struct error *error)
{
    AUTO_BUFFER struct buffer list = {0};

    for (int i = 0; i < MONTHS; i++) {
        AUTO_FREE char *month = xasprintf("%d-%02d-01", FIRST_YEAR + i / 12, i % 12 + 1);

        sql_list_add(&list, calendar->name, month, calendar->starts[i],
                     sql_digits(calendar->starts[i + 1]).text);
    }
    return sql_run(db, NULL, error,
                   "INSERT INTO {schema}_months (calendar, month, starts_at, ends_at) "
                   "SELECT account_id, id, stamp, CAST(note AS bigint) FROM {list} "
                   "WHERE true ON CONFLICT DO NOTHING",
                   list.data);
}

char *views_stored_expression(const struct sql_destination *db)
{
    struct buffer sql = {0};

    if (!db->request->catalog || !db->request->catalog->views)
        return xstrdup("NULL");

    AUTO_VIEW_SCOPE struct view_scope scope = view_scope_new(db);

    view_add_sql(&scope, &sql, "CAST((SELECT {map name, mark} FROM ($1$2$3) AS v) AS text)",
                 "SELECT '.' || stream AS name, "
                 "coalesce(shortfall, '') || '|' || coalesce(calendar, '') AS mark "
                 "FROM {schema}_pipelines WHERE account_id = {account} AND " MINE
                 " AND coalesce(shortfall, calendar) IS NOT NULL",
                 views_are_on(db) ? " UNION ALL " : "",
                 views_are_on(db) ? db->dialect->views->marks : "", NULL);
    return buffer_take(&sql);
}

bool views_record_inputs(struct sql_destination *db, const json_t *stored, struct error *error)
{
    const struct catalog *catalog = db->request->catalog;
    struct calendar calendar = {0};
    AUTO_BUFFER struct buffer changed = {0};

    if (!catalog->views)
        return !json_flag_or(db->request->config, VIEWS_KEY, false) ||
               error_invalid(error, VIEWS_KEY,
                             "needs a built-in source, since only that knows which fields are "
                             "times and amounts");
    if (views_are_on(db) && !calendar_load(&calendar, db->request->config, error))
        return false;
    for (size_t i = 0; i < catalog->count; i++) {
        const struct stream *stream = &catalog->streams[i];
        bool has_calendar = stream->has_history && views_read_history(catalog->views, stream->name);
        const char *name = has_calendar ? calendar.name : NULL;
        AUTO_FREE char *shortfall = views_shortfall(catalog, stream);
        AUTO_FREE char *key = xasprintf(".%s", stream->name);
        AUTO_FREE char *wanted = xasprintf("%s|%s", shortfall ?: "", name ?: "");

        if (!text_equal(wanted, json_text_or(stored, key, "|")))
            sql_list_add(&changed, name, stream->name, 0, shortfall);
    }

    bool ok =
        !changed.size || sql_run(db, NULL, error,
                                 "UPDATE {schema}_pipelines AS p SET shortfall = k.note, "
                                 "calendar = k.account_id FROM {list} "
                                 "WHERE p.account_id = {account} AND p.stream = k.id AND " MINE,
                                 changed.data);

    ok = ok && (!calendar.name || !changed.size || calendar_store(db, &calendar, error));
    free(calendar.name);
    return ok;
}

#define OF_MY_ACCOUNTS                                                                             \
    " AS t WHERE t._account_id IN (SELECT account_id FROM {schema}_copies WHERE " MINE             \
    " AND stream = {stream})"

/* Stored rows become versions under their old stamps. Only the newest of those is a safe start. */
bool views_record_history(struct sql_destination *db, const json_t *claims, struct error *error)
{
    const struct catalog *catalog = db->request->catalog;

    for (size_t i = 0; catalog->views && i < catalog->count; i++) {
        const struct stream *stream = &catalog->streams[i];

        if (stream->has_history && views_read_history(catalog->views, stream->name) &&
            !sql_cell(json_object_get(claims, stream->name), CLAIM_HAS_HISTORY) &&
            !sql_run(db, stream->name, error,
                     "UPDATE {schema}_copies SET history_since = "
                     "(SELECT CAST(max({stamp}) AS text) FROM {table}" OF_MY_ACCOUNTS ") "
                     "WHERE account_id = {account} AND stream = {stream} "
                     "AND NOT EXISTS (SELECT 1 FROM {history}" OF_MY_ACCOUNTS ")",
                     NULL))
            return false;
    }
    return true;
}
