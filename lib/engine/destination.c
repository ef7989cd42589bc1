#include "engine/destination.h"

#include "common/text.h"

bool owner_check_writer(const struct owner *owner, const char *last_store_id, struct error *error)
{
    if (!owner->store_id || !owner->yields || !last_store_id ||
        text_equal(last_store_id, owner->store_id))
        return true;
    error_set(error, ERROR_BLOCKED, "another_writer", "%s has taken over pipeline \"%s\"",
              *last_store_id ? "a daemon with another store" : "a `syncd sync`",
              owner->pipeline_id);
    return error_hint(error,
                      "stop that writer or give it another id; then run: syncctl pipeline "
                      "start %s",
                      owner->pipeline_id);
}
