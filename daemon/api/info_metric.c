#include "api/info_metric.h"

#include "common/json.h"
#include "common/text.h"

#include <ctype.h>
#include <string.h>

/* The format has no escape for other control characters, and people read it on a terminal. */
static void add_printable(struct buffer *text, const char *value, size_t size)
{
    size_t plain = 0;

    while (plain < size && value[plain] >= ' ' && value[plain] <= '~')
        plain++;
    buffer_add(text, value, plain);
    if (plain == size)
        return;

    AUTO_FREE char *rest = xstrndup(value + plain, size - plain);
    AUTO_FREE char *printable = text_printable(rest);

    buffer_add_text(text, printable);
}

void metric_add_label_value(struct buffer *text, const char *value)
{
    while (*value) {
        size_t plain = strcspn(value, "\"\\\n");

        add_printable(text, value, plain);
        if (!*(value += plain))
            break;
        buffer_add_char(text, '\\');
        buffer_add(text, *value == '\n' ? "n" : value, 1);
        value++;
    }
}

/* "a.b" and "a_b" come to the same name, and Prometheus refuses a scrape that repeats one. */
static void add_label(struct buffer *text, const char *label, json_t *used)
{
    size_t length = strcspn(label, "="), start = text->size + 1;

    buffer_add_text(text, ",label_");
    for (size_t i = 0; i < length; i++)
        buffer_add_char(text, (char)(isalnum((unsigned char)label[i]) ? label[i] : '_'));

    size_t end = text->size;

    for (int n = 2; json_object_get(used, text->data + start); n++) {
        buffer_truncate(text, end);
        buffer_printf(text, "_%d", n);
    }
    json_object_set_new_nocheck(used, text->data + start, json_true());
    buffer_add_text(text, "=\"");
    metric_add_label_value(text, label + length + 1);
    buffer_add_char(text, '"');
}

void info_metric_print(struct buffer *text, const json_t *rows)
{
    AUTO_JSON json_t *used = json_object();

    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *id = json_text(json_array_get(rows, i), "id");
        const char *label = json_text(json_array_get(rows, i), "label");

        if (!json_object_size(used)) {
            buffer_add_text(text, "syncd_pipeline_info{pipeline=\"");
            metric_add_label_value(text, id);
            buffer_add_char(text, '"');
        }
        if (label)
            add_label(text, label, used);
        if (text_equal(id, json_text(json_array_get(rows, i + 1), "id")))
            continue;
        buffer_add_text(text, "} 1\n");
        json_object_clear(used);
    }
}
