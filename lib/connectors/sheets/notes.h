/*
 * Tombstones, the stamps of child sets, and the marks of `verify`: a cell for each, in a hidden
 * sheet. They are read once, when first needed, since a commit by anyone else fences this run off.
 */
#pragma once

#include "connectors/sheets/book.h"

enum note_kind { NOTE_TOMBSTONE = 't', NOTE_SET = 's', NOTE_MARK = 'm' };

struct note_key {
    enum note_kind kind;
    const char *stream, *account_id, *id;
};

struct notes {
    json_t *cells;  /* by row: [kind, stream, account, id, stamp, verdict], or null */
    json_t *rows;   /* by key */
    json_t *edited; /* by row: true if it is yet to be saved */
    size_t vacant;  /* no row before this one is */
    unsigned setbacks;
};

struct note {
    struct note_key key;
    int64_t stamp;
    const char *verdict; /* of a mark; otherwise "" */
};

void notes_release(struct notes *notes);
bool notes_load(struct notes *notes, struct book *book, struct error *error) MUST_CHECK;
/* Plans the edits that store what has changed. */
void notes_save(struct notes *notes, struct book *book);

bool notes_find(const struct notes *notes, struct note_key key, struct note *note);
/* INT64_MIN if there is no such note. */
int64_t notes_stamp(const struct notes *notes, struct note_key key);
/* Walks them all, with `*cursor` 0 at first. The note that it gave may be removed. */
bool notes_next(const struct notes *notes, size_t *cursor, struct note *note);
void notes_put(struct notes *notes, struct note note);
void notes_remove(struct notes *notes, struct note_key key);
void notes_clear_marks(struct notes *notes);
