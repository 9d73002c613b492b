# Windows of seconds, so that the loop closes while you watch.
sources:
  shows:
    kind: events
    topic: shows
    time: {column: ts, unit: ms}
    columns: {request_id: string, user_id: int64, item_id: int64, position: int64}
  clicks:
    kind: events
    topic: clicks
    time: {column: ts, unit: ms}
    columns: {request_id: string, user_id: int64, item_id: int64}

groups:
  item_exposure:
    source: shows
    key: [item_id]
    features:
      item_shows: {agg: count, windows: [5m]}
  item_response:
    source: clicks
    key: [item_id]
    features:
      item_clicks: {agg: count, windows: [5m]}

features:
  item_ctr: (item_clicks_5m + 1) / (item_shows_5m + 4)

scenes:
  feed:
    request: {user_id: int64}
    candidate: {item_id: int64}
    features: [item_ctr, item_shows_5m]
    impressions: {source: shows, within: 10s, keep: [position]}
    labels:
      clicked: {source: clicks, within: 2s}
