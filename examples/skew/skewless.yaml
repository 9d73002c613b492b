sources:
  shows:
    kind: events
    path: data/shows.parquet
    time: {column: ts, unit: ms}
    columns: {request_id: string, user_id: int64, item_id: int64, category: int64}
  clicks:
    kind: events
    path: data/clicks.parquet
    time: {column: ts, unit: ms}
    columns: {request_id: string, user_id: int64, item_id: int64, category: int64}

groups:
  item_exposure:
    source: shows
    key: [item_id]
    features:
      item_shows: {agg: count, windows: [7d]}
  item_response:
    source: clicks
    key: [item_id]
    features:
      item_clicks: {agg: count, windows: [7d]}
  user_exposure:
    source: shows
    key: [user_id]
    features:
      user_shows: {agg: count, windows: [10m, 7d]}
  user_response:
    source: clicks
    key: [user_id]
    features:
      user_clicks: {agg: count, windows: [10m, 7d]}
  user_category_response:
    source: clicks
    key: [user_id, category]
    features:
      user_category_clicks: {agg: count, windows: [10m, 7d]}

features:
  item_ctr: smoothed_rate(item_clicks_7d, item_shows_7d, prior=0.2, weight=10)
  user_ctr: smoothed_rate(user_clicks_7d, user_shows_7d, prior=0.2, weight=10)
  category_share: (user_category_clicks_7d + 0.2) / (user_clicks_7d + 1)

scenes:
  feed:
    request: {user_id: int64}
    candidate: {item_id: int64, category: int64}
    key: [item_id]
    features:
      # These move slowly.
      - item_ctr
      - user_ctr
      - category_share
      # These move while the user scrolls.
      - user_shows_10m
      - user_clicks_10m
      - user_category_clicks_10m
    impressions: {source: shows, within: 10m}
    labels:
      clicked: {source: clicks, within: 1m}
