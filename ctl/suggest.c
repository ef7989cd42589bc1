#include "ctl/suggest.h"

#include "common/text.h"
#include "ctl/address.h"
#include "ctl/await.h"
#include "ctl/output.h"

#include <string.h>

enum { PATIENCE = 2 }; /* seconds */

/* The shell inserts a suggestion unquoted, so only plain words are safe. */
static bool is_plain_word(const char *text)
{
    return text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz"
                                      "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-")];
}

static void suggest_ids(const struct invocation *invocation, const char *kind)
{
    struct client client = {.timeout = PATIENCE};
    struct error ignored;
    AUTO_FREE char *path = xasprintf("/%.*ss", (int)strcspn(kind, " "), kind);
    AUTO_JSON json_t *list = !text_equal(flag_given(invocation, "token-file"), "-") &&
                                     address_find(&client, invocation, &ignored)
                                 ? client_list(&client, path, NULL, 0, &ignored)
                                 : NULL;
    json_t *item;
    size_t i;

    json_array_foreach (json_object_get(list, "data"), i, item) {
        AUTO_FREE char *id = format_plain(json_object_get(item, "id"));

        if (is_plain_word(id))
            puts(id);
    }
    address_free(&client);
}

void suggest_values(const struct invocation *invocation, const struct flag *flag)
{
    const struct command *command = invocation->command;

    if (!flag) {
        if (command->arguments && text_starts_with(command->arguments, "ID") &&
            (!invocation->argument_count || text_starts_with(command->arguments, "ID...")))
            suggest_ids(invocation, command->name);
    } else if (text_equal(flag->value, "ID")) {
        suggest_ids(invocation,
                    text_equal(flag->name, "starting-after") ? command->name : flag->name);
    } else if (text_equal(flag->value, "STATUS")) {
        for (const char *const *status = await_targets; *status; status++)
            puts(*status);
    } else if (text_equal(flag->value, "FORMAT")) {
        puts("table\njson");
    }
}
