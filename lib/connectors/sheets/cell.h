/* Converting between JSON values and cells. A cell is empty, a number or text, never a formula. */
#pragma once

#include "common/buffer.h"
#include "common/json_scan.h"

/* Google allows 50,000 characters in a cell. Text of this many bytes is never cut. */
enum { CELL_BYTES = 49900 };

/* These add one CellData of the API. */
void cell_add_text(struct buffer *to, const char *text);
void cell_add_value(struct buffer *to, struct slice value);

/* Adds a member to an open JSON object, unless its cell is empty. */
typedef void member_adder(struct buffer *object, const char *name, struct slice value);
/* For comparing: gives the same member for a record's value and for the cell made from it. */
member_adder cell_add_member;
/* For rewriting a cell that was read: writing the member gives the same cell again. */
member_adder cell_add_exact_member;
bool cell_would_cut(struct slice value);
/* Whether the value is text that cell_add_value has cut from an object or an array. */
bool cell_is_cut_json(struct slice value);
/* A value as text, "" for none. The caller frees it. */
char *cell_text(struct slice value);
