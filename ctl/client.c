#include "ctl/client.h"

#include "common/clock.h"
#include "common/text.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

enum { PAGE_LIMIT = 1000, ANSWER_SIZE_LIMIT = 256 << 20 };

static const char log_hint[] = "look at syncd's log";

struct transfer {
    struct client *client;
    const struct request *request;
    CURL *curl;
    struct curl_slist *headers;
    char *body;
    struct buffer unread; /* the body, or for a stream the start of its next line */
    json_t *eof;
    double heard_at;
    char detail[CURL_ERROR_SIZE];
    struct error *error; /* filled by a callback that ends the transfer */
};

static long info_number(const struct transfer *transfer, CURLINFO name)
{
    long number = 0;

    curl_easy_getinfo(transfer->curl, name, &number);
    return number;
}

static bool refuse_answer(const struct client *client, struct error *error)
{
    error_set(error, ERROR_BLOCKED, "bad_answer", "the server at %s does not speak syncd's API",
              client->address);
    return error_hint(error, client->token
                                 ? "check that --url names syncd's --listen address"
                                 : "check that --socket or SYNCD_SOCKET names syncd's socket");
}

static json_t *parse_object(const struct client *client, const char *text, size_t size,
                            struct error *error)
{
    json_t *value = json_loadb(text, size, JSON_ALLOW_NUL, NULL);

    if (json_is_object(value))
        return value;
    json_decref(value);
    refuse_answer(client, error);
    return NULL;
}

static bool deliver_lines(struct transfer *transfer)
{
    struct buffer *unread = &transfer->unread;
    char *line = unread->data, *stop = line + unread->size;

    for (char *end; (end = memchr(line, '\n', (size_t)(stop - line))); line = end + 1) {
        if (end == line)
            continue;

        AUTO_JSON json_t *message =
            parse_object(transfer->client, line, (size_t)(end - line), transfer->error);

        if (!message)
            return false;
        if (!transfer->eof && text_equal(json_text(message, "type"), "eof"))
            transfer->eof = json_incref(json_object_get(message, "eof"));
        transfer->request->on_message(transfer->request->context, message);
    }
    memmove(unread->data, line, (size_t)(stop - line));
    buffer_truncate(unread, (size_t)(stop - line));
    return true;
}

static size_t on_data(char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    bool streams =
        transfer->request->on_message && info_number(transfer, CURLINFO_RESPONSE_CODE) < 300;

    buffer_add(&transfer->unread, data, size * count);
    if (transfer->unread.size > ANSWER_SIZE_LIMIT) {
        refuse_answer(transfer->client, transfer->error);
        return 0;
    }
    if (streams && memchr(data, '\n', size * count) && !deliver_lines(transfer))
        return 0;
    transfer->heard_at = clock_monotonic();
    return size * count;
}

/* Probes /health during a slow request, to tell a busy daemon from a hung one. */
static int on_tick(void *context, curl_off_t to_receive, curl_off_t received, curl_off_t to_send,
                   curl_off_t sent)
{
    struct transfer *transfer = context;

    (void)to_receive, (void)received, (void)to_send, (void)sent;
    if (clock_monotonic() - transfer->heard_at < transfer->client->timeout)
        return 0;

    AUTO_JSON json_t *health = client_get(transfer->client, "/health", transfer->error);

    transfer->heard_at = clock_monotonic();
    /* A daemon that is shutting down has closed its socket, but may yet finish this answer. */
    return !health && text_equal(transfer->error->code, "no_answer");
}

static void explain_no_connection(const char *socket, int cause, struct error *error)
{
    if (cause == EACCES || cause == EPERM) {
        error_set(error, ERROR_BLOCKED, "socket_denied", "permission denied on the socket %s",
                  socket);
        error_hint(error, "run syncctl as syncd's user, or join the group that owns the socket");
        return;
    }
    error_set(error, ERROR_TRANSIENT, "no_daemon", "syncd is not running at %s: %s", socket,
              strerror(cause));
    error_hint(error, "start it with \"syncd serve\", or name its socket with --socket or "
                      "SYNCD_SOCKET");
}

/* Returns false if the failure is of a kind that a Unix socket has too. */
static bool explain_network_failure(const struct transfer *transfer, CURLcode result)
{
    static const struct {
        CURLcode result;
        enum error_kind kind;
        const char *hint;
    } causes[] = {
        {CURLE_COULDNT_RESOLVE_HOST, ERROR_TRANSIENT, "check the host's name in --url"},
        {CURLE_COULDNT_CONNECT, ERROR_TRANSIENT, "check --url, and that syncd runs with --listen"},
        {CURLE_SSL_CONNECT_ERROR, ERROR_BLOCKED, "check that syncd serves TLS at that port"},
        {CURLE_SSL_CACERT_BADFILE, ERROR_INVALID, "--ca-file must hold certificates, as PEM"},
        {CURLE_PEER_FAILED_VERIFICATION, ERROR_BLOCKED,
         "name the certificate's authority with --ca-file, and use a host name that the "
         "certificate lists"},
    };

    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (causes[i].result == result) {
            error_set(transfer->error, causes[i].kind, "no_daemon", "cannot reach syncd at %s: %s",
                      transfer->client->address, transfer->detail);
            error_hint(transfer->error, "%s", causes[i].hint);
            return true;
        }
    return false;
}

static void explain_failure(const struct transfer *transfer, CURLcode result)
{
    const struct client *client = transfer->client;
    struct error *error = transfer->error;
    const char *doubt = text_equal(transfer->request->method, "GET")
                            ? ""
                            : "; the request may have taken effect, so check before repeating it";

    if (client->token && explain_network_failure(transfer, result))
        return;
    switch (result) {
    case CURLE_WRITE_ERROR:
        break;
    case CURLE_COULDNT_CONNECT:
        explain_no_connection(client->address, (int)info_number(transfer, CURLINFO_OS_ERRNO),
                              error);
        break;
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_WEIRD_SERVER_REPLY:
        refuse_answer(client, error);
        break;
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_ABORTED_BY_CALLBACK:
        error_set(error, ERROR_TRANSIENT, "no_answer", "syncd at %s did not answer within %.3g s",
                  client->address, client->timeout);
        error_hint(error, "%s, and restart it or raise --request-timeout%s", log_hint, doubt);
        break;
    default:
        error_set(error, ERROR_TRANSIENT, "connection_lost",
                  "syncd at %s hung up before its answer was complete", client->address);
        error_hint(error, "%s, and start it again if it has stopped%s", log_hint, doubt);
    }
}

static void explain_refusal(const json_t *answer, long status, struct error *error)
{
    static const struct {
        long status;
        enum error_kind kind;
    } kinds[] = {{400, ERROR_INVALID},  {404, ERROR_NOT_FOUND}, {409, ERROR_CONFLICT},
                 {412, ERROR_CONFLICT}, {413, ERROR_INVALID},   {503, ERROR_TRANSIENT}};

    if (json_is_object(json_object_get(answer, "error"))) {
        error_from_json(error, json_object_get(answer, "error"));
    } else {
        error_set(error, ERROR_BLOCKED, "refused", "syncd refused the request (HTTP %ld)", status);
        error_hint(error, "%s", status == 413 ? "the request is too large" : log_hint);
    }
    error->kind = ERROR_BLOCKED;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].status == status)
            error->kind = kinds[i].kind;
}

static json_t *read_answer(const struct transfer *transfer, CURLcode result)
{
    long status = info_number(transfer, CURLINFO_RESPONSE_CODE);
    const struct request *request = transfer->request;

    if (transfer->eof)
        return json_incref(transfer->eof);
    if (result != CURLE_OK || (request->on_message && status < 300)) {
        explain_failure(transfer, result);
        return NULL;
    }
    AUTO_JSON json_t *answer = parse_object(transfer->client, buffer_text(&transfer->unread),
                                            transfer->unread.size, transfer->error);

    transfer->client->answered = true;
    if (status < 300)
        return json_incref(answer);
    explain_refusal(answer, status, transfer->error);
    if (request->mistakes)
        mistakes_add_shown(request->mistakes, json_at(answer, "error.mistakes"));
    return NULL;
}

static struct curl_slist *make_headers(const struct request *request)
{
    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");
    AUTO_FREE char *condition = xasprintf("If-Match: \"%lld\"", (long long)request->generation);

    if (request->generation)
        headers = curl_slist_append(must_allocate(headers), condition);
    return must_allocate(curl_slist_append(must_allocate(headers), "Expect:"));
}

static void set_destination(CURL *curl, const struct client *client, const char *path)
{
    AUTO_FREE char *url =
        xasprintf("%s%s", client->token ? client->address : "http://localhost", path);

    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    if (!client->token) {
        curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, client->address);
        return;
    }
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, client->token);
    if (client->ca_file) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, client->ca_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
}

struct transfer *transfer_begin(struct client *client, const struct request *request,
                                struct error *error)
{
    CURL *curl = must_allocate(curl_easy_init());
    struct transfer *transfer = xmalloc(sizeof *transfer);
    char *body = request->body ? json_compact(request->body) : NULL;

    *transfer = (struct transfer){
        client,        request, curl, make_headers(request), body, .heard_at = clock_monotonic(),
        .error = error};
    set_destination(curl, client, request->path);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->detail);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, transfer);
    if (body || text_equal(request->method, "POST"))
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body ? body : "");
    if (request->slow)
        curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    else
        curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)ceil(fmin(client->timeout, DAY) * 1000));
    return transfer;
}

CURL *transfer_handle(const struct transfer *transfer)
{
    return transfer->curl;
}

json_t *transfer_end(struct transfer *transfer, CURLcode result)
{
    json_t *answer = read_answer(transfer, result);

    curl_easy_cleanup(transfer->curl);
    curl_slist_free_all(transfer->headers);
    free(transfer->body);
    buffer_free(&transfer->unread);
    json_decref(transfer->eof);
    free(transfer);
    return answer;
}

json_t *client_send(struct client *client, const struct request *request, struct error *error)
{
    /* A connection for each request: libcurl repeats a request when a reused connection dies. */
    struct transfer *transfer = transfer_begin(client, request, error);

    return transfer_end(transfer, curl_easy_perform(transfer->curl));
}

json_t *client_get(struct client *client, const char *path, struct error *error)
{
    return client_send(client, &(struct request){.method = "GET", .path = path}, error);
}

json_t *client_list(struct client *client, const char *path, const char *after, size_t limit,
                    struct error *error)
{
    AUTO_JSON json_t *items = json_array();
    bool has_more = true;

    while (has_more && (!limit || json_array_size(items) < limit)) {
        size_t count = json_array_size(items);
        const json_t *last = json_object_get(json_array_get(items, count - 1), "id");
        AUTO_BUFFER struct buffer query = {0};

        buffer_add_text(&query, path);
        path_add_number(&query, "limit", limit ? MIN(limit - count, PAGE_LIMIT) : PAGE_LIMIT);
        if (json_is_integer(last))
            path_add_number(&query, "starting_after", json_number_value(last));
        else
            path_add_query(&query, "starting_after", count ? json_string_value(last) : after);

        AUTO_JSON json_t *page = client_get(client, query.data, error);

        if (!page)
            return NULL;
        has_more = json_flag_or(page, "has_more", false);
        /* A page that does not move the cursor would be asked for without end. */
        if (json_array_extend(items, json_object_get(page, "data")) != 0 ||
            (has_more && json_equal(json_array_get(items, count - 1),
                                    json_array_get(items, json_array_size(items) - 1))) ||
            (has_more && !json_array_size(items))) {
            refuse_answer(client, error);
            return NULL;
        }
    }
    return json_pack("{sO sb}", "data", items, "has_more", has_more);
}

bool client_is_cut_off(const struct error *error)
{
    static const char *const codes[] = {"no_daemon", "socket_denied", "bad_answer", "unauthorized",
                                        "forbidden"};

    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (text_equal(error->code, codes[i]))
            return true;
    /* A check that ran out of time tells of one pipeline's servers, and not of the daemon. */
    return error->kind == ERROR_TRANSIENT && !text_equal(error->code, "check_stopped");
}
