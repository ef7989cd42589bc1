/* For `./dev catalog`: prints a new catalog.json, and lists the differences on standard error. */
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/catalog/derive.h"
#include "connectors/stripe/catalog/resource.h"

#include <stdio.h>

static json_t *by_name(const json_t *table)
{
    json_t *streams = json_object(), *stream;
    size_t i;

    json_array_foreach (json_object_get(table, "streams"), i, stream)
        json_object_set(streams, json_text(stream, "name"), stream);
    return streams;
}

static void print_missing(const char *label, const json_t *table, const json_t *other)
{
    AUTO_JSON json_t *streams = by_name(table);
    AUTO_JSON json_t *others = by_name(other);
    const char *name;
    json_t *stream;

    json_object_foreach (streams, name, stream)
        if (!json_object_get(others, name))
            fprintf(stderr, "%s: %s\n", label, name);
}

int main(int argc, char **argv)
{
    struct error error;
    const char *path;
    json_t *each;
    size_t i;

    json_init();
    if (argc != 2) {
        fputs("usage: ./dev catalog FILE\n", stderr);
        return 2;
    }
    AUTO_JSON json_t *known = resources_builtin_table();
    AUTO_JSON json_t *table = derive_table(argv[1], known, &error);

    if (!table)
        return error_report(&error);
    printf("{\"api_version\": \"%s\", \"streams\": [", json_text(table, "api_version"));
    json_array_foreach (json_object_get(table, "streams"), i, each) {
        fputs(i ? ",\n" : "\n", stdout);
        json_dumpf(each, stdout, 0);
    }
    puts("\n]}");
    json_object_foreach (json_object_get(table, "left_out"), path, each) {
        AUTO_FREE char *printable = text_printable(path);

        fprintf(stderr, "left out: %s: %s\n", printable, json_string_value(each));
    }
    print_missing("gone", known, table);
    print_missing("new", table, known);
    return fflush(stdout) != 0 || ferror(stdout);
}
