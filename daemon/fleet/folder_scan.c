#include "fleet/folder_scan.h"

#include "common/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { MOST_PROBLEMS_OF_A_FILE = 100 };

struct scanning {
    struct folder_scan *scan;
    const char *root;
    json_t *entered; /* the set of folders, by device and inode */
};

/* Leaves `status` zeroed if there is no such file. */
static json_t *stamp_of(const char *path, struct stat *status)
{
    if (stat(path, status) != 0) {
        *status = (struct stat){0};
        return json_integer(errno);
    }
    return json_sprintf("%ju %ju %jd %jd.%ld", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino,
                        (intmax_t)status->st_size, (intmax_t)status->st_ctim.tv_sec,
                        status->st_ctim.tv_nsec);
}

bool folder_stamps_hold(const json_t *stamps)
{
    const char *path;
    json_t *stamp;

    json_object_foreach ((json_t *)stamps, path, stamp) {
        struct stat status;
        AUTO_JSON json_t *now = stamp_of(path, &status);

        if (!json_equal(now, stamp))
            return false;
    }
    return true;
}

/* A secret that many files name keeps its first stamp, so that a change between them shows. */
static void add_stamp(struct folder_scan *scan, const char *path, struct stat *status)
{
    AUTO_JSON json_t *stamp = stamp_of(path, status);
    json_t *stamps = S_ISDIR(status->st_mode) ? scan->folders : scan->files;

    if (!json_object_get(stamps, path))
        json_object_set_nocheck(stamps, path, stamp);
}

/* These refuse a lease for reasons of their own. */
static bool is_networked(int file)
{
    struct statfs system;

    return fstatfs(file, &system) != 0 || system.f_type == NFS_SUPER_MAGIC ||
           system.f_type == CIFS_SUPER_MAGIC || system.f_type == SMB2_SUPER_MAGIC;
}

/*
 * Half of a YAML file can be valid, and mean something else. Linux refuses a read lease while
 * anyone has the file open for writing, though it tells that only to the file's owner.
 */
static bool is_being_written(const char *path)
{
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool has_writer = false;

    if (file < 0)
        return false;
    /* A writer that comes during the lease sends a signal, and the usual SIGIO would kill us. */
    if (!is_networked(file) && fcntl(file, F_SETSIG, SIGURG) == 0) {
        has_writer = fcntl(file, F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
        fcntl(file, F_SETLEASE, F_UNLCK);
    }
    close(file);
    return has_writer;
}

/* Links that lead in a circle would otherwise be followed along every possible path. */
static bool enter(const struct scanning *scanning, const char *path, const struct stat *status,
                  struct error *error)
{
    AUTO_FREE char *key =
        xasprintf("%ju %ju", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino);

    if (json_object_get(scanning->entered, key))
        return error_invalid(error, "", "%s leads to a folder that was read already", path);
    json_object_set_new(scanning->entered, key, json_true());
    return true;
}

static bool admit(void *context, const char *path, struct error *error)
{
    const struct scanning *scanning = context;
    struct stat status;

    add_stamp(scanning->scan, path, &status);
    if (S_ISDIR(status.st_mode))
        return enter(scanning, path, &status, error);
    /* The reader says why it is missing. */
    if (!status.st_mode)
        return true;
    if (text_equal(path, scanning->root))
        return error_invalid(error, "", "%s is not a folder", path);
    /* A pipe would block for ever. */
    if (!S_ISREG(status.st_mode))
        return error_invalid(error, "", "%s is not a regular file", path);
    return !is_being_written(path) ||
           error_invalid(error, "", "%s is still open for writing", path);
}

void folder_problem_add(json_t *problems, const char *path, const struct error *error)
{
    const json_t *known = json_object_get(problems, path);
    AUTO_JSON json_t *problem = error_show(error);

    for (size_t i = 0; i < json_array_size(known); i++)
        if (json_equal(json_array_get(known, i), problem))
            return;
    if (json_array_size(known) == MOST_PROBLEMS_OF_A_FILE)
        return;

    /* Copies of `problems` share its lists. */
    json_t *list = known ? json_copy((json_t *)known) : json_array();

    json_array_append(list, problem);
    json_object_set_new_nocheck(problems, path, list);
}

static void on_mistake(void *context, const char *path, const struct error *error)
{
    const struct scanning *scanning = context;
    struct stat status;

    add_stamp(scanning->scan, path, &status);
    folder_problem_add(scanning->scan->problems, path, error);
}

void folder_scan_take(struct folder_scan *scan, struct manifest *manifest, const char *folder)
{
    AUTO_JSON json_t *paths = json_pack("[o]", json_string_nocheck(folder));
    AUTO_JSON json_t *entered = json_object();
    struct scanning scanning = {scan, folder, entered};
    struct manifest_input input = {
        .paths = paths,
        .anchoring = ANCHOR_UNLESS_LINKED,
        .guard = &(struct file_guard){admit, &scanning},
        .on_mistake = on_mistake,
        .context = &scanning,
    };
    struct error error;

    *scan = (struct folder_scan){json_object(), json_object(), json_object()};
    if (!manifest_read(manifest, &input, &error))
        folder_problem_add(scan->problems, folder, &error);
}

void folder_scan_release(struct folder_scan *scan)
{
    json_decref(scan->files);
    json_decref(scan->folders);
    json_decref(scan->problems);
    *scan = (struct folder_scan){0};
}
