"""`skewless serve` and its Python client.

A request passes through these folders:

1. `server` runs the worker processes.
2. `http` receives the body, routes the request and encodes the response.
3. `messages` decodes and validates the body.
4. `api` checks access, queues the call and runs its handler. It knows nothing of HTTP but the status codes.
5. `monitoring` reports readiness, metrics and logs.

`client` shares only `encoding` with the server, so importing it does not load the store.
"""
