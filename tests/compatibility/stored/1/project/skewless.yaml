sources:
  shows:
    path: shows.jsonl
    kind: events
    topic: shows
    time: &id001
      column: t
      unit: ms
    columns:
      request_id: string
      user: string
      ad: int64
    max_bad_rows: 0.5
  clicks:
    path: clicks.jsonl
    kind: events
    topic: clicks
    time: *id001
    arrival:
      column: got
      unit: ms
    id: id
    columns:
      id: int64
      request_id: string
      user: string
      ad: int64
      item: string
      price: float64
      vector: list<float64>
  ads:
    path: ads.jsonl
    kind: table
    time: *id001
    deleted: is_off
    columns:
      ad: int64
      kind: string
      bid: float64
      tags: list<string>
      is_off: bool
  users:
    path: users.jsonl
    kind: table
    columns:
      user: string
      city: string
groups:
  activity:
    source: clicks
    key:
    - user
    features:
      of_decayed_count:
        agg: decayed_count
        half_life: 1s
        windows: &id002
        - 1h
        - all
      of_decayed_sum:
        agg: decayed_sum
        of: price
        half_life: 1s
        windows: *id002
      of_count_distinct:
        agg: count_distinct
        of: item
        windows: *id002
      of_histogram:
        agg: histogram
        of: item
        windows: *id002
      of_most_frequent_k:
        agg: most_frequent_k
        of: item
        k: 2
        windows: *id002
      of_count:
        agg: count
        of: price
        windows: *id002
      of_sum:
        agg: sum
        of: price
        windows: *id002
      of_mean:
        agg: mean
        of: price
        windows: *id002
      of_vector_mean:
        agg: vector_mean
        of: vector
        windows: *id002
      of_variance:
        agg: variance
        of: price
        windows: *id002
      of_stddev:
        agg: stddev
        of: price
        windows: *id002
      of_skew:
        agg: skew
        of: price
        windows: *id002
      of_kurtosis:
        agg: kurtosis
        of: price
        windows: *id002
      of_min:
        agg: min
        of: price
        windows: *id002
      of_max:
        agg: max
        of: price
        windows: *id002
      of_first:
        agg: first
        of: item
        windows: *id002
      of_last:
        agg: last
        of: item
        windows: *id002
      of_time_since_first:
        agg: time_since_first
        windows: *id002
      of_time_since_last:
        agg: time_since_last
        of: price
        windows: *id002
      of_first_k:
        agg: first_k
        of: item
        k: 2
        windows: *id002
      of_last_k:
        agg: last_k
        of: item
        k: 3
        windows: *id002
      of_last_k_distinct:
        agg: last_k_distinct
        of: item
        k: 3
        windows: *id002
      of_top_k:
        agg: top_k
        of: price
        k: 2
        windows: *id002
      of_bottom_k:
        agg: bottom_k
        of: price
        k: 2
        windows: *id002
      of_approx_count_distinct:
        agg: approx_count_distinct
        of: item
        windows: *id002
      of_approx_quantiles:
        agg: approx_quantiles
        of: price
        quantiles:
        - 0.5
        - 1.0
        windows: *id002
      by_item:
        agg: sum
        of: price
        by: item
        windows: *id002
      exact:
        agg: mean
        of: price
        step: exact
        windows: *id002
  exposure:
    source: shows
    key:
    - ad
    features:
      shown:
        agg: count
        windows: *id002
  profile:
    source: ads
    key:
    - ad
    ttl: 30d
    features:
      ad_kind:
        column: kind
      ad_bid:
        column: bid
      ad_tags:
        column: tags
  home:
    source: users
    key:
    - user
    features:
      user_city:
        column: city
