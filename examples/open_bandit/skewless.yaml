sources:
  shows:
    kind: events
    path: [data/random.csv.gz, data/bts.csv.gz]
    time: timestamp
    # The click is on the impression's own row, but it came later. The log does not say when.
    delay: 10m
    columns:
      item_id: int64
      position: int64
      click: int64
      propensity_score: float64
      user_feature_0: string
      user_feature_1: string
      user_feature_2: string
      user_feature_3: string
  items:
    kind: table
    path: data/item_context.csv
    columns:
      item_id: int64
      item_feature_0: float64
      item_feature_1: string
      item_feature_2: string
      item_feature_3: string

groups:
  item_response:
    source: shows
    key: [item_id]
    features:
      item_shows: {agg: count, windows: [1h, 1d, 7d]}
      item_clicks: {agg: sum, of: click, windows: [1d, 7d]}
      item_position: {agg: mean, of: position, windows: [1d]}
  segment_response:
    source: shows
    key: [user_feature_0, item_id]
    features:
      segment_item_shows: {agg: count, windows: [7d]}
      segment_item_clicks: {agg: sum, of: click, windows: [7d]}
  item_profile:
    source: items
    key: [item_id]
    features:
      item_feature_0: {column: item_feature_0}
      item_feature_1: {column: item_feature_1}
      item_feature_2: {column: item_feature_2}
      item_feature_3: {column: item_feature_3}

features:
  item_ctr_1d: (item_clicks_1d + 1) / (item_shows_1d + 200)
  item_ctr_7d: (item_clicks_7d + 1) / (item_shows_7d + 200)
  segment_item_ctr: (segment_item_clicks_7d + 200 * item_ctr_7d) / (segment_item_shows_7d + 200)
  user_segment: hash(cross(user_feature_0, user_feature_1, user_feature_2, user_feature_3), 10007)
  user_1_x_item_1: hash(cross(user_feature_1, item_feature_1), 10007)
  user_2_x_item_2: hash(cross(user_feature_2, item_feature_2), 10007)
  user_3_x_item_3: hash(cross(user_feature_3, item_feature_3), 10007)

scenes:
  shop:
    request: {user_feature_0: string, user_feature_1: string, user_feature_2: string, user_feature_3: string}
    candidate: {item_id: int64}
    features:
      - item_shows_1h
      - item_position_1d
      - item_ctr_1d
      - item_ctr_7d
      - segment_item_ctr
      - item_feature_0
      - user_segment
      - user_1_x_item_1
      - user_2_x_item_2
      - user_3_x_item_3
    impressions: {source: shows, within: 1m, keep: [position, propensity_score]}
    labels:
      clicked: {of: click}
