#include "pipeline/proposal.h"

#include "store/checkpoints.h"

void proposal_add_check(struct transaction *transaction, struct proposal *proposal,
                        const char *pipeline_id, json_t *filled, enum side side)
{
    struct connection_check *check = arena_allocate(&transaction->arena, 1, sizeof *check);

    check->request = (struct run_request){
        .operation = OPERATION_CHECK,
        .only = side == SIDE_SOURCE ? RUN_SOURCE_ONLY : RUN_DESTINATION_ONLY,
        .pipeline = filled,
        /* The state tells the check which streams are loaded already. */
        .state = checkpoints_state(transaction, pipeline_id),
    };
    *(proposal->checks ? &proposal->last_check->next : &proposal->checks) = check;
    proposal->last_check = check;
}
