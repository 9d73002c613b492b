sources:
  shows:
    kind: events
    path: data/shows.jsonl
    time: {column: ts, unit: ms}
    columns: {request_id: string, user_id: int64, device: string, item_id: int64, position: int64}
  clicks:
    kind: events
    path: data/clicks.jsonl
    time: {column: ts, unit: ms}
    columns: {request_id: string, user_id: int64, item_id: int64, category: string, brand: string, price: float64}
  items:
    kind: table
    path: data/items.jsonl
    columns: {item_id: int64, category: string, brand: string, price: float64}

groups:
  user_behaviour:
    source: clicks
    key: [user_id]
    features:
      # One aligned list per column, and one of ages: clicked_item_id_30d, ..., clicked_age_30d.
      clicked: {agg: last_k, of: [item_id, category, brand, price], age: true, k: 50, windows: [30d]}
      # A map, read once per request and looked up for each candidate.
      category_clicks: {agg: decayed_count, by: category, half_life: 1d, windows: [all]}
  item_exposure:
    source: shows
    key: [item_id]
    features:
      item_shows: {agg: decayed_count, half_life: 12h, windows: [all]}
  item_response:
    source: clicks
    key: [item_id]
    features:
      item_clicks: {agg: decayed_count, half_life: 12h, windows: [all]}
  item_profile:
    source: items
    key: [item_id]
    features:
      item_category: {column: category}
      item_brand: {column: brand}
      item_price: {column: price}

features:
  # Scalar operators apply to each element of a list. Equal bucket counts give shared embedding tables.
  target_item_id: hash(item_id, 100003)
  target_category_id: hash(item_category, 1009)
  target_brand_id: hash(item_brand, 10007)
  history_item_ids: hash(clicked_item_id_30d, 100003)
  history_category_ids: hash(clicked_category_30d, 1009)
  history_brand_ids: hash(clicked_brand_30d, 10007)
  history_age_buckets: bucketize(clicked_age_30d / 3600000, [1, 6, 24, 72, 168])

  history_same_category: clicked_category_30d == item_category
  history_price_gap: log(item_price) - log(clicked_price_30d)

  user_x_category: hash(cross(user_id, item_category), 100003)
  device_x_brand: hash(cross(device, item_brand), 10007)
  history_x_category: hash(cross(clicked_category_30d, item_category), 10007)

  item_ctr: smoothed_rate(item_clicks_all, item_shows_all, prior=0.15, weight=5)
  category_interest: get(category_clicks_all, item_category, 0.0)

scenes:
  shop:
    request: {user_id: int64, device: string}
    candidate: {item_id: int64}
    features:
      - target_item_id
      - target_category_id
      - target_brand_id
      - history_item_ids
      - history_category_ids
      - history_brand_ids
      - history_age_buckets
      - history_same_category
      - history_price_gap
      - user_x_category
      - device_x_brand
      - history_x_category
      - item_ctr
      - category_interest
    impressions: {source: shows, within: 30m, keep: [position]}
    labels:
      clicked: {source: clicks, within: 1h}
