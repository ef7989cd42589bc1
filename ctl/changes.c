#include "ctl/changes.h"

#include "ctl/output.h"

static void print_value(char sign, const char *path, const json_t *value)
{
    AUTO_FREE char *text = json_compact(value);

    output_line(stdout, "  %c %s: %s", sign, path, text);
}

/* Prints the items of `list` that `other` lacks, and returns whether there were any. */
static bool print_missing(char sign, const char *path, const json_t *list, const json_t *other)
{
    bool printed = false;

    for (size_t i = 0; i < json_array_size(list); i++) {
        bool found = false;

        for (size_t j = 0; !found && j < json_array_size(other); j++)
            found = json_equal(json_array_get(list, i), json_array_get(other, j));
        if (!found)
            print_value(sign, path, json_array_get(list, i));
        printed |= !found;
    }
    return printed;
}

static void print_difference(const char *path, const json_t *from, const json_t *to)
{
    bool lost_items = json_is_array(to) && print_missing('-', path, from, to);
    bool gained_items = json_is_array(from) && print_missing('+', path, to, from);
    AUTO_FREE char *before = json_compact(from), *after = json_compact(to);

    if (lost_items || gained_items)
        return;
    if (json_is_null(from))
        print_value('+', path, to);
    else if (json_is_null(to))
        print_value('-', path, from);
    else if (json_equal(from, to))
        output_line(stdout, "  ~ %s: (a new secret)", path);
    else
        output_line(stdout, "  ~ %s: %s -> %s", path, before, after);
}

void changes_print(const json_t *diff)
{
    for (size_t i = 0; i < json_array_size(diff); i++) {
        const json_t *entry = json_array_get(diff, i);

        print_difference(json_text_or(entry, "path", ""), json_object_get(entry, "from"),
                         json_object_get(entry, "to"));
    }
}

void changes_print_reloads(const json_t *reloads)
{
    for (size_t i = 0; i < json_array_size(reloads); i++) {
        const json_t *reload = json_array_get(reloads, i), *streams = json_at(reload, "streams");
        AUTO_BUFFER struct buffer list = {0};

        for (size_t j = 0; j < json_array_size(streams); j++)
            buffer_printf(&list, "%s%s", j ? ", " : "",
                          json_string_value(json_array_get(streams, j)));
        output_line(stdout, "  ! %s would load again: %s", json_text_or(reload, "pipeline", ""),
                    json_flag_or(reload, "all", false)
                        ? "every stream, unless the new destination holds its copy already"
                        : buffer_text(&list));
    }
}
