-- From `item` and `known_discount` to `amount`: what is billed in a year, in minor units, at the
-- moments from `since` and before `until`. `lacking` says why an amount cannot be worked out.
customer_discount AS (
  SELECT _account_id AS account_id, id, customer, since, until FROM known_discount
  WHERE coalesce(subscription, subscription_item, invoice, invoice_item) IS NULL
),
sorted_item AS (
  SELECT i.*, c.customer IS NOT NULL OR {has_elements i.discounts}
              OR {has_elements i.subscription_discounts} AS has_discount
  FROM item AS i
  LEFT JOIN (SELECT DISTINCT account_id, customer FROM customer_discount) AS c
    ON c.customer = i.customer AND c.account_id = i.account_id
),
-- Items with no discount are priced together. The others keep their subscription.
line AS (
  SELECT account_id, currency, price, price_created, quantity, tax, since, until,
         count(*) AS copies, min(id) AS item,
         NULL AS subscription, NULL AS customer, NULL AS discounts, NULL AS subscription_discounts
  FROM sorted_item WHERE NOT has_discount
  GROUP BY price, price_created, quantity, tax, since, until, currency, account_id
  UNION ALL
  SELECT account_id, currency, price, price_created, quantity, tax, since, until, 1, id,
         subscription, customer, discounts, subscription_discounts
  FROM sorted_item WHERE has_discount
),
-- A deleted plan is still billed, and a new one may take its id. Its item has a copy of it, though
-- with no tiers.
used_price AS (
  SELECT u.account_id, u.currency, u.price, u.price_created, coalesce(p._raw_data, (
           SELECT i.price FROM any_item AS i
           WHERE i.id = u.item AND i._account_id = u.account_id AND {text i.price, 'id'} = u.price
             AND coalesce({number i.price, 'created'}, 0) = u.price_created
           LIMIT 1)) AS data
  FROM (SELECT account_id, currency, price, price_created, min(item) AS item FROM line
        GROUP BY price, price_created, currency, account_id) AS u
  LEFT JOIN {rows price} AS p ON p.id = u.price AND p._account_id = u.account_id
   AND u.price_created IN (0, p.created) {fence}
),
terms AS (
  SELECT account_id, currency, price, price_created, product, tiers_mode,
         {part amounts, 'tiers'} AS tiers,
         coalesce({decimal {text amounts, 'unit_amount_decimal'}},
                  {number amounts, 'unit_amount'}) AS unit_amount,
         {number packs, 'divide_by'} AS pack, {text packs, 'round'} AS rounding,
         CASE {text recurring, 'interval'}
           WHEN 'year' THEN 1 WHEN 'month' THEN 12 WHEN 'week' THEN 52 WHEN 'day' THEN 365
         END / nullif({number recurring, 'interval_count'}, 0) AS per_year
  FROM (SELECT account_id, currency, price, price_created, {text data, 'tiers_mode'} AS tiers_mode,
               coalesce({text {part data, 'product'}, 'id'}, {text data, 'product'}) AS product,
               {part data, 'recurring'} AS recurring, {part data, 'transform_quantity'} AS packs,
               CASE WHEN {text data, 'currency'} = currency THEN data
                 ELSE {part {part data, 'currency_options'}, currency} END AS amounts
        FROM used_price {fence}) AS p
  WHERE coalesce({text recurring, 'usage_type'}, '') <> 'metered' {fence}
),
-- Graduated tiers each charge for their own units. By volume, one tier charges for all.
cost AS (
  SELECT account_id, currency, price, price_created, quantity, product, per_year,
         per_year * CASE WHEN coalesce(tiers_mode, '') NOT IN ('graduated', 'volume')
           THEN units * unit_amount ELSE (
           SELECT sum(flat + unit * CASE tiers_mode WHEN 'volume' THEN units
                        ELSE {least units, coalesce(up_to, units)} - coalesce(above, 0) END)
           FROM (SELECT {number e.value, 'up_to'} AS up_to,
                        lag({number e.value, 'up_to'}) OVER (ORDER BY e.key) AS above,
                        coalesce({decimal {text e.value, 'flat_amount_decimal'}},
                                 {number e.value, 'flat_amount'}, 0) AS flat,
                        coalesce({decimal {text e.value, 'unit_amount_decimal'}},
                                 {number e.value, 'unit_amount'}, 0) AS unit
                 FROM {elements tiers, e}) AS tier
           WHERE units IS NOT NULL AND (above IS NULL OR units > above)
             AND (tiers_mode = 'graduated' OR up_to IS NULL OR units <= up_to)) END AS yearly
  FROM (SELECT t.*, q.quantity, CASE t.rounding
                 WHEN 'up' THEN {floor (nullif(q.quantity, -1) + t.pack - 1) / nullif(t.pack, 0)}
                 WHEN 'down' THEN {floor nullif(q.quantity, -1) / nullif(t.pack, 0)}
                 ELSE nullif(q.quantity, -1) END AS units
        FROM (SELECT DISTINCT account_id, currency, price, price_created,
                     coalesce(quantity, -1) AS quantity
              FROM line) AS q
        JOIN terms AS t ON t.price = q.price AND t.price_created = q.price_created
         AND t.currency = q.currency AND t.account_id = q.account_id) AS c
  {fence}
),
priced AS (
  SELECT l.*, c.product, c.per_year, c.yearly,
         CASE WHEN c.yearly IS NULL THEN l.price || ' has no amount in ' || l.currency END
           AS lacking
  FROM line AS l JOIN cost AS c ON c.price = l.price AND c.quantity = coalesce(l.quantity, -1)
   AND c.price_created = l.price_created AND c.currency = l.currency AND c.account_id = l.account_id
),
discounted AS (SELECT * FROM priced WHERE subscription IS NOT NULL),
-- Stripe applies an item's discounts first, then the subscription's, each list in its order.
applied AS (
  SELECT account_id, subscription, currency, 1 AS stage, item, e.key AS place, {id e} AS discount,
         since, until
  FROM discounted, {elements discounts, e}
  UNION ALL
  SELECT account_id, subscription, currency, 2, NULL, e.key, {id e}, since, until
  FROM discounted, {elements subscription_discounts, e}
  UNION ALL
  SELECT l.account_id, l.subscription, l.currency, 3, NULL, 0, c.id,
         {greatest l.since, c.since}, {least l.until, c.until}
  FROM discounted AS l
  JOIN customer_discount AS c ON c.customer = l.customer AND c.account_id = l.account_id
),
-- A discount holds its coupon even once that is deleted, but not its products or other currencies.
-- A new coupon may take the id. Older API versions have no `source`.
reduction AS (
  SELECT account_id, subscription, currency, stage, item, place, discount, since, until, products,
         {number coupon, 'percent_off'} AS percent_off,
         CASE WHEN {text coupon, 'currency'} = currency THEN {number coupon, 'amount_off'}
           ELSE {number {part currency_options, currency}, 'amount_off'} END AS amount_off
  FROM (SELECT a.account_id, a.subscription, a.currency, a.stage, a.item, a.place, a.discount,
               a.since, {least a.until, coalesce(d.expires, a.until)} AS until,
               coalesce(c._raw_data, d.held) AS coupon, c.currency_options,
               {text c.applies_to, 'products'} AS products
        FROM applied AS a
        LEFT JOIN (SELECT _account_id, id, expires, coupon,
                          coalesce({part source, 'coupon'}, {part _raw_data, 'coupon'}) AS held
                   FROM known_discount {fence}) AS d
          ON d.id = a.discount AND d._account_id = a.account_id
        LEFT JOIN {rows coupon} AS c ON c.id = d.coupon AND c._account_id = a.account_id
         AND coalesce({number d.held, 'created'} = c.created, true) {fence}) AS r
  WHERE since < until AND coalesce({text coupon, 'duration'}, '') <> 'once'
),
-- Within a span, neither the subscription's items nor its discounts change. It names each of its
-- inputs once, because SQLite compiles a step again for each mention.
span AS (
  SELECT account_id, subscription, moment AS since,
         lead(moment) OVER (PARTITION BY subscription, account_id ORDER BY moment) AS until
  FROM (SELECT DISTINCT account_id, subscription,
               CASE side WHEN 0 THEN since ELSE until END AS moment
        FROM (SELECT account_id, subscription, since, until FROM discounted
              UNION SELECT account_id, subscription, since, until FROM reduction) AS r,
             (SELECT 0 AS side UNION ALL SELECT 1) AS sides) AS m
),
-- A customer's discount counts only for a subscription that has none of its own.
steps AS (
  SELECT account_id, subscription, since, count(*) AS step_count, min(lacking) AS lacking,
         {map 'step' || step, {object 'item', item, 'products', products,
                                      'percent_off', percent_off, 'amount_off', amount_off}}
           AS steps
  FROM (SELECT r.*, row_number() OVER w AS step,
               max(CASE WHEN stage = 2 THEN 1 ELSE 0 END) OVER w AS has_own,
               CASE WHEN coalesce(percent_off, amount_off) IS NULL
                 THEN discount || ' has no terms in ' || currency END AS lacking
        FROM (SELECT DISTINCT s.account_id, s.subscription, s.since, r.currency, r.stage, r.item,
                     r.place, r.discount, r.products, r.percent_off, r.amount_off
              FROM span AS s
              JOIN reduction AS r ON r.subscription = s.subscription
               AND r.account_id = s.account_id AND r.since <= s.since AND s.since < r.until) AS r
        WINDOW w AS (PARTITION BY subscription, account_id, since ORDER BY stage, item, place)) AS r
  WHERE stage < 3 OR has_own = 0
  GROUP BY subscription, account_id, since
),
-- Each round applies one discount. An amount is shared among the lines that it covers.
reduced(account_id, currency, since, until, lacking, steps, step_count, done, lines) AS (
  SELECT b.account_id, b.currency, b.since, b.until, coalesce(b.lacking, s.lacking), s.steps,
         coalesce(s.step_count, 0), 0, b.lines
  FROM (SELECT s.account_id, s.subscription, l.currency, s.since, s.until,
               min(l.lacking) AS lacking,
               {list {object 'item', l.item, 'product', l.product, 'per_year', l.per_year,
                             'tax', l.tax, 'yearly', l.yearly}} AS lines
        FROM span AS s
        JOIN discounted AS l ON l.subscription = s.subscription AND l.account_id = s.account_id
         AND l.since <= s.since AND s.since < l.until
        GROUP BY s.subscription, s.account_id, s.since, s.until, l.currency) AS b
  LEFT JOIN steps AS s
    ON s.subscription = b.subscription AND s.account_id = b.account_id AND s.since = b.since
  UNION ALL
  SELECT account_id, currency, since, until, lacking, steps, step_count, done + 1, (
    SELECT {list {object 'item', item, 'product', product, 'per_year', per_year, 'tax', tax,
                         'yearly', yearly * (1 - covers * {least 1, coalesce(share, 0)})}}
    FROM (SELECT l.*, coalesce(percent_off / 100, amount_off * max(covers * per_year) OVER ()
                                 / nullif(sum(covers * yearly) OVER (), 0)) AS share
          FROM (SELECT l.*, CASE WHEN coalesce(only_item, item) = item AND (products IS NULL
                              OR replace(products, '"' || product || '"', '') <> products)
                            THEN 1 ELSE 0 END AS covers
                FROM (SELECT {text e.value, 'item'} AS item, {text e.value, 'product'} AS product,
                             {number e.value, 'per_year'} AS per_year,
                             {number e.value, 'tax'} AS tax,
                             {number e.value, 'yearly'} AS yearly,
                             {text step, 'item'} AS only_item, {text step, 'products'} AS products,
                             {number step, 'percent_off'} AS percent_off,
                             {number step, 'amount_off'} AS amount_off
                      FROM (SELECT {part steps, 'step' || (done + 1)} AS step {fence}) AS s,
                           {elements lines, e}) AS l) AS l) AS l)
  FROM reduced WHERE done < step_count
),
-- Discounts come off a price with its tax, so the tax comes off last.
amount AS (
  SELECT account_id, currency, since, until, copies * yearly * 100 / (100 + tax) AS yearly, lacking
  FROM priced WHERE subscription IS NULL
  UNION ALL
  SELECT account_id, currency, since, until,
         (SELECT sum({number e.value, 'yearly'} * 100 / (100 + {number e.value, 'tax'}))
          FROM {elements lines, e}), lacking
  FROM reduced WHERE done = step_count
)
