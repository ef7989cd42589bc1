#include "pg/pasted.h"

#include "common/json.h"
#include "common/text.h"
#include "pg/parameters.h"

#include <ctype.h>
#include <libpq-fe.h>
#include <string.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define NAME_CHARACTERS LETTERS "0123456789_"
#define BLANKS " \t\r\n"

struct reader {
    struct pasted *pasted;
    const char *field;
    struct error *error;
    bool has_url;
    const char *database; /* psql's word for it, or NULL */
    bool has_user;        /* among psql's words */
};

static bool refuse(struct reader *reader, const char *problem, const char *remedy)
{
    error_invalid(reader->error, reader->field, "%s", problem);
    return error_hint(reader->error, "%s", remedy);
}

static bool refuse_whole(struct reader *reader)
{
    return refuse(reader, "is not a Postgres URL, a list of KEY=VALUE or a psql command",
                  "write postgres://user:password@host:5432/database");
}

static void set(struct reader *reader, const char *name, const char *value)
{
    json_object_set_new_nocheck(reader->pasted->parameters, name, json_string_nocheck(value));
}

/* False if libpq cannot read the text. */
static bool read_with_libpq(struct reader *reader, const char *text)
{
    PQconninfoOption *options = PQconninfoParse(text, NULL);
    bool is_read = options;

    for (const PQconninfoOption *option = options; option && option->keyword; option++)
        if (option->val)
            set(reader, option->keyword, option->val);
    PQconninfoFree(options);
    return is_read;
}

static bool is_escape(const char *at)
{
    return isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]) &&
           !text_starts_with(at, "%00");
}

/* In place. Text in which some % starts no escape was never encoded, and stays as it is. */
static char *decode(char *text)
{
    char *to = text;

    for (const char *at = text; (at = strchr(at, '%')); at++)
        if (!is_escape(at))
            return text;
    for (const char *at = text; *at; at++) {
        char character = *at;

        if (character == '%') {
            character = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        }
        *to++ = character;
    }
    *to = '\0';
    return text;
}

/* The length of the scheme, with JDBC's prefix and a driver's name; 0 if the text is no URL. */
static size_t scheme_length(const char *text)
{
    size_t length = strspn(text, NAME_CHARACTERS "+-");

    if (strncasecmp(text, "jdbc:", strlen("jdbc:")) == 0)
        length += 1 + strspn(text + length + 1, NAME_CHARACTERS "+-");
    return text_starts_with(text + length, "://") ? length : 0;
}

static bool read_scheme(struct reader *reader, char *scheme)
{
    struct pasted *pasted = reader->pasted;

    pasted->is_jdbc = strchr(scheme, ':');

    char *driver = pasted->is_jdbc ? strchr(scheme, ':') + 1 : scheme;
    const char *name = strsep(&driver, "+");

    pasted->has_long_scheme = strcasecmp(name, "postgresql") == 0;
    if (pasted->has_long_scheme || strcasecmp(name, "postgres") == 0)
        return true;
    error_invalid(reader->error, reader->field, "is not a Postgres URL: its scheme is \"%.20s\"",
                  name);
    return error_hint(reader->error,
                      "use the database's own address, which starts with postgres://");
}

/* The length of the name if the text starts with NAME=, else 0. */
static size_t name_length(const char *text)
{
    size_t length = strspn(text, NAME_CHARACTERS);

    return text[length] == '=' ? length : 0;
}

/* A password may hold any character, so the login ends at the last @ before a known parameter. */
static char *end_of_login(char *text)
{
    char *last = NULL;

    for (char *at = text; *at; at++) {
        AUTO_FREE char *name = strchr("?&", *at) ? xstrndup(at + 1, name_length(at + 1)) : NULL;

        if (name && parameters_know(name))
            break;
        last = *at == '@' ? at : last;
    }
    return last;
}

/* The @ may as well be in a database's name or a parameter, and we would call the wrong host. */
static bool is_ambiguous(const char *login, const char *rest)
{
    for (const char *at = login; (at = strchr(at, '?')); at++)
        if (name_length(at + 1))
            return true;
    return strchr(login, '/') &&
           (rest[strcspn(rest, "/?")] != '/' || login[strcspn(login, ":/")] == '/');
}

static bool read_query(struct reader *reader, char *query)
{
    for (char *value; (value = strsep(&query, "&"));) {
        char *name = strsep(&value, "=");

        if (!value && *name)
            return refuse(reader, "has a parameter with no value",
                          "write each as NAME=VALUE, and & in a value as %26");
        if (value)
            set(reader, decode(name), decode(value));
    }
    return true;
}

static bool read_url(struct reader *reader, char *url)
{
    char *rest = url + scheme_length(url) + strlen("://"), *at = end_of_login(rest);

    if (reader->has_url || strpbrk(url, "\r\n"))
        return refuse(reader, "holds more than one URL or line", "give one URL alone");
    reader->has_url = true;
    url[scheme_length(url)] = '\0';
    if (!read_scheme(reader, url))
        return false;
    if (at) {
        char *password = rest;

        *at = '\0';
        rest = at + 1;
        if (is_ambiguous(password, rest))
            return refuse(reader, "does not show where its password ends",
                          "give the password, and any other @, percent-encoded: @ is %40, / is "
                          "%2F and ? is %3F");
        set(reader, "user", decode(strsep(&password, ":")));
        if (password)
            set(reader, "password", decode(password));
    }

    AUTO_FREE char *address = xasprintf("postgres://%s", strsep(&rest, "?"));

    if (strchr(address, '@') || !read_with_libpq(reader, address))
        return refuse(reader, "has a host, a port or a database's name that cannot be read",
                      "write postgres://user:password@host:5432/database");
    return read_query(reader, rest);
}

/* The words of a command, as a shell splits them. NULL if a quote is left open. */
static json_t *split_words(const char *at)
{
    AUTO_JSON json_t *words = json_array();

    while (*(at += strspn(at, BLANKS))) {
        AUTO_BUFFER struct buffer word = {0};
        char quote = 0;

        if (*at == '#' || (*at == '\\' && strchr("\r\n", at[1]))) {
            at += strcspn(at, "\n");
            continue;
        }
        for (; *at && (quote || !strchr(BLANKS, *at)); at++) {
            if (*at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\$`", at[1]))))
                buffer_add_char(&word, *++at);
            else if (quote ? *at == quote : *at == '"' || *at == '\'')
                quote = (char)(quote ? '\0' : *at);
            else
                buffer_add_char(&word, *at);
        }
        if (quote)
            return NULL;
        json_array_append_new(words, json_string_nocheck(buffer_text(&word)));
    }
    return json_incref(words);
}

/* As for psql, a database's name may be a whole connection string. */
static bool read_database(struct reader *reader, const char *word)
{
    AUTO_FREE char *copy = xstrdup(word);

    if (scheme_length(copy))
        return read_url(reader, copy);
    if (strchr(word, '='))
        return read_with_libpq(reader, word) || refuse_whole(reader);
    set(reader, "dbname", word);
    return true;
}

/* Reads the option at `*next`, and leaves `*next` at its last word. */
static bool read_option(struct reader *reader, const json_t *words, size_t *next)
{
    static const char *const options[][3] = {
        {"-h", "--host", "host"},     {"-p", "--port", "port"},   {"-U", "--username", "user"},
        {"-d", "--dbname", "dbname"}, {"-W", "--password", NULL}, {"-w", "--no-password", NULL},
    };
    const char *word = json_string_value(json_array_get(words, *next));
    bool is_long = word[1] == '-';
    AUTO_FREE char *name = xstrndup(word, is_long ? strcspn(word, "=") : 2);
    const char *value = word + strlen(name);

    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (!text_equal(name, options[i][is_long]))
            continue;
        if (!options[i][2])
            return true;
        value = *value ? value + is_long : json_string_value(json_array_get(words, ++*next));
        if (!value)
            break;
        reader->has_user |= text_equal(options[i][2], "user");
        if (text_equal(options[i][2], "dbname"))
            reader->database = value;
        else
            set(reader, options[i][2], value);
        return true;
    }
    return refuse(reader, "gives psql an option other than -h, -p, -U and -d with their values",
                  "leave that option out");
}

/* As for psql, a word that is no option is the database, or else the user, if no option gave it. */
static bool read_argument(struct reader *reader, const char *word)
{
    if (!reader->database) {
        reader->database = word;
        return true;
    }
    if (reader->has_user)
        return refuse(reader, "gives psql more words than a database and a user",
                      "a password goes before the command, as PGPASSWORD=...");
    reader->has_user = true;
    set(reader, "user", word);
    return true;
}

static bool read_psql(struct reader *reader, const json_t *words, size_t next)
{
    AUTO_JSON json_t *arguments = json_array();

    for (; next < json_array_size(words); next++)
        if (*json_string_value(json_array_get(words, next)) != '-')
            json_array_append(arguments, json_array_get(words, next));
        else if (!read_option(reader, words, &next))
            return false;
    for (size_t i = 0; i < json_array_size(arguments); i++)
        if (!read_argument(reader, json_string_value(json_array_get(arguments, i))))
            return false;
    /* A connection string wins over the options. */
    if (reader->database && !read_database(reader, reader->database))
        return false;
    return json_object_size(reader->pasted->parameters) || refuse_whole(reader);
}

static bool names_password(const char *assignment)
{
    AUTO_FREE char *name = xstrndup(assignment, strcspn(assignment, "=:"));

    return strcasestr(name, "password");
}

/* Assignments, such as PGPASSWORD=x or DATABASE_URL=URL, and perhaps then a psql command. */
static bool read_command(struct reader *reader, const char *text)
{
    AUTO_JSON json_t *words = split_words(text);

    for (size_t i = 0; i < json_array_size(words); i++) {
        AUTO_FREE char *word = xstrdup(json_string_value(json_array_get(words, i)));
        char *value = word;

        if (text_equal(word, "psql"))
            return read_psql(reader, words, i + 1);
        if (text_equal(word, "export") || (i == 0 && text_equal(word, "$")))
            continue;
        if (!name_length(word))
            return refuse_whole(reader);
        strsep(&value, "=");
        if (!scheme_length(value) || names_password(word))
            set(reader, word, value);
        else if (!read_url(reader, value))
            return false;
    }
    return json_object_size(reader->pasted->parameters) || refuse_whole(reader);
}

/* The URL in `URL` or `NAME = "URL";`, cut out in place; else NULL. No shell has quoted it. */
static char *lone_url(char *text)
{
    if (scheme_length(text))
        return text;
    if (names_password(text))
        return NULL;
    text += text_starts_with(text, "export ") ? strlen("export ") : 0;
    text += strspn(text, NAME_CHARACTERS ".");
    text += strspn(text, " ");
    if (!*text || !strchr("=:", *text) || strchr(text, '\n'))
        return NULL;

    char *end = text + strlen(text) - 1;

    if (strchr(";,", *end) && strchr("\"'", end[-1]))
        *end = '\0';
    text = text_unwrap(text + 1);
    return scheme_length(text) ? text : NULL;
}

/* Whether the text starts as .NET's does: Host=db;User Id=me */
static bool has_semicolons(const char *text)
{
    text += strspn(text, LETTERS " ");
    if (*text != '=')
        return false;
    text += 1 + strcspn(text + 1, ";= '\"");
    return *text == ';' && text[1 + strspn(text + 1, LETTERS " ")] == '=';
}

static bool read_semicolons(struct reader *reader, const char *text)
{
    AUTO_FREE char *copy = xstrdup(text);

    for (char *rest = copy, *value; (value = strsep(&rest, ";"));) {
        const char *name = text_trim(strsep(&value, "="));

        if (value)
            set(reader, name, text_unwrap(value));
        else if (*name)
            return refuse_whole(reader);
    }
    return true;
}

bool pasted_read(struct pasted *pasted, const char *text, const char *field, struct error *error)
{
    struct reader reader = {pasted, field, error, .has_url = false};
    AUTO_FREE char *copy = xstrdup(text);
    char *url = lone_url(copy);

    if (url)
        return read_url(&reader, url);
    if (has_semicolons(text))
        return read_semicolons(&reader, text);
    return (strchr(text, '=') && read_with_libpq(&reader, text)) || read_command(&reader, text);
}
