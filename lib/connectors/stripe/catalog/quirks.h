/* Applies quirks.json to a table like catalog.json. docs/development/quirks.md has its keys. */
#pragma once

#include <jansson.h>

/*
 * Merges each stream's quirks into its entry, adds the streams that no description lists, and gives
 * each entry its "group". Adds "views" to the table: an entry for each `hidden` list, after that of
 * its parent, which names the stream that it "fills".
 */
void quirks_apply(json_t *table);
