sources:
  # Four sources over one mixed file. `where` comes first, so other kinds of row are not bad rows.
  views:
    kind: events
    path: data/events.jsonl
    where: type == "view"
    explode: [ads, bids]              # one row per ad; `index` is its slot
    time: {column: ts, unit: ms}
    arrival: {column: received, unit: ms}
    id: event_id
    columns:
      type: string
      request_id: {type: string, from: ctx.rid}
      user_id: {type: string, from: ctx.user}
      os: {type: string, from: ctx.os}
      ad_id: {type: int64, from: ads}
      bid: {type: float64, from: bids}
      slot: {type: int64, expr: index + 1}
  taps:
    kind: events
    path: data/events.jsonl
    where: type == "tap"
    time: {column: ts, unit: ms}
    arrival: {column: received, unit: ms}
    id: event_id
    columns:
      type: string
      request_id: {type: string, from: ctx.rid}
      user_id: {type: string, from: ctx.user}
      ad_id: {type: int64, from: ad}
  installs:                           # reported by the app store, late and with no request id
    kind: events
    path: data/events.jsonl
    where: type == "install"
    time: {column: ts, unit: ms}
    delay: 10m
    columns:
      type: string
      user_id: {type: string, from: user}
      ad_id: {type: int64, from: ad}
      cents: {type: int64, expr: round(price * 100)}
  ads:
    kind: table
    path: data/events.jsonl
    where: type == "ad"
    time: {column: ts, unit: ms}
    deleted: status == "gone"
    columns:
      type: string
      ad_id: {type: int64, from: ad}
      genre: string
      status: string

groups:
  ad_exposure:
    source: views
    key: [ad_id]
    features:
      ad_views: {agg: count, windows: [1d, 7d]}
  ad_response:
    source: taps
    key: [ad_id]
    features:
      ad_taps: {agg: count, windows: [1d, 7d]}
  ad_conversion:
    source: installs
    key: [ad_id]
    features:
      ad_installs: {agg: count, windows: [7d]}
      ad_cents: {agg: mean, of: cents, windows: [7d]}
  fatigue:
    source: views
    key: [user_id, ad_id]
    features:
      user_ad_views: {agg: count, windows: [1d]}
  user_conversion:
    source: installs
    key: [user_id]
    features:
      user_installed: {agg: last_k, of: ad_id, k: 20, windows: [30d]}
  ad_profile:
    source: ads
    key: [ad_id]
    features:
      ad_genre: {column: genre}

features:
  ad_ctr: (ad_taps_1d + 1) / (ad_views_1d + 10)
  ad_cvr: (ad_installs_7d + 1) / (ad_taps_7d + 5)
  os_x_genre: hash(cross(os, ad_genre), 1009)
  has_installed: contains(user_installed_30d, ad_id)

scenes:
  ads:
    request: {user_id: string, os: string}
    candidate: {ad_id: int64}
    features: [ad_ctr, ad_cvr, ad_cents_7d, user_ad_views_1d, os_x_genre, has_installed]
    win: {bid: float64}               # the ranker's own value, kept in the sample
    impressions: {source: views, within: 10m, keep: [slot]}
    labels:
      clicked: {source: taps, within: 1h, early: 1m}
      installed: {source: installs, after: clicked, within: 2d, match: [user_id, ad_id]}
      revenue_cents: {source: installs, after: clicked, within: 2d, match: [user_id, ad_id], agg: sum, of: cents}
