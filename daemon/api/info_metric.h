/* The series of syncd_pipeline_info, which carry each pipeline's labels. */
#pragma once

#include "common/buffer.h"

#include <jansson.h>

/* Appends a label's value with Prometheus's escapes, and without its quotes. */
void metric_add_label_value(struct buffer *text, const char *value);
/* `rows` are {"id", "label"}, with a pipeline's together. A label is "name=value", or null. */
void info_metric_print(struct buffer *text, const json_t *rows);
