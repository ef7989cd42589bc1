-- The inputs of mrr.sql at the end of each month. A moment is the time at which a month ends.
-- A subscription is first seen a little after it starts to pay, and counts from that start. An item
-- that came later counts from when it was seen, as the removal of the one that it replaced does.
WITH RECURSIVE covered AS (
  SELECT a.*, {month_end a.calendar, a.history_since} AS first_moment FROM {accounts} AS a {fence}
),
any_item AS (SELECT _account_id, id, price FROM {versions subscription_item} AS i),
subscription_terms AS (
  SELECT _account_id, id, currency, customer, discounts, {included_tax default_tax_rates} AS tax,
         starts AS seen, {backdated {least starts, coalesce(trial_end, created)}} AS starts, ends,
         {never_changed} AS is_alone
  FROM {versions subscription} AS s WHERE status IN ('active', 'past_due') {fence}
),
item_terms AS (
  SELECT _account_id, id, subscription, discounts, quantity, {text price, 'id'} AS price,
         coalesce({number price, 'created'}, 0) AS price_created, {included_tax tax_rates} AS tax,
         starts, ends, {backdated created} AS existed, {never_changed} AS is_alone
  FROM {versions subscription_item} AS i WHERE {text current_trial, 'trial_offer'} IS NULL {fence}
),
-- Each renewal adds a version with the same terms, so a run of such versions is merged into one.
-- Within a run, `ends` and the sum of the versions' lengths grow alike, and their difference stays.
subscription_run AS (
  SELECT _account_id, id, currency, customer, discounts, tax, seen, starts, ends
  FROM subscription_terms WHERE is_alone
  UNION ALL
  SELECT _account_id, id, currency, customer, discounts, tax, min(seen), min(starts), max(ends)
  FROM (SELECT s.*, ends - sum(ends - seen) OVER (
                 PARTITION BY id, _account_id, currency, customer, discounts, tax
                 ORDER BY seen, ends ROWS UNBOUNDED PRECEDING) AS run
        FROM subscription_terms AS s WHERE NOT is_alone) AS s
  GROUP BY id, _account_id, currency, customer, discounts, tax, run {fence}
),
item_run AS (
  SELECT _account_id, id, subscription, discounts, quantity, price, price_created, tax,
         starts, ends, existed
  FROM item_terms WHERE is_alone
  UNION ALL
  SELECT _account_id, id, subscription, discounts, quantity, price, price_created, tax,
         min(starts), max(ends), min(existed)
  FROM (SELECT i.*, ends - sum(ends - starts) OVER (
                 PARTITION BY id, _account_id, subscription, discounts, quantity, price,
                              price_created, tax
                 ORDER BY starts, ends ROWS UNBOUNDED PRECEDING) AS run
        FROM item_terms AS i WHERE NOT is_alone) AS i
  GROUP BY id, _account_id, subscription, discounts, quantity, price, price_created, tax, run
  {fence}
),
item_version AS (
  SELECT s._account_id AS account_id, s.currency, s.id AS subscription, s.customer,
         s.discounts AS subscription_discounts, i.id, i.discounts, i.price, i.price_created,
         i.quantity, coalesce(i.tax, s.tax, 0) AS tax, {least s.ends, i.ends} AS ends,
         {greatest s.starts, CASE WHEN i.existed <= s.seen THEN i.existed ELSE i.starts END} AS starts
  FROM subscription_run AS s
  JOIN item_run AS i ON i.subscription = s.id AND i._account_id = s._account_id
),
item AS (
  SELECT * FROM (
    SELECT v.account_id, v.currency, v.subscription, v.customer, v.subscription_discounts, v.id,
           v.discounts, v.price, v.price_created, v.quantity, v.tax,
           {moment v.starts} AS since, {moment v.ends} AS until
    FROM item_version AS v JOIN covered AS a ON a.account_id = v.account_id
    WHERE v.starts < v.ends {fence}) AS v
  WHERE since < until
),
-- A discount's terms never change, so its last version stands for all.
known_discount AS (
  SELECT d.*, {moment d.start} AS since, {moment d.ends} AS until,
         {moment CASE WHEN d."end" <= a.synced_through THEN d."end" ELSE {never} END} AS expires
  FROM {versions discount} AS d JOIN covered AS a ON a.account_id = d._account_id
  WHERE d.is_last
),
