"""The training feed: samples in the layout that a request is served in."""
