apiVersion: v2
name: syncd
description: Keeps copies of Stripe accounts exact in Postgres, SQLite or Google Sheets
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.23.0-0"
