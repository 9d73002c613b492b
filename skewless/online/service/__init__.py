"""The HTTP face of the request path, and its client."""
