#include "ctl/targets.h"

#include "ctl/output.h"
#include "ctl/request_batch.h"

struct sending {
    const struct session *session;
    struct target_change change;
    json_t *answers;
    struct error *error; /* of a single pipeline */
};

bool targets_is_single(const struct session *session)
{
    return session->invocation->argument_count == 1 && !flag_given(session->invocation, "label");
}

json_t *targets_select(struct session *session, bool with_deleted, struct error *error)
{
    AUTO_JSON json_t *terms = selector_terms(session, error);
    AUTO_JSON json_t *pipelines = terms ? selector_find(session, terms, with_deleted, error) : NULL;

    if (json_array_size(pipelines))
        return json_incref(pipelines);
    if (pipelines) {
        error_set(error, ERROR_NOT_FOUND, "not_found", "no pipeline matches the selector");
        error_hint(error, "\"syncctl pipeline list\" shows their labels");
    }
    return NULL;
}

json_t *targets_find(struct session *session, bool with_deleted, struct error *error)
{
    bool selects = flag_given(session->invocation, "label") != NULL;

    if (selects == (session->id != NULL)) {
        error_usage(error, "give either ids, or a selector with -l");
        return NULL;
    }

    AUTO_JSON json_t *selected = selects ? targets_select(session, with_deleted, error) : NULL;
    AUTO_JSON json_t *seen = json_object();
    json_t *ids = selects && !selected ? NULL : json_array();

    for (size_t i = 0; i < json_array_size(selected); i++)
        json_array_append(ids, json_object_get(json_array_get(selected, i), "id"));
    for (char **id = session->invocation->arguments; *id; id++) {
        if (!json_object_get(seen, *id))
            json_array_append_new(ids, json_lossy_string(*id));
        json_object_set_new_nocheck(seen, *id, json_true());
    }
    return ids;
}

static void prepare(void *context, size_t index, struct request *request, struct buffer *path)
{
    const struct target_change *change = &((const struct sending *)context)->change;

    *request = change->request;
    path_set(path, "pipelines", json_string_value(json_array_get(change->ids, index)),
             request->path);
    if (change->adjust)
        change->adjust(change->context, index, request);
}

static void finish(void *context, size_t index, json_t *answer, const struct error *error)
{
    struct sending *sending = context;
    const struct target_change *change = &sending->change;

    if (error && targets_is_single(sending->session))
        *sending->error = *error;
    else if (error)
        error_report(error);
    else if (sending->session->json)
        json_array_append(sending->answers, answer);
    else
        json_array_append_new(sending->answers, json_true());
    if (!error && change->done && !sending->session->json)
        output_line(stdout, "%s %s", change->done,
                    json_string_value(json_array_get(change->ids, index)));
}

bool targets_send(struct session *session, struct target_change change, struct error *error)
{
    AUTO_JSON json_t *list = json_pack("{s[] sb}", "data", "has_more", false);
    struct sending sending = {session, change, json_object_get(list, "data"), error};
    struct request_batch batch = {json_array_size(change.ids), prepare, finish, &sending};
    bool is_complete = request_batch_send(&session->client, &batch, error);
    size_t failures = batch.count - json_array_size(sending.answers);

    if (failures && targets_is_single(session))
        return false;
    if (!is_complete)
        error_report(error);
    if (session->json)
        output_json(targets_is_single(session) ? json_array_get(sending.answers, 0) : list);
    return !failures || error_set(error, ERROR_BLOCKED, "incomplete",
                                  "%zu of %zu pipelines were not changed", failures, batch.count);
}

bool targets_set_desired_status(struct session *session, const char *status, const char *done,
                                struct error *error)
{
    AUTO_JSON json_t *body = json_pack("{ss}", "desired_status", status);
    AUTO_JSON json_t *ids = targets_find(session, false, error);
    struct target_change change = {ids, {"PATCH", "", .body = body}, .done = done};

    return ids && targets_send(session, change, error);
}
