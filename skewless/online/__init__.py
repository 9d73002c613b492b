"""The store, ingest, the request path and the stage logs."""
