/* Errands that Stripe has refused, and errands in the checkpoint. */
#include "connectors/stripe/errand_private.h"

#include "common/clock.h"
#include "common/json.h"
#include "connectors/stripe/account.h"

#include <sys/param.h>

enum {
    REFUSED_LIMIT = 1000, /* for each scope: they are all in each commit of its state */
    RETRY_SAMPLE = 25,    /* when so many retries in a row fail, the rest are not made */
};

static void put_off_due_retries(struct scope *scope, const struct resource *resource)
{
    const struct reader *reader = scope->account->reader;
    struct errand *errand;

    TAILQ_FOREACH (errand, &scope->refused, link)
        if (errand->resource == resource && !errand->request.transfer &&
            !errand->retry.is_awaited && retry_is_due(&errand->retry, reader))
            retry_put_off(&errand->retry, reader, DAY);
}

static void replace_with_relist(struct errand *errand)
{
    struct account *account = errand->scope->account;
    struct listing *listing = errand->scope->listing;
    const struct resource *resource = errand->resource;
    AUTO_JSON json_t *cause = json_incref(errand->retry.cause);
    int64_t through = errand->through;

    errand_free(errand);
    if (listing && listing->job)
        listing_block(listing, resource, cause);
    else
        listings_owe_relist(account, resource, cause, through);
}

void errand_refuse(struct errand *errand, const struct reply *reply)
{
    struct scope *scope = errand->scope;
    bool is_first = !errand->retry.since;

    errand_unlink(errand);
    retry_note(&errand->retry, scope->account->reader, reply, DAY);
    /* A new refusal is the likeliest to pass, and the older ones take turns. */
    errand_link(errand, is_first);
    errand->request.is_suspect = reply->outcome == OUTCOME_BROKEN;
    scope->account->reader->report_is_stale = true;
    if (++scope->refusals_in_a_row >= RETRY_SAMPLE && !is_first)
        put_off_due_retries(scope, errand->resource);
    if (scope->refused_count > REFUSED_LIMIT)
        replace_with_relist(errand);
}

void errands_retry_now(struct scope *scope)
{
    struct errand *errand;

    TAILQ_FOREACH (errand, &scope->refused, link)
        errand->retry.due = 0;
}

static struct errand_order order_of(const struct errand *errand)
{
    return (struct errand_order){.resource = errand->resource,
                                 .id = errand->id,
                                 .parent_id = errand->parent_id,
                                 .event_at = errand->event_at,
                                 .through = errand->through,
                                 .second = errand->second,
                                 .pass = errand->pass};
}

void errands_hand_over(struct scope *from, struct scope *to)
{
    *to->changed |= from->refused_count > 0;
    for (struct errand *errand; (errand = TAILQ_FIRST(&from->refused));) {
        struct errand_order order = order_of(errand);
        struct errand *same = errands_find(to, &order);

        if (same) {
            errand_join(same, &order);
            errand_free(errand);
        } else if (to->refused_count >= REFUSED_LIMIT) {
            replace_with_relist(errand);
        } else {
            errand_unlink(errand);
            errand->scope = to;
            errand_link(errand, false);
        }
    }
}

void errands_block_their_streams(struct scope *scope)
{
    for (struct errand *errand; (errand = TAILQ_FIRST(&scope->refused));)
        replace_with_relist(errand);
}

static void tally_errand(struct owed_tally *tally, const struct errand *errand)
{
    const struct retry *retry = &errand->retry;

    if (errand->id)
        owed_tally_add(tally, retry, errand->through, "%s", errand->id);
    else if (errand->parent_id)
        owed_tally_add(tally, retry, errand->through, "the list for %s", errand->parent_id);
    else
        owed_tally_add(tally, retry, errand->through, "an object created at %s",
                       time_format(errand->second).text);
}

void errands_tally(const struct scope *scope, const struct resource *resource,
                   struct owed_tally *tally)
{
    const struct errand *errand;

    TAILQ_FOREACH (errand, &scope->refused, link)
        if (resource_descends_from(resource, errand->resource))
            tally_errand(tally, errand);
    /* A listing's own errands hold nothing back, since its history moves only when they end. */
    TAILQ_FOREACH (errand, &scope->errands, link)
        if (!scope->listing && resource_descends_from(resource, errand->resource))
            tally->through = MIN(tally->through, errand->through);
}

static json_t *errand_to_json(const struct errand *errand)
{
    const struct errand *before = TAILQ_PREV(errand, errand_list, link);
    json_t *json = json_pack(
        "{ss ss* ss* ss* ss* so* so*}", "stream", errand->resource->name, "id", errand->id,
        "parent", errand->parent_id, "path", errand->path, "cursor", errand->cursor,
        "after_that_time", errand->after_that_time ? json_true() : NULL, "retry",
        retry_to_json(&errand->retry, !before || before->resource != errand->resource));

    json_set_nonzero(json, "event_at", errand->event_at);
    json_set_nonzero(json, "through", errand->through);
    json_set_nonzero(json, "second", errand->second);
    json_set_nonzero(json, "pass", (int64_t)errand->pass);
    json_set_nonzero(json, "set_stamp", errand->set_stamp);
    return json;
}

json_t *errands_to_json(const struct scope *scope)
{
    json_t *list = scope->errand_count || scope->refused_count ? json_array() : NULL;
    const struct errand *errand;

    TAILQ_FOREACH (errand, &scope->errands, link)
        json_array_append_new(list, errand_to_json(errand));
    TAILQ_FOREACH (errand, &scope->refused, link)
        json_array_append_new(list, errand_to_json(errand));
    return list;
}

void errands_from_json(struct scope *scope, const json_t *json)
{
    json_t *each, *last_cause = NULL;
    size_t i;

    json_array_foreach (json, i, each) {
        struct errand_order order = {
            .resource =
                resources_find(scope->account->reader->resources, json_text(each, "stream")),
            .id = json_text(each, "id"),
            .parent_id = json_text(each, "parent"),
            .path = json_text(each, "path"),
            .event_at = json_int_or(each, "event_at", 0),
            .through = json_int_or(each, "through", 0),
            .second = json_int_or(each, "second", 0),
            .pass = (size_t)json_int_or(each, "pass", 0),
            .after_that_time = json_flag_or(each, "after_that_time", false),
        };

        if (!order.resource || !(order.id || order.parent_id || order.second))
            continue;

        struct errand *errand = errand_new(scope, &order);

        errand->cursor = xstrdup(json_text(each, "cursor"));
        errand->set_stamp = json_int_or(each, "set_stamp", 0);
        errand_unlink(errand);
        retry_from_json(&errand->retry, json_object_get(each, "retry"), &last_cause);
        errand_link(errand, false);
    }
}
