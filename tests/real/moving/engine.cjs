// Runs a package's own migrations, and stores objects with its own writer. It never calls Stripe.
// Usage: node engine.cjs stripe|supabase JOB.json
const [name, path] = process.argv.slice(2)
const { url, spec, account, objects } = require(path)
const poolConfig = { connectionString: url }

async function stripe() {
  const { runMigrations, PostgresClient } = require('@stripe/sync-engine')
  await runMigrations({ databaseUrl: url, openApiSpecPath: spec })
  const client = new PostgresClient({ schema: 'stripe', poolConfig })
  await client.upsertAccount({ id: account, raw_data: { id: account } }, 'hash')
  for (const [table, rows] of Object.entries(objects))
    await client.upsertManyWithTimestampProtection(rows, table, account)
  await client.pool.end()
}

async function supabase() {
  const { runMigrations, StripeSync } = require('@supabase/stripe-sync-engine')
  const logger = { info() {}, error(cause) { throw cause } }
  await runMigrations({ databaseUrl: url, schema: 'stripe', logger })
  const sync = new StripeSync({ poolConfig, stripeSecretKey: 'unused', stripeWebhookSecret: '' })
  sync.stripe = null
  await sync.upsertProducts(objects.products)
  await sync.upsertPrices(objects.prices)
  await sync.upsertCustomers(objects.customers)
  await sync.upsertSubscriptions(objects.subscriptions)
  await sync.upsertSubscriptionItems(objects.subscription_items)
  await sync.upsertInvoices(objects.invoices)
  await sync.upsertCharges(objects.charges)
  await sync.upsertPaymentIntents(objects.payment_intents)
  await sync.upsertTaxIds(objects.tax_ids)
  await sync.postgresClient.pool.end()
}

({ stripe, supabase })[name]()
