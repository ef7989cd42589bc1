/*
 * Finds a platform's connected accounts by listing them periodically, for `connected_accounts:
 * "all"`. A refused search is owed work.
 */
#pragma once

#include "connectors/stripe/connect/account_state.h"

struct account_discovery {
    struct account_states *states; /* receives the accounts that are found */
    struct account *platform;
    bool enabled, searching;
    bool to_the_end;                /* this search continues past a page with no new account */
    int64_t found_ms, found_all_ms; /* when the last search ended, and the last complete one */
    int64_t began, found_at;        /* Stripe's time when this search began, and the last one */
    char *cursor;
    const char *relist_id; /* of the requested re-list, which starts with a search; or NULL */
    struct retry retry;
    struct request request;
};

/* With `full_scan`, all accounts are listed now. */
void discovery_init(struct account_discovery *discovery, struct account_states *states,
                    bool full_scan);
/* Call this first, if accounts that were found are lost. The next search then lists them all. */
void discovery_forget(struct reader *reader);
void discovery_release(struct account_discovery *discovery);
void discovery_save(const struct account_discovery *discovery, json_t *global);

/* Starts a search if one is due, and sends one request if it can. */
bool discovery_pump(struct account_discovery *discovery);
/* Seconds until the next search is due; INFINITY if discovery is off. */
double discovery_due_in(const struct account_discovery *discovery);
