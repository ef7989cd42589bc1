#include "workflows/workflow.h"

#include <assert.h>

const struct transition *workflow_find(const struct workflow *workflow, unsigned from, unsigned on)
{
    for (size_t i = 0; i < workflow->transition_count; i++)
        if (workflow->transitions[i].from & IN(from) && workflow->transitions[i].on == on)
            return &workflow->transitions[i];
    return NULL;
}

unsigned workflow_next(const struct workflow *workflow, unsigned from, unsigned on)
{
    const struct transition *transition = workflow_find(workflow, from, on);

    assert(transition);
    return transition->to;
}
