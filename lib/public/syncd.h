/*
 * libsyncd runs a pipeline inside your program, as `syncd sync --config` does. See libsyncd(3).
 *
 * Threads: any number of handles may run at once. A handle takes one call at a time, and answers
 * another, from a callback too, with SYNCD_BUSY. Only syncd_stop may be called at any time.
 * Callbacks come on the library's own threads, and all have ended when the run returns.
 *
 * Text is UTF-8. The library copies what it is given. What it gives a callback lasts until that
 * callback returns.
 *
 * Later releases may add members at the end of any struct. So lists are of pointers, and a struct
 * that you fill in has a `version`, which says what members it has. Leave that 0.
 */
#ifndef SYNCD_H
#define SYNCD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum syncd_status {
    SYNCD_OK = 0,
    SYNCD_FAILED = 1,     /* a person must act, as for a revoked key */
    SYNCD_INVALID = 2,    /* a bad pipeline or argument */
    SYNCD_TRANSIENT = 3,  /* trying again can help */
    SYNCD_STOPPED = 4,    /* by syncd_stop; the next run goes on from there */
    SYNCD_UNFINISHED = 5, /* the time ran out; likewise */
    SYNCD_BUSY = 6        /* the handle is in another call, and nothing was done */
};

const char *syncd_version(void);

/* Running a pipeline */

struct syncd;

struct syncd *syncd_new(void);
/* Takes NULL. No other call on the handle may be under way, or follow. */
void syncd_free(struct syncd *handle);

/* Each reads and validates one pipeline, in JSON or YAML, in place of the handle's last. */
enum syncd_status syncd_load_file(struct syncd *handle, const char *path);
enum syncd_status syncd_load_text(struct syncd *handle, const char *text);

/* Brings the copy up to date, within so many seconds unless that is 0. */
enum syncd_status syncd_run(struct syncd *handle, double seconds);
/* The same, and then keeps it up to date. Transient errors are logged and retried. */
enum syncd_status syncd_follow(struct syncd *handle, double seconds);
/*
 * Makes one run return SYNCD_STOPPED: the present one, or else the next. Returns at once, and is
 * safe in any thread, in a callback and in a signal handler.
 */
void syncd_stop(struct syncd *handle);

/* Why the handle's last call failed, until its next call. Each is "" if there is nothing to say. */
const char *syncd_error_message(const struct syncd *handle);
const char *syncd_error_hint(const struct syncd *handle);
const char *syncd_error_code(const struct syncd *handle);

/* Watching a run. These callbacks come one at a time, and NULL removes one. */

struct syncd_stream_progress {
    const char *name;
    const char *status;  /* "not_started", "started", "completed", "skipped" or "errored" */
    int64_t records;     /* committed by this run */
    const char *message; /* why it is skipped or errored; or "" */
};

struct syncd_progress {
    int64_t records;
    int is_loaded;          /* all first loads are over */
    int64_t synced_through; /* the copy has every change up to this Unix time; 0 if unknown */
    const struct syncd_stream_progress *const *streams;
    size_t stream_count;
    const char *json; /* all of it, as in the `progress` message of `syncd sync` */
};

enum syncd_level { SYNCD_DEBUG, SYNCD_INFO, SYNCD_WARN, SYNCD_ERROR };

typedef void syncd_progress_callback(void *context, const struct syncd_progress *progress);
typedef void syncd_log_callback(void *context, enum syncd_level level, const char *message);

enum syncd_status syncd_on_progress(struct syncd *handle, syncd_progress_callback *callback,
                                    void *context);
enum syncd_status syncd_on_log(struct syncd *handle, syncd_log_callback *callback, void *context);

/* Connectors of your own. Add them before loading a pipeline that names them. */

/* One call of a connector's function. Use it only on that thread, until the function returns. */
struct syncd_call;

/* A key of the connector's config: a string as it is, all else as JSON. NULL if it is absent. */
const char *syncd_setting(struct syncd_call *call, const char *key);
/* Whether a function that is waiting should give up, and return SYNCD_STOPPED. */
int syncd_is_stopping(struct syncd_call *call);
/* Fails the call, with a reason. Returns `status`, for the function to return in turn. */
enum syncd_status syncd_fail(struct syncd_call *call, enum syncd_status status,
                             const char *message);

struct syncd_source {
    int version;
    const char *type;          /* as a pipeline names it */
    const char *config_schema; /* a JSON Schema; NULL takes any object */
    const char *streams;       /* a JSON array of {"name", "json_schema", "primary_key"} */
    /* Sends what has changed in a stream since `checkpoint`, which is NULL at first. */
    enum syncd_status (*read)(void *context, struct syncd_call *call, const char *stream,
                              const char *checkpoint);
};

enum syncd_status syncd_add_source(struct syncd *handle, const struct syncd_source *source,
                                   void *context);
/* For `read`, which returns any status but SYNCD_OK that these give it. Both take a JSON object. */
enum syncd_status syncd_put(struct syncd_call *call, const char *record);
enum syncd_status syncd_delete(struct syncd_call *call, const char *key);
/* In `read`: stores any text, once all that was sent before it is committed. Also see `load`. */
enum syncd_status syncd_checkpoint(struct syncd_call *call, const char *checkpoint);

/* Changes can come twice or out of order, so keep their stamps, and apply these rules in turn. */
enum syncd_change_kind {
    /* Store the row, unless it or its parent's PRUNE is newer, or its DELETE is no older. */
    SYNCD_PUT,
    /* Remove the row, unless it is newer. */
    SYNCD_DELETE,
    /* Remove the older rows of the stream that have this parent. */
    SYNCD_PRUNE
};

struct syncd_change {
    enum syncd_change_kind kind;
    const char *stream, *account_id, *id; /* the row's key; a PRUNE has no `id` */
    const char *parent_id;                /* or NULL */
    int64_t stamp;                        /* Unix time */
    const char *data;                     /* of a PUT: a JSON object */
};

/* The first `limit` rows, by id, that are after `after_id` and have a stamp below `before`. */
struct syncd_query {
    const char *stream, *account_id, *after_id;
    int64_t before;
    size_t limit;
};

struct syncd_destination {
    int version;
    const char *type, *config_schema; /* as in a source */
    /* Begins a run. Gives syncd_checkpoint what the last `write` has stored, if there was one. */
    enum syncd_status (*load)(void *context, struct syncd_call *call);
    /* Stores the changes, of which there may be none, and with or after them the checkpoint. */
    enum syncd_status (*write)(void *context, struct syncd_call *call,
                               const struct syncd_change *const *changes, size_t count,
                               const char *checkpoint);
    /* Gives syncd_found each row. That is how a deletion with no event is found. */
    enum syncd_status (*list)(void *context, struct syncd_call *call,
                              const struct syncd_query *query);
};

enum syncd_status syncd_add_destination(struct syncd *handle,
                                        const struct syncd_destination *destination, void *context);
enum syncd_status syncd_found(struct syncd_call *call, const char *id, const char *parent_id);

#ifdef __cplusplus
}
#endif

#endif
