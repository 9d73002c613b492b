sources:
  payments:
    kind: events
    path: data/payments.csv
    time: paid_at
    id: request_id
    columns:
      request_id: {type: string, from: payment_id}
      card_id: string                 # text, so that "0007" keeps its zeros
      merchant_id: int64
      amount: float64
      country: string
      lat: float64
      lon: float64
  chargebacks:
    kind: events
    path: data/chargebacks.csv
    time: filed_at
    columns:
      request_id: {type: string, from: payment_id}
      merchant_id: int64

groups:
  card_velocity:
    source: payments
    key: [card_id]
    features:
      card_payments: {agg: count, windows: [5m, 1h, 1d], step: exact}
      card_spent: {agg: sum, of: amount, windows: [1h, 1d], step: exact}
      card_small_payments: {agg: count, where: amount < 5, windows: [10m], step: exact}
      card_merchants: {agg: count_distinct, of: merchant_id, windows: [1h], step: exact}
      card_countries: {agg: count_distinct, of: country, windows: [1d], step: exact}
  card_habits:
    source: payments
    key: [card_id]
    features:
      card_mean: {agg: mean, of: amount, windows: [30d]}
      card_stddev: {agg: stddev, of: amount, windows: [30d]}
      card_by_country: {agg: count, by: country, windows: [30d]}
      card_idle_ms: {agg: time_since_last, windows: [30d]}
      card_lat: {agg: last, of: lat, windows: [30d]}
      card_lon: {agg: last, of: lon, windows: [30d]}
  merchant_traffic:
    source: payments
    key: [merchant_id]
    features:
      merchant_payments: {agg: count, windows: [30d]}
  merchant_disputes:
    source: chargebacks
    key: [merchant_id]
    features:
      merchant_chargebacks: {agg: count, windows: [30d]}

features:
  amount_zscore: zscore(amount, card_mean_30d, card_stddev_30d)
  new_country: country not in card_by_country_30d
  speed_kmh: distance_km(lat, lon, card_lat_30d, card_lon_30d) / (card_idle_ms_30d / 3600000)
  merchant_risk: smoothed_rate(merchant_chargebacks_30d, merchant_payments_30d, prior=0.01, weight=50)
  hour_of_day: hour(request_time, "Europe/Berlin")

scenes:
  payment:
    request: {card_id: string, merchant_id: int64, amount: float64, country: string, lat: float64, lon: float64}
    features:
      - card_payments_5m
      - card_payments_1h
      - card_payments_1d
      - card_spent_1h
      - card_spent_1d
      - card_small_payments_10m
      - card_merchants_1h
      - card_countries_1d
      - amount_zscore
      - new_country
      - speed_kmh
      - merchant_risk
      - hour_of_day
    impressions: {source: payments, within: 1m}
    labels:
      fraud: {source: chargebacks, within: 30d}
