/* What a call of the Lambda function asks for, read from its payload. No I/O. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Owns its members. */
struct lambda_event {
    bool is_http; /* from a function URL, API Gateway or a load balancer; the rest is only then */
    bool is_post;
    char *signature; /* or NULL */
    struct buffer body;
};

#define AUTO_LAMBDA_EVENT __attribute__((cleanup(lambda_event_release)))

/* `signature_header` may be NULL. The event must be released even after a failure. */
bool lambda_event_parse(const char *payload, size_t size, const char *signature_header,
                        struct lambda_event *event, struct error *error) MUST_CHECK;
void lambda_event_release(struct lambda_event *event);
