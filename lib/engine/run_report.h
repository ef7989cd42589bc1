/*
 * A run's messages (see run.h), parsed into a struct. This is the one place that parses them for a
 * caller. A long run is reported in parts: each has what is new since the last part, and the totals
 * so far. The report owns all its members.
 */
#pragma once

#include "engine/connector.h"
#include "engine/run_request.h"

enum { REPORT_LOG_LIMIT = 100, REPORT_WARNING_LIMIT = 20 };

struct relist_status {
    const char *id; /* NULL if the run has no relisting */
    bool is_done;
    json_t *streams;       /* once done, by name; read each with relist_finding_of */
    json_t *shown;         /* {"fraction", "streams"} */
    struct error *failure; /* once done: the first stream that it did not read, or NULL */
};

/* The latest progress message. Apart from `json`, all is zero until the source has reported. */
struct run_status {
    json_t *json;
    bool has_source;
    bool tells_load, is_loaded; /* `loaded` is present; and it is true */
    bool is_listening;          /* the run stays open only to hear of changes */
    bool tells_synced_through;
    int64_t synced_through; /* Unix seconds; 0 if unknown */
    double next_run_in;     /* seconds; negative if the source does not say */
    double interval;        /* seconds by which synced_through may trail when all is well */
    int64_t owed_count;
    const char *waiting_on;
    json_t *probe_cursor; /* if the source offers probes; see probe.h */
    bool probe_is_gate;
    json_t *streams;                 /* by name */
    struct error *warning, *failure; /* either may be NULL; the second is a "stream_failed" */
    struct relist_status relist;
};

struct log_line {
    enum log_level level;
    char *message;
};

struct run_totals {
    bool has_opened;                      /* the run has opened the destination */
    bool has_records;                     /* the run has committed or compared rows */
    bool state_moved;                     /* the checkpoint differs from the request's */
    int64_t commits;                      /* as the destination counts them; -1 until known */
    int64_t acknowledged;                 /* all pushed events up to this sequence are committed */
    int64_t records, requests, throttled; /* these three are set at the end */
};

struct run_report {
    struct run_totals totals;

    /* New since the last part. */
    json_t *state;
    struct run_status status;
    json_t *configs[2]; /* by side, from `control` messages */
    char *destination_id;
    char *export_summary;
    int64_t commits_found; /* when the run opened the destination; -1 in every other part */
    struct log_line logs[REPORT_LOG_LIMIT];
    size_t log_count;

    /* These are only in the last part. */
    bool has_ended;
    bool has_more;
    bool was_stopped;       /* from outside, and not by a limit of its own */
    bool ended_with_source; /* `status` is from the `eof`, and has the source's report */
    struct error *error;    /* or NULL */
    struct error *warnings; /* what the run could not do, though it may have succeeded */
    size_t warning_count;
};

struct run_report *run_report_new(void);
void run_report_free(struct run_report *report);

/* Adds a message. `request` is the run's, or NULL if no run was started. */
void run_report_add(struct run_report *report, const struct run_request *request, const char *type,
                    json_t *payload);
/* Returns the part so far, and puts a new report with the same totals in its place. */
struct run_report *run_report_split(struct run_report **report);
/* Whether the run has committed or compared rows, and advanced its checkpoint. */
bool run_report_has_progressed(const struct run_report *report);

/* The `waiting_on` of a progress message that was stored. NULL gives NULL. */
const char *run_status_waiting_on(const json_t *progress);
/* If that is a failure which the source is retrying, gives it with its code and hint. */
bool run_status_retrying(const json_t *progress, struct error *error);

/* An `eof` for a run that the engine did not end: a failure, or a stop if `error` is NULL. */
json_t *run_eof_of(const struct error *error);
/* The `eof` of a run that was not needed. */
json_t *run_eof_of_success(void);

struct relist_finding {
    bool is_complete;
    int64_t differences; /* that remain */
    int64_t checked, missing, different, extra;
};

struct relist_finding relist_finding_of(const json_t *stream);
/* The `streams` in a relist_status's `shown`, or NULL. */
json_t *relist_shown_streams(const json_t *shown);
