/*
 * The connected accounts that a pipeline follows. Only a few are open at a time; the others are a
 * line in the roster and a packed state, so memory hardly grows with their number.
 */
#pragma once

#include "connectors/stripe/watermark.h"

struct roster;

/*
 * `own` is the key's account. The checkpoint outlives the roster, which keeps it up to date.
 * `looks`: list all accounts now.
 */
struct roster *roster_new(struct account *own, json_t *checkpoint, bool looks);
void roster_free(struct roster *roster);

/* Opens accounts that are due, closes those that are done, and sends one request if it can. */
bool roster_pump(struct roster *roster);
bool roster_is_active(const struct roster *roster);
/* Whether an open account is in its first load. */
bool roster_is_loading(const struct roster *roster);
/* Feeds the states of the accounts that have moved on. */
void roster_save(struct roster *roster);
/* Adds the roster's own part to the global state. */
void roster_add_state(const struct roster *roster, json_t *global);

/* Whether one more pushed event can be taken in, for whichever account it is. */
bool roster_has_room(const struct roster *roster);
/* The account, opened if need be; NULL if the pipeline does not follow it. */
struct account *roster_open(struct roster *roster, const char *id);

struct roster_summary {
    size_t count, loaded, revoked, job_done;
    size_t left; /* of the revoked ones, those that the platform no longer has */
    bool all_loaded;
    bool owes_work; /* other than polls that have merely fallen due */
    double due_in;
    int64_t synced_through, listed_at;
};

struct roster_summary roster_summarize(const struct roster *roster);
/* Adds the connected accounts' owed work and warning to the platform's. */
void roster_add_owed(const struct roster *roster, struct watermark *watermark);

/* By stream, how many accounts that are not revoked have done the job without it. */
json_t *roster_job_misses(const struct roster *roster);
