#include "connectors/stripe/backfill/window.h"

#include "common/clock.h"
#include "common/json.h"
#include "connectors/stripe/http/path.h"

#include <sys/param.h>

enum {
    FEWEST_SPANS = 2,
    CAUTIOUS_SPANS = 8,
    SPLITS_PER_PAGE = 4,
    SPARE_REQUESTS = 29,
    STRIPE_FOUNDED = 1293840000,
    SMALL_PAGES_KEPT = 10,
};

bool window_split_is_affordable(const struct split_tally *tally)
{
    int64_t pages = tally->rows / PAGE_SIZE;
    /*
     * Slow pages need more windows, and each costs a request in flight and a part-empty last page.
     */
    int64_t spare = MAX(SPARE_REQUESTS, 2 * tally->most_windows);

    return tally->splits < SPLITS_PER_PAGE * pages && tally->requests < spare + pages + pages / 20;
}

void window_count_split(struct split_tally *tally, int64_t windows)
{
    tally->splits++;
    tally->most_windows = MAX(tally->most_windows, windows);
}

static int64_t bottom_of(const struct window *window, int64_t oldest)
{
    /* Objects can be older than their account. */
    if (window->cursor_at && window->cursor_at < oldest)
        oldest = 0;
    return MAX(MAX(window->gte, window->cut), MAX(oldest, STRIPE_FOUNDED));
}

int64_t window_time_left(const struct window *window, int64_t oldest, int64_t now)
{
    int64_t top = window->cursor_at ? window->cursor_at : MIN(window->lt, now);

    return MAX(top - bottom_of(window, oldest), 0);
}

json_t *window_gaps(const struct window *windows, int64_t gte, int64_t lt)
{
    json_t *gaps = json_array();

    while (gte < lt) {
        int64_t end = lt, next = lt;

        for (const struct window *window = windows; window; window = window->next) {
            int64_t bottom = MAX(window->gte, window->cut);
            /* The cursor's second may hold more objects. */
            int64_t top = window->cursor_at ? window->cursor_at + 1 : window->lt;

            if (top > gte && bottom < end) {
                end = bottom;
                next = top;
            }
        }
        if (gte < end)
            json_array_append_new(gaps, json_pack("{ss ss}", "gte", time_format(gte).text, "lt",
                                                  time_format(end).text));
        gte = next;
    }
    return gaps;
}

struct window *window_choose(struct window *windows, int64_t oldest)
{
    struct window *best = NULL;
    int64_t most = 0;

    for (struct window *window = windows; window; window = window->next) {
        int64_t left =
            window->span && !window->retry.since ? window_time_left(window, oldest, 0) : 0;

        if (left > most && left >= FEWEST_SPANS * window->span) {
            best = window;
            most = left;
        }
    }
    return best;
}

void window_split(struct window *from, int64_t oldest, struct window *older)
{
    int64_t cut = from->cursor_at - window_time_left(from, oldest, 0) / 2;

    if (from->cautious)
        cut = MAX(cut, from->cursor_at - CAUTIOUS_SPANS * from->span);
    older->gte = MAX(from->gte, from->cut);
    older->lt = cut;
    older->pass = from->pass;
    older->split_from = from->id;
    older->shrinks = from->shrinks;
    older->pages_to_grow = from->pages_to_grow;
    from->cut = cut;
}

int64_t window_page_size(const struct window *window)
{
    return PAGE_SIZE >> 2 * window->shrinks;
}

bool window_shrink_page(struct window *window)
{
    if (window_page_size(window) == 1)
        return false;
    window->shrinks++;
    window->pages_to_grow = SMALL_PAGES_KEPT;
    return true;
}

int64_t window_bottom(const struct window *window)
{
    return MAX(MAX(window->gte, window->cut), 1);
}

int64_t window_width(const struct window *window, int64_t now)
{
    return MIN(window->cursor_at ? window->cursor_at + 1 : window->lt, now + 2) -
           window_bottom(window);
}

void window_halve(struct window *from, int64_t now, struct window *older)
{
    int64_t middle = window_bottom(from) + window_width(from, now) / 2;

    older->gte = MAX(from->gte, from->cut);
    older->lt = middle;
    older->pass = from->pass;
    older->shrinks = from->shrinks;
    older->request.is_suspect = true;
    window_drop_cursor(from, true);
    from->gte = middle;
    from->cut = from->pages_to_grow = 0;
}

void window_advance(struct window *window, char *cursor, int64_t newest, int64_t last)
{
    free(window->cursor);
    window->cursor = cursor;
    window->span = last ? MAX((window->cursor_at ? window->cursor_at : newest) - last, 1) : 0;
    window->cursor_at = last;
    window->request.is_suspect = window->shrinks > 0;
    if (window->shrinks && --window->pages_to_grow <= 0)
        window->shrinks--;
}

void window_drop_cursor(struct window *window, bool bounded)
{
    if (bounded && window->cursor_at)
        window->lt = MIN(window->lt, window->cursor_at + 1);
    free(window->cursor);
    window->cursor = NULL;
    window->cursor_at = window->span = 0;
}

static json_t *time_if_set(int64_t seconds)
{
    return seconds ? json_string(time_format(seconds).text) : NULL;
}

json_t *window_to_json(const struct window *window, int64_t top)
{
    bool open = window->lt == NO_BOUND;

    return json_pack("{ss ss ss? so* so* so* so*}", "gte", time_format(window->gte).text, "lt",
                     time_format(open ? top : window->lt).text, "cursor", window->cursor,
                     "cursor_at", time_if_set(window->cursor_at), "cut", time_if_set(window->cut),
                     "pass", window->pass ? json_integer((json_int_t)window->pass) : NULL, "open",
                     open ? json_true() : NULL);
}

void window_from_json(struct window *window, const json_t *json)
{
    window->gte = json_time_or(json, "gte", 0);
    window->lt = json_flag_or(json, "open", false) ? NO_BOUND : json_time_or(json, "lt", NO_BOUND);
    window->pass = (size_t)json_int_or(json, "pass", 0);
    window->cursor = xstrdup(json_text(json, "cursor"));
    window->cursor_at = json_time_or(json, "cursor_at", 0);
    window->cut = json_time_or(json, "cut", 0);
}
