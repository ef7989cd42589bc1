/* What the fuzz targets share. Each defines fuzz(), which libFuzzer or replay.c calls. */
#pragma once

#include "common/json.h"
#include "common/json_scan.h"
#include "common/text.h"
#include "engine/record_queue_private.h"

#include <assert.h>
#include <string.h>

/* Takes the place of a function that the target's LDFLAGS wrap. Such a target makes no I/O. */
#define STAND_IN(name) __typeof__(name) fake_##name __asm__("__wrap_" #name)

/* `input` may be changed, and has a NUL after it. A property that does not hold is an assert. */
void fuzz(char *input, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Cuts the next line off `*rest`. It is "" after the last. */
char *next_line(char **rest);
/* Minifies in place. Empty if it is not JSON. */
struct slice slice_of(char *text);
/* The name of a file in memory that holds this text, until the next call. */
const char *file_holding(const char *text, size_t size);
struct record_queue *unlimited_queue(void);
extern const struct sink silent_sink;

bool is_utf8(const char *text);
bool is_minified_json(const char *text, size_t size);
/* An error must be fit to send as JSON. */
void check_error(const struct error *error);
/* What record.h promises a destination. */
void check_record(const struct record *record);

/* Small parsers share a target. A list of these ends with one that has no name. */
struct part {
    const char *name;
    void (*run)(char *input);
};

/* Gives the rest of the input to the part that its first line names. */
void try_part(const struct part *parts, char *input);
