"""The store, ingest, the request path, the stage logs and the HTTP service."""
