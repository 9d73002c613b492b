fitted:
  kinds:
    fit: vocabulary
    source: ads
    of: kind
  edges:
    fit: quantiles
    source: ads
    of: bid
    buckets: 2
  bids:
    fit: scale
    source: ads
    of: bid
features:
  kind_id: vocabulary(ad_kind, kinds)
  band: bucketize(ad_bid, edges)
  bid_z: zscore(ad_bid, bids.mean, bids.stddev)
  bid_rank: request_rank(ad_bid)
  city_id: hash(cross(user_city, ad_kind), 1000)
scenes:
  feed:
    request: &id001
      user: string
    candidate: &id002
      ad: int64
    features:
    - of_count_1h
    - shown_1h
    - kind_id
    - band
    - bid_z
    - bid_rank
    - city_id
    win:
      paid: float64
    impressions:
      source: shows
      within: 5m
    labels:
      clicked:
        source: clicks
        within: 30m
    audit: 0.5
    model: model.onnx
  every:
    request: *id001
    candidate: *id002
    features:
    - of_decayed_count_1h
    - of_decayed_count_all
    - of_decayed_sum_1h
    - of_decayed_sum_all
    - of_count_distinct_1h
    - of_count_distinct_all
    - of_histogram_1h
    - of_histogram_all
    - of_most_frequent_k_1h
    - of_most_frequent_k_all
    - of_count_1h
    - of_count_all
    - of_sum_1h
    - of_sum_all
    - of_mean_1h
    - of_mean_all
    - of_vector_mean_1h
    - of_vector_mean_all
    - of_variance_1h
    - of_variance_all
    - of_stddev_1h
    - of_stddev_all
    - of_skew_1h
    - of_skew_all
    - of_kurtosis_1h
    - of_kurtosis_all
    - of_min_1h
    - of_min_all
    - of_max_1h
    - of_max_all
    - of_first_1h
    - of_first_all
    - of_last_1h
    - of_last_all
    - of_time_since_first_1h
    - of_time_since_first_all
    - of_time_since_last_1h
    - of_time_since_last_all
    - of_first_k_1h
    - of_first_k_all
    - of_last_k_1h
    - of_last_k_all
    - of_last_k_distinct_1h
    - of_last_k_distinct_all
    - of_top_k_1h
    - of_top_k_all
    - of_bottom_k_1h
    - of_bottom_k_all
    - of_approx_count_distinct_1h
    - of_approx_count_distinct_all
    - of_approx_quantiles_1h
    - of_approx_quantiles_all
    - by_item_1h
    - by_item_all
    - exact_1h
    - exact_all
    - ad_kind
    - ad_bid
    - ad_tags
    audit: 0
