#include "pipeline/verdict.h"

#include "common/cli/document.h"
#include "engine/saved_pipeline.h"
#include "engine/secrets.h"
#include "pipeline/document.h"
#include "pipeline/relist_rules.h"

void verdict_on_pipeline(json_t *filled, const struct pipeline_basis *basis,
                         struct mistakes *mistakes)
{
    static const char *const needed[] = {"source.type", "destination.type", "streams",
                                         "default_streams"};

    pipeline_find_mistakes(filled, basis, mistakes);
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (mistakes_touch(mistakes, needed[i]))
            return;
    relist_check_schedules(filled, mistakes);
}

/* With no store, a redacted secret stands for nothing. */
static json_t *take_written(const json_t *written, struct arena *arena, struct mistakes *mistakes)
{
    json_t *document = document_of_body(written, arena);
    struct error error;

    if (!secrets_restore(document, NULL, &error))
        mistakes_add(mistakes, &error);
    return document;
}

static void verdict_on_written_credential(const json_t *written, struct mistakes *mistakes)
{
    AUTO_ARENA struct arena arena = {0};
    json_t *credential = take_written(written, &arena, mistakes);

    document_note_unread(credential, mistakes);
    credential_find_mistakes(credential, mistakes);
}

/* False if the side must do without the credential's keys. */
static bool fill(json_t *pipeline, enum side side, const json_t *written, struct arena *arena,
                 struct mistakes *mistakes)
{
    AUTO_MISTAKES struct mistakes its_own = {0};
    struct error error;

    if (written)
        verdict_on_written_credential(written, &its_own);
    if (written && !mistakes_count(&its_own)) {
        if (pipeline_fill_credential(pipeline, side, document_of_body(written, arena), &error))
            return true;
        mistakes_add(mistakes, &error);
    }
    json_object_del(pipeline_config(pipeline, side), "credential_id");
    return false;
}

static void verdict_on_written_pipeline(const json_t *written, const json_t *const credentials[],
                                        struct mistakes *mistakes)
{
    AUTO_ARENA struct arena arena = {0};
    json_t *pipeline = take_written(written, &arena, mistakes);
    AUTO_JSON json_t *sync_state = NULL;
    struct pipeline_basis basis = {0};
    struct error error;

    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++)
        basis.lacks_credential[side] = document_credential_id(pipeline, side) &&
                                       !fill(pipeline, side, credentials[side], &arena, mistakes);
    document_note_unread(pipeline, mistakes);
    verdict_on_pipeline(pipeline, &basis, mistakes);
    if (!document_is_api_answer(written) && !pipeline_saved_state(written, &sync_state, &error))
        mistakes_add(mistakes, &error);
}

static size_t report_declaration(const struct manifest *manifest,
                                 const struct declaration *declaration)
{
    AUTO_MISTAKES struct mistakes mistakes = {0};
    const json_t *credentials[] = {NULL, NULL};

    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++) {
        const struct declaration *credential = manifest_find(
            manifest, DECLARED_CREDENTIAL, document_credential_id(declaration->value, side));

        credentials[side] = credential ? credential->value : NULL;
    }
    if (declaration->kind == DECLARED_CREDENTIAL)
        verdict_on_written_credential(declaration->value, &mistakes);
    else
        verdict_on_written_pipeline(declaration->value, credentials, &mistakes);
    for (size_t i = 0; i < mistakes_count(&mistakes); i++) {
        struct error error = mistakes_get(&mistakes, i);

        manifest_blame(declaration, &error);
        error_report(&error);
    }
    return mistakes_count(&mistakes);
}

size_t verdict_report_manifest(const struct manifest *manifest)
{
    size_t count = 0;

    for (size_t i = 0; i < manifest->count; i++)
        count += report_declaration(manifest, &manifest->items[i]);
    return count;
}
