#include "connectors/stripe/doctor/permissions.h"

#include "common/text.h"

#include <string.h>

static const struct permission {
    const char *name, *id;
    const char *paths[2]; /* how the paths of its lists start */
} permissions[] = {
    {"Accounts", "connected_account_read", {"/v1/accounts"}},
    {"Apple Pay Domains", "apple_pay_domain_read", {"/v1/apple_pay"}},
    {"Application Fees", "application_fee_read", {"/v1/application_fees"}},
    {"Balance", "balance_read", {"/v1/balance"}},
    {"Balance Transaction Sources", "balance_transaction_source_read", {NULL}},
    {"Charges and Refunds", "charge_read", {"/v1/charges", "/v1/refunds"}},
    {"Checkout Sessions", "checkout_session_read", {"/v1/checkout"}},
    {"Coupons", "coupon_read", {"/v1/coupons"}},
    {"Credit Notes", "credit_note_read", {"/v1/credit_notes"}},
    {"Customer Portal", "customer_portal_read", {"/v1/billing_portal"}},
    {"Customers", "customer_read", {"/v1/customers"}},
    {"Disputes", "dispute_read", {"/v1/disputes"}},
    {"Entitlements", "entitlement_read", {"/v1/entitlements"}},
    {"Events", "event_read", {"/v1/events"}},
    {"Files", "file_read", {"/v1/file"}},
    {"Invoices", "invoice_read", {"/v1/invoices", "/v1/invoiceitems"}},
    {"Issuing Authorizations", "issuing_authorization_read", {"/v1/issuing/authorizations"}},
    {"Issuing Cardholders", "issuing_cardholder_read", {"/v1/issuing/cardholders"}},
    {"Issuing Cards", "issuing_card_read", {"/v1/issuing/cards"}},
    {"Issuing Disputes", "issuing_dispute_read", {"/v1/issuing/disputes"}},
    {"Issuing Tokens", "issuing_token_read", {"/v1/issuing/tokens"}},
    {"Issuing Transactions", "issuing_transaction_read", {"/v1/issuing/transactions"}},
    {"Meters", "billing_meter_read", {"/v1/billing/meters"}},
    {"Payment Intents", "payment_intent_read", {"/v1/payment_intents"}},
    {"Payment Links", "payment_links_read", {"/v1/payment_links"}},
    {"Payment Method Configurations",
     "payment_method_configurations_read",
     {"/v1/payment_method_configurations"}},
    {"Payment Method Domains", "payment_method_domain_read", {"/v1/payment_method_domains"}},
    {"Payment Methods",
     "payment_method_read",
     {"/v1/payment_methods", "/v1/customers/{id}/payment_methods"}},
    {"Payment Records",
     "payment_records_read",
     {"/v1/payment_records", "/v1/payment_attempt_records"}},
    {"Payouts", "payout_read", {"/v1/payouts"}},
    {"Prices", "plan_read", {"/v1/prices", "/v1/plans"}},
    {"Products", "product_read", {"/v1/products"}},
    {"Promotion Codes", "promotion_code_read", {"/v1/promotion_codes"}},
    {"Quotes", "quote_read", {"/v1/quotes"}},
    {"Report Runs and Report Types", "report_runs_and_report_types_read", {"/v1/reporting"}},
    {"Reviews", "review_read", {"/v1/reviews"}},
    {"Secrets", "secret_read", {"/v1/apps/secrets"}},
    {"Setup Intents", "setup_intent_read", {"/v1/setup_"}},
    {"Shipping Rates", "shipping_rate_read", {"/v1/shipping_rates"}},
    {"Sources", "source_read", {"/v1/customers/{id}/sources"}},
    {"Subscriptions", "subscription_read", {"/v1/subscription"}},
    {"Tax Locations", "tax_locations_read", {"/v1/tax/locations"}},
    {"Tax Rates", "tax_rate_read", {"/v1/tax_rates"}},
    {"Tax Settings", "tax_settings_read", {"/v1/tax/registrations"}},
    {"Terminal Configurations", "terminal_configuration_read", {"/v1/terminal/configurations"}},
    {"Terminal Locations", "terminal_location_read", {"/v1/terminal/locations"}},
    {"Terminal Readers", "terminal_reader_read", {"/v1/terminal/readers"}},
    {"Test Clocks", "billing_clock_read", {"/v1/test_helpers"}},
    {"Top-ups", "top_up_read", {"/v1/topups"}},
    {"Transfers", "transfer_read", {"/v1/transfers"}},
    {"Webhook Endpoints", "webhook_read", {"/v1/webhook_endpoints"}},
};

void permission_named_in(const char *message, char *id, size_t capacity)
{
    static const char ending[] = "_read'";

    *id = '\0';
    for (const char *at = message; (at = strchr(at, '\''));) {
        const char *word = text_starts_with(++at, "rak_") ? at + strlen("rak_") : at;
        size_t length = strspn(word, "abcdefghijklmnopqrstuvwxyz_");

        /* The message also quotes the key and the account's id. */
        if (length >= sizeof ending && length < capacity &&
            text_starts_with(word + length + 2 - sizeof ending, ending) &&
            !text_starts_with(word + 1, "k_") && !text_starts_with(word, "acct_")) {
            text_copy(id, length + 1, word);
            return;
        }
    }
}

static const struct permission *find(const struct resource *resource, const char *id)
{
    const struct permission *best = NULL;
    size_t longest = 0;

    for (const struct permission *each = permissions; each < permissions + COUNT_OF(permissions);
         each++) {
        if (text_equal(each->id, id))
            return each;
        for (size_t i = 0; i < COUNT_OF(each->paths) && each->paths[i]; i++)
            if (text_starts_with(resource->path, each->paths[i]) &&
                strlen(each->paths[i]) > longest) {
                best = each;
                longest = strlen(each->paths[i]);
            }
    }
    return best;
}

char *permission_label(const struct resource *resource, const char *id)
{
    const struct permission *permission = find(resource, id);

    if (!permission)
        return *id ? xstrdup(id) : xasprintf("the permission for %s", resource->path);
    if (!*id || text_equal(permission->id, id))
        return xasprintf("\"%s\"", permission->name);
    return xasprintf("\"%s\" (Stripe asks for %s)", permission->name, id);
}
