#include "engine/feed_private.h"

#include "common/buffer.h"
#include "common/clock.h"
#include "common/json.h"
#include "engine/filter.h"

#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    QUEUE_BYTES = 2 << 20,
    CONGESTION_SECONDS = 1, /* each batch empties the queue, which is no sign of room to spare */
    INPUT_BYTES = 8 << 20,
    JSON_ITEM_WEIGHT = 4096, /* a guess, which only has to keep their number bounded */
    STOP_GRACE_SECONDS = 3,  /* for requests in flight, after run_stop */
};

struct pushed {
    STAILQ_ENTRY(pushed) link;
    struct input input;
};

struct feed {
    /* The source's own. */
    struct buffer scratch;
    int64_t states_left;
    double congested_until;

    /* The source writes the first two, and the writer the third. */
    _Atomic int64_t ceiling, highest_stamp;
    _Atomic bool has_owed_rows;

    int wake;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct item_list items;
    size_t bytes;
    STAILQ_HEAD(, pushed) inputs;
    size_t input_bytes;
    json_t *answer;
    double soft_deadline, hard_deadline;
    bool closed, broken, stopped;
};

static void unlock(struct feed **feed)
{
    pthread_mutex_unlock(&(*feed)->lock);
}

/* Holds the lock until the end of the scope. */
#define LOCK(feed)                                                                                 \
    __attribute__((cleanup(unlock), unused)) struct feed *locked = (feed);                         \
    pthread_mutex_lock(&(feed)->lock)

struct feed *feed_new(const struct feed_limits *limits)
{
    int wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    if (wake < 0)
        return NULL;

    struct feed *feed = xmalloc(sizeof *feed);

    *feed = (struct feed){
        .states_left = limits->states,
        .wake = wake,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .soft_deadline = clock_monotonic() + limits->soft_seconds,
        .hard_deadline = clock_monotonic() + limits->hard_seconds,
    };
    STAILQ_INIT(&feed->items);
    STAILQ_INIT(&feed->inputs);
    return feed;
}

void feed_free(struct feed *feed)
{
    struct input input;

    if (!feed)
        return;
    for (struct item *item; (item = feed_next(feed, 0));)
        item_free(item);
    while (feed_take_input(feed, &input))
        free(input.text);
    buffer_free(&feed->scratch);
    close(feed->wake);
    free(feed);
}

/* Copies the strings that `fields` point to behind the item, and points them there. */
static struct item *item_copy(struct item *model, const char **const *fields, size_t count)
{
    size_t size = sizeof *model;

    for (size_t i = 0; i < count; i++)
        size += *fields[i] ? strlen(*fields[i]) + 1 : 0;

    struct item *item = xmalloc(size);
    char *end = item->strings;

    for (size_t i = 0; i < count; i++)
        if (*fields[i]) {
            char *start = end;

            end = stpcpy(start, *fields[i]) + 1;
            *fields[i] = start;
        }
    model->weight += size;
    memcpy(item, model, offsetof(struct item, strings));
    return item;
}

struct item *item_new_mark(const struct mark *mark)
{
    struct item model = {.type = ITEM_MARK, .mark = *mark};
    const char **fields[] = {&model.mark.account_id, &model.mark.id, &model.mark.verdict};

    return item_copy(&model, fields, COUNT_OF(fields));
}

void item_free(struct item *item)
{
    if (item && (item->type == ITEM_STATE || item->type == ITEM_MESSAGE))
        json_decref(item->json);
    free(item);
}

static void enqueue(struct feed *feed, struct item *item)
{
    LOCK(feed);
    while (feed->bytes >= QUEUE_BYTES && !feed->broken) {
        pthread_cond_wait(&feed->changed, &feed->lock);
        feed->congested_until = clock_monotonic() + CONGESTION_SECONDS;
    }
    if (feed->broken) {
        item_free(item);
        return;
    }
    if (STAILQ_EMPTY(&feed->items))
        pthread_cond_broadcast(&feed->changed);
    STAILQ_INSERT_TAIL(&feed->items, item, link);
    feed->bytes += item->weight;
}

static void raise_to(_Atomic int64_t *highest, int64_t stamp)
{
    if (stamp > *highest)
        *highest = stamp;
}

void feed_raise_ceiling(struct feed *feed, int64_t stamp)
{
    raise_to(&feed->ceiling, stamp);
}

int64_t feed_ceiling(struct feed *feed)
{
    int64_t ceiling = feed->ceiling, highest = feed->highest_stamp;

    return ceiling && highest > ceiling ? highest : ceiling;
}

bool feed_has_owed_rows(struct feed *feed)
{
    return feed->has_owed_rows;
}

void feed_set_owed_rows(struct feed *feed, bool has_some)
{
    if (has_some && !feed->has_owed_rows) {
        feed->has_owed_rows = true;
        eventfd_write(feed->wake, 1);
    }
    feed->has_owed_rows = has_some;
}

void feed_record(struct feed *feed, const struct record *record)
{
    struct item model = {.type = ITEM_RECORD, .record = *record};
    const char **fields[] = {&model.record.account_id, &model.record.id, &model.record.parent_id,
                             &model.record.data};
    struct buffer *text = &feed->scratch;

    raise_to(&feed->highest_stamp, record->stamp);
    if (!record->deleted) {
        AUTO_JSON json_t *account = json_lossy_string(record->account_id);
        AUTO_FREE char *quoted_account = json_compact(account);

        buffer_truncate(text, 0);
        filter_apply(record->stream->filter, (struct slice){record->data, record->size}, text);
        buffer_truncate(text, text->size - 1);
        buffer_printf(text, "%s\"_account_id\":%s,\"_updated_at\":%" PRId64 "}",
                      text->size > 1 ? "," : "", quoted_account, record->stamp);
    }
    model.record.data = record->deleted ? NULL : text->data;
    model.record.size = record->deleted ? 0 : text->size;
    enqueue(feed, item_copy(&model, fields, COUNT_OF(fields)));
}

void feed_child_set(struct feed *feed, const struct child_set *set)
{
    struct item model = {.type = ITEM_CHILD_SET, .set = *set};
    const char **fields[] = {&model.set.account_id, &model.set.parent_id};

    raise_to(&feed->highest_stamp, set->stamp);
    enqueue(feed, item_copy(&model, fields, COUNT_OF(fields)));
}

static void enqueue_json(struct feed *feed, struct item model)
{
    const char **fields[] = {&model.name};

    model.weight = JSON_ITEM_WEIGHT + json_string_length(model.json);
    enqueue(feed, item_copy(&model, fields, COUNT_OF(fields)));
}

void feed_count_state(struct feed *feed)
{
    feed->states_left -= feed->states_left > 0;
}

void feed_state(struct feed *feed, const char *key, json_t *state, bool with_next)
{
    if (!with_next && key[0] != '@')
        feed_count_state(feed);
    enqueue_json(feed, (struct item){.type = ITEM_STATE,
                                     .name = key,
                                     .json = state ? state : json_null(),
                                     .with_next = with_next});
}

void feed_message(struct feed *feed, const char *type, json_t *payload)
{
    enqueue_json(feed, (struct item){.type = ITEM_MESSAGE, .name = type, .json = payload});
}

/* NULL if the destination has failed. */
static json_t *ask(struct feed *feed, struct query query)
{
    struct item model = {.type = ITEM_QUERY, .query = &query};

    enqueue(feed, item_copy(&model, NULL, 0));
    LOCK(feed);
    while (!feed->answer && !feed->broken)
        pthread_cond_wait(&feed->changed, &feed->lock);

    json_t *answer = feed->answer;

    feed->answer = NULL;
    return answer;
}

json_t *feed_stale_rows(struct feed *feed, const struct stale_query *query)
{
    json_t *rows = ask(feed, (struct query){QUERY_STALE_ROWS, query});

    return rows ? rows : json_array();
}

json_t *feed_tally(struct feed *feed)
{
    return ask(feed, (struct query){QUERY_TALLY, NULL});
}

void feed_clear_marks(struct feed *feed)
{
    json_decref(ask(feed, (struct query){QUERY_CLEAR_MARKS, NULL}));
}

void feed_answer(struct feed *feed, json_t *rows)
{
    LOCK(feed);
    feed->answer = rows;
    pthread_cond_broadcast(&feed->changed);
}

struct item *feed_next(struct feed *feed, double seconds)
{
    LOCK(feed);
    if (STAILQ_EMPTY(&feed->items) && seconds > 0) {
        double until = clock_monotonic() + fmin(seconds, 1e9);
        struct timespec deadline = {(time_t)until, (long)(fmod(until, 1) * 1e9)};

        while (STAILQ_EMPTY(&feed->items) && !feed->closed &&
               pthread_cond_clockwait(&feed->changed, &feed->lock, CLOCK_MONOTONIC, &deadline) == 0)
            continue;
    }
    struct item *item = STAILQ_FIRST(&feed->items);

    if (item) {
        STAILQ_REMOVE_HEAD(&feed->items, link);
        if (feed->bytes >= QUEUE_BYTES)
            pthread_cond_broadcast(&feed->changed);
        feed->bytes -= item->weight;
    }
    return item;
}

bool feed_is_drained(struct feed *feed)
{
    LOCK(feed);
    return feed->closed && STAILQ_EMPTY(&feed->items);
}

/* Sets one of the feed's flags, and wakes both threads. */
static void announce(struct feed *feed, bool *flag)
{
    LOCK(feed);
    *flag = true;
    pthread_cond_broadcast(&feed->changed);
    eventfd_write(feed->wake, 1);
}

void feed_break(struct feed *feed)
{
    announce(feed, &feed->broken);
}

void feed_close(struct feed *feed)
{
    announce(feed, &feed->closed);
}

void feed_stop(struct feed *feed)
{
    {
        LOCK(feed);
        feed->hard_deadline = fmin(feed->hard_deadline, clock_monotonic() + STOP_GRACE_SECONDS);
    }
    announce(feed, &feed->stopped);
}

const char *feed_stop_reason(struct feed *feed)
{
    LOCK(feed);
    return feed->stopped ? "aborted" : feed->states_left ? "time_limit" : "state_limit";
}

bool feed_is_stopping(struct feed *feed)
{
    LOCK(feed);
    return feed->stopped || feed->broken || !feed->states_left ||
           clock_monotonic() >= feed->soft_deadline;
}

bool feed_is_cut(struct feed *feed)
{
    LOCK(feed);
    return feed->broken || clock_monotonic() >= feed->hard_deadline;
}

double feed_time_left(struct feed *feed)
{
    LOCK(feed);
    double now = clock_monotonic();

    return fmin(now < feed->soft_deadline ? feed->soft_deadline : INFINITY, feed->hard_deadline) -
           now;
}

int64_t feed_states_left(const struct feed *feed)
{
    return feed->states_left;
}

bool feed_is_congested(struct feed *feed)
{
    LOCK(feed);
    return feed->bytes >= QUEUE_BYTES * 3 / 4 || clock_monotonic() < feed->congested_until;
}

static void add_input(struct feed *feed, const char *event, size_t size, int64_t sequence)
{
    struct pushed *pushed = xmalloc(sizeof *pushed);
    struct buffer copy = {0};

    buffer_add(&copy, event, size);
    pushed->input = (struct input){buffer_take(&copy), size, sequence};
    feed->input_bytes += size;
    STAILQ_INSERT_TAIL(&feed->inputs, pushed, link);
    eventfd_write(feed->wake, 1);
}

void feed_push(struct feed *feed, const char *event, size_t size, int64_t sequence)
{
    LOCK(feed);
    if (sequence || feed->input_bytes < INPUT_BYTES)
        add_input(feed, event, size, sequence);
}

void feed_give(struct feed *feed, const char *text, size_t size)
{
    LOCK(feed);
    add_input(feed, text, size, 0);
}

bool feed_take_input(struct feed *feed, struct input *input)
{
    LOCK(feed);
    struct pushed *pushed = STAILQ_FIRST(&feed->inputs);

    if (!pushed)
        return false;
    STAILQ_REMOVE_HEAD(&feed->inputs, link);
    *input = pushed->input;
    feed->input_bytes -= input->size;
    free(pushed);
    return true;
}

bool feed_has_input(struct feed *feed)
{
    LOCK(feed);
    return !STAILQ_EMPTY(&feed->inputs);
}

int feed_descriptor(const struct feed *feed)
{
    return feed->wake;
}
