- &base
  id: one
  source: {type: stripe, stripe: {api_key: {from_file: key}}}
  destination:
    type: sqlite
    sqlite: {path: "/none/a.db"}
- <<: *base
  id: !!str 123
  labels: {a: 'no', b: ~, c: 1.5}
---
id: live
type: stripe
stripe:
  api_key: |
    sk_test_1
