"""Chooses the kind of store by the scheme of its URL."""

from collections.abc import Callable

from skewless.online.stores.interface import Address
from skewless.online.stores.redis import RedisAddress

ADDRESSES: dict[str, Callable[[str], Address]] = {"redis": RedisAddress, "rediss": RedisAddress}


def store_address(url: str) -> Address:
    """Checks a URL without connecting. An unknown scheme gets Redis's message, which shows the right form."""
    return ADDRESSES.get(url.partition(":")[0], RedisAddress)(url)
