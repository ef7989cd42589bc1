/* What AWS sends: a Lambda call's payload, or an access key. Input: a line that says which. */
#include "tests/fuzz/fuzz.h"

#include "aws/key.h"
#include "cmd/lambda_event.h"

static void try_event(char *payload)
{
    AUTO_LAMBDA_EVENT struct lambda_event event = {0};
    struct error error;

    if (!lambda_event_parse(payload, strlen(payload), "Stripe-Signature", &event, &error))
        check_error(&error);
    assert(event.body.size <= strlen(payload));
    assert(event.is_http || (!event.is_post && !event.signature && !event.body.size));
}

/* A key goes into headers, and an error's code into the log. */
static void try_key(char *answer)
{
    AUTO_AWS_KEY struct aws_key key = {0};
    AUTO_FREE char *code = aws_error_code(answer);

    assert(strlen(code) <= 40 && is_utf8(code));
    if (!aws_key_parse(answer, &key))
        return;

    struct aws_signer signer = aws_key_signer(&key, "eu-west-1", "rds-db");
    AUTO_FREE char *token = aws_presign(&signer, "db.example:5432", "Action=connect", 0, 900);

    assert(aws_fits_header(token) && !strchr(token, ' '));
    assert(!key.session_token || !strpbrk(key.session_token, "\r\n"));
}

void fuzz(char *input, size_t size)
{
    static const struct part parts[] = {{"event", try_event}, {"key", try_key}, {0}};

    (void)size;
    try_part(parts, input);
}
