/*
 * YAML as another spelling of JSON. A scalar without quotes is null, true, false or a number only
 * if it is written as one in JSON (or is ~, nothing, True or TRUE). So no, on, 0755, 1:30 and
 * 2026-01-31 stay text, and validation refuses them where text does not belong.
 */
#pragma once

#include "common/cli/outline.h"

/* Reads every document. Takes anchors and merge keys; refuses duplicate keys and custom tags. */
bool yaml_text_read(struct outline *outline, const char *text) MUST_CHECK;
/* One document that reads back as `value`. The caller frees it. */
char *yaml_text_write(const json_t *value);
