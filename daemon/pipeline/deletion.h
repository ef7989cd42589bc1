/* Deleting a pipeline, even from a store that is full. A refusal fails the transaction. */
#pragma once

#include "pipeline/caller.h"
#include "workflows/state.h"

struct deletion_request {
    const char *id;
    bool drop_data; /* the teardown deletes the pipeline's rows too */
    bool force;     /* there is no teardown */
};

/* The transaction owns what this points to. */
struct deletion_progress {
    bool is_tearing_down;
    const struct error *failure; /* of that teardown, or NULL */
    json_t *leftovers;           /* an array of what could not be removed */
};

/* The pipeline's state, if the request may go ahead. */
struct pipeline_state *deletion_load(struct transaction *transaction, const struct caller *caller,
                                     const struct deletion_request *request);
void deletion_begin(struct transaction *transaction, const struct caller *caller,
                    const struct deletion_request *request);
/* Frees a little of a full store. Returns true while there may be more to free. */
bool deletion_make_room(struct transaction *transaction, const struct caller *caller,
                        const struct deletion_request *request);
struct deletion_progress deletion_progress(struct transaction *transaction, const char *id);
