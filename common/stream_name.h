/* Streams as people name them: "Payment Intents" means payment_intent. */
#pragma once

#include <jansson.h>

/* How well a typed name fits a stream's. Of several streams, the best fit is meant. */
enum stream_fit {
    FIT_NONE,
    FIT_PLURAL,  /* as FIT_LETTERS, in the plural */
    FIT_LETTERS, /* the same but for case, spaces, hyphens, dots and underscores */
    FIT_EXACT,
};

enum stream_fit stream_name_fit(const char *typed, const char *name);
/* The object of `streams` whose "name" is meant, or NULL. Borrowed. */
json_t *stream_name_find(const json_t *streams, const char *typed);
/* Makes each plain name in a pipeline's `streams` the entry {"name": NAME}, in place. */
void stream_names_expand(json_t *streams);
