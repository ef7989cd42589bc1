/* Tries each account that connected_accounts names, since one that is gone fails a sync. */
#pragma once

#include "connectors/stripe/doctor/survey.h"

enum { NAMED_ACCOUNT_REQUESTS = 100 };

/* Sends findings about those that are gone or were not tried. Returns whether any is gone. */
bool named_accounts_try(struct survey *own);
