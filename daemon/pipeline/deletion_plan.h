/* What a deletion would remove and keep, from the store alone. It changes nothing. */
#pragma once

#include "pipeline/deletion.h"

/* The shape "DeletionPlan" of schemas.json, which the caller owns. NULL after a refusal. */
json_t *deletion_plan(struct transaction *transaction, const struct caller *caller,
                      const struct deletion_request *request);
