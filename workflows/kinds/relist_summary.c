#include "workflows/kinds/relist_summary.h"

#include "common/buffer.h"
#include "common/clock.h"
#include "common/text.h"
#include "engine/run_report.h"

#include <string.h>

/* Room for all of Stripe's streams. A program may have more. */
enum { LONGEST_LIST = 4000 };

struct name_list {
    struct buffer text;
    int64_t count, left_out;
};

static void list_add(struct name_list *list, const char *name)
{
    if (list->text.size > LONGEST_LIST)
        list->left_out++;
    else
        buffer_printf(&list->text, "%s%s", list->count ? ", " : "", name);
    list->count++;
}

/* Frees the list. */
static const char *list_finish(struct name_list *list, struct arena *arena)
{
    AUTO_BUFFER struct buffer text = list->text;

    if (list->left_out)
        buffer_printf(&text, " and %s more", count_format(list->left_out).text);
    return arena_text(arena, buffer_text(&text));
}

const char *relist_summarize_request(const struct job *job, struct arena *arena)
{
    AUTO_BUFFER struct buffer text = {0};
    struct name_list streams = {0};
    struct relist_request request;

    relist_request_parse(&request, job->request);
    for (size_t i = 0; i < json_array_size(request.streams); i++)
        list_add(&streams, json_string_value(json_array_get(request.streams, i)));
    buffer_add_text(&text, streams.count ? list_finish(&streams, arena) : "all streams");
    if (request.has_range && request.gte)
        buffer_printf(&text, "; created from %s", time_format(request.gte).text);
    if (request.has_range && request.lt)
        buffer_printf(&text, "; created before %s", time_format(request.lt).text);
    if (request.repairs)
        buffer_add_text(&text, "; with repair");
    if (request.is_owed)
        buffer_add_text(&text, "; to make up for lost events");
    return arena_text(arena, text.data);
}

static const char *counted(int64_t count, const char *noun, struct arena *arena)
{
    return arena_printf(arena, "%s %s%s", count_format(count).text, noun, count == 1 ? "" : "s");
}

static const char *summarize_verify(json_t *streams, bool has_failed, struct arena *arena)
{
    struct relist_finding sum = {0};
    struct name_list differing = {0};
    int64_t complete = 0;
    const char *name;
    json_t *stream;

    json_object_foreach (streams, name, stream) {
        struct relist_finding found = relist_finding_of(stream);

        complete += found.is_complete;
        sum.checked += found.checked;
        sum.missing += found.missing;
        sum.different += found.different;
        sum.extra += found.extra;
        sum.differences += found.differences;
        if (found.missing || found.different || found.extra)
            list_add(&differing, name);
    }

    const char *checked =
        arena_printf(arena, "checked %s in %s", counted(sum.checked, "row", arena),
                     counted(complete, "stream", arena));

    if (!differing.count)
        return arena_printf(arena, "%s; %s", checked, has_failed ? "incomplete" : "no differences");
    return arena_printf(
        arena, "%s; %s missing, %s different, %s extra (%s); %s", checked,
        count_format(sum.missing).text, count_format(sum.different).text,
        count_format(sum.extra).text, list_finish(&differing, arena),
        sum.differences
            ? arena_printf(arena, "%s left", counted(sum.differences, "difference", arena))
            : "all repaired");
}

static const char *summarize_resync(json_t *streams, struct arena *arena)
{
    struct name_list read = {0};
    const char *name;
    json_t *stream;

    json_object_foreach (streams, name, stream)
        if (relist_finding_of(stream).is_complete)
            list_add(&read, name);
    return arena_printf(arena, "read %s", read.count ? list_finish(&read, arena) : "no stream");
}

static int by_name(const void *one, const void *other)
{
    return strcmp(*(const char *const *)one, *(const char *const *)other);
}

/* A source reports its streams in the order in which it happened to list them. */
static json_t *sort_streams(json_t *streams, struct arena *arena)
{
    const char **names = arena_allocate(arena, json_object_size(streams), sizeof *names), *name;
    json_t *sorted = arena_own(arena, json_object()), *unused;
    size_t count = 0;

    json_object_foreach (streams, name, unused)
        names[count++] = name;
    qsort((void *)names, count, sizeof *names, by_name);
    for (size_t i = 0; i < count; i++)
        json_object_set(sorted, names[i], json_object_get(streams, names[i]));
    return sorted;
}

const char *relist_summarize_result(const struct job *job, struct arena *arena)
{
    json_t *streams = relist_shown_streams(job->progress);
    struct relist_request request;

    relist_request_parse(&request, job->request);
    if (!json_object_size(streams))
        return NULL;
    streams = sort_streams(streams, arena);
    return request.compares ? summarize_verify(streams, job->last_error != NULL, arena)
                            : summarize_resync(streams, arena);
}
