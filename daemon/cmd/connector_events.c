#include "cmd/connector_events.h"

#include "common/json.h"
#include "engine/wire.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { CHUNK_BYTES = 64 << 10, BATCH_BYTES = 4 << 20 };

static bool add_event(json_t *events, const char *line, size_t size, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};

    buffer_add(&text, line, size);
    if (strspn(buffer_text(&text), " \t\r\n") == size)
        return true;
    if (!scan_minify(text.data, &text.size))
        return error_set(error, ERROR_INVALID, "invalid_event",
                         "a line of standard input is not JSON");

    struct slice whole = {text.data, text.size}, inner = slice_get(whole, "source_input");
    struct slice event = inner.size ? inner : whole;

    json_array_append_new(events, json_stringn_nocheck(event.data, event.size));
    return true;
}

static bool add_whole_lines(struct event_input *input, json_t *events, struct error *error)
{
    struct buffer *text = &input->partial;
    size_t taken = 0;

    for (char *end; (end = memchr(text->data + taken, '\n', text->size - taken));) {
        if (!add_event(events, text->data + taken, (size_t)(end - text->data) - taken, error))
            return false;
        taken = (size_t)(end - text->data) + 1;
    }
    memmove(text->data, text->data + taken, text->size - taken);
    buffer_truncate(text, text->size - taken);
    return text->size <= WIRE_LINE_LIMIT ||
           error_set(error, ERROR_INVALID, "invalid_event", "an event is larger than %d MiB",
                     RECORD_SIZE_LIMIT >> 20);
}

json_t *event_input_take(struct event_input *input, double seconds, struct error *error)
{
    AUTO_JSON json_t *events = json_array();
    struct pollfd ready = {STDIN_FILENO, POLLIN, 0};
    char chunk[CHUNK_BYTES];

    input->has_ended |= isatty(STDIN_FILENO);
    for (size_t bytes = 0;
         !input->has_ended && (bytes < BATCH_BYTES || !json_array_size(events));) {
        bool waits_for_ever = seconds < 0 || input->partial.size;
        int found = poll(&ready, 1,
                         json_array_size(events) ? 0
                         : waits_for_ever        ? -1
                                                 : (int)(seconds * 1000));
        ssize_t size = found > 0 ? read(STDIN_FILENO, chunk, sizeof chunk) : found;

        if (!found)
            break;
        if (size < 0 && (errno == EINTR || errno == EAGAIN))
            continue;
        if (size < 0 && errno != EBADF) {
            error_set(error, ERROR_TRANSIENT, "system", "cannot read standard input: %m");
            return NULL;
        }
        input->has_ended = size <= 0;
        buffer_add(&input->partial, size > 0 ? chunk : "\n", size > 0 ? (size_t)size : 1);
        bytes += size > 0 ? (size_t)size : 0;
        if (!add_whole_lines(input, events, error))
            return NULL;
    }
    return json_incref(events);
}

json_t *event_input_take_counted(int64_t count, struct error *error)
{
    AUTO_JSON json_t *events = json_array();
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;

    while (count-- > 0) {
        ssize_t size = getline(&line, &capacity, stdin);

        if (size < 0) {
            error_set(error, ERROR_TRANSIENT, "bad_message",
                      "standard input has fewer events than the catalog's event_count");
            return NULL;
        }
        if (!add_event(events, line, (size_t)size, error))
            return NULL;
    }
    return json_incref(events);
}
