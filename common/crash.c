#include "common/crash.h"

#include "common/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static _Thread_local bool in_transaction;
/* How each write of the transaction begins, one a line, so that a test can tell what it is for. */
static _Thread_local char writes[2048];

static void report(const char *point, const char *side)
{
    const char *path = getenv(CRASH_VARIABLE);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int cause = errno;
    char nothing;

    if (!point || !path)
        return;
    text_copy(address.sun_path, sizeof address.sun_path, path);

    int test = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (connect(test, (struct sockaddr *)&address, sizeof address) == 0 &&
        dprintf(test, "%s %s\n%s", side, point, writes) > 0 && shutdown(test, SHUT_WR) == 0)
        while (read(test, &nothing, 1) < 0 && errno == EINTR)
            continue;
    close(test);
    errno = cause;
}

const char *crash_before(const char *point)
{
    report(point, "before");
    return point;
}

void crash_after(const char *const *point)
{
    report(*point, "after");
}

static bool is_write(const char *sql)
{
    return strstr(sql, "INSERT INTO ") || strstr(sql, " SET ") || strstr(sql, "DELETE FROM ") ||
           strstr(sql, "VACUUM");
}

const char *crash_if_committing(const char *point, const char *sql)
{
    bool begins = text_starts_with(sql, "BEGIN"), commits = text_starts_with(sql, "COMMIT");

    /* Copying a store has two transactions open, and commits the one that wrote last. */
    if (!in_transaction && !commits)
        writes[0] = '\0';
    if (!begins && is_write(sql))
        snprintf(writes + strlen(writes), sizeof writes - strlen(writes), "%.40s\n", sql);
    if (begins || commits || text_equal(sql, "ROLLBACK"))
        in_transaction = begins;
    return !in_transaction && writes[0] && !text_equal(sql, "ROLLBACK") ? point : NULL;
}
