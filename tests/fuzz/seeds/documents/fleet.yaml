defaults:
  labels: {tier: 1}
  destination: {type: postgres, postgres: {url: "host=db dbname=app", history: true, changes: true}}
---
id: eu
source: {type: stripe, stripe: {api_key: {from_env: KEY}, connected_accounts: all}}
streams: [Customers, {name: invoice, exclude_fields: [lines.data.metadata]}]
personal_data: drop
schedules:
  - {cron: "0 3 * * *", run: verify, streams: [invoice]}
  - {cron: "@daily", run: export, to: "s3://lake/eu"}
