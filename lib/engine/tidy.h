/*
 * Rewrites what people type into the one form that is checked, compared and stored. Nothing here
 * fails: what cannot be read is left for validation to refuse. A tidy document does not change.
 */
#pragma once

#include "engine/connector.h"

/*
 * For a pipeline, a credential or a part of one: makes text of ids and labels, and entries of plain
 * stream names, and tidies each config. It reads no file, so it may run before the allow list.
 */
void tidy_document(json_t *document);
/* An empty `fields` in an entry for a stream means all of them, and so is removed. */
void tidy_fields(json_t *entries);
/* Takes blanks and quotes from around secrets, and then lets the connector tidy the rest. */
void tidy_config(const struct connector *connector, json_t *config);
/* Gives each stream that the pipeline names its name in `discovered`, the source's catalog. */
void tidy_stream_names(json_t *pipeline, const json_t *discovered);
/* Whether tidy_stream_names has anything to look at. */
bool tidy_names_streams(const json_t *pipeline);
