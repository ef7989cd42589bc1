#include "common/arena.h"

#include "common/buffer.h"

#include <string.h>

struct arena_block {
    struct arena_block *next;
    max_align_t data[];
};

void arena_release(struct arena *arena)
{
    for (struct arena_block *block; (block = arena->blocks); free(block))
        arena->blocks = block->next;
    json_decref(arena->values);
    arena->values = NULL;
}

void *arena_allocate(struct arena *arena, size_t count, size_t size)
{
    struct arena_block *block = xcalloc(1, sizeof *block + count * size);

    block->next = arena->blocks;
    arena->blocks = block;
    return block->data;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
    return memcpy(arena_allocate(arena, 1, size), data, size);
}

const char *arena_printf(struct arena *arena, const char *format, ...)
{
    FORMAT_ARGUMENTS(text, format);
    return arena_text(arena, buffer_text(&text));
}

const char *arena_text(struct arena *arena, const char *text)
{
    return text ? arena_copy(arena, text, strlen(text) + 1) : NULL;
}

const struct error *arena_error(struct arena *arena, const struct error *error)
{
    return error ? arena_copy(arena, error, sizeof *error) : NULL;
}

json_t *arena_own(struct arena *arena, json_t *value)
{
    if (!arena->values)
        arena->values = json_array();
    json_array_append_new(arena->values, value);
    return value;
}
