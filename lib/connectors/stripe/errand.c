#include "connectors/stripe/errand_private.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/account.h"
#include "connectors/stripe/object.h"
#include "connectors/stripe/path.h"

#include <sys/param.h>

enum {
    RESTART_LIMIT = 20,
    LONGEST_WAIT = 10, /* an event that is further ahead of Stripe's clock is not waited for */
};

void scope_init(struct scope *scope, struct account *account, bool *changed)
{
    *scope = (struct scope){
        .account = account,
        .wanted = xcalloc(account->reader->resources->count, sizeof *scope->wanted),
        .changed = changed,
    };
    TAILQ_INIT(&scope->errands);
    TAILQ_INIT(&scope->refused);
}

void errand_unlink(struct errand *errand)
{
    struct scope *scope = errand->scope;

    TAILQ_REMOVE(errand->retry.since ? &scope->refused : &scope->errands, errand, link);
    --*(errand->retry.since ? &scope->refused_count : &scope->errand_count);
}

void errand_link(struct errand *errand, bool at_head)
{
    struct scope *scope = errand->scope;
    struct errand_list *list = errand->retry.since ? &scope->refused : &scope->errands;

    if (at_head)
        TAILQ_INSERT_HEAD(list, errand, link);
    else
        TAILQ_INSERT_TAIL(list, errand, link);
    ++*(errand->retry.since ? &scope->refused_count : &scope->errand_count);
}

void errand_free(struct errand *errand)
{
    struct scope *scope = errand->scope;

    client_cancel(scope->account->reader->client, &errand->request);
    errand_unlink(errand);
    *scope->changed = true;
    scope->account->reader->report_is_stale = true;
    retry_clear(&errand->retry);
    free(errand->id);
    free(errand->parent_id);
    free(errand->path);
    free(errand->cursor);
    free(errand);
}

static void drop_errands(struct errand_list *list, bool all)
{
    for (struct errand *errand = TAILQ_FIRST(list), *next; errand; errand = next) {
        next = TAILQ_NEXT(errand, link);
        if (all || !scope_reaches(errand->scope, errand->resource))
            errand_free(errand);
    }
}

void errands_prune(struct scope *scope)
{
    drop_errands(&scope->errands, false);
    drop_errands(&scope->refused, false);
}

void scope_release(struct scope *scope)
{
    drop_errands(&scope->errands, true);
    drop_errands(&scope->refused, true);
    free(scope->wanted);
}

bool scope_reaches(const struct scope *scope, const struct resource *resource)
{
    if (scope->wanted[resource->index] || (scope->wants_inline_prices && resource->holds_price))
        return true;
    for (const struct resource *child = resource->first_child; child; child = child->next_sibling)
        if (scope_reaches(scope, child))
            return true;
    return false;
}

static struct origin origin_of(const struct errand *errand, int64_t stamp)
{
    return (struct origin){errand->parent_id, MAX(stamp, errand->event_at), errand->event_at,
                           errand->through};
}

static void take_object(struct errand *errand, const struct reply *reply)
{
    struct origin origin = origin_of(errand, reply->stamp);

    if (reply->outcome != OUTCOME_OK || slice_is_true(slice_get(reply->body, "deleted")))
        object_remove(errand->scope, errand->resource, errand->id, &origin);
    else
        object_accept(errand->scope, errand->resource, reply->body, &origin);
    errand_free(errand);
}

static void take_list(struct errand *errand, const struct reply *reply)
{
    /* A parent that is gone has no children, whatever its earlier pages showed. */
    if (!errand->cursor || reply->outcome != OUTCOME_OK)
        errand->set_stamp = reply->stamp;

    struct origin origin = origin_of(errand, errand->set_stamp);

    for (struct slice rest = reply->page.objects, child; slice_next(&rest, &child);)
        object_accept(errand->scope, errand->resource, child, &origin);
    if (reply->page.has_more) {
        free(errand->cursor);
        errand->cursor = slice_text(reply->page.cursor);
    } else {
        if (errand->parent_id)
            object_close_set(errand->scope, errand->resource, &origin);
        errand_free(errand);
    }
}

/* Stripe has no route to retrieve some kinds of object. Their list is all there is to go by. */
static void take_missing_route(struct errand *errand, const struct reply *reply)
{
    AUTO_JSON json_t *cause = error_show(&reply->error);

    if (errand->scope->listing) {
        take_object(errand, reply);
        return;
    }
    listings_owe_relist(errand->scope->account, errand->resource, cause, errand->through);
    errand_free(errand);
}

static void take_failure(struct errand *errand, const struct reply *reply)
{
    bool blames_cursor = reply->outcome == OUTCOME_BAD_CURSOR;
    /* A v2 page token expires, and a cursor that has vanished is not always named. */
    bool restarts = errand->cursor &&
                    (blames_cursor || (reply->outcome == OUTCOME_REFUSED && errand->retry.since)) &&
                    errand->restarts++ < RESTART_LIMIT;

    if (restarts) {
        free(errand->cursor);
        errand->cursor = NULL;
    }
    if (restarts && (blames_cursor || errand->restarts == 1))
        return;
    if (reply->outcome == OUTCOME_BROKEN && !errand->id && errand->page_size > 1) {
        errand->page_size /= 4;
        errand->request.is_suspect = true;
    } else if (account_take_failure(errand->scope->account, reply)) {
        errand->given_up = true;
    } else if (errand->id && reply->outcome == OUTCOME_DENIED && reply->status == 404) {
        take_missing_route(errand, reply);
    } else {
        errand_refuse(errand, reply);
    }
}

static bool is_too_early(const struct errand *errand, int64_t stamp)
{
    return errand->after_that_time && !errand->cursor && stamp && stamp <= errand->event_at &&
           stamp + LONGEST_WAIT > errand->event_at;
}

static void errand_done(void *owner, const struct reply *reply)
{
    struct errand *errand = owner;

    /* To its platform, an account that has left is gone. */
    bool has_left = reply->outcome == OUTCOME_NO_ACCOUNT && !errand->scope->account->connected;

    *errand->scope->changed = true;
    if (reply->outcome != OUTCOME_OK && reply->outcome != OUTCOME_GONE && !has_left) {
        take_failure(errand, reply);
        return;
    }
    errand->scope->refusals_in_a_row = 0;
    if (is_too_early(errand, reply->stamp))
        return;
    if (errand->id)
        take_object(errand, reply);
    else
        take_list(errand, reply);
}

struct errand *errand_new(struct scope *scope, const struct errand_order *order)
{
    struct errand *errand = xmalloc(sizeof *errand);

    *errand = (struct errand){
        .scope = scope,
        .resource = order->resource,
        .id = xstrdup(order->id),
        .parent_id = xstrdup(order->parent_id),
        .path = path_is_v2(order->path) ? xstrdup(order->path) : NULL,
        .event_at = order->event_at,
        .through = order->through,
        .second = order->second,
        .pass = order->pass,
        .after_that_time = order->after_that_time,
        .page_size = PAGE_SIZE,
        .request = {.done = errand_done, .owner = errand},
    };
    errand_link(errand, false);
    return errand;
}

static bool path_of_errand(struct buffer *path, const struct errand *errand)
{
    const struct resource *resource = errand->resource;
    const json_t *expand = reader_choice(errand->scope->account->reader, resource)->expand;

    if (errand->path) {
        buffer_add_text(path, errand->path);
    } else if (errand->id) {
        if (!path_of_object(path, resource, errand->parent_id, errand->id))
            return false;
        path_add_expansions(path, "", expand);
    } else {
        path_of_list(path, resource, errand->parent_id, errand->pass, errand->page_size);
        if (errand->second) {
            path_add_created(path, resource->v2, "gte", errand->second);
            path_add_created(path, resource->v2, "lt", errand->second + 1);
        }
        path_add_expansions(path, "data.", expand);
        path_continue(path, resource->v2, errand->cursor);
    }
    return true;
}

static struct errand *find_in(const struct errand_list *list, const struct errand_order *order)
{
    struct errand *errand;

    TAILQ_FOREACH (errand, list, link)
        if (errand->resource == order->resource && !errand->request.transfer && !errand->cursor &&
            text_equal(errand->id, order->id) && text_equal(errand->parent_id, order->parent_id) &&
            errand->second == order->second && errand->pass == order->pass)
            break;
    return errand;
}

struct errand *errands_find(const struct scope *scope, const struct errand_order *order)
{
    struct errand *errand = find_in(&scope->errands, order);

    return errand ? errand : find_in(&scope->refused, order);
}

void errand_join(struct errand *errand, const struct errand_order *order)
{
    /* An object that has changed again may no longer be refused. */
    if (order->event_at > errand->event_at)
        errand->retry.due = 0;
    errand->event_at = MAX(errand->event_at, order->event_at);
    errand->through = MIN(errand->through, order->through);
    errand->after_that_time |= order->after_that_time;
}

void errands_add(struct scope *scope, const struct errand_order *order)
{
    AUTO_BUFFER struct buffer path = {0};
    struct errand *errand = errands_find(scope, order);

    *scope->changed = true;
    if (errand) {
        errand_join(errand, order);
        return;
    }
    errand = errand_new(scope, order);
    /* A child whose parent is unknown has no address. The next re-list brings it. */
    if (!path_of_errand(&path, errand))
        errand_free(errand);
}

static bool send_one_of(struct scope *scope, const struct errand_list *list)
{
    struct reader *reader = scope->account->reader;
    struct client *client = reader->client;
    const struct resource *throttled = NULL;
    struct errand *errand;

    TAILQ_FOREACH (errand, list, link) {
        struct endpoint endpoint = account_endpoint(scope->account, errand->resource->path,
                                                    errand->id ? ANSWER_OBJECT : ANSWER_LIST);
        AUTO_BUFFER struct buffer path = {0};

        if (errand->given_up || errand->request.transfer || errand->resource == throttled ||
            !retry_is_due(&errand->retry, reader) ||
            (is_too_early(errand, client_stamp(client)) &&
             !client_reaches(client, errand->event_at + 1)))
            continue;
        if (client_admit(client, &errand->request, &endpoint)) {
            path_of_errand(&path, errand);
            client_send(client, &errand->request, &endpoint, path.data);
            scope->requests++;
            reader->change_reads += !scope->listing;
            return true;
        }
        /* The next one for this endpoint would have to wait too, unless this one is backing off. */
        throttled = errand->request.failures ? throttled : errand->resource;
    }
    return false;
}

bool errands_pump(struct scope *scope)
{
    return send_one_of(scope, &scope->errands) || send_one_of(scope, &scope->refused);
}

bool errands_are_active(const struct scope *scope)
{
    const struct errand *errand;

    TAILQ_FOREACH (errand, &scope->errands, link)
        if (!errand->given_up)
            return true;
    TAILQ_FOREACH (errand, &scope->refused, link)
        if (!errand->given_up && retry_is_active(&errand->retry, scope->account->reader))
            return true;
    return false;
}

bool errands_are_unfinished(const struct scope *scope)
{
    const struct errand *errand;

    TAILQ_FOREACH (errand, &scope->refused, link)
        if (!retry_is_owed(&errand->retry))
            return true;
    return scope->errand_count > 0;
}
