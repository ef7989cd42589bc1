/* Finding pipelines by what a person types, with the same results in both stores. */
#pragma once

#include "common/buffer.h"
#include "store/transaction.h"

/*
 * Appends conditions on a row of `pipelines`: each word of `text` is part of its id, its account's
 * id or a label. Case and accents do not count, and an English plural also finds its singular.
 */
void search_add_filter(const struct transaction *transaction, struct buffer *sql,
                       json_t *parameters, const char *text);
