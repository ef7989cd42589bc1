#include "engine/pattern.h"

#include <regex.h>
#include <string.h>

/* Returns the class's closing bracket, or NULL if POSIX would read the class differently. */
static const char *end_of_class(const char *opening)
{
    const char *first = opening + 1 + (opening[1] == '^'), *end = first + strcspn(first, "]\\[");

    return *end == ']' && end > first ? end : NULL;
}

static bool is_ascii_line(const char *text)
{
    while (*text && (unsigned char)*text < 0x80 && !strchr("\r\n", *text))
        text++;
    return !*text;
}

static bool means_the_same(const char *pattern, const char *text)
{
    bool has_wildcard = false;

    for (const char *at = pattern; *at; at++) {
        has_wildcard |= *at == '.' || (*at == '[' && at[1] == '^');
        if (*at == '\\') {
            if (!*++at || !strchr("^$.*+?()[]{}|\\/", *at))
                return false;
        } else if (*at == '[') {
            at = end_of_class(at);
            if (!at)
                return false;
        } else if ((at[1] == '?' && strchr("(*+?}", *at)) || (*at == '{' && at[1] == ',')) {
            return false;
        }
    }
    /* A POSIX wildcard takes one byte of a longer character, and takes a line's end. */
    return is_ascii_line(pattern) && (!has_wildcard || is_ascii_line(text));
}

bool pattern_allows(const char *pattern, const char *text)
{
    regex_t compiled;

    if (!means_the_same(pattern, text) ||
        regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        return true;

    bool matches = regexec(&compiled, text, 0, NULL, 0) == 0;

    regfree(&compiled);
    return matches;
}
