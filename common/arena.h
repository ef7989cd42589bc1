/* Memory that is freed all at once, for values that live as long as one transaction or one run. */
#pragma once

#include "common/error.h"

/* A zeroed struct is an empty arena. */
struct arena {
    struct arena_block *blocks;
    json_t *values;
};

/* Frees everything, and leaves the arena empty. */
void arena_release(struct arena *arena);

/* Releases the arena when it leaves scope. */
#define AUTO_ARENA __attribute__((cleanup(arena_release)))

/* The memory is zeroed. */
void *arena_allocate(struct arena *arena, size_t count, size_t size);
void *arena_copy(struct arena *arena, const void *data, size_t size);
const char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);

/* These return NULL for NULL. The first two copy; arena_own takes over the caller's reference. */
const char *arena_text(struct arena *arena, const char *text);
const struct error *arena_error(struct arena *arena, const struct error *error);
json_t *arena_own(struct arena *arena, json_t *value);
