#include "engine/unwritten.h"

#include "common/alloc.h"

enum { MOST_UNWRITTEN = 5000 };

bool unwritten_add(json_t *keys, const char *account_id, const char *id)
{
    AUTO_FREE char *key = xasprintf("%s %s", account_id ? account_id : "", id ? id : "");

    if (json_object_get(keys, key) || json_object_size(keys) >= MOST_UNWRITTEN)
        return false;
    json_object_set_new_nocheck(keys, key, json_true());
    return true;
}
