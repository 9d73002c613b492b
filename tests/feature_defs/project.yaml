# A project that uses every kind of definition. Tests change one thing in it at a time.
version: 1
sources:
  shows:
    kind: events
    path: data/shows.csv
    time: {column: ts, unit: ms}
    arrival: {column: received, unit: ms}
    id: event_id
    columns: {request_id: string, user_id: string, item_id: int64, position: int64, like: bool}
  taps:
    kind: events
    topic: {name: client_events, decoder: my_module.decode}
    where: type == "tap"
    explode: [items, times]
    time: {column: times, unit: s}
    delay: 10m
    id: [batch]
    dedupe_for: 2h
    columns:
      cents: {type: int64, expr: round(price * 100)}
      request_id: {type: string, from: ctx.rid}
      item_id: {type: int64, from: items}
      user_id: string
      category: string
  old_taps:
    kind: events
    path: [old/*.csv, "s3://bucket/taps"]
    delimiter: ";"
    decimal: ","
    max_bad_rows: 0.01
    time: {column: ts, format: "%d/%m/%Y %H:%M", zone: Asia/Shanghai}
    columns: {request_id: string, user_id: string, item_id: int64, cents: int64, category: string}
  clicks: {union: [taps, old_taps]}
  items:
    kind: table
    time: updated_at
    deleted: status == "gone"
    columns: {item_id: int64, seller: string, price: float64, sizes: "map<string, int64>"}
groups:
  item_exposure:
    source: shows
    key: [item_id]
    owner: ranking
    tags: [popularity]
    features:
      item_shows: {agg: count, windows: [1h, 1d]}
  user_history:
    source: clicks
    key: [user_id]
    owner: growth
    features:
      user_clicks: {agg: count, windows: [1d]}
      user_spend: {agg: sum, of: cents, where: cents > 0, windows: [90m, all]}
      user_categories: {agg: count, by: category, windows: [7d]}
      user_recent: {agg: last_k, of: [item_id, category], age: true, k: 50, windows: [30d], step: exact}
      user_heat: {agg: decayed_sum, of: cents, half_life: 6h, windows: [all]}
      user_prices: {agg: approx_quantiles, of: cents, quantiles: [0.5, 0.9], windows: [1d]}
  item_profile:
    source: items
    key: [item_id]
    ttl: 90d
    features:
      item_seller: {column: seller}
      item_price: {column: price, description: The list price.}
  seller_history: {use: user_history, key: {user_id: item_seller}, prefix: seller_, features: [spend_share]}
  recent_profile: {use: item_profile, key: {item_id: user_recent_item_id_30d}, prefix: recent_}
  everyone:
    source: clicks
    key: []
    features:
      clicks: {agg: count, windows: [1h]}
features:
  spend_per_click: user_spend_all / user_clicks_1d
  spend_share: spend_per_click / clicks_1h
  price_bucket: bucketize(item_price, [10, 50, 200])
  price_rank: {expr: 1 / request_rank(item_price), owner: pricing}
scenes:
  feed:
    owner: feed-team
    request: {user_id: string, device: string}
    candidate: {item_id: int64}
    features: [item_shows_1h, price_bucket, spend_share, seller_spend_share, recent_item_price, price_rank]
    win: {pctr: float64}
    impressions: {source: shows, within: 30m, early: 5s, keep: [position]}
    labels:
      revenue: {source: clicks, after: clicked, within: 7d, agg: sum, of: cents, match: [user_id, item_id]}
      clicked: {source: clicks, within: 1h, early: 1m}
      liked: {of: like}
    negatives: {label: clicked, rate: 0.1}
    audit: 0.05
  fraud:
    request: {user_id: string}
    features: [user_spend_90m]
