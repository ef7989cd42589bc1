#include "pipeline/caller.h"

#include "common/json.h"
#include "common/text.h"

#include <string.h>

bool caller_check_version(struct transaction *transaction, const struct caller *caller,
                          const char *kind, const char *id, const char *version)
{
    const char *wanted = caller->if_match;
    AUTO_FREE char *quoted = xasprintf("\"%s\"", version);

    if (!wanted || text_equal(wanted, "*") || text_equal(wanted, version) || strstr(wanted, quoted))
        return true;
    error_set(&transaction->error, ERROR_CONFLICT, "generation_differs",
              "the %s \"%s\" is at generation %s, not %.40s", kind, id, version, wanted);
    return error_hint(&transaction->error,
                      "it was changed meanwhile: get it again, and repeat your change");
}

bool caller_check_generation(struct transaction *transaction, const struct caller *caller,
                             const struct pipeline *pipeline)
{
    AUTO_FREE char *version = xasprintf("%lld", (long long)pipeline->generation);

    return caller_check_version(transaction, caller, "pipeline", pipeline->id, version);
}

bool caller_assumes_credential(const struct caller *caller, const char *id)
{
    if (!caller->assumed_credentials || !id || !*id)
        return false;

    AUTO_FREE char *list = xasprintf(",%s,", caller->assumed_credentials);
    AUTO_FREE char *item = xasprintf(",%s,", id);

    return strstr(list, item);
}

bool caller_accept(struct transaction *transaction, const struct caller *caller,
                   const struct mistakes *mistakes)
{
    AUTO_JSON json_t *shown = mistakes_show(mistakes);

    json_array_clear(caller->mistakes);
    json_array_extend(caller->mistakes, shown);
    return mistakes_none(mistakes, &transaction->error);
}
