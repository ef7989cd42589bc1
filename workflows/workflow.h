/* A state machine as data. The manual's diagrams are drawn from these tables. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* One state, as a member of a set of states. */
#define IN(state) (1U << (state))

struct transition {
    unsigned from; /* a set of states */
    unsigned on, to;
};

struct workflow {
    /* As the store spells them. Each list ends with NULL, and state 0 is the one to start from. */
    const char *const *state_names, *const *event_names;
    const struct transition *transitions;
    size_t transition_count;
};

/* NULL if the event cannot happen in that state. */
const struct transition *workflow_find(const struct workflow *workflow, unsigned from, unsigned on);
/* The state that the event leads to. It is a bug if the event cannot happen in `from`. */
unsigned workflow_next(const struct workflow *workflow, unsigned from, unsigned on);
