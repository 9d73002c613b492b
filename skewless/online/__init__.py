"""The online half: ingests events into a store, and serves requests from it.

Each folder builds on those above it in this list:

- `state`: the state folder, and the small files that its processes share.
- `commit_log`: the archive, which is the ordered and durable record of every write.
- `stores`: RocksDB and Redis, which hold each key's present value.
- `stage_logs`: what a request and a win leave behind, so that samples can be rebuilt. `kafka` sends them to a
  topic too.
- `ingest`: drops repeats, merges, commits and applies. `ingest/commit.py` opens with the commit protocol.
- `lifecycle`: opens a state, and offers the operations that serving and the admin jobs use.
- `serving`: the request path. `ranking` scores its result with a model.
- `sdk.py` and `service`: the Python interface and the HTTP interface.
"""
