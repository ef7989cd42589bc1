#include "ctl/tally.h"

#include "ctl/output.h"

#include <string.h>

struct tally tally_begin(const struct session *session, size_t count)
{
    return (struct tally){session, count, .results = json_array()};
}

static void keep(struct tally *tally, const char *id, const json_t *result,
                 const struct error *error)
{
    if (tally->session->json)
        json_array_append_new(tally->results,
                              json_pack("{ss sb sO? so?}", "id", id, "ok", !error, "result", result,
                                        "error", error ? error_show(error) : NULL));
}

void tally_succeed(struct tally *tally, const char *id, const json_t *result, const char *text)
{
    tally->successes++;
    keep(tally, id, result, NULL);
    if (!tally->session->json)
        output_line(stdout, "%s: %s", id, text);
}

void tally_fail(struct tally *tally, const char *id, const json_t *result,
                const struct error *error)
{
    AUTO_FREE char *name = xasprintf("pipeline \"%s\"", id);
    struct error named = *error;

    keep(tally, id, result, error);
    if (!strstr(error->message, name))
        error_prefix(&named, "%s", name);
    error_report(&named);
}

bool tally_end(struct tally *tally, bool is_complete, const char *failed, struct error *error)
{
    AUTO_JSON json_t *list = json_pack("{so sb}", "data", tally->results, "has_more", false);

    if (!is_complete)
        error_report(error);
    if (tally->session->json)
        output_json(list);
    return (is_complete && tally->successes == tally->count) ||
           error_set(error, ERROR_BLOCKED, "incomplete", "%zu of %zu pipelines %s",
                     tally->count - tally->successes, tally->count, failed);
}
