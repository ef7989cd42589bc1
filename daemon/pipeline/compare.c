#include "pipeline/compare.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/registry.h"
#include "engine/resolve.h"
#include "engine/secrets.h"
#include "pipeline/document.h"

#include <inttypes.h>

/* A connector that is a program may have been removed since the pipeline was stored. */
static const struct source *source_of(const json_t *pipeline)
{
    struct error unknown;
    const struct source *source = resolve_source(pipeline, &unknown);

    return source ? source : builtin_registry.program_source;
}

static const struct destination *destination_of(const json_t *pipeline)
{
    static const struct destination none;
    struct error unknown;
    const struct destination *destination = resolve_destination(pipeline, &unknown);

    return destination ? destination : &none;
}

const char *pipeline_account_key(const json_t *filled)
{
    return source_of(filled)->account_key;
}

const char *pipeline_account(const json_t *filled)
{
    const char *key = pipeline_account_key(filled);

    return key ? json_text(pipeline_config(filled, SIDE_SOURCE), key) : NULL;
}

int64_t pipeline_poll_interval_ms(const json_t *filled)
{
    const char *key = source_of(filled)->poll_interval_key;

    return key ? (int64_t)(1000 * json_number_or(pipeline_config(filled, SIDE_SOURCE), key, 0)) : 0;
}

bool pipeline_can_replay_changes(const json_t *filled)
{
    const struct source *source = source_of(filled);

    return !source->can_replay_changes ||
           source->can_replay_changes(pipeline_config(filled, SIDE_SOURCE));
}

/* The values of the source's settings that choose which rows are loaded. */
static json_t *row_selection(const json_t *filled, struct arena *arena)
{
    json_t *selection = arena_own(arena, json_object());

    for (const char *const *key = source_of(filled)->selection_keys; key && *key; key++)
        json_object_set(selection, *key,
                        json_object_get(pipeline_config(filled, SIDE_SOURCE), *key));
    return selection;
}

const char *pipeline_source_key(const json_t *filled, struct arena *arena)
{
    /* A key must read the default streams that have loaded, and those differ between pipelines. */
    const char *id = document_takes_default_streams(filled) ? document_id(filled) : NULL;
    AUTO_JSON json_t *asked = json_pack(
        "[s? s? b O O]", id, pipeline_account(filled), pipeline_can_replay_changes(filled),
        row_selection(filled, arena), document_stream_selection(filled, arena));
    AUTO_FREE char *text = json_compact(asked);

    return arena_text(arena, text);
}

/* The digests are stored, so they are made of the config with its secrets redacted. */
static uint64_t database_digest(const json_t *filled)
{
    AUTO_JSON json_t *alone =
        json_pack("{sO*}", side_name(SIDE_DESTINATION), document_side(filled, SIDE_DESTINATION));
    AUTO_JSON json_t *shown = secrets_redact(alone);
    uint64_t digest = text_hash(0, document_type(document_side(filled, SIDE_DESTINATION)));

    for (const char *const *key = destination_of(filled)->database_keys; key && *key; key++) {
        const json_t *value = json_at(pipeline_config(shown, SIDE_DESTINATION), *key);
        AUTO_FREE char *text =
            json_is_integer(value) ? json_compact(value) : xstrdup(json_string_value(value));

        digest = text ? text_hash(digest, text) : digest;
    }
    return digest;
}

/* Another password or batch size leaves the address as it is. */
static const char *destination_address(const json_t *filled, struct arena *arena)
{
    const char *key = destination_of(filled)->namespace_key;
    const char *name = key ? json_text(pipeline_config(filled, SIDE_DESTINATION), key) : NULL;

    return arena_printf(arena, "%016" PRIx64 "%016" PRIx64, database_digest(filled),
                        name ? text_hash(0, name) : 0);
}

bool pipelines_differ_in_destination(const json_t *one, const json_t *other)
{
    const char *side = side_name(SIDE_DESTINATION);

    if (!json_differ_at(one, other, side))
        return false;
    /* All of a program's keys are redacted, and any of them may say where it writes. */
    if (connector_is_placeholder(&destination_of(other)->connector))
        return true;

    AUTO_JSON json_t *shown = secrets_redact(one);
    AUTO_JSON json_t *other_shown = secrets_redact(other);

    return json_differ_at(shown, other_shown, side);
}

struct edit compare_edit(const json_t *before, const json_t *after, struct arena *arena)
{
    struct edit edit = {.destination_key =
                            arena_printf(arena, "%016" PRIx64, database_digest(after))};

    if (!before)
        return edit;

    edit.changes_streams = !json_equal(document_stream_selection(before, arena),
                                       document_stream_selection(after, arena));
    edit.changes_source = json_differ_at(before, after, side_name(SIDE_SOURCE));
    edit.changes_destination = pipelines_differ_in_destination(before, after);
    edit.adds_rows = edit.changes_streams ||
                     !json_equal(row_selection(before, arena), row_selection(after, arena));
    if (!edit.changes_destination)
        return edit;

    const char *old_address = destination_address(before, arena);
    const char *new_address = destination_address(after, arena);

    if (!text_equal(old_address, new_address)) {
        edit.old_address = old_address;
        edit.new_address = new_address;
    }
    return edit;
}

/* NULL if the source cannot tell, as for a program or an OpenAPI file that is gone. */
static json_t *stream_digests(const json_t *filled)
{
    const struct source *source = source_of(filled);
    struct error unknown;
    struct catalog *catalog = source->stream_digests ? resolve_catalog(filled, &unknown) : NULL;
    json_t *digests =
        catalog ? source->stream_digests(pipeline_config(filled, SIDE_SOURCE), catalog, &unknown)
                : NULL;

    catalog_free(catalog);
    return digests;
}

struct reload compare_reload(const json_t *before, const json_t *after, struct arena *arena)
{
    struct edit edit = compare_edit(before, after, arena);
    struct reload reload = {
        /* A destination that keeps no checkpoint of its own relies on the one that is dropped. */
        .is_total = edit.old_address ||
                    (edit.changes_destination && !destination_of(after)->read_checkpoint),
        .streams = arena_own(arena, json_array()),
    };

    if (reload.is_total || (!edit.changes_streams && !edit.changes_source))
        return reload;

    AUTO_JSON json_t *old = stream_digests(before), *new = stream_digests(after);
    const char *name;
    json_t *digest;

    json_object_foreach (new, name, digest)
        if (json_object_get(old, name) && !json_equal(json_object_get(old, name), digest))
            json_array_append_new(reload.streams, json_string(name));
    return reload;
}
