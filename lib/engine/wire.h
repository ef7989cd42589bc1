/*
 * Parses and prints the connector protocol's lines; see docs/reference/connectors.md. Records stay
 * JSON text. A malformed line fails with the code "bad_message".
 */
#pragma once

#include "common/buffer.h"
#include "common/json_scan.h"
#include "engine/record_queue.h"

/* A record, and room for the message around it. */
enum { WIRE_LINE_LIMIT = RECORD_SIZE_LIMIT + (64 << 10) };

/* What syncd adds to the protocol. A connector gets only those that its spec lists. */
#define ADDITION_CHILD_SETS "child_sets"
#define ADDITION_STATE_GROUPS "state_groups"
#define ADDITION_STALE_ROWS "stale_rows"
#define ADDITION_DEFAULT_SELECTION "default_selection"
#define ADDITION_LARGE_CATALOG "large_catalog"

/* In the catalog of a read that is given events: how many lines of its input those are. */
#define EVENT_COUNT_KEY "event_count"

/* All additions, as an array. */
json_t *wire_additions(void);
/* Whether a spec, or a configured catalog, lists the addition. */
bool wire_has_addition(const json_t *holder, const char *addition);

/* A parsed line. Names from the protocol's older, flat form are mapped to the current ones. */
struct message {
    char type[32];
    struct slice payload; /* an object */
};

/* `line` has a NUL after it, and is minified in place. No error quotes the line. */
bool message_parse(char *line, size_t size, struct message *message, struct error *error)
    MUST_CHECK;
bool message_is(const struct message *message, const char *type);
/* Parses the payload into a tree, which the caller owns. Not for records. */
json_t *message_payload(const struct message *message, struct error *error);

/* The payload of a `source_state` message. The caller owns it. */
json_t *wire_state(const char *key, json_t *state, bool with_next);
/* The checkpoint key that such a payload is for, or NULL. Borrowed. */
const char *wire_state_key(const json_t *payload);

/* These append a line. The first consumes the payload. */
void wire_add_message(struct buffer *out, const char *type, json_t *payload);
void wire_add_state(struct buffer *out, const char *key, json_t *state, bool with_next);
void wire_add_record(struct buffer *out, const struct record *record, bool with_parent);
void wire_add_child_set(struct buffer *out, const struct child_set *set);
void wire_add_query(struct buffer *out, const struct stale_query *query);

/* Parses the payload of a `stale_query`, and borrows its strings. False if it is malformed. */
bool wire_read_query(const json_t *payload, const struct catalog *catalog,
                     struct stale_query *query);
/* The well-formed rows in the payload of a `stale_rows`, which may be NULL. */
json_t *wire_read_rows(const json_t *payload);
