#include "engine/redact.h"

#include <ctype.h>
#include <stddef.h>
#include <string.h>
#include <strings.h>

/* A shorter ending outside a link may be a name that a user chose, as in pi_day_secret_sale. */
enum { SHORTEST_TOKEN = 20, LONGEST_WORD = 200, LONGEST_LINK = 5000 };

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_';
}

/* The length of the first of `spellings`, which end with NULL, that is at `at`; or 0. */
static size_t spelt_at(const char *at, const char *end, const char *const *spellings)
{
    for (; *spellings; spellings++)
        if ((size_t)(end - at) >= strlen(*spellings) &&
            strncasecmp(at, *spellings, strlen(*spellings)) == 0)
            return strlen(*spellings);
    return 0;
}

/*
 * Stops at a backslash or a quote, so that redaction never cuts a JSON escape or leaves a string.
 */
static const char *end_of_secret(const char *at, const char *end)
{
    static const char *const separators[] = {"%26", "%2526", "%23", "%2523", "%22", "%20", NULL};

    while (at < end && (is_word_byte(*at) || strchr("-.~+%", *at)) &&
           !spelt_at(at, end, separators))
        at++;
    return at;
}

/* Where the value starts, if the name that ends at `at` is that of the parameter; or NULL. */
static const char *parameter_value(struct slice text, const char *at, const char *name)
{
    static const char *const equals[] = {"=", "%3D", "%253D", "\\u003d", NULL};
    size_t sign = spelt_at(at, text.data + text.size, equals), size = strlen(name);

    return sign && (size_t)(at - text.data) >= size && memcmp(at - size, name, size) == 0
               ? at + sign
               : NULL;
}

/* After %3D or \n, a word starts though a letter or a digit is before it. */
static bool starts_word(struct slice text, const char *at)
{
    static const struct {
        char lead;
        ptrdiff_t size;
    } escapes[] = {{'\\', 2}, {'\\', 6}, {'%', 3}, {'%', 5}};

    for (size_t i = 0; i < COUNT_OF(escapes); i++)
        if (at - text.data >= escapes[i].size && at[-escapes[i].size] == escapes[i].lead)
            return true;
    return at == text.data || !isalnum((unsigned char)at[-1]);
}

static bool has_prefix(struct slice text, const char *mark, const json_t *prefixes)
{
    for (const char *at = mark; at > text.data && mark - at < LONGEST_WORD && is_word_byte(*--at);)
        for (size_t i = 0; starts_word(text, at) && i < json_array_size(prefixes); i++) {
            const char *prefix = json_string_value(json_array_get(prefixes, i));

            if (prefix && strncmp(at, prefix, strlen(prefix)) == 0)
                return true;
        }
    return false;
}

static bool is_in_link(struct slice text, const char *mark)
{
    for (const char *at = mark;
         at > text.data && mark - at < LONGEST_LINK && !strchr("\" ", *--at);)
        if (*at == '?' || strncmp(at, "://", 3) == 0 || strncmp(at, ":\\/", 3) == 0)
            return true;
    return false;
}

/* Where the secret part starts, if `mark` is in the middle of a token; or NULL. */
static const char *token_ending(struct slice text, const char *mark, const json_t *prefixes)
{
    const char *at = mark + strlen(REDACT_MARK), *end = text.data + text.size;

    if (at == end || *at++ != '_' || !has_prefix(text, mark, prefixes))
        return NULL;

    const char *random = at;

    while (random < end && isalnum((unsigned char)*random))
        random++;
    return random - at >= SHORTEST_TOKEN || is_in_link(text, mark) ? at : NULL;
}

void redact_secrets(struct slice text, const char *name, const json_t *prefixes, struct buffer *out)
{
    const char *end = text.data + text.size, *copied = text.data, *at = text.data, *mark;

    while ((mark = memmem(at, (size_t)(end - at), REDACT_MARK, strlen(REDACT_MARK)))) {
        at = mark + strlen(REDACT_MARK);

        const char *secret = parameter_value(text, at, name);

        if (!secret)
            secret = token_ending(text, mark, prefixes);
        if (!secret || (at = end_of_secret(secret, end)) == secret)
            continue;
        buffer_add(out, copied, (size_t)(secret - copied));
        buffer_add_text(out, "REDACTED");
        copied = at;
    }
    buffer_add(out, copied, (size_t)(end - copied));
}
