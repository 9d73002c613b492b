# Every *.yaml file in this folder and below it is merged, so split this one up as the project grows.

sources:
  shows:
    kind: events                      # append-only
    path: data/shows.csv              # a file, folder or glob of CSV, TSV, JSON Lines or Parquet
    time: {column: ts, unit: ms}
    arrival: {column: received, unit: ms}
    id: event_id                      # an event that is delivered twice counts once
    columns: {event_id: string, request_id: string, user_id: string, device: string, item_id: int64, position: int64}
  clicks:
    kind: events
    path: data/clicks.csv
    time: ts                          # ISO 8601 text needs no unit or format
    columns: {request_id: string, user_id: string, item_id: int64, dwell_s: float64}
  items:
    kind: table                       # the latest row per key is the truth
    path: data/items.csv
    time: updated_at
    columns: {item_id: int64, category: string, price: float64}

groups:                               # stored features: one source, one key
  item_exposure:
    source: shows
    key: [item_id]
    owner: feed-ranking
    features:
      item_shows: {agg: count, windows: [1h, 1d]}         # gives item_shows_1h and item_shows_1d
  item_response:
    source: clicks
    key: [item_id]
    features:
      item_clicks: {agg: count, windows: [1d]}
      item_dwell: {agg: mean, of: dwell_s, where: dwell_s > 0, windows: [7d, all]}
  user_history:
    source: clicks
    key: [user_id]
    features:
      user_recent_items: {agg: last_k, of: item_id, k: 50, windows: [30d], step: exact}
  item_profile:
    source: items
    key: [item_id]
    features:
      item_category: {column: category}
      item_price: {column: price}

features:                             # derived: Python expression syntax, parsed and never executed
  item_ctr: (item_clicks_1d + 1) / (item_shows_1d + 20)
  price_bucket: bucketize(item_price, [10, 50, 200])
  device_x_category: hash(cross(device, item_category), 1000003)
  seen_before:
    expr: contains(user_recent_items_30d, item_id)
    description: Whether this user clicked the candidate lately.

scenes:                               # one place where a model ranks
  feed:
    request: {user_id: string, device: string}
    candidate: {item_id: int64}
    features: [item_ctr, item_shows_1h, price_bucket, device_x_category, seen_before]
    impressions: {source: shows, within: 30m, keep: [position]}
    labels:
      clicked: {source: clicks, within: 1h}
