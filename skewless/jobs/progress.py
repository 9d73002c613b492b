"""Progress bars, drawn on standard error and only when that is a terminal."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def with_progress(items: Sequence[T], description: str, unit: str) -> Iterable[T]:
    return tqdm(items, description, unit=f" {unit}", disable=None, leave=False, delay=0.5)
