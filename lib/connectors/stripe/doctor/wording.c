#include "connectors/stripe/doctor/wording.h"

#include "common/json.h"

#include <math.h>
#include <stdio.h>

enum { NAMES_SHOWN = 12 };

struct count_text rounded(double estimate)
{
    double unit = estimate < 100 ? 1 : pow(10, floor(log10(estimate)) - 1);

    return count_format((int64_t)fmin(round(estimate / unit) * unit, 1e18));
}

void names_add(json_t *names, const char *name)
{
    if (!json_contains_text(names, name))
        json_array_append_new(names, json_string(name));
}

char *names_in_words(const json_t *names)
{
    size_t count = json_array_size(names), shown = count > NAMES_SHOWN + 1 ? NAMES_SHOWN : count;
    struct buffer words = {0};

    buffer_add_text(&words, "");
    for (size_t i = 0; i < shown; i++)
        buffer_printf(&words, "%s%s",
                      !i               ? ""
                      : i + 1 == count ? " and "
                                       : ", ",
                      json_string_value(json_array_get(names, i)));
    if (shown < count)
        buffer_printf(&words, " and %zu more", count - shown);
    return buffer_take(&words);
}

struct count_text stream_count(const json_t *names)
{
    struct count_text words;
    size_t count = json_array_size(names);

    snprintf(words.text, sizeof words.text, "%zu stream%s", count, count == 1 ? "" : "s");
    return words;
}

json_t *details_of_streams(json_t *names)
{
    return json_pack("{sO}", "streams", names);
}

const char *advice_for_failure(long status)
{
    return status == 401   ? "Stripe refused the key. Check that it has not expired or been rolled."
           : status == 429 ? "Stripe is limiting the account's rate. Run this again when the "
                             "account is less busy, or set a lower rate_limit."
                           : TRY_AGAIN;
}
