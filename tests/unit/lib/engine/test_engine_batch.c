/* A batch must leave the rows that its items would have left, had each been a batch of its own. */
#include "tests/unit/lib/engine/test_engine.h"

#include "engine/batch.h"

enum { STREAMS = 2, ACCOUNTS = 2, PARENTS = 2, IDS = 4 };

static const struct stream streams[STREAMS] = {{.index = 0}, {.index = 1}};
static const char *const names[IDS] = {"0", "1", "2", "3"};

/* One account's part of a table. Row n is a child of parent n % PARENTS. */
struct table {
    struct row {
        int64_t stamp;
        size_t version;
    } rows[IDS];
    int64_t tombstones[IDS], sets[PARENTS], marks[IDS];
};

static int number_of(const char *name)
{
    return name[0] - '0';
}

/* The four rules of destination.h. */
static void apply_part(struct table *tables, const struct batch_stream *part)
{
    for (size_t i = 0; i < part->set_count; i++) {
        const struct child_set *set = part->sets[i];
        int64_t *stamp = &tables[number_of(set->account_id)].sets[number_of(set->parent_id)];

        *stamp = set->stamp > *stamp ? set->stamp : *stamp;
    }
    for (size_t i = 0; i < part->record_count + part->delete_count; i++) {
        bool deletes = i >= part->record_count;
        const struct record *record =
            deletes ? part->deletes[i - part->record_count] : part->records[i];
        struct table *table = &tables[number_of(record->account_id)];
        int id = number_of(record->id);

        if (table->rows[id].stamp > record->stamp || table->tombstones[id] >= record->stamp ||
            (!deletes && table->sets[id % PARENTS] > record->stamp))
            continue;
        table->rows[id] = deletes ? (struct row){0} : (struct row){record->stamp, record->size};
        table->tombstones[id] = deletes ? record->stamp : 0;
    }
    for (size_t i = 0; i < part->set_count; i++) {
        struct table *table = &tables[number_of(part->sets[i]->account_id)];

        for (int id = number_of(part->sets[i]->parent_id); id < IDS; id += PARENTS)
            if (table->rows[id].stamp < part->sets[i]->stamp)
                table->rows[id] = (struct row){0};
    }
    for (size_t i = 0; i < part->mark_count; i++)
        tables[number_of(part->marks[i]->account_id)].marks[number_of(part->marks[i]->id)] =
            part->marks[i]->stamp;
}

static void assert_keys_are_unique(const struct batch_stream *part)
{
    int rows[ACCOUNTS][IDS] = {0}, sets[ACCOUNTS][PARENTS] = {0};

    for (size_t i = 0; i < part->record_count + part->delete_count; i++) {
        const struct record *record =
            i < part->record_count ? part->records[i] : part->deletes[i - part->record_count];

        assert_int_equal(++rows[number_of(record->account_id)][number_of(record->id)], 1);
    }
    for (size_t i = 0; i < part->set_count; i++)
        assert_int_equal(
            ++sets[number_of(part->sets[i]->account_id)][number_of(part->sets[i]->parent_id)], 1);
}

static void write_items(struct table tables[STREAMS][ACCOUNTS], const struct item_list *items)
{
    struct batch batch;

    batch_build(&batch, items);
    for (size_t i = 0; i < batch.stream_count; i++) {
        assert_true(!i || batch.streams[i - 1].stream->index < batch.streams[i].stream->index);
        assert_keys_are_unique(&batch.streams[i]);
        apply_part(tables[batch.streams[i].stream->index], &batch.streams[i]);
    }
    batch_release(&batch);
}

static struct item *random_item(unsigned short *seed, size_t version)
{
    const struct stream *stream = &streams[random_below(seed, STREAMS)];
    const char *account = names[random_below(seed, ACCOUNTS)];
    size_t id = random_below(seed, IDS), kind = random_below(seed, 12);
    int64_t stamp = 1 + (int64_t)random_below(seed, 5);
    struct item *item = xcalloc(1, sizeof *item);

    if (kind == 0) {
        item->type = ITEM_CHILD_SET;
        item->set = (struct child_set){stream, account, names[id % PARENTS], stamp, false, 0};
    } else if (kind == 1) {
        item->type = ITEM_MARK;
        item->mark = (struct mark){stream, account, names[id], "same", stamp};
    } else if (kind == 2) {
        item->type = ITEM_STATE;
    } else {
        item->record = (struct record){.stream = stream,
                                       .account_id = account,
                                       .id = names[id],
                                       .stamp = stamp,
                                       .deleted = kind < 6,
                                       .size = version};
    }
    return item;
}

static void a_batch_equals_its_items_one_by_one(void **state)
{
    unsigned short seed[3] = {3};

    (void)state;
    for (int round = 0; round < 1000; round++) {
        struct table batched[STREAMS][ACCOUNTS] = {0}, single[STREAMS][ACCOUNTS] = {0};

        for (size_t batch = 0, version = 1; batch < 3; batch++) {
            struct item_list all = STAILQ_HEAD_INITIALIZER(all);

            for (size_t count = random_below(seed, 40); count; count--) {
                struct item_list one = STAILQ_HEAD_INITIALIZER(one);
                struct item *item = random_item(seed, version++);

                STAILQ_INSERT_TAIL(&one, item, link);
                write_items(single, &one);
                STAILQ_INSERT_TAIL(&all, item, link);
            }
            write_items(batched, &all);
            for (struct item *item = STAILQ_FIRST(&all), *next; item; item = next) {
                next = STAILQ_NEXT(item, link);
                item_free(item);
            }
            for (int i = 0; i < STREAMS * ACCOUNTS; i++) {
                const struct table *a = &batched[i / ACCOUNTS][i % ACCOUNTS];
                const struct table *b = &single[i / ACCOUNTS][i % ACCOUNTS];

                assert_memory_equal(a->rows, b->rows, sizeof a->rows);
                assert_memory_equal(a->marks, b->marks, sizeof a->marks);
            }
        }
    }
}

int test_batches(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_batch_equals_its_items_one_by_one)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
