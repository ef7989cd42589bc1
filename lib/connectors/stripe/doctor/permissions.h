/* A restricted key's permissions, by the names that Stripe's Dashboard has for them. */
#pragma once

#include "connectors/stripe/catalog/resource.h"

/* Copies the id of the permission that a refusal asks for, such as "charge_read"; or nothing. */
void permission_named_in(const char *message, char *id, size_t capacity);
/*
 * What to look for in the Dashboard, for a list that was refused. `id` is from permission_named_in.
 * It wins over the list, since an expansion needs a permission of its own. The caller frees it.
 */
char *permission_label(const struct resource *resource, const char *id);
