/* Ends the process, after a fault that no caller could handle. */
#pragma once

/* Prints the reason, and aborts. */
_Noreturn void fatal(const char *reason);
/* For the library: descriptor 2 of another program may be any file, so `fatal` prints nothing. */
void fatal_be_quiet(void);
