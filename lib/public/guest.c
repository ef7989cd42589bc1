#include "public/guest.h"

#include "common/fatal.h"
#include "common/json.h"
#include "connectors/registry.h"
#include "connectors/registry_cli.h"
#include "engine/program_lookup.h"
#include "pg/guest.h"

#include <curl/curl.h>
#include <errno.h>
#include <locale.h>
#include <signal.h>

static locale_t locale;
static json_malloc_t programs_allocator;

/*
 * The engine does not check jansson's results, so a refused block could drop a state or an error.
 * jansson has one allocator for the process. Only the library's threads have this locale, and to
 * the others nothing changes.
 */
static void *allocate_json(size_t size)
{
    void *block = programs_allocator(size);

    return block || uselocale(NULL) != locale ? block : must_allocate(block);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
/* The library is linked with this in place of libc's __assert_fail, which prints. */
_Noreturn void __wrap___assert_fail(const char *assertion);
_Noreturn void __wrap___assert_fail(const char *assertion)
{
    fatal(assertion);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void settle_in(void)
{
    json_free_t programs_free;

    fatal_be_quiet();
    /*
     * Numbers stay as the program has them: jansson asks localeconv for the decimal point, and that
     * has one answer for all threads.
     */
    locale = must_allocate(
        newlocale(LC_ALL_MASK & ~LC_NUMERIC_MASK, "C", must_allocate(duplocale(LC_GLOBAL_LOCALE))));
    json_get_alloc_funcs(&programs_allocator, &programs_free);
    json_set_alloc_funcs(allocate_json, programs_free);
    resolve_set_registry(&builtin_registry);
    connector_cli_set_list(builtin_clis);
    program_lookup_configure(json_pack("{sb si}", "path", true, "timeout", PROGRAM_TIMEOUT));
    pg_become_guest();
    /* This is counted, so the program's own curl_global_cleanup does no harm. */
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

void guest_settle_in(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, settle_in);
}

bool guest_start_thread(pthread_t *thread, void *(*start)(void *), void *argument,
                        struct error *error)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    pthread_attr_t attributes;
    sigset_t blocked;

    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_attr_init(&attributes);

    int problem = pthread_attr_setsigmask_np(&attributes, &blocked)
                      ?: pthread_create(thread, &attributes, start, argument);

    pthread_attr_destroy(&attributes);
    errno = problem;
    return !problem || error_set(error, ERROR_TRANSIENT, "system", "cannot start a thread: %m");
}

void guest_use_locale(void)
{
    uselocale(locale);
}

bool guest_check_children(const json_t *pipeline, struct error *error)
{
    struct sigaction action;

    sigaction(SIGCHLD, NULL, &action);
    if (action.sa_handler != SIG_IGN && !(action.sa_flags & SA_NOCLDWAIT))
        return true;
    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++) {
        const char *type = json_text(json_object_get(pipeline, side_name(side)), "type");

        if (!resolve_builtin(side, type))
            return error_set(error, ERROR_BLOCKED, "connector_failed",
                             "%s-%s is a program, and its exit status would be lost, since this "
                             "process ignores SIGCHLD",
                             side_name(side), type);
    }
    return true;
}
