#include "common/file.h"
#include "common/text.h"

#include "common/buffer.h"
#include "common/crash.h"
#include "common/json.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static bool read_bytes(const char *path, struct buffer *content)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    char chunk[16384];
    size_t size;

    if (!file)
        return false;
    while (content->size <= FILE_SIZE_LIMIT && (size = fread(chunk, 1, sizeof chunk, file)) > 0)
        buffer_add(content, chunk, size);

    bool complete = !ferror(file);
    int cause = errno;

    if (file != stdin)
        fclose(file);
    errno = cause;
    return complete;
}

char *file_accept_text(const char *text, size_t size, const char *path, struct error *error)
{
    if (size > FILE_SIZE_LIMIT) {
        error_set(error, ERROR_INVALID, "file_too_large", "%s is larger than the limit of %d MiB",
                  path, FILE_SIZE_LIMIT >> 20);
        return NULL;
    }
    if (!utf8_is_valid(text, size) || strlen(text) != size) {
        error_set(error, ERROR_INVALID, "bad_encoding", "%s is not UTF-8 text", path);
        error_hint(error, "save it with the encoding UTF-8, not UTF-16 or a code page");
        return NULL;
    }
    return xstrdup(text + (text_starts_with(text, "\xEF\xBB\xBF") ? 3 : 0));
}

char *file_read_text(const char *path, struct error *error)
{
    AUTO_BUFFER struct buffer content = {0};

    if (!read_bytes(path, &content)) {
        error_set(error, ERROR_INVALID, "unreadable_file", "cannot read %s: %m", path);
        return NULL;
    }
    return file_accept_text(buffer_text(&content), content.size, path, error);
}

json_t *file_read_json(const char *path, struct error *error)
{
    AUTO_FREE char *text = file_read_text(path, error);

    if (!text || !json_check_size(text, strlen(text), JSON_VALUE_LIMIT, path, error))
        return NULL;
    return json_parse(text, strlen(text), path, error);
}

bool file_publish(int file, const char *draft, const char *path)
{
    CRASH_AROUND("file");
    AUTO_FREE char *copy = xstrdup(path);
    int folder = open(dirname(copy), O_RDONLY | O_CLOEXEC);
    bool published =
        folder >= 0 && fsync(file) == 0 && rename(draft, path) == 0 && fsync(folder) == 0;

    if (folder >= 0)
        close(folder);
    return published;
}
