#include "common/json_scan.h"

#include "common/text.h"

#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <stddef.h>
#include <string.h>

/* Bytes that are compared all at once. A comparison gives -1 in each place where it holds. */
typedef signed char block __attribute__((vector_size(8)));

/* Loads a block, padded with NULs past `end`. */
static inline block block_at(const char *at, const char *end)
{
    block bytes;

    if (end - at >= (ptrdiff_t)sizeof bytes) {
        memcpy(&bytes, at, sizeof bytes);
        return bytes;
    }
    block last = {0};

    memcpy(&last, at, (size_t)(end - at));
    return last;
}

/* One bit for each place where a comparison holds, the first place lowest. */
static inline uint64_t places(block comparison)
{
    return le64toh((uint64_t)comparison) & 0x0101010101010101;
}

static inline int first_place(uint64_t found)
{
    return __builtin_ctzll(found) / 8;
}

/* The first byte that is not plain ASCII content of a string; `end` at the latest. */
static inline const char *after_plain_text(const char *at, const char *end)
{
    for (;; at += sizeof(block)) {
        block bytes = block_at(at, end);
        /* As a signed char, a byte of a multibyte character is below the space too. */
        uint64_t found = places((bytes < ' ') | (bytes == '"') | (bytes == '\\'));

        if (found)
            return at + first_place(found);
    }
}

/* Text being minified: `out` never passes `in`. The NUL at `end` stops every loop. */
struct scanner {
    const char *in, *end;
    char *out;
};

static void skip_space(struct scanner *scanner)
{
    const char *at = scanner->in;

    while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')
        at++;
    scanner->in = at;
}

static bool keep_until(struct scanner *scanner, const char *end)
{
    size_t size = (size_t)(end - scanner->in);

    memmove(scanner->out, scanner->in, size);
    scanner->out += size;
    scanner->in = end;
    return true;
}

static bool keep_char(struct scanner *scanner, char expected)
{
    skip_space(scanner);
    if (*scanner->in != expected)
        return false;
    *scanner->out++ = *scanner->in++;
    return true;
}

static size_t escape_length(const char *at)
{
    if (at[1] != 'u')
        return at[1] && strchr("\"\\/bfnrt", at[1]) ? 2 : 0;
    for (int i = 2; i < 6; i++)
        if (!isxdigit((unsigned char)at[i]))
            return 0;
    return 6;
}

static bool keep_string(struct scanner *scanner)
{
    const char *at = scanner->in + 1;

    for (;;) {
        at = after_plain_text(at, scanner->end);
        if (*at == '"')
            return keep_until(scanner, at + 1);

        size_t length = *at == '\\'            ? escape_length(at)
                        : (signed char)*at < 0 ? utf8_length(at, (size_t)(scanner->end - at))
                                               : 0;

        if (!length)
            return false;
        at += length;
    }
}

/* Passes one or more digits; NULL if there is none. */
static const char *after_digits(const char *at)
{
    const char *start = at;

    while (*at >= '0' && *at <= '9')
        at++;
    return at > start ? at : NULL;
}

static bool keep_number(struct scanner *scanner)
{
    const char *at = scanner->in + (*scanner->in == '-');

    at = *at == '0' ? at + 1 : after_digits(at);
    if (at && *at == '.')
        at = after_digits(at + 1);
    if (at && (*at == 'e' || *at == 'E'))
        at = after_digits(at + 1 + (at[1] == '+' || at[1] == '-'));
    return at && keep_until(scanner, at);
}

static bool keep_word(struct scanner *scanner, const char *word, size_t size)
{
    return (size_t)(scanner->end - scanner->in) >= size && memcmp(scanner->in, word, size) == 0 &&
           keep_until(scanner, scanner->in + size);
}

static bool keep_value(struct scanner *scanner, int depth);

static bool keep_container(struct scanner *scanner, char close, int depth)
{
    if (depth >= SCAN_DEPTH_LIMIT)
        return false;
    *scanner->out++ = *scanner->in++;
    if (keep_char(scanner, close))
        return true;
    do {
        skip_space(scanner);
        if (close == '}' &&
            !(*scanner->in == '"' && keep_string(scanner) && keep_char(scanner, ':')))
            return false;
        if (!keep_value(scanner, depth + 1))
            return false;
    } while (keep_char(scanner, ','));
    return keep_char(scanner, close);
}

static bool keep_value(struct scanner *scanner, int depth)
{
    skip_space(scanner);
    switch (*scanner->in) {
    case '"':
        return keep_string(scanner);
    case '{':
        return keep_container(scanner, '}', depth);
    case '[':
        return keep_container(scanner, ']', depth);
    case 'n':
        return keep_word(scanner, "null", 4);
    case 't':
        return keep_word(scanner, "true", 4);
    case 'f':
        return keep_word(scanner, "false", 5);
    default:
        return keep_number(scanner);
    }
}

bool scan_minify(char *text, size_t *size)
{
    struct scanner scanner = {.in = text, .end = text + *size, .out = text};

    if (!*size || !keep_value(&scanner, 0))
        return false;
    skip_space(&scanner);
    *scanner.out = '\0';
    *size = (size_t)(scanner.out - text);
    return scanner.in == scanner.end;
}

static const char *after_string(const char *at, const char *end)
{
    for (at++; *(at = after_plain_text(at, end)) != '"';)
        at += 1 + (*at == '\\');
    return at + 1;
}

/* Stops only at brackets and backslashes. The count of quotes tells which are inside strings. */
static const char *after_container(const char *at, const char *end)
{
    int depth = 0, in_string = 0;

    for (;;) {
        block bytes = block_at(at, end), folded = bytes | 0x20; /* [ \ ] become { | } */
        uint64_t stops = places((folded >= '{') & (folded <= '}'));

        in_string ^= __builtin_parityll(places(bytes == '"') & ((stops & -stops) - 1));
        if (!stops) {
            at += sizeof bytes;
            continue;
        }
        at += first_place(stops);
        if (in_string)
            at += 1 + (*at == '\\');
        else if ((*at++ | 0x20) == '{')
            depth++;
        else if (!--depth)
            return at;
    }
}

/* Moves the value at the start of `rest`, and the separator after it, out of `rest`. */
bool slice_next(struct slice *rest, struct slice *element)
{
    if (!rest->size)
        return false;

    const char *at = rest->data, *end = at + rest->size;

    if (*at == '"')
        at = after_string(at, end);
    else if (*at == '{' || *at == '[')
        at = after_container(at, end);
    else
        while (at < end && *at != ',')
            at++;
    *element = (struct slice){rest->data, (size_t)(at - rest->data)};
    at += at < end;
    *rest = (struct slice){at, (size_t)(end - at)};
    return true;
}

bool slice_next_member(struct slice *rest, struct slice *key, struct slice *value)
{
    return slice_next(rest, key) && slice_next(rest, value);
}

struct slice slice_inside(struct slice container)
{
    if (!slice_is_object(container) && !slice_is_array(container))
        return (struct slice){0};
    return (struct slice){container.data + 1, container.size - 2};
}

void slice_pick(struct slice object, const char *const *keys, struct slice *values, size_t count)
{
    struct slice rest = slice_is_object(object) ? slice_inside(object) : (struct slice){0};
    struct slice key, value;
    size_t missing = 0;

    for (size_t i = 0; i < count; i++) {
        values[i] = (struct slice){0};
        missing += keys[i] != NULL;
    }
    while (missing && slice_next_member(&rest, &key, &value))
        for (size_t i = 0; i < count; i++)
            if (keys[i] && !values[i].size && slice_equals(key, keys[i])) {
                values[i] = value;
                missing--;
            }
}

struct slice slice_get(struct slice object, const char *key)
{
    struct slice value;

    slice_pick(object, &key, &value, 1);
    return value;
}

bool slice_equals(struct slice value, const char *text)
{
    if (!value.size || value.data[0] != '"')
        return false;

    const char *at = value.data + 1, *expected = text;

    while (*at == *expected && *at != '"' && *at != '\\')
        at++, expected++;
    if (*at != '\\')
        return *at == '"' && !*expected;

    AUTO_FREE char *decoded = slice_text(value);

    return text_equal(decoded, text);
}

static uint32_t code_unit(const char *escape)
{
    char digits[] = {escape[2], escape[3], escape[4], escape[5], '\0'};

    return (uint32_t)strtoul(digits, NULL, 16);
}

/* Decodes the \u escape at `*at`, with the second half of a pair, and moves past it. */
static uint32_t take_code_point(const char **at)
{
    uint32_t point = code_unit(*at);

    *at += 6;
    if ((point & 0xFC00) == 0xD800 && (*at)[0] == '\\' && (*at)[1] == 'u' &&
        (code_unit(*at) & 0xFC00) == 0xDC00) {
        point = 0x10000 + ((point & 0x3FF) << 10) + (code_unit(*at) & 0x3FF);
        *at += 6;
        return point;
    }
    return !point || (point & 0xF800) == 0xD800 ? 0xFFFD : point;
}

static char *put_utf8(char *out, uint32_t point)
{
    static const uint32_t leads[] = {0, 0xC0, 0xE0, 0xF0};
    int trailing = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);

    *out++ = (char)(leads[trailing] | point >> (6 * trailing));
    while (trailing--)
        *out++ = (char)(0x80 | (point >> (6 * trailing) & 0x3F));
    return out;
}

char *slice_text(struct slice value)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";

    if (!value.size || value.data[0] != '"')
        return NULL;

    char *text = xmalloc(value.size), *out = text;

    for (const char *at = value.data + 1; *at != '"';) {
        if (*at != '\\') {
            *out++ = *at++;
        } else if (at[1] == 'u') {
            out = put_utf8(out, take_code_point(&at));
        } else {
            *out++ = meanings[strchr(letters, at[1]) - letters];
            at += 2;
        }
    }
    *out = '\0';
    return text;
}

int64_t slice_int_or(struct slice value, int64_t otherwise)
{
    char *end;

    if (!value.size)
        return otherwise;
    errno = 0;

    int64_t number = strtoll(value.data, &end, 10);

    return !errno && end == value.data + value.size ? number : otherwise;
}
