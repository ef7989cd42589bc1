/*
 * A run as the answer to a call. A client that reads slowly holds the worker back, and a client
 * that hangs up stops the run. The stream frees itself, and the call, when the run has ended.
 */
#pragma once

#include "api/handler.h"
#include "http/ndjson.h"

struct run_stream {
    struct ndjson answer; /* first, so that it leads back here */
    /* The caller starts one of these two with the observer. */
    struct task_observer observer;
    struct task *task;
    struct runner *runner;
    /* Only for a stateless run: its request, and the pipeline as the caller wrote it. */
    struct run_request request;
    const json_t *written; /* the call owns this, and all that the request borrows */
};

/* Starts the answer. NULL, with the call answered, after an `error` or if the client has gone. */
struct run_stream *run_stream_begin(struct call *call, const struct error *error);
