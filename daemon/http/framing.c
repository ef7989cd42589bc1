#include "http/framing.h"

#include "common/alloc.h"
#include "common/text.h"
#include "http/refusal.h"

#include <event2/http.h>
#include <string.h>
#include <sys/param.h>

void framing_taken(struct framing *framing, size_t size)
{
    framing->next_line -= MIN(framing->next_line, size);
}

/* NULL if the line is another header. */
static const char *value_of(char *line, const char *name)
{
    return strncasecmp(line, name, strlen(name)) == 0 ? text_trim(line + strlen(name)) : NULL;
}

/* Returns a status, as framing_follow does. */
static int take_header(struct framing *framing, char *line, framing_authorization *found,
                       void *context)
{
    const char *value;

    if (!*line) {
        framing->part =
            framing->part == FRAMING_HEADERS && framing->chunked ? FRAMING_CHUNKS : FRAMING_OVER;
        return 0;
    }
    if ((value = value_of(line, "Authorization:"))) {
        found(context, value);
    } else if ((value = value_of(line, "Transfer-Encoding:"))) {
        /* libevent would ignore such a header, and read the body as the next request. */
        if (strcasecmp(value, "chunked") != 0)
            return HTTP_BADREQUEST;
        framing->chunked = true;
    }
    return ++framing->lines <= MOST_HEADER_LINES ? 0 : HTTP_HEADERS_TOO_LARGE;
}

/* Between the data of two chunks come a line's end and a line with the size. */
static bool take_chunk_line(struct framing *framing, const char *line)
{
    if (framing->after_data) {
        framing->after_data = false;
        return !*line;
    }
    char *end;
    long long size = strtoll(line, &end, 16);

    if (end == line || (*end && *end != ' ') || size < 0)
        return false;
    /* libevent refuses a chunk that is larger. */
    framing->next_line += (size_t)MIN(size, LARGEST_RUN_BODY);
    framing->after_data = true;
    if (!size)
        framing->part = FRAMING_TRAILERS;
    return true;
}

int framing_follow(struct framing *framing, struct evbuffer *input, framing_authorization *found,
                   void *context)
{
    while (framing->part != FRAMING_OVER && framing->next_line < evbuffer_get_length(input)) {
        bool in_chunks = framing->part == FRAMING_CHUNKS;
        struct evbuffer_ptr start;
        size_t ending;

        evbuffer_ptr_set(input, &start, framing->next_line, EVBUFFER_PTR_SET);

        ev_ssize_t end = evbuffer_search_eol(input, &start, &ending, EVBUFFER_EOL_CRLF).pos;
        size_t size = (end < 0 ? evbuffer_get_length(input) : (size_t)end) - framing->next_line;

        if (size > LARGEST_HEADERS)
            return in_chunks ? HTTP_BADREQUEST : HTTP_HEADERS_TOO_LARGE;
        if (end < 0)
            break;

        AUTO_FREE char *line = xcalloc(size + 1, 1);

        evbuffer_copyout_from(input, &start, line, size);
        framing->next_line += size + ending;
        if (in_chunks && !take_chunk_line(framing, line))
            return HTTP_BADREQUEST;

        int refusal = in_chunks ? 0 : take_header(framing, line, found, context);

        if (refusal)
            return refusal;
    }
    return 0;
}
