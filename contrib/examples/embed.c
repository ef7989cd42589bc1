/*
 * Syncs a pipeline file with libsyncd. Ctrl-C stops it, and the next run goes on from there.
 *
 *     cc -o embed embed.c $(pkg-config --cflags --libs syncd)
 *     ./embed billing.yaml
 */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <syncd.h>

static struct syncd *handle;

static void stop(int number)
{
    (void)number;
    syncd_stop(handle); /* NOLINT(bugprone-signal-handler,cert-sig30-c): it is safe in one */
}

static void show_progress(void *context, const struct syncd_progress *progress)
{
    (void)context;
    printf("%" PRId64 " records%s\n", progress->records, progress->is_loaded ? ", loaded" : "");
    fflush(stdout);
}

static void show_log(void *context, enum syncd_level level, const char *message)
{
    (void)context;
    if (level >= SYNCD_WARN)
        fprintf(stderr, "warning: %s\n", message);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: embed PIPELINE_FILE\n", stderr);
        return 2;
    }
    handle = syncd_new();
    syncd_on_progress(handle, show_progress, NULL);
    syncd_on_log(handle, show_log, NULL);
    signal(SIGINT, stop);
    signal(SIGTERM, stop);

    enum syncd_status status = syncd_load_file(handle, argv[1]);

    if (status == SYNCD_OK)
        status = syncd_run(handle, 0);
    if (status == SYNCD_STOPPED)
        fputs("stopped; run it again to go on\n", stderr);
    else if (status != SYNCD_OK)
        fprintf(stderr, "error: %s\n", syncd_error_message(handle));
    if (*syncd_error_hint(handle))
        fprintf(stderr, "hint: %s\n", syncd_error_hint(handle));

    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    syncd_free(handle);
    return status == SYNCD_OK ? 0 : status == SYNCD_INVALID ? 2 : 1;
}
