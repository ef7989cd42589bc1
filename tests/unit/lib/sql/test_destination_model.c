/* Random batches go to a destination and to a model of the four rules, which must then agree. */
#include "tests/unit/lib/sql/test_destination_fixture.h"

#include <inttypes.h>
#include <string.h>

enum { ACCOUNTS = 2, PARENTS = 3, IDS = 6, BATCHES = 150, FIRST_STAMP = 1700000000, BIG = 1 << 15 };

static const char *const accounts[ACCOUNTS] = {"acct", "acct_connected"};
static const char *const parents[PARENTS + 1] = {"p0", "p1", "p2", NULL};
static const char *const ids[IDS] = {"a", "b", "c", "d", "e", "f"};

/* A stamp of 0 means that there is none. */
struct row {
    int64_t stamp, tombstone;
    int parent, amount;
    bool marked;
};

struct model {
    struct row rows[ACCOUNTS][IDS];
    int64_t sets[ACCOUNTS][PARENTS + 1];
    bool mark;
    int64_t now;
    unsigned short random[3];
};

static int pick(struct model *model, int count)
{
    return (int)(nrand48(model->random) % count);
}

/* Stamps drift upwards, within a range narrow enough for many ties and late arrivals. */
static int64_t pick_stamp(struct model *model)
{
    return model->now + pick(model, 4);
}

static void remove_row(const struct model *model, struct row *row)
{
    if (model->mark)
        row->marked = row->stamp;
    else
        *row = (struct row){.tombstone = row->tombstone};
}

static void add_record(struct model *model, struct draft *draft, int account, int id)
{
    struct row *row = &model->rows[account][id];
    int64_t stamp = pick_stamp(model);
    int parent = pick(model, PARENTS + 1), amount = pick(model, 3);
    /* Now and then a part is big enough to go by COPY. */
    int padding = pick(model, 6) ? 0 : BIG;
    AUTO_FREE char *fields = xasprintf("\"amount\":%d,\"padding\":\"%*s\"", amount, padding, "");

    draft_record(draft, LINES,
                 (struct record){.account_id = accounts[account],
                                 .id = ids[id],
                                 .parent_id = parents[parent],
                                 .stamp = stamp},
                 fields);
    if (row->stamp > stamp || row->tombstone >= stamp || model->sets[account][parent] > stamp)
        return;
    if (parent == PARENTS && row->stamp)
        parent = row->parent;
    *row = (struct row){.stamp = stamp, .parent = parent, .amount = amount};
}

static void add_delete(struct model *model, struct draft *draft, int account, int id)
{
    struct row *row = &model->rows[account][id];
    int64_t stamp = pick_stamp(model);

    draft_record(draft, LINES,
                 (struct record){.account_id = accounts[account], .id = ids[id], .stamp = stamp},
                 NULL);
    if (row->stamp > stamp)
        return;
    remove_row(model, row);
    if (stamp > row->tombstone)
        row->tombstone = stamp;
}

static void add_changes(struct model *model, struct draft *draft, int account)
{
    int64_t sets[PARENTS + 1] = {0};

    for (int parent = 0; parent < PARENTS; parent++) {
        if (pick(model, 5))
            continue;
        sets[parent] = pick_stamp(model);
        draft_set(draft, accounts[account], parents[parent], sets[parent]);
        if (sets[parent] > model->sets[account][parent])
            model->sets[account][parent] = sets[parent];
    }
    for (int id = 0; id < IDS; id++) {
        struct row *row = &model->rows[account][id];
        int choice = pick(model, 6);
        if (choice < 3)
            add_record(model, draft, account, id);
        else if (choice == 3)
            add_delete(model, draft, account, id);
        if (row->stamp && row->stamp < sets[row->parent])
            remove_row(model, row);
    }
}

static void compare(struct fixture *fixture, const struct model *model, int account)
{
    AUTO_JSON json_t *asked = json_array();
    AUTO_BUFFER struct buffer read = {0};
    AUTO_BUFFER struct buffer stored = {0};

    for (int id = 0; id < IDS; id++) {
        const struct row *row = &model->rows[account][id];
        const char *parent = parents[row->parent];
        json_array_append_new(asked, json_string(ids[id]));
        if (row->stamp && !row->marked)
            buffer_printf(&read, "%s@%" PRId64 "%s%s ", ids[id], row->stamp, parent ? "<" : "",
                          parent ? parent : "");
        if (row->tombstone)
            buffer_printf(&read, "%s@%" PRId64 "! ", ids[id], row->tombstone);
        if (row->stamp)
            buffer_printf(&stored, "%s%s|%d|%d", stored.size ? "\n" : "", ids[id], row->amount,
                          row->marked);
    }
    AUTO_FREE char *found = runner_rows(&fixture->first, LINES, accounts[account], asked);
    AUTO_FREE char *sql = xasprintf("SELECT id, amount, CAST(_deleted_at IS NOT NULL AS integer) "
                                    "FROM line WHERE _account_id = '%s' ORDER BY id",
                                    accounts[account]);
    assert_string_equal(found, buffer_text(&read));
    assert_sql(fixture, sql, buffer_text(&stored));
}

void test_batches_follow_the_model(void **state)
{
    struct fixture *fixture = *state;
    const char *given = getenv("SEED");
    unsigned short seed = given ? (unsigned short)strtoul(given, NULL, 10) : 1;
    struct model model = {.random = {seed, seed, seed}};
    struct draft draft = {.runner = &fixture->first};

    print_message("SEED=%u\n", seed);
    for (int batch = 0; batch < BATCHES; batch++) {
        if (batch % 25 == 0) {
            model.mark = !model.mark;
            json_object_set_new(fixture->config, "on_delete",
                                json_string(model.mark ? "mark" : "delete"));
            runner_open(&fixture->first);
        }
        model.now = FIRST_STAMP + batch / 2;
        for (int account = 0; account < ACCOUNTS; account++)
            add_changes(&model, &draft, account);
        draft_write(&draft);
        for (int account = 0; account < ACCOUNTS; account++)
            compare(fixture, &model, account);
    }
}
