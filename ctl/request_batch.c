#include "ctl/request_batch.h"

#include "common/text.h"

/* Enough to share the store's commits, and few enough to leave a daemon's workers to others. */
enum { MOST_AT_ONCE = 16 };

/* A request that has begun, until `finish` has had it. */
struct exchange {
    struct request request;
    struct transfer *transfer; /* NULL once it has ended */
    struct buffer path;
    json_t *answer;
    struct error error;
};

struct sender {
    struct client *client;
    const struct request_batch *batch;
    CURLM *multi;
    struct exchange **exchanges; /* by index */
    size_t begun, finished, under_way;
    bool is_cut_off;
    struct error *error;
};

static void begin_next(struct sender *sender)
{
    struct exchange *exchange = xcalloc(1, sizeof *exchange);

    sender->batch->prepare(sender->batch->context, sender->begun, &exchange->request,
                           &exchange->path);
    exchange->request.path = exchange->path.data;
    exchange->transfer = transfer_begin(sender->client, &exchange->request, &exchange->error);

    CURL *curl = transfer_handle(exchange->transfer);

    /* libcurl repeats a request when a reused connection dies, which only a GET can bear. */
    if (!text_equal(exchange->request.method, "GET")) {
        curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, 1L);
        curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, 1L);
    }
    curl_easy_setopt(curl, CURLOPT_PRIVATE, exchange);
    curl_multi_add_handle(sender->multi, curl);
    sender->exchanges[sender->begun++] = exchange;
    sender->under_way++;
}

/* Returns whether any request had ended. */
static bool collect_ended(struct sender *sender)
{
    size_t before = sender->under_way;
    int left;

    for (const CURLMsg *message; (message = curl_multi_info_read(sender->multi, &left));) {
        CURLcode result = message->data.result;
        struct exchange *exchange;

        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &exchange);
        curl_multi_remove_handle(sender->multi, message->easy_handle);
        exchange->answer = transfer_end(exchange->transfer, result);
        exchange->transfer = NULL;
        sender->under_way--;
        if (!exchange->answer && client_is_cut_off(&exchange->error) && !sender->is_cut_off) {
            sender->is_cut_off = true;
            *sender->error = exchange->error;
        }
    }
    return sender->under_way < before;
}

static void finish_in_order(struct sender *sender)
{
    for (; sender->finished < sender->begun; sender->finished++) {
        struct exchange *exchange = sender->exchanges[sender->finished];

        if (exchange->transfer)
            return;
        if (exchange->answer || !client_is_cut_off(&exchange->error))
            sender->batch->finish(sender->batch->context, sender->finished, exchange->answer,
                                  exchange->answer ? NULL : &exchange->error);
        json_decref(exchange->answer);
        buffer_free(&exchange->path);
        free(exchange);
    }
}

bool request_batch_send(struct client *client, const struct request_batch *batch,
                        struct error *error)
{
    AUTO_FREE struct exchange **exchanges = xcalloc(batch->count + 1, sizeof(struct exchange *));
    struct sender sender = {client, batch, must_allocate(curl_multi_init()), exchanges,
                            .error = error};
    int running;

    do {
        while (!sender.is_cut_off && sender.begun < batch->count && sender.under_way < MOST_AT_ONCE)
            begin_next(&sender);
        curl_multi_perform(sender.multi, &running);
        if (collect_ended(&sender))
            finish_in_order(&sender);
        else if (sender.under_way)
            curl_multi_poll(sender.multi, NULL, 0, 1000, NULL);
    } while (sender.under_way || (!sender.is_cut_off && sender.begun < batch->count));
    curl_multi_cleanup(sender.multi);
    return !sender.is_cut_off;
}
