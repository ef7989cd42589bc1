#include "fleet/folder_apply.h"

#include "common/cli/apply.h"
#include "common/log.h"
#include "common/text.h"
#include "fleet/folder_scan.h"
#include "store/store.h"

struct pass {
    struct folder_applier *applier;
    struct apply apply;
    json_t *problems;
    bool has_lost_race;
};

static json_t *applied_of(const struct pass *pass, enum declared_kind kind)
{
    return json_child(pass->applier->applied, declared_kind_names[kind]);
}

static struct relay_request prepare_put(void *context, size_t index)
{
    const struct apply_round *round = context;
    const struct apply_put *put = &round->puts[index];
    AUTO_FREE char *id = must_allocate(evhttp_encode_uri(put->declaration->id));

    return (struct relay_request){
        "PUT", xasprintf("/%ss/%s", declared_kind_names[put->declaration->kind], id),
        round->is_dry_run ? "dry_run=true" : NULL, put->body};
}

static bool finish_put(void *context, size_t index, const json_t *answer, const struct error *error)
{
    const struct apply_round *round = context;
    struct pass *pass = round->apply->context;

    if (error && store_failure_is_transient(error)) {
        folder_problem_add(pass->problems, pass->applier->folder, error);
        return false;
    }
    /* Another daemon is creating it from the same file. */
    if (error && text_equal(error->code, "already_exists"))
        pass->has_lost_race = true;
    else
        apply_answer(round, index, answer, error);
    return true;
}

static bool send_round(void *context, const struct apply_round *round)
{
    const struct pass *pass = context;
    struct relay_batch batch = {round->count, prepare_put, finish_put, (void *)round};

    return relay_send(pass->applier->relay, &batch);
}

static void remember(const struct pass *pass, const struct declaration *declaration)
{
    json_object_set_new(applied_of(pass, declaration->kind), declaration->id,
                        json_pack("{sO so}", "value", declaration->value, "file",
                                  json_string_nocheck(declaration->document->name)));
}

static void log_change(const struct declaration *declaration, const json_t *change)
{
    const char *action = json_text(change, "action");
    json_t *keys = text_equal(action, "updated") ? json_array() : NULL, *each;
    size_t i;

    json_array_foreach (keys ? json_at(change, "diff") : NULL, i, each)
        json_array_append(keys, json_at(each, "path"));
    log_write(LOG_INFO,
              json_pack("{ss so*}", declared_kind_names[declaration->kind], declaration->id,
                        "changed", keys),
              "%s from %s", action, declaration->document->name);
}

static void log_reloads(const struct declaration *declaration, const json_t *plan)
{
    json_t *each;
    size_t i;

    json_array_foreach (json_at(plan, "reloads"), i, each) {
        bool is_total = json_flag_or(each, "all", false);

        log_write(LOG_WARN,
                  json_pack("{sO sO*}", "pipeline", json_at(each, "pipeline"), "streams",
                            is_total ? NULL : json_at(each, "streams")),
                  "the change in %s loads %s again", declaration->document->name,
                  is_total ? "every stream" : "some streams");
    }
}

static void on_applied(void *context, const struct declaration *declaration, const json_t *change)
{
    const struct pass *pass = context;

    remember(pass, declaration);
    if (text_equal(json_text(change, "action"), "unchanged"))
        return;
    log_change(declaration, change);
    log_reloads(declaration, pass->apply.plans[declaration - pass->apply.manifest->items]);
}

static void on_refused(void *context, const struct declaration *declaration,
                       const struct error *error)
{
    const struct pass *pass = context;
    struct error named = *error;

    if (text_equal(error->code, "credential_failed"))
        document_blame(declaration->document, &named);
    folder_problem_add(pass->problems, declaration->document->name, &named);
}

static void skip_applied(struct pass *pass)
{
    const struct manifest *manifest = pass->apply.manifest;

    for (size_t i = 0; i < manifest->count; i++) {
        const struct declaration *each = &manifest->items[i];
        json_t *applied = applied_of(pass, each->kind);
        json_t *entry = json_object_get(applied, each->id);

        if (json_equal(json_at(entry, "value"), each->value)) {
            pass->apply.stages[i] = APPLY_DONE;
            remember(pass, each);
        } else {
            /* If the PUT is cut off, nobody knows which of the two the store has. */
            json_object_del(entry, "value");
        }
    }
}

/* Holds all of a file of which a part was refused, and the files that take its defaults. */
static void hold_bad_files(struct pass *pass)
{
    const struct manifest *manifest = pass->apply.manifest;
    size_t known;

    do {
        known = json_object_size(pass->problems);
        for (size_t i = 0; i < manifest->count; i++) {
            const struct declaration *each = &manifest->items[i];
            struct error error;

            if (pass->apply.stages[i] != APPLY_PLANNED)
                continue;
            if (each->defaults && json_object_get(pass->problems, each->defaults->name)) {
                error_invalid(&error, "extends", "its defaults are in %s, which was refused",
                              each->defaults->name);
                document_blame(each->document, &error);
                folder_problem_add(pass->problems, each->document->name, &error);
            }
            if (json_object_get(pass->problems, each->document->name))
                pass->apply.stages[i] = APPLY_HELD;
        }
    } while (json_object_size(pass->problems) > known);
}

static void forget_undeclared(const struct pass *pass, enum declared_kind kind)
{
    json_t *applied = applied_of(pass, kind), *entry;
    const char *name = declared_kind_names[kind], *id;
    void *next;

    json_object_foreach_safe (applied, next, id, entry) {
        if (manifest_find(pass->apply.manifest, kind, id) ||
            json_object_get(pass->problems, json_text(entry, "file")))
            continue;
        log_write(LOG_WARN,
                  json_pack("{ss ss+++}", name, id, "hint", "to delete it, run: syncctl ", name,
                            " delete ", id),
                  "the %s is no longer in %s, and stays as it is", name, json_text(entry, "file"));
        json_object_del(applied, id);
    }
}

bool folder_apply(struct folder_applier *applier, const struct manifest *manifest, json_t *problems)
{
    static const struct apply_hooks hooks = {send_round, on_applied, on_refused};
    struct pass pass = {.applier = applier, .problems = problems};

    if (!applier->applied)
        applier->applied = json_object();
    apply_init(&pass.apply, manifest, &hooks, &pass);
    skip_applied(&pass);
    apply_plan(&pass.apply);
    hold_bad_files(&pass);
    apply_carry_out(&pass.apply, false);
    for (enum declared_kind kind = 0; kind < DECLARED_KINDS; kind++)
        forget_undeclared(&pass, kind);
    apply_release(&pass.apply);
    return !pass.apply.is_cut_off && !pass.has_lost_race;
}
