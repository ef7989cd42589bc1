#include "cmd/init.h"
#include "common/cli/command.h"
#include "common/json.h"
#include "connectors/registry.h"
#include "connectors/registry_cli.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sqlite3.h>
#include <unistd.h>

static const struct program syncd = {
    .name = "syncd",
    .summary = "syncd keeps copies of Stripe accounts exact, in Postgres, SQLite or Google Sheets.",
};

/* If 0, 1 or 2 is closed, the next file opened would get that number, and all that is printed. */
static void fill_closed_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
}

int main(int argc, char **argv)
{
    fill_closed_streams();
    json_init();
    resolve_set_registry(&builtin_registry);
    connector_cli_set_list(builtin_clis);
    /* A peer that hangs up, or a file at its limit, must fail the write and not kill us. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* If a parent has left SIGCHLD ignored, waitpid would never report a connector's end. */
    signal(SIGCHLD, SIG_DFL);
    init_if_first_process();
    /* Each large free would stop to merge the many small blocks that JSON has left in fast bins. */
    mallopt(M_MXFAST, 0);
    /* SQLite's memory statistics take a lock at each allocation. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    /* Otherwise each temporary table of a statement starts by allocating twenty pages. */
    sqlite3_config(SQLITE_CONFIG_PAGECACHE, NULL, 0, 0);
    /* Some builds of SQLite would take the name of a file that starts with "file:" for a URI. */
    sqlite3_config(SQLITE_CONFIG_URI, 0);
    curl_global_init(CURL_GLOBAL_DEFAULT);

    int status = program_run(&syncd, argc, argv);

    curl_global_cleanup();
    return status;
}
