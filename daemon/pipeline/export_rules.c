#include "pipeline/export_rules.h"

#include "common/text.h"
#include "engine/resolve.h"
#include "engine/schedule.h"
#include "pipeline/addresses.h"
#include "pipeline/allow_list.h"

static bool has_target(struct schedules schedules, const char *to)
{
    for (size_t i = 0; i < schedules.count; i++)
        if (text_equal(schedules.items[i].to, to))
            return true;
    return false;
}

static bool check_target(const struct transaction *transaction, const struct caller *caller,
                         const char *to, const char *field, struct error *error)
{
    const char *kind = *to == '/' ? "file" : "s3";

    if (transaction->scope) {
        error_invalid(error, field, "cannot be chosen by a token with a selector");
        text_copy(error->code, sizeof error->code, "out_of_scope");
        return error_hint(error, "have the operator add it, with a token that has no selector");
    }
    if (!caller->allow_list || addresses_include(caller->allow_list, kind, to))
        return true;

    AUTO_FREE char *problem = addresses_explain(caller->allow_list, true, kind, to);

    return allow_list_refuse(field, problem, error);
}

void export_check_targets(struct transaction *transaction, const struct caller *caller,
                          const json_t *before, const json_t *after, struct mistakes *mistakes)
{
    struct schedules stored = schedules_of(before, &transaction->arena);
    struct schedules wanted = schedules_of(after, &transaction->arena);
    struct error error;

    for (size_t i = 0; i < wanted.count; i++) {
        const char *to = wanted.items[i].to;
        AUTO_FREE char *field = xasprintf("schedules[%zu].to", i);

        if (to && !has_target(stored, to) && !mistakes_touch(mistakes, field) &&
            !check_target(transaction, caller, to, field, &error))
            mistakes_add(mistakes, &error);
    }
}

bool export_check_destination(const json_t *filled, const char *field, struct error *error)
{
    const struct destination *destination = resolve_destination(filled, error);

    if (destination && !destination->check_feed)
        return error_invalid(error, field, "%s has no change feed, which an export needs",
                             destination->connector.type);
    return destination &&
           destination->check_feed(
               &(struct destination_request){.self = &destination->connector,
                                             .config = pipeline_config(filled, SIDE_DESTINATION)},
               error);
}
