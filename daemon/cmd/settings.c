#include "cmd/settings.h"

#include "cmd/connector_flags.h"
#include "common/buffer.h"
#include "common/cli/document.h"
#include "common/json.h"
#include "common/paths.h"
#include "common/text.h"

#include <string.h>

const struct flag daemon_flags[] = {
    STORE_FLAGS,
    {"socket", "PATH", "The API's socket (default: " SOCKET_NAME " in the data folder)",
     "SYNCD_SOCKET", 0},
    {"listen", "HOST:PORT", "Also serve the API and dashboard over TCP", "SYNCD_LISTEN", 0},
    {"token-file", "FILE", "The tokens that --listen accepts", "SYNCD_TOKEN_FILE", 0},
    {"tls-cert", "FILE", "PEM certificate chain for --listen; optional on loopback",
     "SYNCD_TLS_CERT", 0},
    {"tls-key", "FILE", "The certificate's key (default: in the same file)", "SYNCD_TLS_KEY", 0},
    {"allow", "PLACES", "URLs and folders that TCP callers may name; repeatable", "SYNCD_ALLOW", 0},
    {"webhook-listen", "HOST:PORT", "Receive webhooks here, in plain HTTP", "SYNCD_WEBHOOK_LISTEN",
     0},
    {"probe-listen", "HOST:PORT", "Serve /health and /ready here, with no token",
     "SYNCD_PROBE_LISTEN", 0},
    {"pipelines", "DIR", "Apply this folder's files at startup and when they change",
     "SYNCD_PIPELINES", 0},
    {"notify-url", "URL", "Post here when pipelines fail, go stale, drift or recover",
     "SYNCD_NOTIFY_URL", 0},
    {"notify-url-file", "FILE", "Read --notify-url from a file", "SYNCD_NOTIFY_URL_FILE", 0},
    {"clients", "N", "Limit on connections to each listener (default: 256)", "SYNCD_CLIENTS", 0},
    CONNECTOR_FLAGS,
    {"workers", "N", "Limit on worker processes (default: 16)", "SYNCD_WORKERS", 0},
    {"connections", "N", "Limit on connections to each destination (default: 12)",
     "SYNCD_CONNECTIONS", 0},
    {"lease", "SECONDS", "Retry a job whose worker is silent this long (default: 30)",
     "SYNCD_LEASE", 0},
    {"time-slice", "SECONDS", "Requeue a sync after this long if others wait (default: 30)",
     "SYNCD_TIME_SLICE", 0},
    {"log-level", "LEVEL", "debug, info, warn or error (default: info)", "SYNCD_LOG_LEVEL", 0},
    {"check-config", NULL, "Check the settings and the files that they name, and exit", NULL, 0},
    {0},
};

static bool take_list(json_t *settings, const char *name, const json_t *list, struct error *error)
{
    AUTO_BUFFER struct buffer joined = {0};

    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *item = json_string_value(json_array_get(list, i));

        if (!item || strchr(item, ','))
            return error_invalid(error, name, "must be a list of strings that have no commas");
        buffer_printf(&joined, "%s,", item);
    }
    json_object_set_new(settings, name, json_string(buffer_text(&joined)));
    return true;
}

/* --config and --check-config act on the config file, so they cannot be keys in it. */
static const struct flag *find_setting(const char *key, struct error *error)
{
    AUTO_FREE char *name = text_replace_char(key, '_', '-');
    struct nearest nearest = {.typed = name};

    for (const struct flag *flag = daemon_flags; flag->name; flag++) {
        if (!flag->environment || text_equal(flag->name, "config"))
            continue;
        if (text_equal(flag->name, name))
            return flag;
        nearest_offer(&nearest, flag->name);
    }
    AUTO_FREE char *meant =
        nearest_match(&nearest) ? text_replace_char(nearest.best, '-', '_') : NULL;

    error_invalid(error, key, "unknown key");
    error_suggest(error, meant);
    return NULL;
}

static bool can_take(const struct flag *flag, const json_t *value)
{
    if (json_is_boolean(value))
        return !flag->value;
    if (json_is_object(value))
        return flag->value && text_starts_with(flag->value, "JSON");
    return json_is_string(value) || json_is_number(value);
}

static bool take_setting(json_t *settings, const char *key, const json_t *value,
                         struct error *error)
{
    const struct flag *flag = find_setting(key, error);

    if (!flag)
        return false;
    if (json_is_array(value) && text_equal(flag->name, "allow"))
        return take_list(settings, flag->name, value, error);
    if (!can_take(flag, value))
        return error_invalid(error, key, "must be %s",
                             flag->value ? "a string or a number" : "true or false");

    AUTO_FREE char *text =
        json_is_string(value) ? xstrdup(json_string_value(value)) : json_compact(value);

    json_object_set_new(settings, flag->name, json_string(text));
    return true;
}

static bool read_config(struct invocation *invocation, const char *path, struct documents *file,
                        struct mistakes *mistakes, struct error *error)
{
    const char *key;
    json_t *value;

    file->leniency = LENIENT;
    if (!documents_read(file, path, error))
        return false;
    if (file->count != 1 || !text_equal(file->items->root, "[0]"))
        return error_invalid(error, "", "%s must hold one object", path);
    mistakes->list = json_copy(file->items->mistakes.list);
    invocation->settings = json_object();
    json_object_foreach (file->items->value, key, value)
        if (!document_is_unread(file->items->value, key) &&
            !take_setting(invocation->settings, key, value, error))
            mistakes_add(mistakes, error);
    return true;
}

bool settings_read(struct invocation *invocation, struct store_location *location,
                   struct documents *file, struct mistakes *mistakes, struct error *error)
{
    const char *path = flag_value(invocation, "config");

    *location = (struct store_location){0};
    if (path && !read_config(invocation, path, file, mistakes, error))
        return false;

    const char *folder = flag_value(invocation, "data-dir");
    const char *key_file = flag_value(invocation, "key-file");

    location->folder = folder ? xstrdup(folder) : paths_default_data_dir();
    if (!location->folder)
        return error_usage(error, "this user has no home directory: give --data-dir");
    location->url = xstrdup(flag_value(invocation, "store"));
    location->key_file = key_file ? xstrdup(key_file) : xasprintf("%s/key", location->folder);
    return true;
}

/* A message about a value starts with its option. If the file gave that, `field` gets the key. */
static void find_key(const struct invocation *invocation, const struct document *file,
                     struct error *error)
{
    const char *key;
    json_t *value;

    json_object_foreach (file->value, key, value) {
        AUTO_FREE char *name = text_replace_char(key, '_', '-');
        AUTO_FREE char *option = xasprintf("--%s", name);

        if (text_starts_with(error->message, option) &&
            strchr(" :,", error->message[strlen(option)]) && !flag_given(invocation, name))
            text_copy(error->field, sizeof error->field, key);
    }
}

bool settings_report(const struct invocation *invocation, const struct documents *file,
                     const struct mistakes *mistakes, struct error *error)
{
    AUTO_MISTAKES struct mistakes blamed = {0};

    for (size_t i = 0; i < mistakes_count(mistakes); i++) {
        struct error each = mistakes_get(mistakes, i);

        if (file->count && text_starts_with(each.message, "--")) {
            *each.field = '\0';
            find_key(invocation, file->items, &each);
        }
        if (*each.field)
            document_blame(file->items, &each);
        mistakes_add(&blamed, &each);
    }
    return document_report(NULL, &blamed, error);
}

bool settings_load(struct invocation *invocation, struct store_location *location,
                   struct error *error)
{
    AUTO_DOCUMENTS struct documents file = {0};
    AUTO_MISTAKES struct mistakes mistakes = {0};

    return settings_read(invocation, location, &file, &mistakes, error) &&
           settings_report(invocation, &file, &mistakes, error);
}
