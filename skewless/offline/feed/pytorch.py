"""Wraps a feed as a PyTorch dataset."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import pyarrow as pa
import torch
from torch import distributed
from torch.utils.data import IterableDataset, get_worker_info

from skewless.errors import InputError
from skewless.offline.feed.batch import Batch
from skewless.offline.feed.options import check_rank
from skewless.pipelines.columns import from_arrow
from skewless.pipelines.execution import Ragged, fill_nulls
from skewless.pipelines.intake import whole_number


class BatchSource(Protocol):
    """What a dataset needs of a `Feed`."""

    @property
    def batches(self) -> Callable[..., Iterator[Batch]]: ...

    def steps(self, world_size: int, /) -> int: ...


class FeedDataset(IterableDataset):  # type: ignore[misc]
    """Yields whole batches as dicts of tensors, so give its `DataLoader` `batch_size=None`."""

    def __init__(self, feed: BatchSource, samples: str, rank: int | None, world_size: int | None) -> None:
        if rank is None and world_size is None:
            rank, world_size = _agreed_rank(samples)
        if rank is None or world_size is None:
            raise InputError("give both `rank` and `world_size`, or neither")
        check_rank(rank, world_size)
        self._feed, self._rank, self._world_size = feed, rank, world_size
        # In shared memory, so that workers which outlive an epoch see the next one.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()

    def __len__(self) -> int:
        return self._feed.steps(self._world_size)

    def set_epoch(self, epoch: int) -> None:
        """Sets the epoch that the next pass reads. Call it before each epoch, to get a new order."""
        self._epoch.fill_(whole_number("epoch", epoch, 0))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        info = get_worker_info()
        worker, workers = (0, 1) if info is None else (info.id, info.num_workers)
        batches = self._feed.batches(
            int(self._epoch), rank=self._rank, world_size=self._world_size, worker=worker, workers=workers
        )
        return map(_tensors, batches)


def _agreed_rank(samples: str) -> tuple[int, int]:
    """Returns the rank and world size. Raises if ranks see different samples, since training would hang."""
    if not (distributed.is_available() and distributed.is_initialized()):
        return 0, 1
    seen: list[str | None] = [None] * distributed.get_world_size()
    distributed.all_gather_object(seen, samples)
    if len(set(seen)) > 1:
        raise InputError(
            "the ranks see different samples; a file may have been written while they listed them"
        )
    return distributed.get_rank(), len(seen)


def _tensors(batch: Batch) -> dict[str, Any]:
    columns = zip(batch.columns.column_names, batch.columns.columns, strict=True)
    return {
        "dense": torch.from_numpy(batch.dense),
        "sparse": torch.from_numpy(batch.sparse),
        "lists": {name: Ragged(*map(torch.from_numpy, lists)) for name, lists in batch.lists.items()},
        "labels": {name: torch.from_numpy(values) for name, values in batch.labels.items()},
        "weight": torch.from_numpy(batch.weight),
        "columns": {name: _other(values) for name, values in columns},
        "position": batch.position,
    }


def _other(values: pa.ChunkedArray) -> Any:
    """Converts numbers and times to a tensor, with NaN or -1 for null, and anything else to a list."""
    column = from_arrow(values)
    if not column.type.is_fixed:
        return values.to_pylist()
    return torch.from_numpy(fill_nulls(column))
