#include "ctl/selector.h"

#include "common/text.h"

json_t *selector_terms(const struct session *session, struct error *error)
{
    AUTO_JSON json_t *terms = json_array();
    json_t *given;
    size_t i;

    json_array_foreach (json_object_get(session->invocation->given, "label"), i, given)
        if (!label_selector_parse(terms, json_string_value(given), error))
            return NULL;
    return json_incref(terms);
}

bool selector_is_positive(const json_t *terms)
{
    return !label_selector_matches(terms, NULL);
}

void selector_set_path(struct session *session, const json_t *terms)
{
    buffer_truncate(&session->path, 0);
    buffer_add_text(&session->path, "/pipelines");
    for (size_t i = 0; i < json_array_size(terms); i++)
        path_add_query(&session->path, "label", json_string_value(json_array_get(terms, i)));
}

json_t *selector_find(struct session *session, const json_t *terms, bool with_deleted,
                      struct error *error)
{
    selector_set_path(session, terms);

    AUTO_JSON json_t *list = client_list(&session->client, session->path.data, NULL, 0, error);
    json_t *found = list ? json_array() : NULL, *pipeline;
    size_t i;

    json_array_foreach (json_object_get(list, "data"), i, pipeline)
        if (json_text(pipeline, "id") &&
            (with_deleted || !text_equal(json_text(pipeline, "desired_status"), "deleted")))
            json_array_append(found, pipeline);
    return found;
}
