#include "tests/unit/lib/engine/test_engine_connectors.h"

#include "engine/destination.h"
#include "tests/unit/lib/engine/test_engine.h"

#include <inttypes.h>
#include <unistd.h>

struct world world;

static bool call(const char *name, struct error *error)
{
    buffer_printf(&world.calls, "%s ", name);
    if (!text_equal(name, world.failing_call))
        return true;
    return error_set(error, ERROR_BLOCKED, "refused", "%s failed", name);
}

void send_row(const struct source_request *request, int padding)
{
    AUTO_FREE char *id = xasprintf("%" PRId64, world.queued + 1);
    AUTO_FREE char *data = xasprintf("{\"id\":\"%s\",\"note\":\"%*s\"}", id, padding, "");

    record_queue_record(request->queue, &(struct record){.stream = request->catalog->streams,
                                                         .account_id = "acct_1",
                                                         .id = id,
                                                         .stamp = 7,
                                                         .data = data,
                                                         .size = strlen(data)});
    world.queued++;
}

static bool check_source(const struct connector *self, const json_t *config,
                         const struct sink *sink, struct error *error)
{
    (void)self;
    (void)config, (void)sink;
    return call("source.check", error);
}

static json_t *discover(const struct connector *self, const json_t *config, struct error *error)
{
    (void)self;
    (void)config, (void)error;
    return json_pack("{s[{ss} {ss}]}", "streams", "name", "apple", "name", "pear");
}

static json_t *identify(const struct source_request *request, struct error *error)
{
    if (!record_queue_is_stopping(request->queue))
        return call("identify", error) ? json_pack("{ss}", "pinned", "acct_1") : NULL;
    error_set(error, ERROR_TRANSIENT, "interrupted", "stopped");
    return NULL;
}

static json_t *set_up_source(const struct source_request *request, struct error *error)
{
    return call("source.setup", error) ? json_deep_copy(request->config) : NULL;
}

static bool tear_down_source(const struct source_request *request, struct error *error)
{
    (void)request;
    return call("source.teardown", error);
}

static bool read_script(const struct source_request *request, json_t *checkpoint, bool *has_more,
                        struct error *error)
{
    json_decref(world.given);
    world.given = json_deep_copy(checkpoint);
    *has_more = world.read && world.read(request, checkpoint);
    return call("read", error);
}

static bool check_destination(const struct connector *self, const json_t *config,
                              const struct sink *sink, struct error *error)
{
    (void)self;
    (void)config, (void)sink;
    return call("destination.check", error);
}

static bool set_up_destination(const struct destination_request *request, struct error *error)
{
    assert_string_equal(request->owner.account_id, "acct_1");
    return call("destination.setup", error);
}

static bool tear_down_destination(const struct destination_request *request, struct error *error)
{
    return call(request->drop_data ? "destination.drop" : "destination.teardown", error);
}

static void *open_memory(const struct destination_request *request, struct error *error)
{
    (void)request;
    return call("open", error) ? &world : NULL;
}

static void close_memory(void *handle)
{
    (void)handle;
    buffer_add_text(&world.calls, "close ");
}

static json_t *read_checkpoint(void *handle, struct error *error)
{
    (void)handle;
    return call("checkpoint", error) ? json_deep_copy(world.stored) : NULL;
}

static bool write_batch(void *handle, const struct batch *batch, struct error *error)
{
    int64_t rows = world.rows + (batch->stream_count ? (int64_t)batch->streams->record_count : 0);
    const char *key;
    json_t *state;

    (void)handle;
    while (world.holds_writes)
        usleep(1000);
    if (world.failing_row && rows >= world.failing_row) {
        /* Only once, so that a write which wrongly follows would be seen. */
        world.failing_row = 0;
        return error_set(error, ERROR_TRANSIENT, "disk_full", "the disk is full");
    }
    if (rows > world.rows) {
        json_decref(world.last_row);
        world.last_row = json_loads(batch->streams->records[0]->data, 0, NULL);
    }
    json_object_foreach ((json_t *)batch->checkpoint, key, state) {
        if (json_is_null(state))
            json_object_del(world.stored, key);
        else
            json_object_set_new(world.stored, key, json_deep_copy(state));
    }
    json_array_append_new(world.commits,
                          json_pack("{sI so}", "rows", (json_int_t)rows, "checkpoint",
                                    json_deep_copy(batch->checkpoint)));
    world.rows = rows;
    return true;
}

static json_t *stale_rows(void *handle, const struct stale_query *query, struct error *error)
{
    (void)handle, (void)query, (void)error;
    return json_pack("[I]", (json_int_t)world.rows);
}

static const struct source scripted = {
    .connector = {.type = "scripted", .spec = "{}", .check = check_source},
    .discover = discover,
    .identify = identify,
    .account_key = "pinned",
    .setup = set_up_source,
    .teardown = tear_down_source,
    .read = read_script,
};

static const struct destination memory = {
    .connector = {.type = "memory", .spec = "{}", .check = check_destination},
    .batch_rows_key = "most_rows",
    .setup = set_up_destination,
    .teardown = tear_down_destination,
    .open = open_memory,
    .close = close_memory,
    .read_checkpoint = read_checkpoint,
    .write = write_batch,
    .stale_rows = stale_rows,
};

static const struct source *const sources[] = {&scripted, NULL};
static const struct destination *const destinations[] = {&memory, NULL};

const struct registry test_registry = {.sources = sources, .destinations = destinations};
