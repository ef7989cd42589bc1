/* The library's handle, and what its calls share. Private to this folder. */
#pragma once

#include "common/arena.h"
#include "common/buffer.h"
#include "engine/resolve.h"
#include "public/syncd.h"

#include <semaphore.h>
#include <stdatomic.h>

enum { CONNECTOR_LIMIT = 64 }; /* of each side */

struct syncd {
    atomic_bool is_busy;   /* a call is under way, and it alone may use what follows `wake` */
    atomic_bool must_stop; /* until a run has returned SYNCD_STOPPED */
    atomic_int stoppers;   /* calls of syncd_stop that are under way */
    sem_t wake;            /* for the caller of handle_perform; a signal handler may post it */

    struct error error;
    struct buffer long_message; /* unless empty, in place of the error's */
    json_t *pipeline;           /* valid; or NULL */
    json_t *state;              /* the last run's, for a destination that keeps no checkpoint */
    atomic_bool was_cut_short;  /* in this run, a function of the program's gave SYNCD_STOPPED */

    syncd_progress_callback *on_progress;
    syncd_log_callback *on_log;
    void *progress_context, *log_context;

    /* The built-in connectors, and then the program's own, which are in the arena. */
    const struct source *sources[CONNECTOR_LIMIT + 1];
    const struct destination *destinations[CONNECTOR_LIMIT + 1];
    struct registry registry;
    struct arena arena;
};

/* Begins a call, and clears the error. False if another call is under way. */
bool handle_enter(struct syncd *handle) MUST_CHECK;
/* Ends the call, and returns `status`. */
enum syncd_status handle_leave(struct syncd *handle, enum syncd_status status);
/* SYNCD_OK if the work `is_done`, or else the status of the handle's error. */
enum syncd_status handle_status(const struct syncd *handle, bool is_done);

struct driver;

/*
 * Does the work on a thread of its own (see guest.h), which knows the handle's connectors.
 * Meanwhile it passes a stop on to the driver, unless that is NULL. Fails if the work does.
 */
bool handle_perform(struct syncd *handle, bool (*work)(struct syncd *handle, void *argument),
                    void *argument, struct driver *driver) MUST_CHECK;
