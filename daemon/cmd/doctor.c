/* Prints what the source finds out about an account, in a form that is safe to publish. */
#include "cmd/given_pipeline.h"
#include "cmd/output.h"
#include "common/cli/command.h"
#include "common/json.h"
#include "common/text.h"
#include "config.h"
#include "engine/run.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { WIDTH = 100, INDENT = 9 };

static const struct flag flags[] = {
    GIVEN_PIPELINE_FLAGS,
    {"json", NULL, "Print the findings as one JSON object", NULL, 0},
    {0},
};

struct report {
    json_t *findings;
    bool is_json;
};

static void print_wrapped(const char *label, const char *text)
{
    int column = printf("%-*s", INDENT - 1, label);

    for (const char *word = text; *word; word += strspn(word, " ")) {
        int length = (int)strcspn(word, " ");

        if (column + 1 + length > WIDTH && column > INDENT)
            column = printf("\n%*s", INDENT - 1, "") - 1;
        column += printf(" %.*s", length, word);
        word += length;
    }
    putchar('\n');
}

static void print_finding(const json_t *finding)
{
    const char *advice = json_text(finding, "advice");
    AUTO_FREE char *todo = advice ? xasprintf("To do: %s", advice) : NULL;

    print_wrapped(json_text(finding, "status"), json_text(finding, "message"));
    if (todo)
        print_wrapped("", todo);
    fflush(stdout);
}

/* Other messages, such as logs, may quote the config or the service, so they are dropped. */
static void take_message(void *context, const char *type, json_t *payload)
{
    struct report *report = context;

    if (text_equal(type, "finding")) {
        json_array_append(report->findings, payload);
        if (!report->is_json)
            print_finding(payload);
    }
    json_decref(payload);
}

static size_t count_of(const struct report *report, const char *status)
{
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(report->findings); i++)
        count += text_equal(json_text(json_array_get(report->findings, i), "status"), status);
    return count;
}

static int conclude(const struct report *report)
{
    bool works = !count_of(report, "problem");

    if (report->is_json) {
        AUTO_JSON json_t *whole = json_pack("{ss sb sO}", "version", PACKAGE_VERSION,
                                            "sync_would_work", works, "findings", report->findings);
        AUTO_FREE char *text = json_compact(whole);

        puts(text);
    } else {
        printf("\n%s Problems: %zu. Warnings: %zu. Not tried: %zu.\n",
               works ? "A sync would work, as far as the source goes."
                     : "A sync would not work as it should.",
               count_of(report, "problem"), count_of(report, "warning"),
               count_of(report, "untried"));
    }
    return works ? 0 : 1;
}

static int run(struct invocation *invocation)
{
    struct error error;
    AUTO_JSON json_t *pipeline = given_source(invocation, &error);
    struct rate_limiter *limiter = pipeline ? rate_limiter_new(&error) : NULL;

    if (!limiter)
        return error_report(&error);

    AUTO_JSON json_t *findings = json_array();
    struct report report = {findings, flag_given(invocation, "json") != NULL};
    struct run_request request = {.operation = OPERATION_DIAGNOSE, .pipeline = pipeline};
    struct run *run = run_new(&request, limiter, &(struct sink){take_message, &report});

    if (isatty(STDERR_FILENO))
        fputs("Sampling the account. A large one takes a few minutes.\n", stderr);
    if (!report.is_json)
        printf("syncd %s\n\n", PACKAGE_VERSION);

    AUTO_JSON json_t *eof = run_execute(run);

    run_free(run);
    rate_limiter_free(limiter);
    return json_object_get(eof, "error") ? output_exit_status(eof) : conclude(&report);
}

static const struct command cmd_doctor = {
    .name = "doctor",
    .summary = "Try what syncd assumes about an account, and estimate the first load",
    .details =
        "Tries the key's permissions, the events' API version, the lists' order and filters,\n"
        "hidden rows, the clock and connected accounts, and says what to do about each. It\n"
        "needs no destination and only reads: at most 300 requests, or 760 with connected\n"
        "accounts. What it could not try is marked \"untried\". The estimates come from\n"
        "samples, and were tested only on simulated accounts.\n\n"
        "The report shows the account's rough size, but no key, id, name or address, so you can\n"
        "paste it into a bug report. The exit status is 1 if it has a \"problem\", which means\n"
        "that a sync would fail or could miss rows.\n\n"
        "  STRIPE_API_KEY=rk_live_... syncd doctor\n"
        "  syncd doctor --config billing.json --json",
    .flags = flags,
    .run = run,
};
REGISTER_COMMAND(cmd_doctor);
