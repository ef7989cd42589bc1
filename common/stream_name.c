#include "common/stream_name.h"

#include "common/json.h"
#include "common/text.h"

#include <ctype.h>
#include <string.h>

static const char *skip_separators(const char *text)
{
    return text + strspn(text, " \t_-.");
}

static bool is_ending(const char *text, const char *ending)
{
    size_t size = strlen(ending);

    return strncasecmp(text, ending, size) == 0 && !*skip_separators(text + size);
}

enum stream_fit stream_name_fit(const char *typed, const char *name)
{
    if (!typed || !name)
        return FIT_NONE;
    if (text_equal(typed, name))
        return FIT_EXACT;
    for (;; typed++, name++) {
        typed = skip_separators(typed);
        name = skip_separators(name);
        if (!*name || tolower((unsigned char)*typed) != tolower((unsigned char)*name))
            break;
    }
    if (*name)
        return is_ending(name, "y") && is_ending(typed, "ies") ? FIT_PLURAL : FIT_NONE;
    if (!*typed)
        return FIT_LETTERS;
    return is_ending(typed, "s") || is_ending(typed, "es") ? FIT_PLURAL : FIT_NONE;
}

json_t *stream_name_find(const json_t *streams, const char *typed)
{
    enum stream_fit best = FIT_NONE;
    json_t *stream, *found = NULL;
    size_t i;

    json_array_foreach (streams, i, stream) {
        enum stream_fit fit = stream_name_fit(typed, json_text(stream, "name"));

        if (fit > best) {
            best = fit;
            found = stream;
        }
    }
    return found;
}

void stream_names_expand(json_t *streams)
{
    json_t *stream;
    size_t i;

    json_array_foreach (streams, i, stream)
        if (json_is_string(stream))
            json_array_set_new(streams, i, json_pack("{sO}", "name", stream));
}
