"""The states in tests are too small to be layered by themselves."""

from unittest.mock import patch

from skewless.pipelines.aggregation.state import layers


def always_layered():
    """Within it, every batch that is later than a key's state becomes a layer."""
    return patch.multiple(layers, _LEAST_BASE_BYTES=1, _BASE_PER_ADDED_BYTE=0)
