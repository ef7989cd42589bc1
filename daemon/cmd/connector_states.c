#include "cmd/connector_states.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/unwritten.h"
#include "engine/wire.h"

#include <string.h>
#include <sys/param.h>

/*
 * Each printed state has this key, which holds:
 *   sequence  the number of its message, counted over all reads
 *   states    the source's other states, by key
 *   global    in a stream's: a copy of the global state, with a sequence of its own
 *   needs     in the global one: by stream, the sequence that followed its last record
 *   at        in the global one: when it was printed
 *   safe      in the global one: an event cursor before which no stream has missed an event
 */
#define ENVELOPE "syncd"

enum { QUIET_SECONDS = MINUTE };
/* How long the first state waits for one of a stream, which follows the global one of its page. */
static const double FIRST_STATE_WAIT = 1;

struct connector_states {
    json_t *checkpoint; /* the source's newest states, by key */
    /* By stream of the catalog: its state as the engine has it, or null if none counts. */
    json_t *printed;
    json_t *unwritten; /* by stream: the keys of its records since its last state */
    json_t *changed;   /* the streams, and GLOBAL_STATE_KEY, whose states are not printed yet */
    int64_t sequence, global_sequence, global_printed_at;
    int64_t safe_cursor;    /* 0 until there is one */
    bool must_rewind;       /* a stream of the catalog has missed events */
    double first_record_at; /* 0 until there is one */
    bool has_advanced;      /* the first state after records is printed */
};

static int64_t sequence_of(const json_t *state)
{
    return json_int_or(json_object_get(state, ENVELOPE), "sequence", 0);
}

/* The one key of a global state that the protocol names. */
static int64_t cursor_of(const json_t *global)
{
    return json_time_or(global, "events_cursor", 0);
}

static json_t *global_copy_in(const json_t *state)
{
    return json_at(state, ENVELOPE ".global");
}

/* The stream in whose state this key's travels, or GLOBAL_STATE_KEY. */
static const char *owner_of(const struct connector_states *states, const char *key)
{
    AUTO_FREE char *prefix = xstrndup(key, strcspn(key, "."));
    void *owner =
        json_object_iter_at(states->printed, key) ?: json_object_iter_at(states->printed, prefix);

    return owner ? json_object_iter_key(owner) : GLOBAL_STATE_KEY;
}

static void unpack(struct connector_states *states, const char *owner, const json_t *packed)
{
    AUTO_JSON json_t *state = json_deep_copy(packed);

    json_object_update(states->checkpoint, json_at(state, ENVELOPE ".states"));
    json_object_del(state, ENVELOPE);
    if (json_object_size(state))
        json_object_set(states->checkpoint, owner, state);
}

static json_t *pack(struct connector_states *states, const char *owner)
{
    json_t *packed = json_copy(json_object_get(states->checkpoint, owner)) ?: json_object();
    json_t *envelope = json_child(packed, ENVELOPE), *state;
    const char *key;

    json_object_foreach (states->checkpoint, key, state)
        if (!text_equal(key, owner) && text_equal(owner_of(states, key), owner))
            json_object_set(json_child(envelope, "states"), key, state);
    return packed;
}

static json_t *pack_global(struct connector_states *states)
{
    json_t *packed = pack(states, GLOBAL_STATE_KEY), *needs = json_object(), *state;
    const char *stream;

    json_object_foreach (states->printed, stream, state)
        if (!json_is_null(state))
            json_object_set_new(needs, stream, json_integer(sequence_of(state)));
    json_object_update_new(json_object_get(packed, ENVELOPE),
                           json_pack("{sI so sI}", "sequence", (json_int_t)++states->sequence,
                                     "needs", needs, "at", (json_int_t)(clock_wall_ms() / 1000)));
    if (!states->safe_cursor)
        states->safe_cursor = cursor_of(packed);
    json_set_nonzero(json_object_get(packed, ENVELOPE), "safe", states->safe_cursor);
    return packed;
}

/* Whether the stream's rows have all the events that the global state counts as applied. */
static bool has_kept_up(const char *stream, const json_t *state, const json_t *global)
{
    const json_t *needs = json_at(global, ENVELOPE ".needs");

    return !needs || sequence_of(state) >= json_int_or(needs, stream, sequence_of(global));
}

/* Loading a stream again does not show what was deleted, so the missed events are read too. */
static void find_missed_events(struct connector_states *states, json_t *streams,
                               const json_t *global)
{
    bool is_any_behind = false;
    const char *stream;
    json_t *state;

    json_object_foreach (streams, stream, state) {
        bool is_selected = json_object_get(states->printed, stream);
        bool has_missed = !has_kept_up(stream, state, global);

        if (!json_object_get(state, ENVELOPE))
            continue;
        is_any_behind |= has_missed || !is_selected;
        states->must_rewind |= has_missed && is_selected;
    }
    if (!is_any_behind)
        states->safe_cursor = cursor_of(global);
    else
        states->safe_cursor = json_int_or(json_object_get(global, ENVELOPE), "safe", 0);
}

struct connector_states *connector_states_new(const json_t *catalog, const json_t *given)
{
    struct connector_states *states = xmalloc(sizeof *states);
    json_t *streams = json_object_get(given, "streams"), *each;
    const json_t *global = json_object_get(given, "global");
    const char *stream;
    size_t i;

    *states = (struct connector_states){.checkpoint = json_object(),
                                        .printed = json_object(),
                                        .unwritten = json_object(),
                                        .changed = json_object(),
                                        .sequence = sequence_of(global),
                                        .global_sequence = sequence_of(global)};
    json_object_foreach (streams, stream, each) {
        states->sequence = MAX(states->sequence, sequence_of(each));
        if (sequence_of(global_copy_in(each)) > sequence_of(global)) {
            global = global_copy_in(each);
            json_object_set_new(states->changed, GLOBAL_STATE_KEY, json_true());
        }
    }
    states->global_printed_at = json_int_or(json_object_get(global, ENVELOPE), "at", 0);
    json_array_foreach (json_object_get(catalog, "streams"), i, each)
        json_object_set_new(states->printed, json_string_value(json_at(each, "stream.name")),
                            json_null());
    /* A caller that keeps every key may have views and accounts from 0.1.0 beside the streams. */
    json_object_foreach (streams, stream, each) {
        if (!json_is_object(each) || !has_kept_up(stream, each, global))
            continue;
        if (json_object_get(states->printed, stream))
            json_object_set_new(states->printed, stream, json_deep_copy(each));
        else if (json_object_get(each, ENVELOPE))
            continue;
        unpack(states, stream, each);
    }
    unpack(states, GLOBAL_STATE_KEY, global);
    find_missed_events(states, streams, global);
    return states;
}

void connector_states_free(struct connector_states *states)
{
    if (!states)
        return;
    json_decref(states->checkpoint);
    json_decref(states->printed);
    json_decref(states->unwritten);
    json_decref(states->changed);
    free(states);
}

json_t *connector_states_unpacked(const struct connector_states *states)
{
    json_t *streams = json_deep_copy(states->checkpoint);
    json_t *global = json_incref(json_object_get(streams, GLOBAL_STATE_KEY));

    json_object_del(streams, GLOBAL_STATE_KEY);
    return json_pack("{so so*}", "streams", streams, "global", global);
}

int64_t connector_states_rewind_to(const struct connector_states *states)
{
    return states->must_rewind ? states->safe_cursor : 0;
}

/* Prints the stream's last state again, which makes the engine write its records. */
static void repeat_stream(struct connector_states *states, const char *stream, struct buffer *out)
{
    if (json_is_null(json_object_get(states->printed, stream)))
        json_object_set_new(states->printed, stream, json_object());

    json_t *state = json_object_get(states->printed, stream);

    json_object_set_new(json_child(state, ENVELOPE), "sequence", json_integer(++states->sequence));
    json_object_clear(json_object_get(states->unwritten, stream));
    wire_add_state(out, stream, state, false);
}

static bool has_unwritten(const struct connector_states *states, const char *stream)
{
    return json_object_size(json_object_get(states->unwritten, stream));
}

/* The stream stays among the changed, so that it is printed again without the copy. */
static void print_first(struct connector_states *states, const char *stream, struct buffer *out)
{
    json_t *state = pack(states, stream);

    if (json_object_get(states->changed, GLOBAL_STATE_KEY)) {
        json_object_set_new(json_object_get(state, ENVELOPE), "global", pack_global(states));
        json_object_set_new(states->changed, stream, json_true());
    } else {
        json_object_del(states->changed, stream);
    }
    json_object_set_new(states->printed, stream, state);
    repeat_stream(states, stream, out);
}

static void print_global(struct connector_states *states, json_t *global, struct buffer *out)
{
    states->global_sequence = sequence_of(global);
    wire_add_state(out, GLOBAL_STATE_KEY, global, false);
}

/* `first` is the stream to begin with if nothing has been printed yet, or NULL. */
static void print_changes(struct connector_states *states, const char *first, struct buffer *out)
{
    const char *stream;
    json_t *unused;

    if (first && !states->has_advanced)
        print_first(states, first, out);
    states->has_advanced = true;
    if (json_object_get(states->changed, GLOBAL_STATE_KEY)) {
        json_object_foreach (states->unwritten, stream, unused)
            if (has_unwritten(states, stream))
                repeat_stream(states, stream, out);

        AUTO_JSON json_t *global = pack_global(states);

        print_global(states, global, out);
        json_object_del(states->changed, GLOBAL_STATE_KEY);
    }
    json_object_foreach (states->changed, stream, unused) {
        json_object_set_new(states->printed, stream, pack(states, stream));
        repeat_stream(states, stream, out);
    }
    json_object_clear(states->changed);
}

/* A stream with unwritten records, and if possible with a new state; or NULL. */
static const char *best_first(const struct connector_states *states)
{
    const char *stream, *best = NULL;
    json_t *keys;

    json_object_foreach (states->unwritten, stream, keys)
        if (json_object_size(keys) && (!best || !json_object_get(states->changed, best)))
            best = stream;
    return best;
}

static void take_state(struct connector_states *states, const json_t *payload, struct buffer *out)
{
    const char *key = wire_state_key(payload);
    json_t *state = json_object_get(payload, "data");

    if (json_is_null(state))
        json_object_del(states->checkpoint, key);
    else
        json_object_set(states->checkpoint, key, state);
    json_object_set_new(states->changed, owner_of(states, key), json_true());
    if (json_flag_or(payload, "with_next", false))
        return;

    const char *first = best_first(states);

    if (states->has_advanced ||
        (first && (json_object_get(states->changed, first) ||
                   clock_monotonic() > states->first_record_at + FIRST_STATE_WAIT)))
        print_changes(states, first, out);
}

static void take_record(struct connector_states *states, struct slice record, struct buffer *out)
{
    static const char *const outer[] = {"stream", "data"}, *const inner[] = {"id", "_account_id"};
    struct slice parts[COUNT_OF(outer)], ids[COUNT_OF(inner)];

    slice_pick(record, outer, parts, COUNT_OF(outer));
    slice_pick(parts[1], inner, ids, COUNT_OF(inner));

    AUTO_FREE char *stream = slice_text(parts[0]);
    AUTO_FREE char *id = slice_text(ids[0]);
    AUTO_FREE char *account_id = slice_text(ids[1]);

    while (!unwritten_add(json_child(states->unwritten, stream), account_id, id))
        if (states->has_advanced)
            repeat_stream(states, stream, out);
        else
            print_changes(states, stream, out);
    if (states->first_record_at == 0)
        states->first_record_at = clock_monotonic();
}

void connector_states_take_lines(struct connector_states *states, const char *lines,
                                 struct buffer *out)
{
    for (const char *end; (end = strchr(lines, '\n')); lines = end + 1) {
        struct slice line = {lines, (size_t)(end - lines)};
        static const char *const types[] = {"record", "source_state"};
        struct slice payloads[COUNT_OF(types)];

        slice_pick(line, types, payloads, COUNT_OF(types));
        if (payloads[1].size) {
            AUTO_JSON json_t *payload = json_loadb(payloads[1].data, payloads[1].size, 0, NULL);

            take_state(states, must_allocate(payload), out);
            continue;
        }
        if (payloads[0].size)
            take_record(states, payloads[0], out);
        buffer_add(out, line.data, line.size + 1);
    }
}

/* A copy in each of many streams would make the state too large for a command line. */
void connector_states_end_stream(struct connector_states *states, const char *stream,
                                 struct buffer *out)
{
    json_t *state = json_object_get(states->printed, stream), *copy = global_copy_in(state);

    if (!json_is_object(copy))
        return;
    if (sequence_of(copy) > states->global_sequence)
        print_global(states, copy, out);
    json_object_del(json_object_get(state, ENVELOPE), "global");
    repeat_stream(states, stream, out);
}

void connector_states_end_read(struct connector_states *states, bool must_save, struct buffer *out)
{
    int64_t age = clock_wall_ms() / 1000 - states->global_printed_at;

    if (must_save || states->first_record_at != 0 || age < 0 || age >= QUIET_SECONDS)
        print_changes(states, best_first(states), out);
}
