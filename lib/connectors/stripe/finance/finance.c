#include "connectors/stripe/finance/finance.h"

#include "common/alloc.h"
#include "common/embed.h"
#include "connectors/stripe/finance/units.h"

EMBED(mrr_sql, "lib/connectors/stripe/finance/mrr.sql");
EMBED(mrr_now_sql, "lib/connectors/stripe/finance/mrr_now.sql");
EMBED(mrr_now_total_sql, "lib/connectors/stripe/finance/mrr_now_total.sql");
EMBED(mrr_months_sql, "lib/connectors/stripe/finance/mrr_months.sql");
EMBED(mrr_months_total_sql, "lib/connectors/stripe/finance/mrr_months_total.sql");
EMBED(balance_sql, "lib/connectors/stripe/finance/balance.sql");
EMBED(payout_transactions_sql, "lib/connectors/stripe/finance/payout_transactions.sql");

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

#define TIER_FIELDS                                                                                \
    "tiers.up_to", "tiers.flat_amount", "tiers.flat_amount_decimal", "tiers.unit_amount",          \
        "tiers.unit_amount_decimal"

static const struct report_input mrr_inputs[] = {
    {"subscription",
     LIST("created", "status", "currency", "customer", "discounts", "trial_end",
          "default_tax_rates.inclusive", "default_tax_rates.percentage"),
     true},
    {"subscription_item",
     LIST("created", "subscription", "quantity", "discounts", "price.id", "price.created",
          "tax_rates.inclusive", "tax_rates.percentage", "current_trial.trial_offer"),
     true},
    {"discount",
     LIST("customer", "subscription", "subscription_item", "invoice", "invoice_item", "start",
          "end", "coupon", "source.coupon.duration"),
     true},
    {"price",
     LIST("created", "currency", "product", "unit_amount", "unit_amount_decimal",
          "currency_options", "recurring.interval", "recurring.interval_count",
          "recurring.usage_type", "tiers_mode", "transform_quantity.divide_by",
          "transform_quantity.round", TIER_FIELDS),
     false},
    {"coupon",
     LIST("created", "duration", "percent_off", "amount_off", "currency", "currency_options",
          "applies_to.products"),
     false},
    {0},
};

static const struct view_macro macros[] = {
    /* The percentage of tax that is inside a price. NULL if the list of rates $1 is empty. */
    {"included_tax",
     "CASE WHEN {has_elements $1} THEN (SELECT sum(CASE WHEN {is_true e.value, 'inclusive'} "
     "THEN {number e.value, 'percentage'} ELSE 0 END) FROM {elements $1, e}) END"},
    /* The first moment after the second $1, for the account `a`. Most need no look-up. */
    {"moment", "CASE WHEN $1 < a.first_moment THEN a.first_moment "
               "ELSE {month_end a.calendar, $1} END"},
    /* $1 for an object's first version, or else `starts`. Before any moment, either will do. */
    {"backdated", "CASE WHEN starts < (SELECT min(first_moment) FROM covered) THEN starts "
                  "WHEN is_first THEN $1 ELSE starts END"},
    /* Whether a version holds at every moment, so that there is nothing to merge it with. */
    {"never_changed", "(ends = {never} AND starts < (SELECT min(first_moment) FROM covered))"},
    {0},
};

static const struct report reports[] = {
    {
        .name = "mrr",
        .comment = "Monthly recurring revenue now, for each account and currency",
        .sql = LIST(mrr_now_sql, mrr_sql, mrr_now_total_sql),
        .columns =
            (const struct report_column[]){
                {"account_id", REPORT_TEXT},
                {"currency", REPORT_TEXT},
                {"mrr", REPORT_AMOUNT},
                {"lacking", REPORT_TEXT},
                {0},
            },
        .inputs = mrr_inputs,
        .is_summary = true,
    },
    {
        .name = "mrr_by_month",
        .comment = "Monthly recurring revenue at the end of each month since history began",
        .sql = LIST(mrr_months_sql, mrr_sql, mrr_months_total_sql),
        .columns =
            (const struct report_column[]){
                {"account_id", REPORT_TEXT},
                {"month", REPORT_DATE},
                {"currency", REPORT_TEXT},
                {"mrr", REPORT_AMOUNT},
                {"lacking", REPORT_TEXT},
                {0},
            },
        .inputs = mrr_inputs,
        .reads_history = true,
        .is_summary = true,
    },
    {
        .name = "balance",
        .comment = "The available and pending balance, for each account and currency",
        .sql = LIST(balance_sql),
        .columns =
            (const struct report_column[]){
                {"account_id", REPORT_TEXT},
                {"currency", REPORT_TEXT},
                {"available", REPORT_AMOUNT},
                {"pending", REPORT_AMOUNT},
                {"lacking", REPORT_TEXT},
                {0},
            },
        .inputs =
            (const struct report_input[]){
                {"balance_transaction", LIST("currency", "status", "net", "balance_type"), false},
                {0},
            },
        .is_summary = true,
    },
    {
        .name = "payout_transactions",
        .comment = "The transactions in each payout, whose net amounts sum to it",
        .sql = LIST(payout_transactions_sql),
        .columns =
            (const struct report_column[]){
                {"account_id", REPORT_TEXT},
                {"payout_id", REPORT_TEXT},
                {"arrival_date", REPORT_TIME},
                {"payout_status", REPORT_TEXT},
                {"payout_amount", REPORT_AMOUNT},
                {"currency", REPORT_TEXT},
                {"id", REPORT_TEXT},
                {"created", REPORT_TIME},
                {"type", REPORT_TEXT},
                {"reporting_category", REPORT_TEXT},
                {"source", REPORT_TEXT},
                {"description", REPORT_TEXT},
                {"amount", REPORT_AMOUNT},
                {"fee", REPORT_AMOUNT},
                {"net", REPORT_AMOUNT},
                {"lacking", REPORT_TEXT},
                {0},
            },
        .inputs =
            (const struct report_input[]){
                {"payout",
                 LIST("amount", "currency", "status", "arrival_date", "automatic",
                      "balance_transaction", "failure_balance_transaction"),
                 false},
                {"payout_balance_transaction",
                 LIST("created", "type", "reporting_category", "source", "description", "amount",
                      "fee", "net"),
                 false},
                {0},
            },
    },
};

const struct view_definitions stripe_views = {
    .unit_of = stripe_unit_of,
    /* ISK, UGX, HUF and TWD have no fractions in some uses, but Stripe counts their hundredths. */
    .whole_currencies = "'bif', 'clp', 'djf', 'gnf', 'jpy', 'kmf', 'krw', 'mga', 'pyg', 'rwf', "
                        "'vnd', 'vuv', 'xaf', 'xof', 'xpf'",
    .thousandth_currencies = "'bhd', 'jod', 'kwd', 'omr', 'tnd'",
    .dimensions = LIST("created", "currency", "status", "type"),
    .macros = macros,
    .limit_key = "backfill_limit",
    .reports = reports,
    .report_count = COUNT_OF(reports),
};
