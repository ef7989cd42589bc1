/*
 * What the engine needs of its process, when that belongs to another program. syncd's main() sets
 * signals' actions, an allocator and SQLite's options for the whole process. A library may not.
 */
#pragma once

#include "common/error.h"

#include <pthread.h>

/* Sets the engine's own globals, once. Safe from any thread. */
void guest_settle_in(void);
/*
 * Starts a thread that blocks all signals but faults, as do the threads that it starts. So the
 * program's handlers run on its own threads, and a SIGPIPE or SIGXFSZ of ours goes with the thread.
 */
bool guest_start_thread(pthread_t *thread, void *(*start)(void *), void *argument,
                        struct error *error) MUST_CHECK;
/* Gives this thread the C locale's letters and messages, by which names and errors are told. */
void guest_use_locale(void);
/* Fails if the pipeline has a connector that is a program, and its exit could not be seen. */
bool guest_check_children(const json_t *pipeline, struct error *error) MUST_CHECK;
