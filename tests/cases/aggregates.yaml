# ---- Sums and moments
int_mean_is_the_rounded_quotient:
  why: The sum overflows int64 for a; for b, rounding the sum to a float first gives 3002399751580330.5.
  source: {columns: {k: string, v: int64}}
  group: {features: {total: {agg: sum, of: v, windows: [all]}, average: {agg: mean, of: v, windows: [all]}}}
  data: [[k, t, v], [a, 1, 9223372036854775807], [a, 2, 9223372036854775807], [b, 1, 9007199254740993], [b, 2, 0], [b, 3, 0]]
  rows: [[k, request_time], [a, 9], [b, 9]]
  expect: {total_all: [null, 9007199254740993], average_all: [9.223372036854776e+18, 3002399751580331.0]}

overflow_passes_when_the_sum_comes_back:
  source: {columns: {k: string, i: int64, x: float64}}
  group: {features: {ints: {agg: sum, of: i, windows: [all]}, floats: {agg: sum, of: x, windows: [all]}}}
  data: [[k, t, i, x], [a, 1, 9223372036854775807, 1.5e+308], [a, 2, 5, 1.5e+308], [a, 3, -6, -1.5e+308]]
  rows: [[k, request_time], [a, 3], [a, 4]]
  expect: {ints_all: [null, 9223372036854775806], floats_all: [null, 1.5e+308]}

variance_survives_a_large_mean:
  why: The mean of squares less the squared mean, in floats, loses every digit here.
  source: {columns: {k: string, v: float64}}
  group: {features: {spread: {agg: variance, of: v, windows: [all]}, sd: {agg: stddev, of: v, windows: [all]}}}
  data: [[k, t, v], [a, 1, 1000000000000001.0], [a, 2, 1000000000000004.0]]
  rows: [[k, request_time], [a, 1], [a, 2], [a, 3]]
  expect: {spread_all: [null, 0.0, 2.25], sd_all: [null, 0.0, 1.5]}

skew_and_kurtosis_need_some_spread:
  source: {columns: {k: string, v: float64}}
  group: {features: {lean: {agg: skew, of: v, windows: [all]}, tails: {agg: kurtosis, of: v, windows: [all]}}}
  data: [[k, t, v], [a, 1, 0.1], [a, 2, 0.1], [a, 3, 0.1], [b, 1, 1.0], [b, 2, 3.0]]
  rows: [[k, request_time], [a, 9], [b, 9]]
  expect: {lean_all: [null, 0.0], tails_all: [null, -2.0]}

bools_sum_as_zero_and_one:
  source: {columns: {k: string, v: int64}}
  group: {features: {big: {agg: sum, of: v > 3, windows: [all]}, share: {agg: mean, of: v > 3, windows: [all]}}}
  data: [[k, t, v], [a, 1, 5], [a, 2, 1], [a, 3, null], [a, 4, 1], [a, 5, 1]]
  rows: [[k, request_time], [a, 9]]
  expect: {big_all: [1], share_all: [0.25]}

negative_zero_is_zero:
  source: {columns: {k: string, v: float64}}
  group: {features: {kinds: {agg: count_distinct, of: v, windows: [all]}, least: {agg: min, of: v, windows: [all]}}}
  data: [[k, t, v], [a, 1, -0.0], [a, 2, 0.0]]
  rows: [[k, request_time], [a, 9]]
  expect: {kinds_all: [1], least_all: [0.0]}

decay_halves_with_each_half_life:
  source: {columns: {k: string, v: float64}}
  group:
    features:
      heat: {agg: decayed_count, half_life: 1s, windows: [all]}
      spend: {agg: decayed_sum, of: v, half_life: 1s, windows: [all]}
  data: [[k, t, v], [a, 1000, 8.0], [a, 2000, 2.0]]
  rows: [[k, request_time], [a, 1000], [a, 2000], [a, 3000]]
  expect: {heat_all: [0.0, 0.5, 0.75], spend_all: [0.0, 4.0, 3.0]}

decay_forgets_after_64_to_128_half_lives:
  why: The memory is a window of 64 half-lives with a step as long, so a key's state stays bounded.
  source: {columns: {k: string, c: string}}
  group: {features: {heat: {agg: decayed_count, by: c, half_life: 1ms, windows: [all]}}}
  data: [[k, t, c], [a, 63, p]]
  rows: [[k, request_time], [a, 127], [a, 128]]
  expect: {heat_all: [{p: 5.421010862427522e-20}, {}]}

decay_holds_in_a_step_that_spans_two_eras:
  why: An era ends at 64 ms, within the step from 60 to 70, and its events are weighed on another scale.
  source: {columns: {k: string}}
  group: {features: {heat: {agg: decayed_count, half_life: 1ms, windows: [20ms], step: 10ms}}}
  data: [[k, t], [a, 63], [a, 64], [a, 65]]
  rows: [[k, request_time], [a, 66], [a, 90]]
  expect: {heat_20ms: [0.875, 0.0]}

vector_mean_is_by_position:
  source: {columns: {k: string, v: list<float64>}}
  group: {features: {taste: {agg: vector_mean, of: v, windows: [all]}}}
  data: [[k, t, v], [a, 1, [1.0, null, 5.0, null]], [a, 2, [2.0]], [a, 3, null]]
  rows: [[k, request_time], [a, 9], [b, 9]]
  expect: {taste_all: [[1.5, null, 5.0], []]}

# ---- Picks and frequencies
picks_and_their_orders:
  source: {columns: {k: string, v: int64}}
  group:
    features:
      oldest: {agg: first_k, of: v, k: 2, windows: [all]}
      top: {agg: top_k, of: v, k: 3, windows: [all]}
      bottom: {agg: bottom_k, of: v, k: 3, windows: [all]}
      fresh: {agg: last_k_distinct, of: v, k: 3, windows: [all]}
      usual: {agg: most_frequent_k, of: v, k: 3, windows: [all]}
      counts: {agg: histogram, of: v, windows: [all]}
      kinds: {agg: approx_count_distinct, of: v, windows: [all]}
  data: [[k, t, v], [a, 1, 4], [a, 2, 9], [a, 3, 2], [a, 4, 1], [a, 5, 9], [a, 6, 2], [a, 7, 2]]
  rows: [[k, request_time], [a, 9], [b, 9]]
  expect:
    oldest_all: [[4, 9], []]
    top_all: [[9, 9, 4], []]
    bottom_all: [[1, 2, 2], []]
    fresh_all: [[2, 9, 1], []]
    usual_all: [[2, 9, 1], []]
    counts_all: [{1: 1, 2: 3, 4: 1, 9: 2}, {}]
    kinds_all: [4, 0]

text_orders_by_its_bytes:
  why: In UTF-16 the emoji would come before the full-width letter, and in a collation z would come last.
  source: {columns: {k: string, v: string}}
  group: {features: {ordered: {agg: bottom_k, of: v, k: 9, windows: [all]}}}
  data: [[k, t, v], [a, 1, "😀"], [a, 2, "Ａ"], [a, 3, é], [a, 4, z], [a, 5, Z], [a, 6, ""]]
  rows: [[k, request_time], [a, 9]]
  expect: {ordered_all: [["", Z, z, é, "Ａ", "😀"]]}

time_since_looks_at_counted_events:
  source: {columns: {k: string, v: int64}}
  group:
    features:
      quiet: {agg: time_since_last, windows: [all]}
      quiet_v: {agg: time_since_last, of: v, windows: [all]}
      known: {agg: time_since_first, windows: [all, 75ms], step: exact}
  data: [[k, t, v], [a, 10, 1], [a, 30, 1], [a, 60, null]]
  rows: [[k, request_time], [a, 100], [b, 100]]
  expect: {quiet_all: [40, null], quiet_v_all: [70, null], known_all: [90, null], known_75ms: [70, null]}

quantiles_of_nothing_and_of_zero:
  source: {columns: {k: string, v: float64}}
  group: {features: {typical: {agg: approx_quantiles, of: v, quantiles: [0.5, 0.75], windows: [all]}}}
  data: [[k, t, v], [a, 1, -5.0], [a, 2, 0.0], [a, 3, 0.0], [a, 4, 7.0]]
  rows: [[k, request_time], [a, 9], [b, 9]]
  expect: {typical_all: [[0.0, 0.0], []]}

# ---- Lists, categories and sequences
list_counts_each_element:
  why: Only first and last take the list whole. A later element counts as newer.
  source: {columns: {k: string, tags: list<string>}}
  group:
    features:
      n: {agg: count, of: tags, windows: [all]}
      recent: {agg: last_k, of: tags, k: 3, windows: [all]}
      oldest: {agg: first, of: tags, windows: [all]}
      newest: {agg: last, of: tags, windows: [all]}
  data: [[k, t, tags], [a, 1, [p, null, q]], [a, 2, [z, b]], [a, 3, []], [a, 4, null]]
  rows: [[k, request_time], [a, 9]]
  expect: {n_all: [4], recent_all: [[b, z, q]], oldest_all: [[p, null, q]], newest_all: [[]]}

by_holds_only_categories_with_a_value_in_the_window:
  source: {columns: {k: string, c: string, v: int64}}
  group: {features: {spend: {agg: sum, of: v, by: c, windows: [50ms], step: exact}}}
  data: [[k, t, c, v], [a, 10, old, 1], [a, 60, z, 2], [a, 61, b, 3], [a, 62, z, 4], [a, 63, null, 5], [a, 64, none, null]]
  rows: [[k, request_time], [a, 100], [a, 999]]
  expect: {spend_50ms: [{b: 3, z: 6}, {}]}

by_a_list_counts_each_element:
  source: {columns: {k: string, genres: list<string>, v: int64}}
  group:
    features:
      n: {agg: count, by: genres, windows: [all]}
      recent: {agg: last_k, of: v, by: genres, k: 2, windows: [all]}
  data: [[k, t, genres, v], [a, 1, [war, drama], 1], [a, 2, [drama, null], 2], [a, 3, [], 3]]
  rows: [[k, request_time], [a, 9]]
  expect: {n_all: [{drama: 2, war: 1}], recent_all: [{drama: [2, 1], war: [1]}]}

sequence_stays_aligned:
  why: Nulls keep their place, and the tie at 30 breaks by the columns as written, not by name.
  source: {columns: {k: string, item: int64, category: string}}
  group: {features: {seen: {agg: last_k, of: [item, category], age: true, k: 4, windows: [1h]}}}
  data: [[k, t, item, category], [a, 5, 9, x], [a, 10, 1, null], [a, 20, null, null], [a, 30, 3, b], [a, 30, 2, z]]
  rows: [[k, request_time], [a, 100]]
  expect:
    seen_item_1h: [[3, 2, null, 1]]
    seen_category_1h: [[b, z, null, null]]
    seen_age_1h: [[70, 70, 80, 90]]

# ---- Caps
exact_window_is_null_past_its_cap_and_recovers:
  why: A value is never cut short. Newest-first picks, stepped windows and `all` keep no state per event.
  source: {columns: {k: string, v: int64}}
  group:
    features:
      total: {agg: sum, of: v, windows: [100ms, all], step: exact, cap: 2}
      stepped: {agg: sum, of: v, windows: [100ms], step: 50ms, cap: 2}
      newest: {agg: last, of: v, windows: [100ms], step: exact, cap: 2}
  data: [[k, t, v], [a, 10, 1], [a, 20, 2], [a, 25, null], [a, 30, 4]]
  rows: [[k, request_time], [a, 30], [a, 31], [a, 110], [a, 111]]
  expect:
    total_100ms: [3, null, null, 6]
    total_all: [3, 7, 7, 7]
    stepped_100ms: [3, 7, 7, 7]
    newest_100ms: [2, 4, 4, 4]

distinct_values_are_capped_and_repeats_are_not:
  source: {columns: {k: string, v: string}}
  group: {features: {kinds: {agg: count_distinct, of: v, windows: [100ms], step: exact, cap: 2}}}
  data: [[k, t, v], [a, 10, p], [a, 20, q], [a, 21, q], [a, 22, q], [a, 30, r]]
  rows: [[k, request_time], [a, 30], [a, 31], [a, 111]]
  expect: {kinds_100ms: [2, null, 2]}

caps_under_by:
  why: Too many categories null the map; too many distinct values null their own category only.
  source: {columns: {k: string, c: string, v: int64}}
  group: {features: {kinds: {agg: count_distinct, of: v, by: c, windows: [all], cap: 2}}}
  data: [[k, t, c, v], [a, 1, p, 1], [a, 2, p, 2], [a, 3, p, 3], [a, 4, q, 1], [a, 5, r, 1]]
  rows: [[k, request_time], [a, 3], [a, 5], [a, 6]]
  expect: {kinds_all: [{p: 2}, {p: null, q: 1}, null]}

vector_positions_are_capped_like_categories:
  source: {columns: {k: string, v: list<float64>}}
  group: {features: {taste: {agg: vector_mean, of: v, windows: [100ms, all], step: exact, cap: 2}}}
  data: [[k, t, v], [a, 1, [1.0, 2.0]], [a, 2, [3.0]], [a, 3, [null, null, 1.0]]]
  rows: [[k, request_time], [a, 2], [a, 3], [a, 4]]
  expect: {taste_100ms: [[1.0, 2.0], null, null], taste_all: [[1.0, 2.0], [2.0, 2.0], null]}
