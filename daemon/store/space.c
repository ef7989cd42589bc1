#include "store/space.h"

#include "common/alloc.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* A checkpoint may add all of SQLite's log, usually 4 MiB, to the store's file. */
enum { RESERVE_BYTES = 6 << 20 };

int64_t space_left(const char *path)
{
    int64_t left = INT64_MAX;
    struct statvfs disk;
    struct rlimit limit;
    struct stat file;

    /* Some file systems count no blocks at all. */
    if (statvfs(path, &disk) == 0 && disk.f_blocks)
        left = (int64_t)(disk.f_bavail * disk.f_frsize);
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < (rlim_t)INT64_MAX &&
        stat(path, &file) == 0)
        left = MIN(left, (int64_t)limit.rlim_cur - file.st_size);
    return left;
}

static char *reserve_path(const char *path)
{
    return xasprintf("%s.reserve", path);
}

void space_make_reserve(const char *path)
{
    int64_t size = MIN(RESERVE_BYTES, space_left(path) / 4);

    if (size <= 0)
        return;

    AUTO_FREE char *name = reserve_path(path);
    int file = open(name, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);

    if (file < 0)
        return;
    if (posix_fallocate(file, 0, size) != 0)
        unlink(name);
    close(file);
}

void space_release_reserve(const char *path)
{
    AUTO_FREE char *name = reserve_path(path);

    unlink(name);
}
