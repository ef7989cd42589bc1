#include "tests/fuzz/fuzz.h"

#include "connectors/registry_cli.h"

#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Of the exact size, so that ASan sees a read past the NUL. */
    AUTO_FREE char *input = xcalloc(size + 1, 1);

    json_init();
    connector_cli_set_list(builtin_clis);
    fuzz(memcpy(input, data, size), size);
    return 0;
}

char *next_line(char **rest)
{
    char *line = *rest, *end = strchrnul(line, '\n');

    *rest = *end ? end + 1 : end;
    *end = '\0';
    return line;
}

struct slice slice_of(char *text)
{
    size_t size = strlen(text);
    bool valid = scan_minify(text, &size);

    return (struct slice){text, valid ? size : 0};
}

const char *file_holding(const char *text, size_t size)
{
    static char *path;
    static int file;

    if (!path) {
        file = memfd_create("input", 0);
        path = xasprintf("/proc/self/fd/%d", file);
    }
    if (ftruncate(file, 0) != 0 || pwrite(file, text, size, 0) != (ssize_t)size)
        abort();
    return path;
}

struct record_queue *unlimited_queue(void)
{
    return must_allocate(
        record_queue_new(&(struct record_queue_limits){INFINITY, INFINITY, INT64_MAX}));
}

bool is_utf8(const char *text)
{
    AUTO_JSON json_t *string = json_string(text);

    return string != NULL;
}

bool is_minified_json(const char *text, size_t size)
{
    AUTO_FREE char *copy = xstrndup(text, size);

    return size && slice_of(copy).size == size;
}

void check_error(const struct error *error)
{
    assert(error->code[0] && error->message[0]);
    assert(is_utf8(error->message) && is_utf8(error->hint) && is_utf8(error->field));
}

void check_record(const struct record *record)
{
    struct slice data = {record->data, record->size};

    assert(is_utf8(record->id) && is_utf8(record->account_id));
    assert(!record->parent_id || (record->stream->has_parent && is_utf8(record->parent_id)));
    assert(record->stamp > 0);
    if (record->deleted)
        return;
    assert(strlen(data.data) == data.size && is_minified_json(data.data, data.size));
    assert(slice_get(data, "id").size && slice_get(data, "_account_id").size);
    assert(slice_get(data, "_updated_at").size);
}

static void drop_message(void *context, const char *type, json_t *payload)
{
    (void)context, (void)type;
    assert(payload);
    json_decref(payload);
}

const struct sink silent_sink = {.send = drop_message};

void try_part(const struct part *parts, char *input)
{
    for (const char *name = next_line(&input); parts->name; parts++)
        if (text_equal(parts->name, name))
            parts->run(input);
}
