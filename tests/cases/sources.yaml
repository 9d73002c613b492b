# ---- Fields and computed columns
nested_and_renamed_fields:
  why: A missing parent is a null, not a bad row.
  source: {columns: {k: {type: string, from: ctx.user.id}, v: {type: int64, from: amount}}}
  group: {features: {total: {agg: sum, of: v, windows: [all]}}}
  data: [[ctx, t, amount], [{user: {id: a}}, 1, 5], [{user: {id: b}}, 2, 7], [{user: null}, 3, 100], [null, 4, 100]]
  rows: [[k, request_time], [a, 9], [b, 9], [null, 9]]
  expect: {total_all: [5, 7, 0]}

field_among_name_and_value_pairs:
  source:
    kind: table
    columns: {k: string, title: {type: string, from: fields.title}, tags: {type: list<string>, from: fields.tags}}
  group: {features: {its_title: {column: title}, its_tags: {column: tags}}}
  data:
    - [k, t, fields]
    - [a, 1, [{name: tags, value: [x, z]}, {name: title, value: Up}]]
    - [b, 1, [{name: year, value: 1999}]]
  rows: [[k, request_time], [a, 9], [b, 9]]
  expect: {its_title: [Up, null], its_tags: [[x, z], null]}

computed_column_reads_an_undeclared_field:
  why: Under arithmetic the field is a float, though some rows write it as a whole number.
  source: {columns: {k: string, cents: {type: int64, expr: round(price * 100)}}}
  group: {features: {recent: {agg: last_k, of: cents, k: 5, windows: [all]}}}
  data: [[k, t, price], [a, 1, 3], [a, 2, 19.99], [a, 3, null]]
  rows: [[k, request_time], [a, 9]]
  expect: {recent_all: [[1999, 300]]}

time_is_a_computed_column:
  source:
    time: {column: ended, unit: ms}
    columns: {k: string, began: int64, took: int64, ended: {type: int64, expr: began + took}}
  group: {features: {n: {agg: count, windows: [all]}}}
  data: [[k, began, took], [a, 10, 90]]
  rows: [[k, request_time], [a, 100], [a, 101]]
  expect: {n_all: [0, 1]}

finer_times_round_down:
  source: {time: {column: t, unit: us}, columns: {k: string}}
  group: {features: {age: {agg: time_since_last, windows: [all]}}}
  data: [[k, t], [a, 1700000000000999]]
  rows: [[k, request_time], [a, 1700000000000], [a, 1700000000001]]
  expect: {age_all: [null, 1]}

timestamp_and_map_columns:
  why: In arithmetic and comparisons a timestamp is whole milliseconds, and so is the request's time.
  source: {kind: table, time: null, columns: {k: string, made: timestamp, scores: "map<string, float64>"}}
  group: {features: {made_at: {column: made}, its_scores: {column: scores}}}
  features: {age_ms: request_time - made_at, is_out: made_at <= request_time}
  data: [[k, made, scores], [a, "2024-03-01 00:00:00", {z: 1.5, b: 2.0}], [b, null, {}]]
  rows: [[k, request_time], [a, 1709251199999], [a, 1709251200250], [b, 1709251200250]]
  expect:
    made_at: [1709251200000, 1709251200000, null]
    its_scores: [{b: 2.0, z: 1.5}, {b: 2.0, z: 1.5}, {}]
    age_ms: [-1, 250, null]
    is_out: [false, true, null]

# ---- Mixed topics
where_comes_before_types:
  why: Rows of another kind hold anything at all in the same fields, and are not bad rows.
  source: {where: type == "tap", columns: {k: string, v: int64}}
  group: {features: {total: {agg: sum, of: v, windows: [all]}}}
  data: [[type, k, t, v], [tap, a, 1, 5], [scroll, a, soon, far], [null, a, 2, 100], [tap, a, 3, 2]]
  rows: [[k, request_time], [a, 9]]
  expect: {total_all: [7]}

explode_zips_parallel_lists:
  source: {explode: [items, prices], columns: {k: string, items: int64, prices: float64, index: int64}}
  group:
    features:
      seen: {agg: first_k, of: [index, items, prices], k: 5, windows: [all]}
  data: [[k, t, items, prices], [a, 1, [9, 7], [0.5, null]], [a, 2, [], []], [a, 3, [8], [2.5]]]
  rows: [[k, request_time], [a, 9]]
  expect: {seen_index_all: [[0, 1, 0]], seen_items_all: [[9, 7, 8]], seen_prices_all: [[0.5, null, 2.5]]}

exploded_place_is_part_of_the_identity:
  why: The elements of one event are not repeats of each other, but a redelivery repeats them all.
  source: {id: e, explode: [items], arrival: {column: got, unit: ms}, columns: {k: string, items: int64}}
  group: {features: {recent: {agg: last_k, of: items, k: 9, windows: [all]}}}
  data: [[e, k, t, got, items], [x, a, 1, 1, [9, 7, 7]], [x, a, 1, 5, [9, 7, 7]]]
  rows: [[k, request_time], [a, 9]]
  expect: {recent_all: [[7, 7, 9]]}

exploded_rows_without_id_are_never_repeats:
  source: {explode: [items], columns: {k: string, items: int64}}
  group: {features: {n: {agg: count, windows: [all]}}}
  data: [[k, t, items], [a, 1, [9, 7]], [a, 1, [9, 7]]]
  rows: [[k, request_time], [a, 9]]
  expect: {n_all: [4]}

union_joins_sources_of_different_shapes:
  source: {union: [taps, old_taps]}
  sources:
    taps: {columns: {k: string, v: int64}}
    old_taps: {time: {column: at, unit: s}, delay: 500ms, columns: {k: {type: string, from: user}, v: int64}}
  group: {features: {recent: {agg: last_k, of: v, k: 5, windows: [1h]}}}
  taps: [[k, t, v], [a, 900, 1], [a, 1100, 3]]
  old_taps: [[user, at, v], [a, 1, 2]]
  rows: [[k, request_time], [a, 1499], [a, 1500]]
  expect: {recent_1h: [[3, 1], [3, 2, 1]]}

union_dedupes_each_member_alone:
  why: Two systems number their events independently.
  source: {union: [web, app]}
  sources:
    web: {id: e, columns: {e: string, k: string}}
    app: {id: e, columns: {e: string, k: string}}
  group: {features: {n: {agg: count, windows: [all]}}}
  web: [[e, k, t], [x, a, 1], [x, a, 2]]
  app: [[e, k, t], [x, a, 3]]
  rows: [[k, request_time], [a, 9]]
  expect: {n_all: [2]}

# ---- Arrival and identity
delay_is_a_fixed_arrival:
  source: {delay: 10ms, columns: {k: string}}
  group: {features: {n: {agg: count, windows: [1h]}}}
  data: [[k, t], [a, 100]]
  rows: [[k, request_time], [a, 109], [a, 110]]
  expect: {n_1h: [0, 1]}

composite_id:
  why: Its parts do not run together, and an id with a null part is no id.
  source: {id: [p, q], columns: {k: string, p: string, q: string}}
  group: {features: {n: {agg: count, windows: [all]}}}
  data: [[k, t, p, q], [a, 1, "1", "23"], [a, 2, "12", "3"], [a, 3, "1", "23"], [b, 4, "1", null], [b, 5, "1", null]]
  rows: [[k, request_time], [a, 9], [b, 9]]
  expect: {n_all: [2, 2]}

undeclared_id_is_text:
  why: As text, "9" comes after "10", and "07" is not "7".
  source: {id: e, columns: {k: string, v: int64}}
  group: {features: {recent: {agg: last_k, of: v, k: 9, windows: [all]}}}
  data: [[e, k, t, v], ["9", a, 1, 1], ["10", a, 1, 2], ["7", a, 1, 3], ["07", a, 1, 4]]
  rows: [[k, request_time], [a, 9]]
  expect: {recent_all: [[1, 3, 2, 4]]}

dedupe_is_half_open_and_runs_from_the_first:
  why: The repeat at 109 does not extend the span; the one at 110 starts a new span, which holds 209.
  source: {id: e, dedupe_for: 100ms, arrival: {column: got, unit: ms}, columns: {e: string, k: string, v: int64}}
  group: {features: {kept: {agg: first_k, of: v, k: 9, windows: [all]}}}
  data: [[e, k, t, got, v], [x, a, 5, 209, 4], [x, a, 5, 110, 3], [x, a, 5, 109, 2], [x, a, 5, 10, 1], [x, a, 5, 210, 5]]
  rows: [[k, request_time], [a, 109], [a, 999]]
  expect: {kept_all: [[1], [1, 3, 5]]}

id_is_one_across_keys:
  source: {id: e, columns: {e: string, k: string}}
  group: {features: {n: {agg: count, windows: [all]}}}
  data: [[e, k, t], [x, b, 2], [x, a, 1]]
  rows: [[k, request_time], [a, 9], [b, 9]]
  expect: {n_all: [1, 0]}

# ---- Tables
deleted_row_hides_older_ones_until_the_key_returns:
  source: {kind: table, deleted: status == "gone", columns: {k: string, status: string, v: int64}}
  group: {features: {value: {column: v}}}
  data: [[k, t, status, v], [a, 10, live, 1], [a, 20, gone, 1], [a, 30, null, 3]]
  rows: [[k, request_time], [a, 19], [a, 20], [a, 30]]
  expect: {value: [1, null, 3]}

late_row_does_not_undo_a_deletion:
  source: {kind: table, deleted: status == "gone", arrival: {column: got, unit: ms}, columns: {k: string, v: int64}}
  group: {features: {value: {column: v}}}
  data: [[k, t, got, status, v], [a, 20, 20, gone, null], [a, 10, 50, live, 1]]
  rows: [[k, request_time], [a, 60]]
  expect: {value: [null]}

tied_table_rows_order_by_columns_in_name_order:
  why: The row is taken whole, and the order of declaration plays no part.
  source: {kind: table, columns: {k: string, z: int64, b: string}}
  group: {features: {its_z: {column: z}, its_b: {column: b}}}
  data: [[k, t, z, b], [a, 1, 9, p], [a, 1, 1, q], [a, 1, 99, null]]
  rows: [[k, request_time], [a, 1]]
  expect: {its_z: [1], its_b: [q]}

# ---- Keys and stages
same_state_in_another_role:
  source: {columns: {k: string}}
  group: {features: {n: {agg: count, windows: [all]}}}
  groups: {of_seller: {use: g, key: {k: seller}, prefix: seller_}}
  request: {k: string, seller: string}
  data: [[k, t], [a, 1], [b, 2], [b, 3]]
  rows: [[k, seller, request_time], [a, b, 9], [b, null, 9]]
  expect: {n_all: [1, 2], seller_n_all: [2, 0]}

stage_never_changes_a_value:
  source: {columns: {k: string, item: int64}}
  group: {stage: impression, features: {n: {agg: count, windows: [1h]}}}
  groups: {by_item: {source: src, key: [item], stage: request, features: {item_n: {agg: count, windows: [1h]}}}}
  scene: {candidate: {item: int64}}
  data: [[k, item, t], [a, 1, 1], [a, 2, 2], [b, 2, 3]]
  rows: [[request_id, k, item, request_time], [r, a, 1, 9], [r, a, 2, 9], [r, a, 3, 9]]
  expect: {n_1h: [2, 2, 2], item_n_1h: [1, 2, 0]}

chained_lookup_follows_the_link_of_its_time:
  source: {columns: {seller: string}}
  sources: {items: {kind: table, columns: {k: string, seller: string}}}
  group: {key: {seller: item_seller}, features: {sales: {agg: count, windows: [all]}}}
  groups: {item: {source: items, key: [k], features: {item_seller: {column: seller}}}}
  data: [[seller, t], [p, 1], [q, 2], [q, 3]]
  items: [[k, t, seller], [a, 5, p], [a, 20, q]]
  rows: [[k, request_time], [a, 4], [a, 10], [a, 20]]
  expect: {sales_all: [0, 1, 2]}

key_is_a_derived_feature:
  source: {columns: {band: int64}}
  group: {key: {band: price_band}, features: {n: {agg: count, windows: [all]}}}
  features: {price_band: "bucketize(price, [10, 50])"}
  request: {price: float64}
  data: [[band, t], [0, 1], [1, 2], [1, 3]]
  rows: [[price, request_time], [9.5, 9], [10.0, 9], [null, 9]]
  expect: {n_all: [1, 2, 0]}

key_is_a_list:
  source: {columns: {k: string, item: int64}}
  sources: {items: {kind: table, time: null, columns: {item: int64, category: string}}}
  group: {features: {recent: {agg: last_k, of: item, k: 3, windows: [all]}}}
  groups: {recent_items: {source: items, key: {item: recent_all}, features: {categories: {column: category}}}}
  data: [[k, t, item], [a, 1, 1], [a, 2, 404], [a, 3, 2]]
  items: [[item, category], [1, shoes], [2, hats]]
  rows: [[k, request_time], [a, 9], [b, 9]]
  expect: {categories: [[hats, null, shoes], []]}

empty_key_is_global:
  source: {columns: {k: string}}
  group: {key: [], features: {n: {agg: count, windows: [all]}}}
  data: [[k, t], [a, 1], [b, 2], [null, 3]]
  rows: [[k, request_time], [z, 2], [null, 9]]
  expect: {n_all: [1, 3]}
