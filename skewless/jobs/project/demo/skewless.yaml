# The demo's feed. `skewless demo` writes this file afresh on every run, so copy the folder before you edit it.

sources:
  shows:
    kind: events
    path: data/shows.csv
    time: shown_at
    arrival: received_at
    id: event_id
    columns: {event_id: int64, request_id: string, user_id: int64, item_id: int64, position: int64}
  clicks:
    kind: events
    path: data/clicks.csv
    time: clicked_at
    arrival: received_at
    columns: {request_id: string, user_id: int64, item_id: int64, category: string, dwell_s: float64}
  items:
    kind: table
    path: data/items.csv
    time: updated_at
    columns: {item_id: int64, category: string, brand: string, price: float64, rating: float64}

groups:
  # Keyed by the request alone: logged once per request.
  user_exposure:
    source: shows
    key: [user_id]
    features:
      user_shows: {agg: count, windows: [5m, 1d]}
  user_response:
    source: clicks
    key: [user_id]
    features:
      user_clicks: {agg: count, windows: [1h, 1d]}
      user_dwell: {agg: mean, of: dwell_s, windows: [1d]}
      user_categories: {agg: count_distinct, of: category, windows: [1d]}
      user_recent_items: {agg: last_k, of: item_id, k: 20, windows: [1d]}
      user_last_category: {agg: last, of: category, windows: [1d]}

  # Keyed by the candidate and quick to change: logged for winners only.
  item_exposure:
    source: shows
    key: [item_id]
    features:
      item_shows: {agg: count, windows: [5m, 1h, 1d]}
      item_position: {agg: mean, of: position, windows: [1h]}
  item_response:
    source: clicks
    key: [item_id]
    features:
      item_clicks: {agg: count, windows: [1h, 1d]}
      item_dwell: {agg: mean, of: dwell_s, windows: [1d]}

  # Table lookups: never logged, and joined later in the version that the request saw.
  item_profile:
    source: items
    key: [item_id]
    features:
      item_category: {column: category}
      item_brand: {column: brand}
      item_price: {column: price}
      item_rating: {column: rating}

features:
  user_ctr: (user_clicks_1d + 1) / (user_shows_1d + 10)
  item_ctr_1h: (item_clicks_1h + 1) / (item_shows_1h + 10)
  item_ctr_1d: (item_clicks_1d + 1) / (item_shows_1d + 10)
  log_price: log1p(item_price)
  price_bucket: bucketize(item_price, [10, 25, 50, 100, 250])
  brand_id: hash(item_brand, 1009)
  device_x_category: hash(cross(device, item_category), 10007)
  clicked_before: contains(user_recent_items_1d, item_id)
  same_category: item_category == user_last_category_1d

scenes:
  feed:
    request: {user_id: int64, device: string}
    candidate: {item_id: int64}
    features:
      - user_shows_5m
      - user_clicks_1h
      - user_ctr
      - user_dwell_1d
      - user_categories_1d
      - user_recent_items_1d
      - item_shows_5m
      - item_shows_1h
      - item_position_1h
      - item_ctr_1h
      - item_ctr_1d
      - item_dwell_1d
      - item_rating
      - log_price
      - price_bucket
      - brand_id
      - device_x_category
      - clicked_before
      - same_category
    impressions: {source: shows, within: 30m, keep: [position]}
    labels:
      clicked: {source: clicks, within: 30m}
