/*
 * Row metadata: tombstones, the stamps of child sets, the marks of `verify`, and the id lists of
 * walks. Each entry is a cell in a hidden sheet. Entries are read once, when first needed, and stay
 * valid because a commit by anyone else fences this run off.
 */
#pragma once

#include "connectors/sheets/spreadsheet.h"

enum metadata_kind {
    METADATA_TOMBSTONE = 't',
    METADATA_SET = 's',
    METADATA_MARK = 'm',
    METADATA_ID_LIST = 'l',
};

struct metadata_key {
    enum metadata_kind kind;
    const char *stream, *account_id, *id;
};

struct metadata {
    json_t *cells;  /* by row: [kind, stream, account, id, stamp, verdict], or null */
    json_t *rows;   /* row numbers, by key */
    json_t *edited; /* by row: true if the row has unsaved changes */
    size_t vacant;  /* no row before this one is free */
    unsigned failed_commits;
};

struct metadata_entry {
    struct metadata_key key;
    int64_t stamp;       /* or an id list's walk */
    const char *verdict; /* of a mark; an id list's `ids`; otherwise "" */
};

void metadata_release(struct metadata *metadata);
bool metadata_load(struct metadata *metadata, struct spreadsheet *spreadsheet, struct error *error)
    MUST_CHECK;
/* Plans the edits that store what has changed. */
void metadata_save(struct metadata *metadata, struct spreadsheet *spreadsheet);

bool metadata_find(const struct metadata *metadata, struct metadata_key key,
                   struct metadata_entry *entry);
/* INT64_MIN if there is no such entry. */
int64_t metadata_stamp(const struct metadata *metadata, struct metadata_key key);
/* Iterates over all entries, from a `*cursor` of 0. The caller may remove the current entry. */
bool metadata_next(const struct metadata *metadata, size_t *cursor, struct metadata_entry *entry);
void metadata_put(struct metadata *metadata, struct metadata_entry entry);
void metadata_remove(struct metadata *metadata, struct metadata_key key);
/* Removes the id lists of the verify too. */
void metadata_clear_marks(struct metadata *metadata);
