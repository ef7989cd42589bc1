/* Signed requests to one S3 bucket, with retries. The key is that of aws/settings.h alone. */
#pragma once

#include "export/target.h"

struct s3_client;

/* The arguments are borrowed. No I/O. */
struct s3_client *s3_client_new(const char *bucket, struct stop_check stop, struct error *error)
    MUST_CHECK;
void s3_client_free(struct s3_client *client);

struct s3_request {
    const char *method;
    const char *key;           /* "" for the bucket */
    const char *query;         /* encoded, and sorted by name; or NULL */
    const struct buffer *body; /* of a PUT */
    struct buffer *answer;     /* optional: is replaced with the body of the answer */
    bool *is_found;            /* if set, a missing key is no failure */
};

bool s3_send(struct s3_client *client, const struct s3_request *request, struct error *error)
    MUST_CHECK;
