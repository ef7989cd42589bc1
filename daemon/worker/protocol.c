#include "worker/protocol.h"

#include "common/json.h"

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

bool worker_message_parse(const char *line, struct worker_message *message)
{
    message->json = json_loads(line, 0, NULL);
    message->type = json_text(message->json, "type");
    message->payload = message->type ? json_object_get(message->json, message->type) : NULL;
    return message->type != NULL;
}
