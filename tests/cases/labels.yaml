defs:
  sources:
    shows: &shows {kind: events, path: shows.jsonl, time: {column: t, unit: ms}, columns: {request_id: string, item: int64}}
    clicks: &clicks {kind: events, path: clicks.jsonl, time: {column: t, unit: ms}, columns: {request_id: string, user: string, item: int64}}
    installs: {kind: events, path: installs.jsonl, time: {column: t, unit: ms}, columns: {user: string, item: int64}}
    orders: {kind: events, path: orders.jsonl, time: {column: t, unit: ms}, id: order, columns: {order: string, user: string, item: int64, amount: float64}}
    items: {kind: table, path: items.jsonl, time: {column: t, unit: ms}, columns: {item: int64, price: float64}}
  groups:
    user_activity: {source: clicks, key: [user], features: {user_clicks: {agg: count, windows: [1h]}}}
    item_profile: {source: items, key: [item], features: {item_price: {column: price}}}
  scenes:
    s:
      request: {user: string}
      candidate: {item: int64}
      features: [user_clicks_1h, item_price]
      impressions: {source: shows, within: 1s}
      labels: {clicked: {source: clicks, within: 2s}}

cases:
  labels_have_their_own_windows_and_the_longest_closes_the_sample:
    scene: {labels: {quick: {source: clicks, within: 100ms}, clicked: {source: clicks, within: 2s}}}
    shows: [[request_id, item, t], [r1, 1, 100], [r1, 2, 100], [r1, 3, 101]]
    clicks: [[request_id, user, item, t], [r1, u, 1, 199], [r1, u, 2, 200], [r1, u, 3, 102]]
    rows: &three_items [[request_id, user, item, request_time], [r1, u, 1, 50], [r1, u, 2, 50], [r1, u, 3, 50]]
    until: 2100
    expect: {item: [1, 2], quick: [1, 0], clicked: [1, 1]}
    left_out: {pending: 1}

  early_lets_a_click_come_before_its_impression:
    scene: {labels: {clicked: {source: clicks, within: 2s, early: 10ms}}}
    shows: &three_shown [[request_id, item, t], [r1, 1, 100], [r1, 2, 100], [r1, 3, 100]]
    clicks: [[request_id, user, item, t], [r1, u, 1, 90], [r1, u, 2, 89], [r1, u, 3, 2100]]
    rows: *three_items
    until: 9000
    expect: {clicked: [1, 0, 0]}
    left_out: {}

  where_chooses_the_events_and_null_is_false:
    scene: {labels: {read: {source: clicks, within: 2s, where: dwell > 5}}}
    shows: *three_shown
    sources: {clicks: {<<: *clicks, columns: {request_id: string, user: string, item: int64, dwell: float64}}}
    clicks: [[request_id, user, item, dwell, t], [r1, u, 1, 6.0, 200], [r1, u, 2, 5.0, 200], [r1, u, 3, null, 200]]
    rows: *three_items
    until: 9000
    expect: {read: [1, 0, 0]}
    left_out: {}

  after_runs_from_the_first_click_and_is_null_without_one:
    why: Item 2's install is within a second of its second click only.
    scene: &funnel
      labels:
        clicked: {source: clicks, within: 2s}
        installed: {source: installs, after: clicked, within: 1s, match: [user, item]}
    shows: *three_shown
    clicks: [[request_id, user, item, t], [r1, u, 1, 2000], [r1, u, 2, 900], [r1, u, 2, 200]]
    installs: [[user, item, t], [u, 1, 2999], [u, 2, 150], [u, 2, 1200], [u, 3, 300]]
    rows: *three_items
    until: 3100
    expect: {clicked: [1, 1, 0], installed: [1, 0, null]}
    left_out: {}

  after_credits_the_latest_click_not_the_latest_impression:
    scene: *funnel
    shows: &shown_twice [[request_id, item, t], [r1, 1, 100], [r2, 1, 200]]
    clicks: [[request_id, user, item, t], [r1, u, 1, 500], [r2, u, 1, 300]]
    installs: [[user, item, t], [u, 1, 600]]
    rows: &won_twice [[request_id, user, item, request_time], [r1, u, 1, 50], [r2, u, 1, 60]]
    until: 9000
    expect: {request_id: [r1, r2], installed: [1, 0]}
    left_out: {}

  a_chain_closes_after_the_sum_of_its_windows:
    scene: &chain
      labels:
        clicked: {source: clicks, within: 2s}
        installed: {source: installs, after: clicked, within: 1s, match: [user, item]}
        revenue: {source: orders, after: installed, within: 3s, match: [user, item], agg: sum, of: amount}
    shows: &chain_shown [[request_id, item, t], [r1, 1, 100], [r1, 2, 100], [r1, 3, 101]]
    clicks: &chain_clicks [[request_id, user, item, t], [r1, u, 1, 2000], [r1, u, 2, 200]]
    installs: &chain_installs [[user, item, t], [u, 1, 2900]]
    orders: &chain_orders [[order, user, item, amount, t], [null, u, 1, 1.0, 2899], [null, u, 1, 2.5, 5899], [null, u, 2, 9.0, 300]]
    rows: *three_items
    until: 6100
    expect: {clicked: [1, 1], installed: [1, 0], revenue: [2.5, null]}
    left_out: {pending: 1}

  a_selected_label_waits_for_those_it_runs_after:
    scene: *chain
    shows: *chain_shown
    clicks: *chain_clicks
    installs: *chain_installs
    orders: *chain_orders
    rows: *three_items
    labels: [installed]
    until: 3100
    expect: {item: [1, 2], installed: [1, 0]}
    left_out: {pending: 1}

  a_click_model_does_not_wait_for_conversions:
    scene: *chain
    shows: *chain_shown
    clicks: *chain_clicks
    rows: *three_items
    labels: [clicked]
    until: 2101
    expect: {clicked: [1, 1, 0]}
    left_out: {}

  a_value_is_exact_and_counts_a_repeated_event_once:
    scene:
      labels:
        revenue: {source: orders, within: 1s, match: [user, item], agg: sum, of: amount}
        basket: {source: orders, within: 1s, match: [user, item], agg: max, of: amount}
        purchases: {source: orders, within: 1s, match: [user, item], agg: count}
    shows: *three_shown
    orders:
      - [order, user, item, amount, t]
      - [a, u, 1, 0.1, 200]
      - [b, u, 1, 0.2, 300]
      - [b, u, 1, 0.2, 310]
      - [c, u, 1, 0.3, 400]
      - [d, u, 2, null, 200]
    rows: *three_items
    until: 9000
    expect: {revenue: [0.6, 0.0, 0.0], basket: [0.3, null, null], purchases: [3, 1, 0]}
    left_out: {}

  a_label_from_the_impression_closes_at_once:
    scene: {labels: {liked: {of: like}}}
    sources: {shows: {<<: *shows, columns: {request_id: string, item: int64, like: bool}}}
    shows: [[request_id, item, like, t], [r1, 1, true, 100], [r1, 2, false, 100], [r1, 3, true, 101]]
    rows: *three_items
    until: 100
    expect: {item: [1, 2], liked: [1, 0]}
    left_out: {pending: 1}

  a_label_can_run_after_a_column_of_the_impression:
    scene: {labels: {liked: {of: like}, installed: {source: installs, after: liked, within: 1s, match: [user, item]}}}
    sources: {shows: {<<: *shows, columns: {request_id: string, item: int64, like: bool}}}
    shows: [[request_id, item, like, t], [r1, 1, true, 100], [r1, 2, false, 100], [r1, 3, null, 100]]
    installs: [[user, item, t], [u, 1, 100], [u, 2, 100]]
    rows: *three_items
    until: 9000
    expect: {liked: [1, 0, null], installed: [1, null, null]}
    left_out: {}

  a_tie_credits_the_greater_identity:
    scene: {labels: {clicked: {source: clicks, within: 2s, match: [user]}}}
    shows: [[request_id, item, t], [r9, 2, 100], [r9, 10, 100], [r10, 11, 100]]
    clicks: [[request_id, user, item, t], [null, u, null, 100]]
    rows: [[request_id, user, item, request_time], [r9, u, 10, 50], [r9, u, 2, 50], [r10, u, 11, 60]]
    until: 9000
    expect: {request_id: [r10, r9, r9], item: [11, 2, 10], clicked: [0, 0, 1]}
    left_out: {}

  a_pending_impression_still_takes_its_click:
    scene: {labels: {clicked: {source: clicks, within: 2s, match: [user, item]}}}
    shows: *shown_twice
    clicks: [[request_id, user, item, t], [null, u, 1, 300]]
    rows: *won_twice
    until: 2100
    expect: {request_id: [r1], clicked: [0]}
    left_out: {pending: 1}

  an_impression_that_did_not_join_takes_no_click:
    scene: {labels: {clicked: {source: clicks, within: 2s, match: [user, item]}}}
    sources: {shows: {<<: *shows, columns: {request_id: string, user: string, item: int64}}}
    shows: [[request_id, user, item, t], [r1, u, 1, 100], [ghost, u, 1, 200]]
    clicks: [[request_id, user, item, t], [null, u, 1, 300]]
    rows: *won_twice
    until: 9000
    expect: {request_id: [r1], clicked: [1]}
    left_out: {no_win: 1}

  any_positive_label_escapes_sampling:
    scene: &sampled
      labels: {clicked: {source: clicks, within: 2s}, installed: {source: installs, within: 1s, match: [user, item]}}
      negatives: {label: clicked, rate: 0.000001}
    shows: *three_shown
    clicks: [[request_id, user, item, t], [r1, u, 1, 200]]
    installs: [[user, item, t], [u, 2, 200]]
    rows: *three_items
    until: 9000
    expect: {item: [1, 2], weight: [1.0, 1.0]}
    left_out: {sampled_out: 1}

  negatives_of_a_label_that_the_run_does_not_need_are_not_sampled:
    scene: *sampled
    shows: *three_shown
    installs: [[user, item, t], [u, 2, 200]]
    rows: *three_items
    labels: [installed]
    until: 9000
    expect: {installed: [0, 1, 0], weight: [1.0, 1.0, 1.0]}
    left_out: {}

  a_conversion_model_keeps_every_click:
    scene: {<<: *funnel, negatives: {label: clicked, rate: 0.000001}}
    shows: *three_shown
    clicks: [[request_id, user, item, t], [r1, u, 1, 200], [r1, u, 2, 200]]
    installs: [[user, item, t], [u, 2, 200]]
    rows: *three_items
    labels: [installed]
    until: 9000
    expect: {item: [1, 2], installed: [0, 1], weight: [1.0, 1.0]}
    left_out: {sampled_out: 1}

  win_values_are_kept:
    scene: {win: {pctr: float64}}
    shows: [[request_id, item, t], [r1, 3, 100], [r1, 1, 100]]
    rows: [[request_id, user, item, request_time, won, pctr], [r1, u, 1, 50, true, 0.25], [r1, u, 2, 50, false, 0.1], [r1, u, 3, 50, true, null]]
    until: 9000
    expect: {item: [1, 3], pctr: [0.25, null], verified: [true, true]}
    left_out: {}

  a_repeated_request_id_joins_the_latest_request_not_after_the_impression:
    why: Item 1 is shown between the calls and again after them, which is still one identity.
    items: [[item, t, price], [1, 0, 1.0], [2, 0, 2.0], [1, 250, 10.0], [2, 250, 20.0]]
    shows: [[request_id, item, t], [r1, 1, 299], [r1, 1, 400], [r1, 2, 300]]
    rows: [[request_id, user, item, request_time], [r1, u, 1, 100], [r1, u, 2, 100], [r1, u, 1, 300], [r1, u, 2, 300]]
    until: 9000
    expect: {item: [1, 2], request_time: [100, 300], item_price: [1.0, 20.0], verified: [true, true]}
    left_out: {duplicate: 1}

  a_later_request_is_joined_only_when_no_earlier_one_fits:
    why: r1 has an earlier request, r2 has only later ones, r3's earlier one is too old, and r4's fit neither way.
    scene: {impressions: {source: shows, within: 1s, early: 100ms}}
    shows: [[request_id, item, t], [r1, 1, 2000], [r2, 1, 2000], [r3, 1, 2000], [r4, 1, 2000], [r5, 1, 2000]]
    rows:
      - [request_id, user, item, request_time]
      - [r1, u, 1, 1001]
      - [r1, u, 1, 2001]
      - [r2, u, 1, 2050]
      - [r2, u, 1, 2060]
      - [r3, u, 1, 1000]
      - [r3, u, 1, 2100]
      - [r4, u, 1, 1000]
      - [r4, u, 1, 2101]
      - [r5, u, 1, 2101]
    until: 9000
    expect: {request_id: [r1, r2, r3], request_time: [1001, 2050, 2100]}
    left_out: {too_early: 1, too_late: 1}

  impressions_at_one_time_are_told_apart_by_content:
    scene: {impressions: {source: shows, within: 1s, keep: [position]}}
    sources: {shows: {<<: *shows, columns: {request_id: string, item: int64, position: int64}}}
    shows: [[request_id, item, position, t], [r1, 1, 7, 100], [r1, 1, 3, 100], [r1, 1, 5, 100]]
    rows: *three_items
    until: 9000
    expect: {position: [3]}
    left_out: {duplicate: 2}

  a_repeat_of_an_impressions_id_is_a_duplicate:
    sources:
      shows: {<<: *shows, id: event, columns: {event: string, request_id: string, item: int64}}
    shows: [[event, request_id, item, t], [a, r1, 2, 101], [a, r1, 1, 100], [null, r1, 3, 100]]
    rows: *three_items
    until: 9000
    expect: {item: [1, 3]}
    left_out: {duplicate: 1}

  a_bad_impression_is_in_the_books:
    logs: false
    sources: {shows: {<<: *shows, max_bad_rows: 0.5, columns: {request_id: string, user: string, item: int64}}}
    shows: [[request_id, user, item, t], [r1, u, 1, 100], [r1, u, two, 100], [r1, u, 3, 100]]
    until: 9000
    expect: {item: [1, 3]}
    left_out: {bad_row: 1}

  null_ids_meet_nothing:
    shows: [[request_id, item, t], [r1, 1, 100], [null, 1, 100], [r1, null, 100]]
    clicks: [[request_id, user, item, t], [null, u, 1, 200], [r1, u, null, 200]]
    rows: [[request_id, user, item, request_time], [r1, u, 1, 50], [r1, u, null, 50]]
    until: 9000
    expect: {item: [1], clicked: [0]}
    left_out: {no_win: 2}

  a_scene_without_candidates_is_identified_by_its_request:
    scene: {candidate: {}, features: [user_clicks_1h]}
    sources: {shows: {<<: *shows, columns: {request_id: string}}}
    shows: [[request_id, t], [r1, 100], [r1, 110], [r2, 400]]
    clicks: [[request_id, user, item, t], [r1, u, null, 200]]
    rows: [[request_id, user, request_time], [r1, u, 50], [r2, u, 300]]
    until: 9000
    expect: {request_id: [r1, r2], user_clicks_1h: [0, 1], clicked: [1, 0], verified: [true, true]}
    left_out: {duplicate: 1}

  with_no_logs_features_are_as_of_the_impression:
    logs: false
    items: [[item, t, price], [1, 0, 1.0], [1, 200, 2.0]]
    sources: {shows: {<<: *shows, columns: {request_id: string, user: string, item: int64}}}
    shows: [[request_id, user, item, t], [r1, u, 1, 100], [r1, u, 1, 150], [r2, u, 1, 200]]
    clicks: [[request_id, user, item, t], [r1, u, 1, 100]]
    until: 9000
    expect: {request_time: [100, 200], user_clicks_1h: [0, 1], item_price: [1.0, 2.0], clicked: [1, 0], verified: [false, false]}
    left_out: {duplicate: 1}

  with_no_logs_a_stated_request_time_is_used:
    logs: false
    sources:
      shows: {<<: *shows, columns: {request_id: string, user: string, item: int64, asked: timestamp}}
    scene: {impressions: {source: shows, within: 1s, request_time: asked}}
    items: [[item, t, price], [1, 0, 1.0], [1, 200, 2.0]]
    shows:
      - [request_id, user, item, asked, t]
      - [r1, u, 1, "1970-01-01T00:00:00.199Z", 300]
      - [r2, u, 1, null, 300]
      - [r3, u, 1, "1970-01-01T00:00:00.301Z", 300]
      - [r4, u, 1, "1970-01-01T00:00:00.100Z", 1100]
    until: 9000
    expect: {request_time: [199, 300], item_price: [1.0, 2.0]}
    left_out: {too_early: 1, too_late: 1}

  with_no_request_id_equal_rows_stay_separate:
    logs: false
    sources:
      shows: {<<: *shows, columns: {user: string, item: int64, like: bool}}
    scene: {labels: {liked: {of: like}}}
    shows: [[user, item, like, t], [u, 1, true, 100], [u, 1, true, 100], [u, 1, false, 200]]
    until: 9000
    expect: {request_id: [null, null, null], liked: [1, 1, 0]}
    left_out: {}
