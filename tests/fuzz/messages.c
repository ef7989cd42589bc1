/*
 * What other programs and services send: AWS's answers, an export's files, another engine's state,
 * events on standard input, and rows for Postgres. Input: a line that says which, and the text.
 */
#include "tests/fuzz/fuzz.h"

#include "aws/key.h"
#include "cmd/connector_events.h"
#include "cmd/connector_states.h"
#include "cmd/lambda_event.h"
#include "connectors/postgres/field_scan.h"
#include "connectors/stripe/connect/account_entry.h"
#include "export/s3.h"
#include "export/s3_request.h"
#include "export/state.h"

#include <endian.h>
#include <fcntl.h>
#include <unistd.h>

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

static const char lines[] =
    "{\"record\":{\"stream\":\"a\",\"data\":{\"id\":\"1\"}}}\n"
    "{\"source_state\":{\"state_type\":\"global\",\"data\":{\"cursor\":1}}}\n"
    "{\"source_state\":{\"stream\":\"a.view\",\"data\":{\"page\":1}}}\n"
    "{\"record\":{\"stream\":\"b\",\"data\":{\"id\":\"1\"}}}\n"
    "{\"record\":{\"stream\":\"b\",\"data\":{\"id\":\"1\"}}}\n";

/* The state that another engine hands to `syncd connector`. */
static void try_states(char *input)
{
    AUTO_JSON json_t *given = json_loads(input, 0, NULL);
    AUTO_JSON json_t *catalog =
        json_pack("{s[{s{ss}} {s{ss}}]}", "streams", "stream", "name", "a", "stream", "name", "b");
    AUTO_BUFFER struct buffer out = {0};

    if (!given || !json_numbers_are_bounded(given, "digest"))
        return;

    struct connector_states *states = connector_states_new(catalog, given);

    connector_states_end_stream(states, "a", &out);
    connector_states_take_lines(states, lines, &out);
    connector_states_end_read(states, true, &out);

    AUTO_JSON json_t *unpacked = connector_states_unpacked(states);

    assert(json_int_or(json_object_get(unpacked, "global"), "cursor", 0) == 1);
    for (char *rest = out.data; *rest;)
        assert(slice_is_object(slice_of(next_line(&rest))));
    connector_states_free(states);
}

static char *s3_answers; /* one a line */

STAND_IN(s3_client_new);
STAND_IN(s3_client_free);
STAND_IN(s3_send);

struct s3_client *fake_s3_client_new(const char *bucket, struct stop_check stop,
                                     struct error *error)
{
    (void)bucket, (void)stop, (void)error;
    return xmalloc(1);
}

void fake_s3_client_free(struct s3_client *client)
{
    free(client);
}

bool fake_s3_send(struct s3_client *client, const struct s3_request *request, struct error *error)
{
    const char *answer = next_line(&s3_answers);

    (void)client, (void)error;
    assert(!request->query || !strpbrk(request->query, " #\r\n"));
    if (request->is_found)
        *request->is_found = *answer;
    if (request->answer) {
        buffer_free(request->answer);
        buffer_add_text(request->answer, answer);
    }
    return true;
}

/* What is listed may be removed, so no name may lead out of its folder. */
static bool check_name(void *context, const char *name, struct error *error)
{
    (void)context, (void)error;
    assert(*name && !strchr(name, '/') && strcmp(name, "z") < 0);
    return true;
}

/* A bucket's address, a stream's state file, and the pages of a listing. */
static void try_export(char *input)
{
    static const struct feed feed = {.destination_id = "d", .account_id = "acct_1"};
    struct error error;
    struct target *target = s3_open(next_line(&input), (struct stop_check){0}, &error);
    AUTO_ARENA struct arena arena = {0};
    struct export_state state = {0};

    if (!target) {
        check_error(&error);
        return;
    }
    s3_answers = input;
    if (export_state_load(target, "state.json", &feed, &state, &arena, &error))
        assert(state.mark_name && state.seq <= state.highest &&
               (state.seq < 0 || state.first_part));
    else
        check_error(&error);
    if (!target->list(target, "customer", "z", check_name, NULL, &error))
        check_error(&error);
    target->close(target);
}

static void try_standard_input(char *text)
{
    int saved = dup(STDIN_FILENO), file = open(file_holding(text, strlen(text)), O_RDONLY);
    struct event_input input = {0};
    struct error error;

    if (dup2(file, STDIN_FILENO) < 0)
        abort();

    AUTO_JSON json_t *events = event_input_take(&input, 0, &error);
    json_t *event;
    size_t i;

    if (!events)
        check_error(&error);
    assert(!events || (input.has_ended && !input.partial.size));
    json_array_foreach (events, i, event)
        assert(is_minified_json(json_string_value(event), json_string_length(event)));
    buffer_free(&input.partial);
    dup2(saved, STDIN_FILENO);
    close(saved);
    close(file);
}

/* A value in Postgres's binary form starts with its size. A wrong one would shift the whole row. */
static void check_binary(struct slice binary, enum column_type type, const json_t *value)
{
    uint32_t size;
    uint64_t number;

    memcpy(&size, binary.data, sizeof size);
    size = be32toh(size);
    assert(binary.size == sizeof size + (size == UINT32_MAX ? 0 : size));
    if (type == COLUMN_INTEGER && json_is_integer(value)) {
        memcpy(&number, binary.data + sizeof size, sizeof number);
        assert((int64_t)be64toh(number) == json_integer_value(value));
    }
    if (type == COLUMN_TEXT && json_is_string(value))
        assert(text_equal(binary.data + sizeof size, json_string_value(value)));
}

/* A record, whose fields "a" to "f" have a column each, of each type. jansson must agree. */
static void try_fields(char *text)
{
    static const char *const names[] = {"a", "b", "c", "d", "e", "f"};
    struct slice object = slice_of(text);

    if (!slice_is_object(object))
        return;

    AUTO_JSON json_t *tree = json_loads(text, 0, NULL);
    struct field_columns columns = {xcalloc(COUNT_OF(names), sizeof *columns.list),
                                    COUNT_OF(names)};

    for (size_t i = 0; i < columns.count; i++)
        columns.list[i].field = (struct column){names[i], (enum column_type)i};

    AUTO_FIELD_SCAN struct field_scan scan = field_scan_new(columns);

    field_scan_read(&scan, &(struct record){.data = object.data, .size = object.size});
    for (size_t i = 0; i < columns.count; i++) {
        AUTO_BUFFER struct buffer out = {0};

        if (field_scan_add(&scan, i, &out))
            check_binary((struct slice){out.data, out.size}, (enum column_type)i,
                         json_object_get(tree, names[i]));
        else
            assert(!out.size);
    }
}

/* A row of the index of connected accounts, which is part of a checkpoint. */
static void try_index_row(char *text)
{
    AUTO_JSON json_t *row = json_loads(text, 0, NULL);
    AUTO_BUFFER struct buffer written = {0};
    struct account_tally tally = {0}, again = {0};
    struct account_entry entry = {0};

    if (account_entry_read(&entry, row))
        tally = account_tally_of(&entry, &(struct account_terms){0});
    else if (!account_tally_read(&tally, row))
        tally = account_tally_empty();
    free(entry.id);
    account_tally_write(&tally, &written);

    AUTO_JSON json_t *stored = json_loads(written.data, 0, NULL);

    if (account_tally_read(&again, stored))
        assert(!account_tallies_differ(&tally, &again));
}

void fuzz(char *input, size_t size)
{
    static const struct part parts[] = {{"event", try_event},          {"key", try_key},
                                        {"states", try_states},        {"export", try_export},
                                        {"stdin", try_standard_input}, {"fields", try_fields},
                                        {"index", try_index_row},      {0}};

    (void)size;
    try_part(parts, input);
}
