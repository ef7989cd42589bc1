/* What the deletion of a pipeline could not remove. The record outlives the pipeline. */
#pragma once

#include "store/transaction.h"

/* The cause also goes to the process's log. */
void leftovers_add(struct transaction *transaction, const char *pipeline_id,
                   const struct error *cause);
/* An array of the causes, oldest first. */
json_t *leftovers_list(struct transaction *transaction, const char *pipeline_id);
/* Forgets those of an earlier pipeline with that id. */
void leftovers_clear(struct transaction *transaction, const char *pipeline_id);
