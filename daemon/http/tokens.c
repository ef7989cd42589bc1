#include "http/tokens.h"

#include "common/file.h"
#include "common/json.h"
#include "common/label_selector.h"
#include "common/text.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <string.h>

enum { SHORTEST_TOKEN = 16, LONGEST_TOKEN = 512, MOST_TOKENS = 1000 };

static const char blanks[] = " \t";

const char *const role_names[] = {
    [ROLE_LOCAL] = "local",     [ROLE_ADMIN] = "admin",   [ROLE_READ] = "read",
    [ROLE_REFRESH] = "refresh", [ROLE_ANYONE] = "anyone",
};

static const struct token *find_secret(const struct tokens *tokens, const char *secret)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    const struct token *found = NULL;

    SHA256((const unsigned char *)secret, strlen(secret), digest);
    for (size_t i = 0; i < tokens->count; i++)
        if (CRYPTO_memcmp(digest, tokens->each[i].digest, sizeof digest) == 0)
            found = &tokens->each[i];
    return found;
}

static bool fits_a_header(const char *secret)
{
    size_t size = 0;

    while (isascii(secret[size]) && isgraph(secret[size]))
        size++;
    return !secret[size] && size >= SHORTEST_TOKEN && size <= LONGEST_TOKEN;
}

/*
 * Reads the words after the token, and returns what is wrong with them, or NULL. A value may hold
 * no blank and no #, since "env!=live team=a" would be one term that matches every pipeline.
 */
static const char *take_scope(json_t *terms, char **rest)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error error;

    for (const char *word; (word = strtok_r(NULL, blanks, rest)) && *word != '#';) {
        if (strchr(word, '#') || (text.size && text.data[text.size - 1] != ','))
            return "the selector's terms must be joined by commas, and hold no blank or #";
        buffer_add_text(&text, word);
    }
    if (text.size && !label_selector_parse(terms, text.data, &error))
        return "each term of the selector must be NAME=VALUE, NAME!=VALUE or NAME";
    return json_array_size(terms) > MOST_SELECTOR_TERMS ? "a selector has at most 8 terms" : NULL;
}

/* Returns what is wrong with the line, or NULL. */
static const char *take_line(struct tokens *tokens, char *line)
{
    char *rest;
    const char *name = strtok_r(line, blanks, &rest), *role = strtok_r(NULL, blanks, &rest);
    const char *secret = strtok_r(NULL, blanks, &rest);
    AUTO_JSON json_t *terms = json_array();
    struct token token = {.role = ROLE_ADMIN};

    if (!name || *name == '#')
        return NULL;
    if (!secret)
        return "it must have at least three words";
    while (token.role < ROLE_ANYONE && strcasecmp(role, role_names[token.role]) != 0)
        token.role++;
    if (token.role == ROLE_ANYONE)
        return "the role must be read, refresh or admin";
    if (strlen(name) >= sizeof token.name)
        return "the name must be at most 64 bytes long";
    if (!fits_a_header(secret))
        return "the token must be 16 to 512 ASCII letters, digits or signs";
    if (find_secret(tokens, secret))
        return "an earlier line has the same token";
    if (tokens->count == MOST_TOKENS)
        return "there may be at most 1,000 tokens";

    const char *problem = take_scope(terms, &rest);

    if (problem)
        return problem;
    token.scope = json_array_size(terms) ? json_incref(terms) : NULL;
    text_copy(token.name, sizeof token.name, name);
    SHA256((const unsigned char *)secret, strlen(secret), token.digest);
    tokens->each = xreallocarray(tokens->each, tokens->count + 1, sizeof token);
    tokens->each[tokens->count++] = token;
    return NULL;
}

/* A lone CR ends a line too, or one comment would hide the rest of such a file. */
static char *next_line(char **rest)
{
    char *end = strpbrk(*rest, "\r\n");
    bool is_pair = end && text_starts_with(end, "\r\n");
    char *line = strsep(rest, "\r\n");

    if (is_pair)
        ++*rest;
    return line;
}

bool tokens_load(struct tokens *tokens, const char *path, struct error *error)
{
    AUTO_FREE char *text = file_read_text(path, error);
    struct tokens loaded = {0};
    const char *problem = NULL;
    size_t number = 0;

    if (!text)
        return false;

    size_t size = strlen(text);

    for (char *rest = text; rest && !problem; number++)
        problem = take_line(&loaded, next_line(&rest));
    OPENSSL_cleanse(text, size);
    if (problem) {
        tokens_release(&loaded);
        error_set(error, ERROR_INVALID, "invalid_tokens", "%s, line %zu: %s", path, number,
                  problem);
        return error_hint(error, "write NAME ROLE TOKEN [SELECTOR]; to make a token: "
                                 "openssl rand -hex 32");
    }
    tokens_release(tokens);
    *tokens = loaded;
    return true;
}

void tokens_release(struct tokens *tokens)
{
    for (size_t i = 0; i < tokens->count; i++)
        json_decref(tokens->each[i].scope);
    free(tokens->each);
    *tokens = (struct tokens){0};
}

const struct token *tokens_find(const struct tokens *tokens, const char *authorization)
{
    static const char scheme[] = "Bearer ";

    if (!authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0)
        return NULL;

    const char *secret = authorization + strlen(scheme);

    return find_secret(tokens, secret + strspn(secret, blanks));
}
