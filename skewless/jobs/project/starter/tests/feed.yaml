# `skewless test .` runs every case in this folder, by backfill and through the online path.

a click counts only after it has happened:
  scene: feed
  data:                               # stands in for the files; a source that is left out has no rows
    items:
      - {item_id: 1, category: books, price: 12.5, updated_at: 2025-03-01T08:00:00Z}
    clicks:
      - {request_id: r1, user_id: u1, item_id: 1, dwell_s: 30, ts: 2025-03-01T09:00:00Z}
  rows:
    - {user_id: u1, device: ios, item_id: 1, request_time: 2025-03-01T09:00:00Z,
       expect: {seen_before: false, item_ctr: 0.05, price_bucket: 1}}
    - {user_id: u1, device: ios, item_id: 1, request_time: 2025-03-01T09:00:01Z,
       expect: {seen_before: true, item_ctr: 0.1}}
