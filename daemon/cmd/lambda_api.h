/* A client of AWS Lambda's Runtime API, version 2018-06-01. After a failure the process must exit.
 */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

struct lambda_api;

struct lambda_call {
    char id[128];
    double deadline;       /* when Lambda ends the process, on the monotonic clock */
    struct buffer payload; /* the caller frees it */
};

/* Fails outside Lambda. No I/O. */
struct lambda_api *lambda_api_new(struct error *error) MUST_CHECK;
void lambda_api_free(struct lambda_api *api);

/* Waits for the next call, for any length of time. Lambda freezes the process meanwhile. */
bool lambda_api_next(struct lambda_api *api, struct lambda_call *call, struct error *error)
    MUST_CHECK;
bool lambda_api_respond(struct lambda_api *api, const struct lambda_call *call,
                        const json_t *response, struct error *error) MUST_CHECK;
/* Reports that the call has failed or, if `call` is NULL, that the runtime cannot start. */
bool lambda_api_fail(struct lambda_api *api, const struct lambda_call *call,
                     const struct error *failure, struct error *error) MUST_CHECK;
