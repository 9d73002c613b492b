sources:
  clicks: {kind: events, time: {column: t, unit: ms}, columns: {user: string, item: int64}}
  taps: {kind: events, time: {column: t, unit: ms}, columns: {user: string, item: int64}}
  both: {union: [clicks, taps]}
  items:
    kind: table
    columns: {item: int64, price: float64, title: string, sizes: list<int64>, sold: bool}
groups:
  history:
    source: clicks
    key: [user]
    features:
      recent: {agg: last_k, of: item, k: 2, windows: [all]}
      clicks: {agg: count, by: item, windows: [all]}
  profile:
    source: items
    key: [item]
    features: {price: {column: price}, title: {column: title}, sizes: {column: sizes}, sold: {column: sold}}
features:
  band: bucketize(price, [10, 50])
  part_of_day: bucketize(hour, [6, 12, 18])
scenes:
  feed:
    request: {user: string, hour: int64}
    candidate: {item: int64}
    features: [price, hour, band, part_of_day, sold, title, sizes, recent_all, clicks_all, item]
    win: {score: float64}
  lenient:
    request: {}
    candidate: {item: int64}
    features: [price]
    when_unavailable: empty
  single:
    request: {item: int64, at: timestamp, tags: list<string>, share: float64, new: bool}
    features: [price, at, tags, share, new]
