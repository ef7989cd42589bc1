/* Lists a platform's connected accounts now and then, for `connected_accounts: "all"`. */
#pragma once

#include "connectors/stripe/account.h"

struct finder {
    /* Set these three before finder_init. `found` returns whether the account is new. */
    struct account *platform;
    bool (*found)(void *owner, const char *id);
    void *owner;

    bool enabled, searching;
    bool to_the_end;                /* this search goes on past a page with nothing new */
    int64_t found_ms, found_all_ms; /* when the last search ended, and the last whole one */
    int64_t began, found_at;        /* Stripe's time when this search began, and the last one */
    char *cursor;
    struct retry retry;
    struct request request;
};

/* `global` is the global state. `looks`: list all accounts now. */
void finder_init(struct finder *finder, const json_t *global, bool looks);
void finder_release(struct finder *finder);
void finder_save(const struct finder *finder, json_t *global);

/* Starts a search if it is time, and sends one request if it can. */
bool finder_pump(struct finder *finder);
/* The seconds until the next search is due; INFINITY if there is none. */
double finder_due_in(const struct finder *finder);
