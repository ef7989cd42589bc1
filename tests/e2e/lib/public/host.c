/*
 * host STEP,STEP... FILE...: a program that embeds the library. Each file gets a thread and a
 * handle, which take the steps. Results and logs are printed as NDJSON.
 *
 * It has its own locale and jansson allocator, leaves SIGPIPE fatal, and exits with 3 if the
 * library has changed anything of the process.
 */
#include "shelf.h"

#include <dirent.h>
#include <jansson.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_FILES = 8, OFFSET = 16 };

static const char *steps;
static _Atomic int is_out_of_memory;
static struct tenant {
    const char *file;
    struct syncd *handle;
    pthread_t thread;
    int stops_at_first_rows;
    json_t *progress;
} tenants[MOST_FILES];

static void *allocate(size_t size)
{
    if (is_out_of_memory)
        return NULL;

    char *block = malloc(size + OFFSET);

    return block + OFFSET;
}

/* Whether jansson's blocks still come from `allocate`, which may still refuse this thread. */
static int has_own_allocator(void)
{
    json_malloc_t allocator;
    json_free_t releaser;

    json_get_alloc_funcs(&allocator, &releaser);
    releaser(allocator(1));
    is_out_of_memory = 1;

    int is_refused = !allocator(1);

    is_out_of_memory = 0;
    return is_refused;
}

static void release(void *memory)
{
    free((char *)memory - OFFSET);
}

static void print(json_t *line)
{
    char *text = json_dumps(line, 0);

    puts(text);
    fflush(stdout);
    release(text);
    json_decref(line);
}

static void on_log(void *context, enum syncd_level level, const char *message)
{
    (void)context;
    print(json_pack("{si ss}", "level", level, "log", message));
}

static void on_progress(void *context, const struct syncd_progress *progress)
{
    struct tenant *tenant = context;
    json_t *streams = json_object();

    for (size_t i = 0; i < progress->stream_count; i++)
        json_object_set_new(streams, progress->streams[i]->name,
                            json_pack("[s I]", progress->streams[i]->status,
                                      (json_int_t)progress->streams[i]->records));
    json_decref(tenant->progress);
    tenant->progress =
        json_pack("{sI sb sI so so}", "records", (json_int_t)progress->records, "is_loaded",
                  progress->is_loaded, "synced_through", (json_int_t)progress->synced_through,
                  "streams", streams, "json", json_loads(progress->json, 0, NULL));
    if (tenant->stops_at_first_rows && progress->records) {
        tenant->stops_at_first_rows = 0;
        syncd_stop(tenant->handle);
    }
}

static enum syncd_status take_step(struct tenant *tenant, const char *step)
{
    if (strcmp(step, "load") == 0)
        return syncd_load_file(tenant->handle, tenant->file);
    if (strcmp(step, "text") == 0)
        return syncd_load_text(tenant->handle, tenant->file);
    if (strcmp(step, "follow") == 0)
        return syncd_follow(tenant->handle, 0);
    if (strcmp(step, "starve") == 0)
        is_out_of_memory = 1;
    tenant->stops_at_first_rows = strcmp(step, "begin") == 0;
    return syncd_run(tenant->handle, 0);
}

static void *take_steps(void *argument)
{
    struct tenant *tenant = argument;
    struct syncd *handle = tenant->handle;
    char *list = strdup(steps);
    sqlite3 *database = NULL;

    syncd_on_log(handle, on_log, NULL);
    syncd_on_progress(handle, on_progress, tenant);
    syncd_add_destination(handle, &shelf, &database);
    for (char *rest = list, *step; (step = strsep(&rest, ","));) {
        enum syncd_status status = take_step(tenant, step);

        print(json_pack("{ss si ss ss ss so?}", "step", step, "status", status, "message",
                        syncd_error_message(handle), "hint", syncd_error_hint(handle), "code",
                        syncd_error_code(handle), "progress", tenant->progress));
        tenant->progress = NULL;
    }
    sqlite3_close(database);
    free(list);
    return NULL;
}

static void stop_all(int number)
{
    (void)number;
    for (struct tenant *tenant = tenants; tenant->handle; tenant++)
        syncd_stop(tenant->handle); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
}

static json_t *entries_of(const char *path)
{
    DIR *folder = opendir(path);
    json_t *names = json_array();

    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        json_array_append_new(names, json_string(entry->d_name));
    if (folder)
        closedir(folder);
    return names;
}

static json_t *survey_process(void)
{
    json_t *handled = json_array(), *variables = json_array();
    struct sigaction action;
    mode_t mask = umask(0);

    umask(mask);
    for (int number = 1; number < SIGRTMIN; number++)
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_DFL)
            json_array_append_new(handled, json_integer(number));
    for (char **variable = environ; *variable; variable++)
        json_array_append_new(variables, json_string(*variable));
    return json_pack("{so so so si sb sb ss}", "descriptors", entries_of("/proc/self/fd"),
                     "signals", handled, "variables", variables, "umask", mask, "allocator",
                     has_own_allocator(), "children", waitpid(-1, NULL, WNOHANG) >= 0, "locale",
                     setlocale(LC_ALL, NULL));
}

int main(int argc, char **argv)
{
    int count = argc - 2;

    if (count < 1 || count >= MOST_FILES || !setlocale(LC_ALL, ""))
        return 2;
    steps = argv[1];
    json_set_alloc_funcs(allocate, release);
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    signal(SIGCHLD, getenv("IGNORE_CHILDREN") ? SIG_IGN : SIG_DFL);
    signal(SIGTERM, stop_all);

    json_t *before = survey_process();

    for (int i = 0; i < count; i++)
        tenants[i] = (struct tenant){.file = argv[i + 2], .handle = syncd_new()};
    for (int i = 0; i < count; i++)
        pthread_create(&tenants[i].thread, NULL, take_steps, &tenants[i]);
    for (int i = 0; i < count; i++)
        pthread_join(tenants[i].thread, NULL);

    json_t *after = survey_process();
    int is_unchanged = json_equal(before, after);

    for (int i = 0; i < count; i++) {
        syncd_free(tenants[i].handle);
        tenants[i].handle = NULL;
    }
    print(json_pack("{so so}", "before", before, "after", after));
    return is_unchanged ? 0 : 3;
}
