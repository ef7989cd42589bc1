#include "common/mistakes.h"

#include "common/json.h"
#include "common/text.h"

#include <string.h>

enum { MOST_MISTAKES = 100 };

size_t mistakes_count(const struct mistakes *mistakes)
{
    return json_array_size(mistakes->list);
}

bool mistakes_are_full(const struct mistakes *mistakes)
{
    return mistakes_count(mistakes) >= MOST_MISTAKES;
}

bool mistakes_add(struct mistakes *mistakes, const struct error *error)
{
    if (mistakes_are_full(mistakes))
        return false;
    for (size_t i = 0; i < mistakes_count(mistakes); i++)
        if (text_equal(json_text(json_array_get(mistakes->list, i), "message"), error->message))
            return false;
    mistakes->list = mistakes->list ?: json_array();
    json_array_append_new(mistakes->list, error_to_json(error));
    return false;
}

void mistakes_note(struct mistakes *mistakes, bool succeeded, const struct error *error)
{
    if (!succeeded)
        mistakes_add(mistakes, error);
}

bool mistakes_invalid(struct mistakes *mistakes, const char *field, const char *format, ...)
{
    FORMAT_ARGUMENTS(problem, format);
    struct error error;

    error_invalid(&error, field, "%s", problem.data);
    return mistakes_add(mistakes, &error);
}

struct error mistakes_get(const struct mistakes *mistakes, size_t index)
{
    struct error error;

    error_from_json(&error, json_array_get(mistakes->list, index));
    return error;
}

bool mistakes_none(const struct mistakes *mistakes, struct error *error)
{
    if (!mistakes_count(mistakes))
        return true;
    *error = mistakes_get(mistakes, 0);
    return false;
}

static bool encloses(const char *outer, const char *inner)
{
    return text_starts_with(inner, outer) && strchr(".[", inner[strlen(outer)]);
}

static bool overlap(const char *one, const char *other)
{
    return encloses(one, other) || encloses(other, one);
}

bool mistakes_touch(const struct mistakes *mistakes, const char *field)
{
    const char *unread;
    json_t *each;
    size_t i;

    json_array_foreach (mistakes->list, i, each)
        if (overlap(json_text_or(each, "field", ""), field))
            return true;
    json_object_foreach (mistakes->unread, unread, each)
        if (overlap(unread, field))
            return true;
    /* What was dropped may have been about any field. */
    return mistakes_are_full(mistakes);
}

void mistakes_free(struct mistakes *mistakes)
{
    json_decref(mistakes->list);
    json_decref(mistakes->unread);
    *mistakes = (struct mistakes){0};
}

json_t *mistakes_show(const struct mistakes *mistakes)
{
    json_t *shown = mistakes->list ? json_array() : NULL;

    for (size_t i = 0; i < mistakes_count(mistakes); i++) {
        struct error error = mistakes_get(mistakes, i);

        json_array_append_new(shown, error_show(&error));
    }
    return shown;
}

void mistakes_add_shown(struct mistakes *mistakes, const json_t *shown)
{
    for (size_t i = 0; i < json_array_size(shown); i++) {
        struct error error;

        error_from_json(&error, json_array_get(shown, i));
        error.kind = ERROR_INVALID;
        mistakes_add(mistakes, &error);
    }
}
