#include "engine/probe.h"

const char *const probe_verdict_names[] = {
    [PROBE_QUIET] = "quiet",
    [PROBE_NEWS] = "news",
    [PROBE_TROUBLE] = "trouble",
    [PROBE_SILENT] = "silent",
    [PROBE_DEFERRED] = "deferred",
    [PROBE_LOST] = "lost",
    NULL,
};

const struct mapping probe_result_keys[] = {
    MAP_ENUM(probe_result, verdict, probe_verdict_names),
    MAP(probe_result, requests),
    MAP(probe_result, error),
    MAP(probe_result, next_in),
    MAP(probe_result, cursor),
    MAP(probe_result, through),
    MAP(probe_result, is_last),
    {0},
};
