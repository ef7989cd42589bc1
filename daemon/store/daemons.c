#include "store/daemons.h"

#include "common/mapping.h"

static const struct mapping columns[] = {
    MAP(daemon_entry, id),         MAP(daemon_entry, host),    MAP(daemon_entry, version),
    MAP(daemon_entry, pid),        MAP(daemon_entry, workers), MAP(daemon_entry, notifies),
    MAP(daemon_entry, started_at), MAP(daemon_entry, seen_at), {0},
};

void daemons_beat(struct transaction *transaction, const struct daemon_entry *daemon)
{
    transaction_ask(transaction,
                    "INSERT INTO daemons VALUES ($id, $host, $pid, $version, $workers, $notifies,"
                    " $started_at, $now) ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at",
                    mapping_render(columns, daemon, NULL));
}

void daemons_prune(struct transaction *transaction)
{
    transaction_ask(transaction, "DELETE FROM daemons WHERE seen_at < $now - 24 * 3600 * 1000",
                    NULL);
}

void daemons_remove(struct transaction *transaction, const char *id)
{
    transaction_ask(transaction, "DELETE FROM daemons WHERE id = $id", json_pack("{ss}", "id", id));
}

static int by_start(const void *one, const void *other)
{
    int64_t first = ((const struct daemon_entry *)one)->started_at;
    int64_t second = ((const struct daemon_entry *)other)->started_at;

    return (first > second) - (first < second);
}

struct daemon_entries daemons_live(struct transaction *transaction, const struct daemon_entry *self)
{
    /* A SQLite store that was copied from Postgres has rows, but never another daemon. */
    const json_t *rows =
        transaction->driver->shared
            ? transaction_rows(transaction, "SELECT * FROM daemons WHERE id <> $id AND " IS_LIVE,
                               json_pack("{ss}", "id", self->id))
            : NULL;
    size_t others = json_array_size(rows);
    struct daemon_entry *all = arena_allocate(&transaction->arena, others + 1, sizeof *all);

    for (size_t i = 0; i < others; i++)
        mapping_parse(columns, json_array_get(rows, i), &all[i], NULL);
    all[others] = *self;
    all[others].seen_at = transaction->now;
    qsort(all, others + 1, sizeof *all, by_start);
    return (struct daemon_entries){all, others + 1};
}
