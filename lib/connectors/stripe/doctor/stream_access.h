/* Judges which of the selected streams a sync could read, and says what to do about the others. */
#pragma once

#include "connectors/stripe/doctor/survey.h"

/* Sends the findings about the key's own account. Returns whether any stream can be read. */
bool stream_access_report(const struct survey *survey);
/* Sends the findings about the surveys of some connected accounts, of `total` that are followed. */
void stream_access_report_connected(const struct survey *own, const struct survey *connected,
                                    size_t count, double total, bool others_are_refused);
