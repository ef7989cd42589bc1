/*
 * One connection to the store, and the thread that runs submissions on it. Their `done` functions
 * are called on the loop.
 */
#pragma once

#include "store/submission.h"

struct store_session;

struct session_settings {
    struct event_base *loop;
    const struct driver *driver;
    const char *location; /* borrowed, for messages */
    void *connection;     /* the session takes these two over */
    struct keyring *keyring;

    /* Optional, on the session's thread: replaces submissions_run. */
    void (*run)(void *context, struct submissions *group);
    /* Optional, on the loop: after each `done`. */
    void (*reported)(void *context, const struct submission *submission);
    /* Optional, on the loop: another daemon has called the owners that are the object's keys. */
    void (*called)(void *context, const json_t *owners);
    void *context;
};

struct store_session *store_session_new(const struct session_settings *settings);
/* Finishes what was submitted, but calls no more `done` functions. */
void store_session_free(struct store_session *session);

/* A submission with a transaction on this session's connection. */
struct submission *store_session_submission(const struct store_session *session,
                                            struct submission submission);
/* Takes the submission over. The thread starts with the first one, which fails if it cannot. */
void store_session_submit(struct store_session *session, struct submission *submission);
/* Frees the waiting submission that has this work and context. False if it has started. */
bool store_session_recall(struct store_session *session, store_work *work, const void *context);
bool store_session_is_listening(const struct store_session *session);
