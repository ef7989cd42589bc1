#include "api/api.h"
#include "cmd/connector_flags.h"
#include "cmd/listeners.h"
#include "cmd/settings.h"
#include "cmd/systemd.h"
#include "common/cli/command.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/json.h"
#include "common/paths.h"
#include "common/text.h"
#include "common/timer.h"
#include "config.h"
#include "fleet/folder_scan.h"
#include "fleet/post.h"
#include "http/listen.h"
#include "pipeline/verdict.h"

#include <event2/thread.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Seconds into a shutdown at which workers are killed, and at which the store is given up on. */
enum { KILL_AFTER = 15, LEAVE_AFTER = 19 };

static const double SHUTDOWN_STEP = 0.02;
static const int stop_signals[] = {SIGTERM, SIGINT};

struct daemon {
    struct store_location location;
    char *socket;
    struct listeners listeners;
    struct scheduler_settings settings;
    char *notify_url;      /* or NULL */
    const char *pipelines; /* the folder, or NULL */

    struct event_base *loop;
    struct store *store;
    struct scheduler *scheduler;
    struct fleet *fleet;
    struct api *api;
    struct event *signals[COUNT_OF(stop_signals)], *reload_signal, *shutdown_timer;
    bool owns_socket, failed;
    struct error failure;
    double stopping_since; /* 0 while it serves */
};

static bool read_period(const struct invocation *invocation, const char *name, double *seconds,
                        struct error *error)
{
    return flag_duration(invocation, name, seconds, error) &&
           ((*seconds >= 1 && *seconds <= DAY) ||
            error_usage(error, "--%s must be from a second to a day", name));
}

static bool read_notify_url(struct daemon *daemon, const struct invocation *invocation,
                            struct error *error)
{
    const char *url = flag_value(invocation, "notify-url");
    const char *path = flag_value(invocation, "notify-url-file");

    if (url && path)
        return error_usage(error, "give --notify-url or --notify-url-file, not both");
    /* An error about the file would quote its name. */
    if (path && strstr(path, "://"))
        return error_usage(error, "--notify-url-file takes a file; for a URL, give --notify-url");

    AUTO_FREE char *text = path ? file_read_text(path, error) : xstrdup(url);

    if (!text)
        return !path;
    daemon->notify_url = xstrdup(text_trim(text));
    return post_check_url(daemon->notify_url,
                          path ? "what --notify-url-file holds" : "--notify-url", error);
}

static void read_settings(struct daemon *daemon, const struct invocation *invocation,
                          struct mistakes *mistakes)
{
    const char *socket = flag_value(invocation, "socket");
    const char *level_name = flag_value(invocation, "log-level");
    long workers = 16, connections = 12;
    double lease = 30, time_slice = 30;
    enum log_level level = LOG_INFO;
    struct error error;

    mistakes_note(mistakes, flag_integer(invocation, "workers", 1, 1000, &workers, &error), &error);
    mistakes_note(mistakes, flag_integer(invocation, "connections", 1, 1000, &connections, &error),
                  &error);
    mistakes_note(mistakes, read_period(invocation, "lease", &lease, &error), &error);
    mistakes_note(mistakes, read_period(invocation, "time-slice", &time_slice, &error), &error);
    mistakes_note(mistakes, read_notify_url(daemon, invocation, &error), &error);
    mistakes_note(mistakes, connector_flags_apply(invocation, &error), &error);
    if (level_name && !log_level_parse(level_name, &level))
        mistakes_note(mistakes,
                      error_usage(&error,
                                  "--log-level must be debug, info, warn or error, not \"%s\"",
                                  level_name),
                      &error);
    log_set_level(level);
    daemon->pipelines = flag_value(invocation, "pipelines");
    if (text_equal(daemon->pipelines, "-"))
        mistakes_note(mistakes,
                      error_usage(&error, "--pipelines takes a folder, not standard input"),
                      &error);
    daemon->settings =
        (struct scheduler_settings){(int)workers, (int)connections, lease, time_slice};
    daemon->socket =
        socket ? xstrdup(socket) : xasprintf("%s/%s", daemon->location.folder, SOCKET_NAME);
    listeners_configure(&daemon->listeners, invocation, &daemon->location, mistakes);
}

static bool configure(struct daemon *daemon, struct invocation *invocation, struct error *error)
{
    AUTO_DOCUMENTS struct documents file = {0};
    AUTO_MISTAKES struct mistakes mistakes = {0};

    if (!settings_read(invocation, &daemon->location, &file, &mistakes, error))
        return false;
    read_settings(daemon, invocation, &mistakes);
    return settings_report(invocation, &file, &mistakes, error);
}

EVENT_CALLBACK(watch_shutdown)
{
    struct daemon *daemon = context;
    double elapsed = clock_monotonic() - daemon->stopping_since;

    if (scheduler_is_drained(daemon->scheduler) && fleet_is_drained(daemon->fleet) &&
        api_is_drained(daemon->api)) {
        /* The last answers are still to be written. */
        struct timeval moment = timeval_of(SHUTDOWN_STEP);

        event_base_loopexit(daemon->loop, &moment);
        return;
    }
    if (elapsed > LEAVE_AFTER) {
        log_write(LOG_ERROR, NULL, "the store does not answer, so the leases are left to run out");
        _exit(1);
    }
    if (elapsed > KILL_AFTER)
        scheduler_drain(daemon->scheduler, true);
    timer_start(daemon->shutdown_timer, SHUTDOWN_STEP);
}

static void stop(struct daemon *daemon)
{
    bool again = daemon->stopping_since > 0;

    log_write(LOG_INFO, NULL, again ? "killing the workers" : "shutting down");
    notify_systemd("STOPPING=1");
    api_drain(daemon->api);
    fleet_drain(daemon->fleet);
    scheduler_drain(daemon->scheduler, again);
    if (!again) {
        daemon->stopping_since = clock_monotonic();
        timer_start(daemon->shutdown_timer, 0);
    }
}

EVENT_CALLBACK(on_stop_signal)
{
    stop(context);
}

static void on_store_unusable(void *context, const struct error *error)
{
    struct daemon *daemon = context;

    daemon->failed = true;
    daemon->failure = *error;
    stop(daemon);
}

EVENT_CALLBACK(on_reload_signal)
{
    struct daemon *daemon = context;

    listeners_reload(&daemon->listeners);
    api_reload_folder(daemon->api);
}

static bool open_listeners(struct daemon *daemon, struct error *error)
{
    int control = listen_unix(daemon->socket, error);

    if (control < 0)
        return false;
    daemon->owns_socket = true;
    api_serve(daemon->api, LISTENER_SOCKET, control);
    return listeners_open(&daemon->listeners, daemon->loop, daemon->api, error);
}

/* The usual soft limit of 1,024 is only there for programs that use select(). */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static bool start(struct daemon *daemon, struct error *error)
{
    /* A start that cannot succeed must not leave a new store and key behind. */
    if (!store_exists(daemon->location.folder) && !listen_unix_is_free(daemon->socket, error))
        return false;
    raise_descriptor_limit();
    evthread_use_pthreads();
    daemon->loop = must_allocate(event_base_new());
    daemon->shutdown_timer = must_allocate(evtimer_new(daemon->loop, watch_shutdown, daemon));
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        daemon->signals[i] =
            must_allocate(evsignal_new(daemon->loop, stop_signals[i], on_stop_signal, daemon));
        event_add(daemon->signals[i], NULL);
    }
    daemon->reload_signal =
        must_allocate(evsignal_new(daemon->loop, SIGHUP, on_reload_signal, daemon));
    event_add(daemon->reload_signal, NULL);
    if (!(daemon->store = store_open(daemon->loop, &daemon->location, error)) ||
        !(daemon->scheduler = scheduler_new(daemon->loop, daemon->store, &daemon->settings, error)))
        return false;
    store_on_unusable(daemon->store, on_store_unusable, daemon);
    daemon->fleet = fleet_new(daemon->loop, daemon->store, daemon->scheduler,
                              daemon->settings.workers, daemon->notify_url);
    daemon->api = api_new(daemon->loop, daemon->store, daemon->scheduler, fleet_self(daemon->fleet),
                          &daemon->listeners.access, (size_t)daemon->listeners.most_clients);
    return open_listeners(daemon, error) &&
           (!daemon->pipelines || api_watch_folder(daemon->api, daemon->pipelines, error));
}

static void release(struct daemon *daemon)
{
    /* Unlink while the folder is locked, so that the socket cannot be the next daemon's. */
    if (daemon->owns_socket)
        unlink(daemon->socket);
    api_free(daemon->api);
    store_close(daemon->store);
    listeners_release(&daemon->listeners);
    fleet_free(daemon->fleet);
    scheduler_free(daemon->scheduler);
    if (daemon->loop) {
        for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
            event_free(daemon->signals[i]);
        event_free(daemon->reload_signal);
        event_free(daemon->shutdown_timer);
        event_base_free(daemon->loop);
    }
    store_location_release(&daemon->location);
    free(daemon->socket);
    free(daemon->notify_url);
}

static bool serve(struct daemon *daemon, struct error *error)
{
    if (!start(daemon, error))
        return false;
    log_write(LOG_INFO,
              json_pack("{ss so so}", "version", PACKAGE_VERSION, "data_dir",
                        json_lossy_string(daemon->location.folder), "socket",
                        json_lossy_string(daemon->socket)),
              "serving");
    notify_systemd("READY=1");
    event_base_dispatch(daemon->loop);
    log_write(LOG_INFO, NULL, "stopped");
    *error = daemon->failure;
    return !daemon->failed;
}

static bool check_pipelines(const char *folder, struct error *error)
{
    struct manifest manifest;
    struct folder_scan scan;
    const char *path;
    json_t *problems;

    folder_scan_take(&scan, &manifest, folder);

    size_t count = json_object_size(scan.problems);

    json_object_foreach (scan.problems, path, problems)
        for (size_t i = 0; i < json_array_size(problems); i++) {
            error_from_json(error, json_array_get(problems, i));
            error_report(error);
        }
    count += verdict_report_manifest(&manifest);
    folder_scan_release(&scan);
    manifest_free(&manifest);
    return !count || error_usage(error, "--pipelines: not all of %s is valid", folder);
}

/* --check-config touches neither the store nor a socket, so it can run beside the daemon. */
static bool finish_check(const struct daemon *daemon, struct error *error)
{
    const struct store_location *store = &daemon->location;

    /* Only a new SQLite store can do without its key file. */
    if (store->url || store_exists(store->folder) || access(store->key_file, F_OK) == 0) {
        struct keyring *keyring = keyring_load(store->key_file, error);

        if (!keyring)
            return false;
        keyring_free(keyring);
    }
    if (daemon->pipelines && !check_pipelines(daemon->pipelines, error))
        return false;
    puts("The settings are valid.");
    return true;
}

static int run(struct invocation *invocation)
{
    struct daemon daemon = {0};
    struct error error;
    bool succeeded = configure(&daemon, invocation, &error) &&
                     (flag_given(invocation, "check-config") ? finish_check(&daemon, &error)
                                                             : serve(&daemon, &error));

    release(&daemon);
    return succeeded ? 0 : error_report(&error);
}

static const struct command cmd_serve = {
    .name = "serve",
    .summary = "Run the daemon, which keeps pipelines in sync (the default)",
    .details = "Runs in the foreground, and logs JSON lines on standard error. Control it with\n"
               "syncctl. SIGTERM or Ctrl-C stops it once its runs have committed their work.\n\n"
               "--connections counts the jobs of all daemons that share the store. Building an\n"
               "index on a large Postgres table takes one more connection.",
    .flags = daemon_flags,
    .run = run,
    .is_default = true,
};
REGISTER_COMMAND(cmd_serve);
