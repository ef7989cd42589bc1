/*
 * What a source's `diagnose` has found. Users paste findings into bug reports, so a finding's text
 * is made only of syncd's own words, stream names and numbers. It never quotes the config or an
 * answer of the service.
 */
#pragma once

#include "engine/connector.h"

enum finding_status {
    FINDING_OK,      /* it was tried, and it holds */
    FINDING_NOTE,    /* a fact or an estimate, which needs no action */
    FINDING_UNTRIED, /* it could not be tried */
    FINDING_WARNING, /* a sync would work, but would do less or cost more than it could */
    FINDING_PROBLEM, /* a sync would fail, or its copy could not be trusted */
};

struct finding {
    const char *check; /* stable, for programs */
    enum finding_status status;
    const char *advice; /* what to do, or NULL */
    json_t *details;    /* an object for programs, or NULL; consumed */
};

/* Sends the message "finding": {"check", "status", "message", "advice", "details"}. */
void finding_send(const struct sink *sink, struct finding finding, const char *format, ...)
    PRINTF_LIKE(3, 4);
