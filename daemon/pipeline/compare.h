/*
 * What differs between two filled-in pipelines, and what an edit must therefore do. The connectors
 * say what their settings mean. No connection is made.
 */
#pragma once

#include "workflows/commands.h"

/*
 * `before` is NULL for a new pipeline. If the result has an `old_address`, the caller must add the
 * `old_document`.
 */
struct edit compare_edit(const json_t *before, const json_t *after, struct arena *arena);
/* What a loaded pipeline reads from its source a second time because of an edit. */
struct reload {
    bool is_total;   /* it has another destination, unless that proves to hold the same copy */
    json_t *streams; /* otherwise, an array of their names */
};

struct reload compare_reload(const json_t *before, const json_t *after, struct arena *arena);

/* Whether the checkpoint of one says nothing of the other's destination. */
bool pipelines_differ_in_destination(const json_t *one, const json_t *other);

/* A text that is equal for pipelines which ask the same of one account. */
const char *pipeline_source_key(const json_t *filled, struct arena *arena);

/* The key of the source's config that names its account, and that account. Each may be NULL. */
const char *pipeline_account_key(const json_t *filled);
const char *pipeline_account(const json_t *filled);
/* 0 unless the source's config gives one. */
int64_t pipeline_poll_interval_ms(const json_t *filled);
/* Whether the source can fetch again the changes that a restored destination has lost. */
bool pipeline_can_replay_changes(const json_t *filled);
