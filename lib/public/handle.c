#include "public/handle.h"

#include "config.h"
#include "connectors/registry.h"
#include "driver/driver.h"
#include "public/guest.h"

#include <errno.h>
#include <sched.h>

const char *syncd_version(void)
{
    return PACKAGE_VERSION;
}

struct syncd *syncd_new(void)
{
    guest_settle_in();

    struct syncd *handle = xcalloc(1, sizeof *handle);

    sem_init(&handle->wake, 0, 0);
    for (size_t i = 0; builtin_registry.sources[i]; i++)
        handle->sources[i] = builtin_registry.sources[i];
    for (size_t i = 0; builtin_registry.destinations[i]; i++)
        handle->destinations[i] = builtin_registry.destinations[i];
    handle->registry = builtin_registry;
    handle->registry.sources = handle->sources;
    handle->registry.destinations = handle->destinations;
    return handle;
}

void syncd_free(struct syncd *handle)
{
    if (!handle)
        return;
    /* A run can return before the call that has stopped it does. */
    while (handle->stoppers)
        sched_yield();
    json_decref(handle->pipeline);
    json_decref(handle->state);
    buffer_free(&handle->long_message);
    arena_release(&handle->arena);
    sem_destroy(&handle->wake);
    free(handle);
}

void syncd_stop(struct syncd *handle)
{
    int saved = errno;

    handle->stoppers++;
    handle->must_stop = true;
    sem_post(&handle->wake);
    handle->stoppers--;
    errno = saved;
}

bool handle_enter(struct syncd *handle)
{
    if (atomic_exchange(&handle->is_busy, true))
        return false;
    handle->error = (struct error){0};
    buffer_truncate(&handle->long_message, 0);
    return true;
}

enum syncd_status handle_leave(struct syncd *handle, enum syncd_status status)
{
    /* Work that succeeds may have filled the error on its way. */
    if (status != SYNCD_FAILED && status != SYNCD_INVALID && status != SYNCD_TRANSIENT)
        handle->error = (struct error){0};
    handle->is_busy = false;
    return status;
}

enum syncd_status handle_status(const struct syncd *handle, bool is_done)
{
    return is_done                                 ? SYNCD_OK
           : handle->error.kind == ERROR_INVALID   ? SYNCD_INVALID
           : handle->error.kind == ERROR_TRANSIENT ? SYNCD_TRANSIENT
                                                   : SYNCD_FAILED;
}

const char *syncd_error_message(const struct syncd *handle)
{
    if (handle->is_busy)
        return "the handle is in another call";
    return handle->long_message.size ? handle->long_message.data : handle->error.message;
}

const char *syncd_error_hint(const struct syncd *handle)
{
    return handle->is_busy ? "give each pipeline a handle of its own" : handle->error.hint;
}

const char *syncd_error_code(const struct syncd *handle)
{
    return handle->is_busy ? "busy" : handle->error.code;
}

enum syncd_status syncd_on_progress(struct syncd *handle, syncd_progress_callback *callback,
                                    void *context)
{
    if (!handle_enter(handle))
        return SYNCD_BUSY;
    handle->on_progress = callback;
    handle->progress_context = context;
    return handle_leave(handle, SYNCD_OK);
}

enum syncd_status syncd_on_log(struct syncd *handle, syncd_log_callback *callback, void *context)
{
    if (!handle_enter(handle))
        return SYNCD_BUSY;
    handle->on_log = callback;
    handle->log_context = context;
    return handle_leave(handle, SYNCD_OK);
}

struct task {
    struct syncd *handle;
    bool (*work)(struct syncd *handle, void *argument);
    void *argument;
    bool is_done;
    atomic_bool has_ended;
};

static void *perform(void *argument)
{
    struct task *task = argument;

    guest_use_locale();
    resolve_set_thread_registry(&task->handle->registry);
    task->is_done = task->work(task->handle, task->argument);
    task->has_ended = true;
    sem_post(&task->handle->wake);
    return NULL;
}

bool handle_perform(struct syncd *handle, bool (*work)(struct syncd *handle, void *argument),
                    void *argument, struct driver *driver)
{
    struct task task = {.handle = handle, .work = work, .argument = argument};
    pthread_t thread;
    int cancels;

    if (!guest_start_thread(&thread, perform, &task, &handle->error))
        return false;
    /* The work uses this stack. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancels);
    while (!task.has_ended) {
        if (driver && handle->must_stop)
            driver_stop(driver);
        sem_wait(&handle->wake);
    }
    pthread_join(thread, NULL);
    pthread_setcancelstate(cancels, NULL);
    return task.is_done;
}
