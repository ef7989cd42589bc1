#include "common/paths.h"

#include "common/alloc.h"

#include <pwd.h>
#include <unistd.h>

char *paths_default_data_dir(void)
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");

    /* The XDG specification says to ignore a relative path. */
    if (state && *state == '/')
        return xasprintf("%s/syncd", state);
    if (!home || !*home) {
        const struct passwd *user = getpwuid(getuid());

        home = user ? user->pw_dir : NULL;
    }
    return home ? xasprintf("%s/.local/state/syncd", home) : NULL;
}
