#include "common/text.h"

#include "common/alloc.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

char *text_trim(char *text)
{
    size_t size = strlen(text);

    while (size && isspace((unsigned char)text[size - 1]))
        text[--size] = '\0';
    return text + strspn(text, " \t\r\n");
}

/* The part of a text that is left. */
struct span {
    char *start, *end;
};

/* Cuts both, if the span has both. */
static bool cut_ends(struct span *span, const char *prefix, const char *suffix)
{
    size_t before = strlen(prefix), after = strlen(suffix);

    if (before + after > (size_t)(span->end - span->start) ||
        memcmp(span->start, prefix, before) != 0 || memcmp(span->end - after, suffix, after) != 0)
        return false;
    span->start += before;
    span->end -= after;
    return true;
}

char *text_unwrap(char *text)
{
    static const char *const blanks[] = {" ",      "\t",     "\r",     "\n",     "\v",
                                         "\f",     "\u00A0", "\u2009", "\u200B", "\u200E",
                                         "\u200F", "\u202F", "\u2060", "\u3000", "\uFEFF"};
    static const char *const quotes[][2] = {
        {"\"", "\""}, {"'", "'"}, {"`", "`"}, {"\u201C", "\u201D"}, {"\u2018", "\u2019"}};
    struct span span = {text, text + strlen(text)};

    for (bool has_cut = true; has_cut;) {
        has_cut = false;
        for (size_t i = 0; i < COUNT_OF(blanks); i++)
            has_cut |= cut_ends(&span, blanks[i], "") || cut_ends(&span, "", blanks[i]);
        for (size_t i = 0; i < COUNT_OF(quotes); i++)
            has_cut |= cut_ends(&span, quotes[i][0], quotes[i][1]);
    }
    *span.end = '\0';
    return span.start;
}

char *text_replace_char(const char *text, char from, char to)
{
    char *copy = xstrdup(text);

    for (char *at = copy; (at = strchr(at, from));)
        *at++ = to;
    return copy;
}

size_t utf8_length(const char *bytes, size_t available)
{
    const unsigned char *at = (const unsigned char *)bytes;
    size_t length = at[0] < 0x80 ? 1 : at[0] < 0xC2 ? 0 : at[0] < 0xE0 ? 2 : at[0] < 0xF0 ? 3 : 4;

    if (at[0] > 0xF4 || length > available)
        return 0;
    for (size_t i = 1; i < length; i++)
        if ((at[i] & 0xC0) != 0x80)
            return 0;
    /* Overlong forms, surrogates, and what lies beyond U+10FFFF. */
    if ((at[0] == 0xE0 && at[1] < 0xA0) || (at[0] == 0xED && at[1] > 0x9F) ||
        (at[0] == 0xF0 && at[1] < 0x90) || (at[0] == 0xF4 && at[1] > 0x8F))
        return 0;
    return length;
}

bool utf8_is_valid(const char *bytes, size_t size)
{
    for (size_t done = 0, step; done < size; done += step) {
        uint64_t word = UINT64_MAX;

        if (size - done >= sizeof word)
            memcpy(&word, bytes + done, sizeof word);
        step = word & 0x8080808080808080 ? utf8_length(bytes + done, size - done) : sizeof word;
        if (!step)
            return false;
    }
    return true;
}

void text_copy(char *to, size_t capacity, const char *from)
{
    size_t size = strlen(from), done = 0;

    while (done < size) {
        size_t length = utf8_length(from + done, size - done);
        size_t step = length ? length : 1;

        if (done + step >= capacity)
            break;
        memmove(to + done, length ? from + done : "?", step);
        done += step;
    }
    to[done] = '\0';
}

/* Unicode's line breaks, and its marks that change the order in which a line is shown. */
static bool rearranges(const unsigned char *at)
{
    return at[0] == 0xE2 && ((at[1] == 0x80 && at[2] >= 0xA8 && at[2] <= 0xAE) ||
                             (at[1] == 0x81 && at[2] >= 0xA6 && at[2] <= 0xA9));
}

char *text_printable(const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = xcalloc(size, 1);

    text_copy(copy, size, text);
    for (unsigned char *at = (unsigned char *)copy; *at; at++) {
        if (*at < 0x20 || *at == 0x7F)
            *at = isspace(*at) ? ' ' : '?';
        else if (at[0] == 0xC2 && at[1] < 0xA0) /* the C1 controls */
            at[0] = at[1] = '?';
        else if (rearranges(at))
            memset(at, '?', 3);
    }
    return copy;
}

struct count_text count_format(int64_t count)
{
    struct count_text result = {""};
    char digits[24], *end = result.text;
    int size = snprintf(digits, sizeof digits, "%" PRId64, count);

    for (int i = 0; i < size; i++) {
        *end++ = digits[i];
        if (digits[i] != '-' && i + 1 < size && (size - i) % 3 == 1)
            *end++ = ',';
    }
    return result;
}

uint64_t text_hash(uint64_t seed, const char *text)
{
    uint64_t hash = seed ^ 0xcbf29ce484222325;

    do
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
    while (*text++);
    return hash;
}

/* Levenshtein's distance, without regard to case, between the names' first characters. */
static size_t edit_distance(const char *a, const char *b)
{
    enum { LONGEST = 80 };
    size_t a_size = strnlen(a, LONGEST), b_size = strnlen(b, LONGEST), row[LONGEST + 1] = {0};

    for (size_t j = 0; j <= b_size; j++)
        row[j] = j;
    for (size_t i = 1; i <= a_size; i++) {
        size_t diagonal = row[0];

        row[0] = i;
        for (size_t j = 1; j <= b_size; j++) {
            bool same = tolower((unsigned char)a[i - 1]) == tolower((unsigned char)b[j - 1]);
            size_t best = MIN(diagonal + !same, MIN(row[j], row[j - 1]) + 1);

            diagonal = row[j];
            row[j] = best;
        }
    }
    return row[b_size];
}

void nearest_offer(struct nearest *nearest, const char *candidate)
{
    size_t distance = edit_distance(nearest->typed, candidate);

    if (!nearest->best || distance < nearest->distance) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}

const char *nearest_match(const struct nearest *nearest)
{
    size_t size = nearest->best ? MIN(strlen(nearest->typed), strlen(nearest->best)) : 0;

    return nearest->distance <= (size < 4 ? 1 : MAX(size / 3, 2)) ? nearest->best : NULL;
}
