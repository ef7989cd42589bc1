/*
 * A whole read of the Stripe source, with a script in place of its client: checkpoints, pages,
 * errors, objects and events. The read is cut short, and another goes on from what it saved.
 * Input: a line with the first read's turns and the words that fuzz() looks for; the checkpoint;
 * and lines of "PATH STATUS BODY" or "push EVENT", each used once. Any other list is empty.
 */
#include "tests/fuzz/fuzz.h"

#include "connectors/stripe/catalog/resource.h"
#include "connectors/stripe/connect/account_index.h"
#include "connectors/stripe/http/call.h"
#include "connectors/stripe/read.h"

#include <ctype.h>
#include <math.h>
#include <pthread.h>

enum { MOST_LINES = 64, MOST_TURNS = 60, START = 1800000000 };

static struct script {
    char *lines[MOST_LINES];
    int64_t now, turns_left;
    bool knows_time, defers_states;
    struct request *request; /* the one in flight */
    struct endpoint endpoint;
    char *path;
    json_t *saved;
} script;

STAND_IN(client_admit);
STAND_IN(client_has_slack);
STAND_IN(client_send);
STAND_IN(client_cancel);
STAND_IN(client_in_flight);
STAND_IN(client_wait);
STAND_IN(client_stamp);
STAND_IN(client_reaches);
STAND_IN(client_call);

/* The script has no answers for these requests. */
bool fake_client_call(struct client *client, struct call *call, struct record_queue *queue,
                      struct error *error)
{
    (void)client, (void)queue;
    error_set(error, ERROR_TRANSIENT, "stripe_unreachable", "no answer from Stripe");
    call->reply = (struct reply){.outcome = OUTCOME_TRANSIENT, .error = *error};
    return false;
}

bool fake_client_admit(struct client *client, struct request *request, const struct endpoint *to)
{
    (void)request, (void)to;
    return !fake_client_in_flight(client);
}

bool fake_client_has_slack(struct client *client, const struct endpoint *endpoint)
{
    (void)client, (void)endpoint;
    return true;
}

static bool is_one_word(const char *text)
{
    while (isgraph((unsigned char)*text))
        text++;
    return !*text;
}

/* Whatever was read, the key goes to Stripe's API alone, and no header can be added. */
void fake_client_send(struct client *client, struct request *request, const struct endpoint *to,
                      const char *path)
{
    assert(text_starts_with(path, "/v1/") || text_starts_with(path, "/v2/"));
    assert(is_one_word(path) && is_one_word(to->account_id) && !script.request);
    free(script.path);
    script.path = xstrdup(path);
    script.request = request;
    script.endpoint = *to;
    request->transfer = (struct transfer *)client;
}

void fake_client_cancel(struct client *client, struct request *request)
{
    (void)client;
    request->transfer = NULL;
    if (request == script.request)
        script.request = NULL;
}

size_t fake_client_in_flight(const struct client *client)
{
    (void)client;
    return script.request != NULL;
}

int64_t fake_client_stamp(const struct client *client)
{
    (void)client;
    return script.knows_time ? script.now : 0;
}

bool fake_client_reaches(struct client *client, int64_t stamp)
{
    return fake_client_stamp(client) >= stamp;
}

/* What follows the word, in the first unused line that starts with it; or NULL. */
static char *take_line(const char *word, size_t size)
{
    for (char **each = script.lines; each < script.lines + MOST_LINES; each++) {
        char *line = *each;

        if (line && strncmp(line, word, size) == 0 && line[size] == ' ') {
            *each = NULL;
            return line + size + 1;
        }
    }
    return NULL;
}

static void answer(struct request *request)
{
    char empty[] = "200 {\"data\":[]}", *line = take_line(script.path, strcspn(script.path, "?"));
    struct reply reply = {.status = strtol(line ? line : empty, &line, 10), .stamp = script.now};
    struct slice body = slice_of(line);

    reply.body = slice_is_object(body) ? body : reply.body;
    reply_classify(&reply);
    reply_expect(&reply, script.endpoint.answer, script.endpoint.path);
    if (reply.outcome != OUTCOME_OK)
        check_error(&reply.error);
    if (reply.outcome == OUTCOME_THROTTLED)
        reply.outcome = OUTCOME_TRANSIENT;
    script.knows_time |= reply.body.size > 0;
    request->done(request->owner, &reply);
}

void fake_client_wait(struct client *client, struct record_queue *queue)
{
    struct request *request = script.request;
    const char *event = take_line("push", strlen("push"));

    script.now++;
    if (event)
        record_queue_push(queue, event, strlen(event), script.now);
    if (--script.turns_left <= 0)
        record_queue_stop(queue);
    if (request) {
        fake_client_cancel(client, request);
        answer(request);
    }
}

/* The saved states, as a destination that defers those of connected accounts gives them. */
static json_t *states_for(const struct state_query *query)
{
    json_t *states = json_object(), *each;
    const char *key;
    size_t i;

    json_array_foreach (query->keys, i, each) {
        key = json_string_value(each);
        json_object_set_new(states, key,
                            json_deep_copy(json_object_get(script.saved, key)) ?: json_null());
    }
    if (!query->keys && !*query->after_key)
        json_object_foreach (script.saved, key, each)
            if (text_starts_with(key, ACCOUNT_KEY_PREFIX))
                json_object_set_new(states, key, json_deep_copy(each));
    return states;
}

static void take_item(struct record_queue *queue, const struct item *item)
{
    if (item->type == ITEM_RECORD) {
        check_record(&item->record);
        assert(item->record.deleted || !strstr(item->record.data, ",\"client_secret\":"));
    } else if (item->type == ITEM_STATE && json_is_null(item->json)) {
        json_object_del(script.saved, item->name);
    } else if (item->type == ITEM_STATE) {
        json_object_set_new(script.saved, item->name, json_deep_copy(item->json));
    } else if (item->type == ITEM_QUERY && item->query->kind == QUERY_STALE_ROWS) {
        record_queue_answer(queue, *item->query->stale->after_id
                                       ? json_array()
                                       : json_pack("[{ss}]", "id", "stale"));
    } else if (item->type == ITEM_QUERY && item->query->kind == QUERY_STATES) {
        record_queue_answer(queue, states_for(item->query->states));
    } else if (item->type == ITEM_QUERY) {
        record_queue_answer(queue, json_object());
    }
}

static void *consume(void *queue)
{
    for (struct item *item; (item = record_queue_next(queue, INFINITY)); item_free(item))
        take_item(queue, item);
    return NULL;
}

static const struct catalog *catalog(void)
{
    static const char *const names[] = {
        "customer", "card",         "customer_tax_id",   "invoice",         "line_item",
        "price",    "subscription", "subscription_item", "v2_core_account", "balance_transaction"};
    static struct catalog *made;
    struct error error;

    if (made)
        return made;

    AUTO_JSON json_t *selection = json_array();

    for (size_t i = 0; i < COUNT_OF(names); i++)
        json_array_append_new(selection, json_pack("{ss}", "name", names[i]));
    made = catalog_new(resources_builtin()->discovered, selection, &error);
    assert(made);
    return made;
}

static void read_from_saved(const json_t *config, const struct run_request *options, int64_t turns)
{
    AUTO_JSON json_t *checkpoint = json_deep_copy(script.saved);
    struct source_request request = {.config = config,
                                     .catalog = catalog(),
                                     .options = options,
                                     .sink = &silent_sink,
                                     .queue = unlimited_queue()};
    pthread_t writer;
    struct error error;
    bool has_more;
    const char *key;
    json_t *state;

    if (script.defers_states) {
        record_queue_defer_states(request.queue);
        json_object_foreach (script.saved, key, state)
            if (text_starts_with(key, ACCOUNT_KEY_PREFIX))
                json_object_del(checkpoint, key);
    }
    script.turns_left = turns;
    script.knows_time = false;
    if (pthread_create(&writer, NULL, consume, request.queue) != 0)
        abort();
    if (!stripe_read(&request, checkpoint, &has_more, &error))
        check_error(&error);
    assert(!script.request);
    record_queue_close(request.queue);
    pthread_join(writer, NULL);
    record_queue_free(request.queue);
}

void fuzz(char *input, size_t size)
{
    const char *words = next_line(&input);
    AUTO_JSON json_t *checkpoint = json_loads(next_line(&input), 0, NULL);
    /* libcurl knows no such scheme, so a request that missed the script would go nowhere. */
    AUTO_JSON json_t *config = json_pack(
        "{ss ss ss ss ss*}", "base_url", "none://", "api_key", "sk_test_1", "account_id", "acct_1",
        "api_version", "2026-01-01", "connected_accounts", strstr(words, "connect") ? "all" : NULL);
    struct run_request options = {.scheduled = strstr(words, "scheduled") != NULL};

    (void)size;
    if (strstr(words, "job"))
        options.relist =
            (struct relist_request){.id = "1", .compares = strstr(words, "compare") != NULL};
    script = (struct script){.now = START, .saved = checkpoint};
    script.defers_states = strstr(words, "defer") != NULL;
    for (size_t i = 0; i < MOST_LINES && *input; i++)
        script.lines[i] = next_line(&input);
    if (json_is_object(checkpoint)) {
        read_from_saved(config, &options, (int64_t)(strtoul(words, NULL, 10) % MOST_TURNS));
        read_from_saved(config, &options, MOST_TURNS);
    }
    free(script.path);
}
