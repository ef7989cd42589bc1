#include "connectors/registry_cli.h"
#include "ctl/session.h"
#include "ctl/suggest.h"

#include <curl/curl.h>

static const struct program syncctl = {
    .name = "syncctl",
    .summary = "syncctl manages the pipelines of a running syncd.",
    .flags = session_flags,
    .suggest = suggest_values,
};

int main(int argc, char **argv)
{
    json_init();
    connector_cli_set_list(builtin_clis);
    /* So that a pipe gets each line as it happens, and in order with standard error. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    curl_global_init(CURL_GLOBAL_DEFAULT);

    int status = program_run(&syncctl, argc, argv);

    curl_global_cleanup();
    return status;
}
