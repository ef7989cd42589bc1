/* Opens the resources for a config, deriving and caching them if it names an OpenAPI file. */
#include "connectors/stripe/catalog/resource.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/catalog/derive.h"
#include "engine/catalog_cache.h"

#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

#define FIELD "source.stripe.openapi_spec"

/*
 * A key that changes whenever the file does. Refuses a pipe or device, which could block for ever.
 */
static char *cache_key_of(const char *path, struct error *error)
{
    struct stat file;

    if (stat(path, &file) != 0)
        error_set(error, ERROR_INVALID, "unreadable_file", "cannot read %s: %m", path);
    else if (!S_ISREG(file.st_mode) || text_equal(path, "-"))
        error_set(error, ERROR_INVALID, "unreadable_file", "%s is not a regular file", path);
    else
        return xasprintf("openapi_spec %ju %ju %jd %jd.%ld", (uintmax_t)file.st_dev,
                         (uintmax_t)file.st_ino, (intmax_t)file.st_size,
                         (intmax_t)file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
    return NULL;
}

static json_t *table_of(const char *path, struct error *error)
{
    AUTO_FREE char *mark = cache_key_of(path, error);

    if (!mark)
        return NULL;

    AUTO_FREE char *text = catalog_cache_get(mark);

    if (text)
        return json_parse(text, strlen(text), path, error);

    AUTO_JSON json_t *known = resources_builtin_table();
    json_t *table = derive_table(path, known, error);

    if (table) {
        json_object_del(table, "left_out");
        text = json_compact(table);
        catalog_cache_put(mark, text);
    }
    return table;
}

/* Versions within one named release are compatible. Previews are not. */
static bool versions_agree(const char *one, const char *other)
{
    const char *release_name = strchr(one, '.');

    return text_equal(one, other) || (release_name && !text_equal(release_name, ".preview") &&
                                      text_equal(release_name, strchr(other, '.')));
}

static bool check_version(const char *version, const struct stripe_config *config,
                          struct error *error)
{
    const char *wanted = config->api_version ? config->api_version : version;

    if (versions_agree(wanted, version))
        return true;
    error_set(error, ERROR_INVALID, "wrong_description",
              "%s describes the API version %s, but the pipeline's api_version is %s",
              config->openapi_spec, version, wanted);
    return error_hint(error,
                      "give the description of %s; or set api_version to %s, which loads "
                      "every stream again",
                      wanted, version);
}

const struct resources *resources_open(const struct stripe_config *config, struct error *error)
{
    const char *path = config->openapi_spec;

    if (!path)
        return resources_builtin();

    json_t *table = table_of(path, error);

    if (!table || !check_version(json_text(table, "api_version"), config, error)) {
        json_decref(table);
        error_prefix(error, FIELD);
        text_copy(error->field, sizeof error->field, FIELD);
        return NULL;
    }
    struct resources *resources = xmalloc(sizeof *resources);

    resources_init(resources, table);
    return resources;
}

void resources_close(const struct resources *const *resources)
{
    if (!*resources || (*resources)->is_builtin)
        return;
    resources_release((struct resources *)*resources);
    free((void *)*resources);
}
