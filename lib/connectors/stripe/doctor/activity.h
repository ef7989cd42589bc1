/* What an account's events say of their API version, and of the cost of following them. */
#pragma once

#include "connectors/stripe/doctor/survey.h"

/* Adds a page of events, newest first, to the survey's `activity`. */
void activity_take_page(struct survey *survey, struct slice events);
/* The requests that polling would make in 30 days like the last, with the fetches that follow. */
double activity_monthly_reads(const struct survey *survey);
/* In how many of the month's spells of five minutes there is an event. */
double activity_busy_spells(const struct survey *survey);
/* Sends the findings about events. */
void activity_report(const struct survey *survey);
/* Sends a finding if the key reads its own account's events, but not those of these accounts. */
void activity_report_connected(const struct survey *own, const struct survey *connected,
                               size_t count);
