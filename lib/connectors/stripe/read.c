#include "connectors/stripe/read.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/backfill/backfill.h"
#include "connectors/stripe/backfill/listing.h"
#include "connectors/stripe/backfill/listing_state.h"
#include "connectors/stripe/catalog/resource.h"
#include "connectors/stripe/config/stripe_config.h"
#include "connectors/stripe/connect/connected_accounts.h"
#include "connectors/stripe/core/implied.h"
#include "connectors/stripe/core/reader.h"
#include "connectors/stripe/events/apply.h"
#include "connectors/stripe/events/poller.h"
#include "connectors/stripe/http/client.h"
#include "connectors/stripe/identity.h"
#include "connectors/stripe/refresh.h"
#include "connectors/stripe/relist.h"
#include "connectors/stripe/report.h"
#include "connectors/stripe/sync/account_status.h"
#include "connectors/stripe/sync/account_sync.h"
#include "connectors/stripe/sync/probe_offer.h"
#include "connectors/stripe/sync/watermark.h"
#include "connectors/stripe/webhooks/webhook_endpoint.h"
#include "connectors/stripe/webhooks/websocket.h"

#include <math.h>

enum { STATE_FORMAT = 1, HEARTBEAT_SECONDS = 10 };
/* Refreshes go first, except for one request in this many, so that a flood cannot stop the sync. */
enum { SYNC_TURN = 5 };
static const double REPORT_INTERVAL = 0.25, STATUS_INTERVAL = 2;

struct session {
    struct reader reader;
    struct account_sync own; /* the key's own account */
    struct connected_accounts *connected;
    struct refreshes *refreshes;
    struct relist relist;
    struct usage usage;
    double reported_at, linger_until;
    int64_t unacknowledged; /* the sequence of the last input that was applied; or 0 */
    struct websocket *websocket;
    json_t *endpoint_check; /* see webhook_endpoint_check */
    bool owes;              /* work was owed at the last report */
    bool owes_poll;         /* a poll was requested, and one already under way does not count */

    json_t *status;       /* the own account's, as it was last queued; or NULL */
    double status_due;    /* no new status is queued before this, unless a load begins or ends */
    bool status_is_stale; /* a report has come too early for it */
    bool was_loading;     /* at that time */
};

static struct watermark watermark_of(const struct session *session)
{
    struct watermark watermark = watermark_of_account(&session->own);

    connected_add_owed(session->connected, &watermark);
    return watermark;
}

/*
 * Whether an endless read should end, because only its `eof` can report the problem. Under the
 * daemon, which falls back to polling, any owed work is enough. Otherwise it takes a stream that
 * was never readable.
 */
static bool needs_operator(const struct session *session)
{
    const struct listing *listing;

    if (session->reader.request->options->scheduled &&
        (session->owes || record_queue_has_owed_rows(session->reader.queue)))
        return true;
    TAILQ_FOREACH (listing, &session->own.backfill.listings, link)
        if (!listing->history.listed_at && !listing->walk.requests && !listing->walk.checks &&
            listing->windows && listing_is_refused(listing) &&
            text_equal(json_text(listing->windows->retry.cause, "code"), "stripe_denied"))
            return true;
    return backfill_refusal_of_all(&session->own.backfill) != NULL;
}

/* Under the daemon, a WebSocket is held by a read that lasts until it is stopped. */
static bool should_stay_open(const struct session *session)
{
    const struct reader *reader = &session->reader;

    return reader->config.websocket && reader->request->options->scheduled &&
           backfill_is_loaded(&session->own.backfill) && !needs_operator(session);
}

/* Whether the read should stay open even with nothing to do. */
static bool waits(const struct session *session)
{
    bool lingers = isinf(session->linger_until)
                       ? !needs_operator(session)
                       : clock_monotonic() < session->linger_until &&
                             !record_queue_is_hurried(session->reader.queue);

    return !session->reader.failed && (session->reader.relist || lingers);
}

static bool is_unfinished(const struct session *session)
{
    return session->reader.relist || account_sync_is_unfinished(&session->own) ||
           connected_summarize(session->connected).owes_work;
}

/* Until when the rate stays lower after a 429, by Stripe's clock; or 0. Later runs keep to it. */
static int64_t slow_until(const struct reader *reader)
{
    double left = client_backoff_left(reader->client);

    return left > 0 ? reader_now(reader) + (int64_t)left : 0;
}

static void save_global(struct session *session, bool is_last)
{
    struct reader *reader = &session->reader;
    /* The caller of a read may stop it after any state, and must not then get a new scan. */
    bool unfinished = is_last ? is_unfinished(session) && !reader->failed
                              : reader->request->options->operation == OPERATION_READ;
    /* The whole dedup set would dominate each commit. After a crash, a few events are reapplied. */
    json_t *state = account_sync_state(&session->own, !is_last);

    json_object_set_new(state, "format", json_integer(STATE_FORMAT));
    json_object_set_new(state, "key_digest", json_string(stripe_key_digest(&reader->config).text));
    json_object_set_new(state, "usage", usage_to_json(&session->usage, reader));
    json_object_set_new(state, "unfinished", unfinished ? json_true() : NULL);
    json_object_set_new(state, "job", relist_state(&session->relist, reader));
    json_object_set_new(state, "endpoint_check", json_deep_copy(session->endpoint_check));
    json_set_nonzero(state, "slow_until", slow_until(reader));
    json_set_nonzero(state, "skew", reader_now(reader) - clock_wall_ms() / 1000);
    connected_add_state(session->connected, state);
    record_queue_state(reader->queue, GLOBAL_STATE_KEY, state, false);
    session->own.account.changed = false;
}

/* The global state goes first: it holds the cursor that makes the listings' pages safe to keep. */
static void save_changes(struct session *session)
{
    backfill_take_dropped(&session->own.backfill);
    if (session->own.account.changed)
        save_global(session, false);
    backfill_save(&session->own.backfill);
    connected_save(session->connected);
    if (session->unacknowledged)
        record_queue_message(session->reader.queue, "ack",
                             json_pack("{sI}", "sequence", (json_int_t)session->unacknowledged));
    session->unacknowledged = 0;
}

/* A status costs a commit unless it goes with a state, so a short run stores only its last. */
static void save_status(struct session *session, const struct connected_summary *connected,
                        const struct watermark *watermark)
{
    struct reader *reader = &session->reader;
    bool is_loading = !backfill_is_loaded(&session->own.backfill) || !connected->all_loaded;

    session->status_is_stale = !reader->is_ending && is_loading == session->was_loading &&
                               clock_monotonic() < session->status_due;
    if (session->status_is_stale)
        return;

    json_t *status = account_status_make(&session->own, watermark->owed, connected->synced_through);

    if (!json_equal(status, session->status)) {
        record_queue_status(reader->queue, session->own.account.id, json_deep_copy(status),
                            reader->is_ending);
        session->status_due = clock_monotonic() + STATUS_INTERVAL;
    }
    json_decref(session->status);
    session->status = status;
    session->was_loading = is_loading;
}

/* The last report comes with the last state. */
static void report(struct session *session)
{
    struct connected_summary connected = connected_summarize(session->connected);
    AUTO_WATERMARK struct watermark watermark = watermark_of(session);

    save_status(session, &connected, &watermark);
    if (session->reader.is_ending)
        save_global(session, true);

    json_t *report = report_make(&session->own, &connected, &watermark, &session->usage);

    session->owes = json_array_size(watermark.owed) > 0;
    if (session->owes && isinf(session->linger_until) && !waits(session))
        client_wake_at(session->reader.client, 0);
    json_object_set_new(report, "job", relist_report(&session->relist, &session->own, &connected));
    if (session->reader.is_ending)
        json_object_set_new(report, "probe", probe_offer(&session->own, &watermark));
    if (should_stay_open(session))
        json_object_update_new(
            report, json_pack("{sf sb}", "next_run_in", 0.0, "listening", !session->reader.relist));
    connected_save_index(session->connected);
    record_queue_message(session->reader.queue, "report", report);
    session->reported_at = clock_monotonic();
    session->reader.report_is_stale = false;
}

static void report_if_due(struct session *session)
{
    bool has_news =
        session->reader.report_is_stale || client_counts(session->reader.client).last_failure;
    double due = session->reported_at + (has_news ? REPORT_INTERVAL : HEARTBEAT_SECONDS);

    if (session->status_is_stale)
        due = fmin(due, session->status_due);
    if (due <= clock_monotonic())
        report(session);
    client_wake_at(session->reader.client, fmax(due, session->reported_at + REPORT_INTERVAL));
}

/* A caller that pushes events takes success to mean that they are applied, so bad input fails. */
static void refuse_if_no_event(struct reader *reader, struct slice event)
{
    struct error error;

    if (!reader->only_events || (slice_get(event, "id").size && slice_get(event, "type").size))
        return;
    error_set(&error, ERROR_INVALID, "invalid_event", "an input is not an event with id and type");
    error_hint(&error, "send the parsed body of each webhook, not its text or the whole request");
    reader_fail(reader, &error, false);
}

/* A Connect endpoint gets the events of all accounts, and of both modes. */
static void apply_pushed(struct session *session, struct slice event)
{
    static const char *const keys[] = {"account", "context", "livemode"};
    struct slice values[COUNT_OF(keys)];

    refuse_if_no_event(&session->reader, event);
    slice_pick(event, keys, values, COUNT_OF(keys));

    AUTO_FREE char *id = slice_text(values[0]);
    AUTO_FREE char *context = slice_text(values[1]);
    const char *named = id ? id : context;

    if (values[2].size && slice_is_true(values[2]) != session->reader.config.is_live)
        return;

    struct account_sync *account = !named || text_equal(named, session->own.account.id)
                                       ? &session->own
                                       : connected_open(session->connected, named);

    if (account)
        account_sync_push(account, event);
    else
        implied_take_foreign_event(&session->own.account, event);
}

static void take_inputs(struct session *session)
{
    struct reader *reader = &session->reader;
    double linger = reader->request->options->linger;
    struct input input;

    if (refreshes_take(session->refreshes))
        session->linger_until = fmax(session->linger_until, clock_monotonic() + linger);
    while (!reader->fatal && !events_are_backed_up(&session->own.events) &&
           connected_has_room(session->connected) &&
           record_queue_take_input(reader->queue, &input)) {
        if (!input.size)
            session->owes_poll = true;
        else if (scan_minify(input.text, &input.size))
            apply_pushed(session, (struct slice){input.text, input.size});
        else
            sink_log(reader->request->sink, LOG_WARN, "a pushed event is not JSON, and is dropped");
        free(input.text);
        /* An event whose account could not be looked up must come again. */
        if (input.sequence && !reader->fatal)
            session->unacknowledged = input.sequence;
        session->linger_until = fmax(session->linger_until, clock_monotonic() + linger);
    }
    if (session->owes_poll && !events_await_poll(&session->own.events)) {
        session->owes_poll = false;
        events_start_poll(&session->own.events);
    }
}

static bool pump(struct session *session)
{
    struct account_sync *account = &session->own;
    int64_t requests = client_counts(session->reader.client).requests;
    bool is_sync_turn = requests % SYNC_TURN == SYNC_TURN - 1;

    take_inputs(session);
    if (!is_sync_turn && refreshes_pump(session->refreshes))
        return true;
    /* The two take turns, so that a backlog of one does not hold up the other's news. */
    if (requests % 2 ? connected_pump(session->connected) || account_sync_pump(account)
                     : account_sync_pump(account) || connected_pump(session->connected))
        return true;
    if (is_sync_turn && refreshes_pump(session->refreshes))
        return true;
    if (!relist_advance(&session->relist, account, session->connected))
        return false;
    save_global(session, false);
    if (session->relist.result)
        record_queue_clear_marks(session->reader.queue);
    return true;
}

/* Starts all work that can be started. False once the read is over. */
static bool advance(struct session *session)
{
    struct reader *reader = &session->reader;
    const struct error *outage = client_outage(reader->client);

    if (outage)
        reader_fail(reader, outage, false);
    if (outage || reader->fatal || record_queue_is_cut(reader->queue))
        return false;
    if (record_queue_is_stopping(reader->queue))
        return record_queue_states_left(reader->queue) && client_in_flight(reader->client);
    reader->keeps_running =
        waits(session) || (!reader->failed && (!backfill_is_loaded(&session->own.backfill) ||
                                               connected_is_loading(session->connected)));
    do
        save_changes(session);
    while (!record_queue_is_stopping(reader->queue) && !reader->fatal && pump(session));
    /* A pushed event may need no request, and its acknowledgement must not wait for one. */
    save_changes(session);
    if (record_queue_is_stopping(reader->queue) || reader->fatal)
        client_wake_at(reader->client, 0);
    if (clock_monotonic() < session->linger_until)
        client_wake_at(reader->client, session->linger_until);
    return waits(session) || account_sync_is_active(&session->own) ||
           connected_is_active(session->connected) || refreshes_are_active(session->refreshes);
}

/* A read that skips every stream has failed. Named streams report their own failure. */
static void fail_if_all_skipped(struct session *session)
{
    const struct stream_block *blocked = backfill_refusal_of_all(&session->own.backfill);
    struct error error;

    if (!blocked)
        return;
    error_set(&error, ERROR_BLOCKED, "nothing_readable", "no stream can be read, such as: %s",
              blocked->reason);
    error_hint(&error, "give the key permission to read the streams that you want");
    reader_fail(&session->reader, &error, true);
}

/* The caller of a plain `read` may stop it at any time. */
static bool runs_to_its_end(const struct run_request *request)
{
    return request->operation == OPERATION_SYNC && !request->state_limit &&
           request->time_limit == 0 && request->soft_time_limit == 0;
}

static void session_init(struct session *session, const struct source_request *request,
                         const struct stripe_config *config, const struct resources *resources,
                         json_t *checkpoint)
{
    const json_t *global = json_object_get(checkpoint, GLOBAL_STATE_KEY);
    struct reader *reader = &session->reader;

    reader_init(reader, request, config, resources);
    reader->checkpoint = checkpoint;
    reader->platform = &session->own.account;
    reader->skew = json_int_or(global, "skew", 0);
    client_back_off_for(reader->client,
                        (double)(json_int_or(global, "slow_until", 0) - reader_now(reader)));
    session->endpoint_check = webhook_endpoint_check(reader, global);
    usage_from_json(&session->usage, json_object_get(global, "usage"));
    relist_init(&session->relist, reader, global);

    /* A series of bounded runs scans the streams only once, or it would never finish. */
    bool full_scan =
        !reader->request->options->scheduled && !reader->request->options->pushed &&
        !reader->only_events &&
        (!json_flag_or(global, "unfinished", false) || runs_to_its_end(request->options));

    account_sync_init(&session->own, reader, NULL,
                      &(struct account_start){.stored = checkpoint,
                                              .full_scan = full_scan,
                                              .for_pushes = reader->request->options->pushed});
    if (session->own.follows_probes)
        usage_add_reads(&session->usage, request->options->probe_requests);
    /* Save the scan counter and the re-list before any work that is done for them. */
    session->own.account.changed |= session->own.account.retries_now || reader->relist;
    session->connected = connected_new(&session->own, full_scan);
    session->refreshes = refreshes_new(&session->own.account, session->connected);

    bool listens = reader->request->options->follow || should_stay_open(session);
    bool endless = listens && !reader->relist;

    session->linger_until = endless ? INFINITY : clock_monotonic() + request->options->linger;
    session->status_due = clock_monotonic() + STATUS_INTERVAL;
    if (listens && reader->config.websocket)
        session->websocket = websocket_start(request);
}

/* The OpenAPI file may have been replaced since the catalog was derived from it. */
static bool has_all(const struct resources *resources, const struct catalog *catalog,
                    struct error *error)
{
    for (size_t i = 0; i < catalog->count; i++)
        if (!resources_find(resources, catalog->streams[i].name))
            return error_set(error, ERROR_TRANSIENT, "unknown_stream",
                             "the source has no stream \"%.80s\"", catalog->streams[i].name);
    return true;
}

static bool can_use(json_t *checkpoint, struct error *error)
{
    const char *key;
    json_t *state;

    if (json_int_or(json_object_get(checkpoint, GLOBAL_STATE_KEY), "format", 0) > STATE_FORMAT) {
        error_set(error, ERROR_BLOCKED, "state_too_new", "the checkpoint is from a newer syncd");
        return error_hint(error, "upgrade syncd");
    }
    json_object_foreach (checkpoint, key, state)
        if (!state_is_in_range(state)) {
            error_set(error, ERROR_BLOCKED, "bad_checkpoint",
                      "checkpoint \"%.80s\" has a number that is out of range", key);
            return error_hint(error, "take it out of the state, or out of _checkpoints");
        }
    return true;
}

bool stripe_read(const struct source_request *request, json_t *checkpoint, bool *has_more,
                 struct error *error)
{
    const json_t *global = json_object_get(checkpoint, GLOBAL_STATE_KEY);
    struct stripe_config config = stripe_config_parse(request->config);

    if (!can_use(checkpoint, error) || !identity_confirm(request, &config, global, error))
        return false;
    /* Another engine's event cursor is useless, since its streams are listed again. */
    if (!json_object_get(global, "format"))
        json_object_del(checkpoint, GLOBAL_STATE_KEY);

    AUTO_RESOURCES const struct resources *resources = resources_open(&config, error);

    if (!resources || !has_all(resources, request->catalog, error))
        return false;

    AUTO_FREE struct session *session = xcalloc(1, sizeof *session);
    struct reader *reader = &session->reader;

    session_init(session, request, &config, resources, checkpoint);
    while (advance(session)) {
        report_if_due(session);
        client_wait(reader->client, reader->queue);
        save_changes(session);
    }
    websocket_stop(session->websocket);
    refreshes_free(session->refreshes);
    reader->is_ending = true;
    save_changes(session);
    fail_if_all_skipped(session);
    *has_more = reader->only_events ? events_are_unfinished(&session->own.events) ||
                                          connected_is_active(session->connected)
                                    : is_unfinished(session);
    report(session);

    bool failed = reader->failed;

    *error = reader->error;
    json_decref(session->endpoint_check);
    json_decref(session->status);
    connected_free(session->connected);
    account_sync_release(&session->own);
    relist_release(&session->relist);
    reader_release(reader);
    return !failed;
}
