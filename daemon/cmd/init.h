/* What syncd owes a container as its first process. */
#pragma once

/*
 * Returns at once unless this is process 1. That one is given every orphan to reap, and no signal
 * that it has not asked for. So it stays behind to do only that, and this returns in its child.
 * Call it before any thread starts.
 */
void init_if_first_process(void);
