#include "store/rows.h"

#include "common/buffer.h"
#include "common/json.h"
#include "workflows/job_kind.h"

const struct mapping pipeline_columns[] = {
    MAP(pipeline, id),
    MAP(pipeline, created_at),
    MAP(pipeline, updated_at),
    MAP(pipeline, redirected_at),
    MAP(pipeline, document),
    MAP(pipeline, pinned),
    MAP_AS(pipeline, credential_ids[SIDE_SOURCE], "source_credential"),
    MAP_AS(pipeline, credential_ids[SIDE_DESTINATION], "destination_credential"),
    MAP(pipeline, destination_key),
    MAP(pipeline, poll_interval_ms),
    MAP_ENUM(pipeline, desired_status, desired_status_names),
    MAP(pipeline, drop_data),
    MAP(pipeline, actor),
    MAP(pipeline, generation),
    MAP(pipeline, observed_generation),
    MAP_ENUM(pipeline, phase, phase_names),
    MAP_ENUM(pipeline, status, status_names),
    MAP_NULLABLE(pipeline, failing_since),
    MAP(pipeline, last_error),
    MAP(pipeline, run_id),
    MAP(pipeline, inbox_depth),
    MAP(pipeline, inbox_bytes),
    MAP(pipeline, refresh_until),
    MAP_AS(pipeline, was_set_up, "set_up"),
    MAP(pipeline, destination_id),
    MAP_NULLABLE(pipeline, moved_at),
    MAP(pipeline, commits),
    MAP_NULLABLE(pipeline, restored_at),
    MAP(pipeline, store_id),
    MAP(pipeline, takes_over),
    MAP(pipeline, fence),
    MAP_NULLABLE(pipeline, synced_through),
    MAP_NULLABLE(pipeline, unsynced_since),
    MAP(pipeline, source_interval_ms),
    MAP(pipeline, owed_count),
    MAP(pipeline, drift_rows),
    MAP_NULLABLE(pipeline, drift_found_at),
    MAP(pipeline, drift_streams),
    MAP(pipeline, source_warning),
    MAP(pipeline, setup_warning),
    MAP(pipeline, webhook_warning),
    MAP(pipeline, schedule_warning),
    MAP_NULLABLE(pipeline, webhook_refused_at),
    MAP_NULLABLE(pipeline, probe_at),
    MAP(pipeline, probe_owner),
    MAP(pipeline, probe_epoch),
    MAP(pipeline, probe_cursor),
    MAP(pipeline, probe_requests),
    /* A query computes these two, and nothing changes them. */
    MAP(pipeline, is_failing),
    MAP(pipeline, is_stale),
    {0},
};

const struct mapping job_columns[] = {
    MAP(job, id),
    MAP(job, pipeline_id),
    MAP_AS(job, kind_name, "kind"),
    MAP_ENUM(job, state, job_state_names),
    MAP(job, created_at),
    MAP_NULLABLE(job, finished_at),
    MAP(job, run_at),
    MAP(job, due_at),
    MAP_AS(job, has_client, "attended"),
    MAP(job, only_reads),
    MAP_AS(job, is_long, "heavy"),
    MAP(job, destination_key),
    MAP(job, lane),
    MAP(job, owner),
    MAP_NULLABLE(job, lease_until),
    MAP(job, epoch),
    MAP(job, generation),
    MAP_AS(job, failures, "attempts"),
    MAP(job, last_error),
    MAP(job, retries_owed),
    MAP(job, has_news),
    MAP(job, request),
    MAP(job, progress),
    MAP(job, document),
    MAP(job, address),
    MAP(job, destination_id),
    {0},
};

struct pipeline *rows_to_pipelines(struct transaction *transaction, const json_t *rows)
{
    struct pipeline *all = arena_allocate(&transaction->arena, json_array_size(rows), sizeof *all);

    for (size_t i = 0; i < json_array_size(rows); i++) {
        mapping_parse(pipeline_columns, json_array_get(rows, i), &all[i], &transaction->arena);
        if (phase_names[all[i].phase] && status_names[all[i].status] &&
            desired_status_names[all[i].desired_status])
            continue;
        error_set(&transaction->error, ERROR_BLOCKED, "wrong_status",
                  "the pipeline \"%.80s\" has a status that this release does not know", all[i].id);
        all[i] = (struct pipeline){.id = all[i].id, .phase = PHASE_GONE, .status = STATUS_GONE};
    }
    return all;
}

struct job *rows_to_jobs(struct transaction *transaction, const json_t *rows)
{
    struct job *all = arena_allocate(&transaction->arena, json_array_size(rows), sizeof *all);

    for (size_t i = 0; i < json_array_size(rows); i++) {
        mapping_parse(job_columns, json_array_get(rows, i), &all[i], &transaction->arena);
        all[i].kind = job_kind_named(all[i].kind_name);
    }
    return all;
}

void rows_update(struct transaction *transaction, const char *table, const struct mapping *columns,
                 const void *value, const void *stored, json_t *id, const char *pipeline_id)
{
    json_t *changes = mapping_render(columns, value, stored), *unused;
    AUTO_BUFFER struct buffer sql = {0};
    const char *column;

    json_object_foreach (changes, column, unused) {
        if (!sql.size)
            buffer_printf(&sql, "UPDATE %s SET %s = $%s", table, column, column);
        else
            buffer_printf(&sql, ", %s = $%s", column, column);
    }
    json_object_set_new(changes, "id", id);
    if (!sql.size) {
        json_decref(changes);
        return;
    }
    buffer_add_text(&sql, " " EACH_ROW " WHERE id = $id");
    transaction_write(transaction, table, pipeline_id, sql.data, changes);
}

/* Appends an INSERT of all the members of `value` but its id, and returns its parameters. */
static json_t *prepare_insert(struct buffer *sql, const char *table, const struct mapping *columns,
                              const void *value)
{
    json_t *values = mapping_render(columns, value, NULL), *unused;
    AUTO_BUFFER struct buffer names = {0};
    AUTO_BUFFER struct buffer parameters = {0};
    const char *column;

    json_object_del(values, "id");
    json_object_foreach (values, column, unused) {
        buffer_printf(&names, ", %s", column);
        buffer_printf(&parameters, ", $%s", column);
    }
    buffer_printf(sql, "INSERT INTO %s (%s) SELECT %s ", table, names.data + 2,
                  parameters.data + 2);
    return values;
}

int64_t rows_insert(struct transaction *transaction, const char *table,
                    const struct mapping *columns, const void *value)
{
    AUTO_BUFFER struct buffer sql = {0};
    json_t *values = prepare_insert(&sql, table, columns, value);

    buffer_add_text(&sql, "RETURNING id");
    return json_int_or(transaction_row(transaction, sql.data, values), "id", 0);
}

void rows_write(struct transaction *transaction, const char *table, const struct mapping *columns,
                const void *value, const char *pipeline_id)
{
    AUTO_BUFFER struct buffer sql = {0};
    json_t *values = prepare_insert(&sql, table, columns, value);

    buffer_add_text(&sql, EACH_ROW);
    transaction_write(transaction, table, pipeline_id, sql.data, values);
}
