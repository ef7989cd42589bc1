#include "engine/program_lookup.h"

#include "common/json.h"
#include "common/text.h"

#include <ctype.h>
#include <dirent.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static json_t *settings;

void program_lookup_configure(json_t *new_settings)
{
    json_decref(settings);
    settings = new_settings;
}

json_t *program_lookup_settings(void)
{
    return settings;
}

/* A type becomes part of a path and of a package's name, and is a key beside "type" and "id". */
static bool is_type(const char *type)
{
    size_t size = 0;

    while (isalnum((unsigned char)type[size]) || (size && type[size] && strchr("_-", type[size])))
        size++;
    return size && size <= 64 && !type[size] && !text_equal(type, "type") &&
           !text_equal(type, "id");
}

const char *program_lookup_type_in(const char *name, enum side side)
{
    size_t size = strlen(side_name(side));

    return text_starts_with(name, side_name(side)) && name[size] == '-' && is_type(name + size + 1)
               ? name + size + 1
               : NULL;
}

static json_t *split(const char *text, const char *separators)
{
    AUTO_FREE char *copy = xstrdup(text);
    json_t *parts = json_array();

    for (char *rest = copy, *part; (part = strsep(&rest, separators));)
        if (*part)
            json_array_append_new(parts, json_string_nocheck(part));
    return parts;
}

static json_t *from_map(const char *name)
{
    const char *command = json_text(json_object_get(settings, "map"), name);
    json_t *words = command ? split(command, " \t\r\n") : NULL;
    const char *file = json_string_value(json_array_get(words, 0));
    const char *ending = file ? strrchr(file, '.') : NULL;

    if (text_equal(ending, ".js") || text_equal(ending, ".mjs") || text_equal(ending, ".cjs"))
        json_array_insert_new(words, 0, json_string("node"));
    return words;
}

static json_t *folders(void)
{
    AUTO_FREE char *path = xasprintf("node_modules/.bin:%s", getenv("PATH") ? getenv("PATH") : "");

    return split(json_flag_or(settings, "path", false) ? path : "", ":");
}

static json_t *from_path(const char *name)
{
    AUTO_JSON json_t *places = folders();
    struct stat found;

    for (size_t i = 0; i < json_array_size(places); i++) {
        AUTO_FREE char *file =
            xasprintf("%s/%s", json_string_value(json_array_get(places, i)), name);

        if (stat(file, &found) == 0 && S_ISREG(found.st_mode) && access(file, X_OK) == 0)
            return json_pack("[o]", json_string_nocheck(file));
    }
    return NULL;
}

/* Only npx can tell whether a package exists. The packages' names have dashes, not underscores. */
static json_t *from_npm(const char *name)
{
    return json_flag_or(settings, "npm", false) && !strchr(name, '_')
               ? json_pack("[s s+]", "npx", "@stripe/sync-", name)
               : NULL;
}

json_t *program_lookup_command(enum side side, const char *type, const char **origin)
{
    static const struct {
        const char *name;
        json_t *(*find)(const char *name);
    } ways[] = {{"map", from_map}, {"path", from_path}, {"npm", from_npm}};
    AUTO_FREE char *written = xasprintf("%s-%s", side_name(side), type);
    AUTO_FREE char *dashed = text_replace_char(written, '_', '-');
    json_t *command = NULL;

    for (size_t i = 0; is_type(type) && !command && i < COUNT_OF(ways); i++) {
        command = ways[i].find(written);
        command = command ? command : ways[i].find(dashed);
        if (origin)
            *origin = ways[i].name;
    }
    return command;
}

bool program_lookup_is_download(enum side side, const char *type)
{
    const char *origin;
    AUTO_JSON json_t *command = program_lookup_command(side, type, &origin);

    return command && text_equal(origin, "npm");
}

static void add_type(json_t *types, enum side side, const char *name)
{
    const char *type = program_lookup_type_in(name, side);
    AUTO_JSON json_t *command = type ? program_lookup_command(side, type, NULL) : NULL;

    if (command && !program_lookup_is_download(side, type))
        json_object_set(types, type, json_true());
}

json_t *program_lookup_types(enum side side)
{
    AUTO_JSON json_t *places = folders();
    json_t *types = json_object(), *each;
    const char *name;
    size_t i;

    json_object_foreach (json_object_get(settings, "map"), name, each)
        add_type(types, side, name);
    json_array_foreach (places, i, each) {
        DIR *folder = opendir(json_string_value(each));

        for (const struct dirent *entry; folder && (entry = readdir(folder));)
            add_type(types, side, entry->d_name);
        if (folder)
            closedir(folder);
    }
    return types;
}
