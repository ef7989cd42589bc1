/* All that is wrong with one document, so that a person can put it right in one go. */
#pragma once

#include "common/error.h"

#define AUTO_MISTAKES __attribute__((cleanup(mistakes_free)))

/* A zeroed struct is empty. */
struct mistakes {
    json_t *list; /* of error_to_json, in the order found; NULL while there is none */
    /* The fields whose value could not be read, and is not judged. True if it will be text. */
    json_t *unread;
};

/* Returns false, as error_set does. A repeat is dropped, and so is all that comes once it is full.
 */
bool mistakes_add(struct mistakes *mistakes, const struct error *error);
/* Adds the error of a check, unless that succeeded. */
void mistakes_note(struct mistakes *mistakes, bool succeeded, const struct error *error);
/* Adds an error_invalid. */
bool mistakes_invalid(struct mistakes *mistakes, const char *field, const char *format, ...)
    PRINTF_LIKE(3, 4);
size_t mistakes_count(const struct mistakes *mistakes);
bool mistakes_are_full(const struct mistakes *mistakes);
struct error mistakes_get(const struct mistakes *mistakes, size_t index);
/* True if there is none. Otherwise `error` gets the first. */
bool mistakes_none(const struct mistakes *mistakes, struct error *error) MUST_CHECK;
/* Whether the field, a part of it or what encloses it has a mistake or is unread. */
bool mistakes_touch(const struct mistakes *mistakes, const char *field);
void mistakes_free(struct mistakes *mistakes);

/* As the API shows them: an array of error_show, which the caller owns; NULL if there is none. */
json_t *mistakes_show(const struct mistakes *mistakes);
/* Adds those of such an array. */
void mistakes_add_shown(struct mistakes *mistakes, const json_t *shown);
