#include "worker/protocol.h"

#include "common/json.h"
#include "engine/wire.h"

const struct mapping pushed_event_keys[] = {
    MAP(pushed_event, sequence),
    MAP(pushed_event, size),
    {0},
};

const struct mapping reservation_keys[] = {
    MAP(reservation, number),
    MAP(reservation, bucket),
    MAP(reservation, microseconds),
    MAP(reservation, wait),
    {0},
};

void worker_message_add(struct buffer *out, int64_t run, const char *type, json_t *payload)
{
    if (run)
        buffer_printf(out, "%lld ", (long long)run);
    wire_add_message(out, type, payload);
}

const struct mapping probe_header_keys[] = {MAP(probe_header, number), {0}};

bool worker_message_parse(const char *line, struct worker_message *message)
{
    char *rest;

    message->run = strtoll(line, &rest, 10);
    message->json = json_loads(rest, 0, NULL);
    message->type = json_text(message->json, "type");
    message->payload = message->type ? json_object_get(message->json, message->type) : NULL;
    return message->type != NULL;
}
