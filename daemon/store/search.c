/*
 * SQLite's lower() knows only ASCII, and that of Postgres depends on the server's locale. So each
 * letter becomes a class of all its forms, which SQLite's GLOB and a regular expression both match.
 */
#include "store/search.h"

#include "common/text.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

/* SQLite refuses a pattern of over 50,000 bytes, and Postgres keeps 32 of them compiled. */
enum { MOST_CHARACTERS = 256, MOST_WORDS = 12 };

/* The forms of each Latin, Greek and Cyrillic letter, between spaces. */
static const char letters[] =
    " aàáâãäåāăąạảấầẩẫậắằẳẵặAÀÁÂÃÄÅĀĂĄẠẢẤẦẨẪẬẮẰẲẴẶ bB cçćĉċčCÇĆĈĊČ dďđDĎĐ "
    "eèéêëēĕėęěẹẻẽếềểễệEÈÉÊËĒĔĖĘĚẸẺẼẾỀỂỄỆ fF gĝğġģGĜĞĠĢ hĥħHĤĦ "
    "iìíîïĩīĭįıỉịIÌÍÎÏĨĪĬĮİỈỊ jĵJĴ kķKĶ lĺļľłLĹĻĽŁ mM nñńņňNÑŃŅŇ "
    "oòóôõöøōŏőơọỏốồổỗộớờởỡợOÒÓÔÕÖØŌŎŐƠỌỎỐỒỔỖỘỚỜỞỠỢ pP qQ rŕŗřRŔŖŘ sśŝşšșSŚŜŞŠȘ "
    "tţťțTŢŤȚ uùúûüũūŭůűųưụủứừửữựUÙÚÛÜŨŪŬŮŰŲƯỤỦỨỪỬỮỰ vV wŵWŴ xX yýÿŷỳỵỷỹYÝŶŸỲỴỶỸ "
    "zźżžZŹŻŽ ßẞ æÆ ðÐ þÞ ĳĲ ŀĿ ŋŊ œŒ ŧŦ άαΆΑ βΒ γΓ δΔ έεΈΕ ζΖ ήηΉΗ θΘ ΐίιϊΊΙΪ κΚ λΛ "
    "μΜ νΝ ξΞ οόΌΟ πΠ ρΡ ςσΣ τΤ ΰυϋύΎΥΫ φΦ χΧ ψΨ ωώΏΩ аА бБ вВ гѓЃГ дД еѐёЀЁЕ жЖ зЗ "
    "иѝЍИ йЙ кќЌК лЛ мМ нН оО пП рР сС тТ уўЎУ фФ хХ цЦ чЧ шШ щЩ ъЪ ыЫ ьЬ эЭ юЮ яЯ ђЂ "
    "єЄ ѕЅ іїІЇ јЈ љЉ њЊ ћЋ џЏ ґҐ ";

struct syntax {
    const char *matches, *anything;
    const char *special, *escape, *escape_end;
};

static const struct syntax glob = {"GLOB", "*", "*?[", "[", "]"};
static const struct syntax regex = {"~", "", "\\^$.|?*+()[]{}", "\\", ""};

static void add_character(struct buffer *pattern, const struct syntax *syntax,
                          const char *character)
{
    const char *forms = *character == ' ' ? NULL : strstr(letters, character);

    if (forms) {
        while (forms[-1] != ' ')
            forms--;
        buffer_printf(pattern, "[%.*s]", (int)strcspn(forms, " "), forms);
    } else if (strchr(syntax->special, *character)) {
        buffer_printf(pattern, "%s%s%s", syntax->escape, character, syntax->escape_end);
    } else {
        buffer_add_text(pattern, character);
    }
}

/* Matches a text that holds `word`, followed by what the pattern `end` matches. */
static json_t *pattern_of(const struct syntax *syntax, const char *word, const char *end)
{
    AUTO_BUFFER struct buffer pattern = {0};

    buffer_add_text(&pattern, syntax->anything);
    for (int count = 0; *word && count < MOST_CHARACTERS; count++) {
        size_t size = MAX(utf8_length(word, strlen(word)), 1);
        AUTO_FREE char *character = xstrndup(word, size);

        add_character(&pattern, syntax, character);
        word += size;
    }
    return json_sprintf("%s%s%s", pattern.data ? pattern.data : "", end, syntax->anything);
}

/* NULL unless the word looks like a plural. The caller frees it. */
static char *singular_of(const char *word)
{
    size_t size = strlen(word);

    for (size_t i = 0; i < size; i++)
        if (!isalpha((unsigned char)word[i]))
            return NULL;
    return size > 3 && tolower((unsigned char)word[size - 1]) == 's' ? xstrndup(word, size - 1)
                                                                     : NULL;
}

/* Consumes `pattern`. Each text gets a space, so that its last word has an end to match. */
static void add_test(struct buffer *sql, json_t *parameters, const struct syntax *syntax,
                     json_t *pattern)
{
    AUTO_FREE char *name = xasprintf("word%zu", json_object_size(parameters));

    json_object_set_new(parameters, name, pattern);
    buffer_printf(sql,
                  "(id || ' ' || coalesce(account_id, '') || ' ') %s $%s OR id IN"
                  " (SELECT pipeline_id FROM labels WHERE (label || ' ') %s $%s)",
                  syntax->matches, name, syntax->matches, name);
}

void search_add_filter(const struct transaction *transaction, struct buffer *sql,
                       json_t *parameters, const char *text)
{
    const struct syntax *syntax = text_equal(transaction->driver->name, "sqlite") ? &glob : &regex;
    AUTO_FREE char *copy = xstrdup(text);
    char *rest = copy;

    /* The last word takes all that is left, so that no part of a long search is ignored. */
    for (int count = 1; rest && *(rest += strspn(rest, " ")); count++) {
        const char *word = strsep(&rest, count < MOST_WORDS ? " " : "");
        AUTO_FREE char *singular = singular_of(word);

        buffer_add_text(sql, " AND (");
        add_test(sql, parameters, syntax, pattern_of(syntax, word, ""));
        if (singular) {
            buffer_add_text(sql, " OR ");
            add_test(sql, parameters, syntax, pattern_of(syntax, singular, "[^a-zA-Z]"));
        }
        buffer_add_char(sql, ')');
    }
}
