"""`skewless.Feed`: batches of samples for a trainer."""

from __future__ import annotations

import copy
import os
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

import numpy as np

from skewless.errors import InputError, SkewlessWarning, missing_extra
from skewless.offline.feed.batch import Batch, Batcher
from skewless.offline.feed.blocks import Block, gather
from skewless.offline.feed.cursors import Cursor, ResumePoint, file_cursor_text, parse_file_cursor
from skewless.offline.feed.epochs import Epoch
from skewless.offline.feed.options import (
    check_rank,
    checked_columns,
    checked_position,
    checked_spec,
    checked_time,
)
from skewless.offline.feed.revisions import with_final_revisions
from skewless.offline.feed.sample_files import (
    UNVERIFIED,
    RowGroupSamples,
    SampleFile,
    TimeRange,
    failing_to_read_samples,
    sample_files,
)
from skewless.offline.feed.schema_check import SchemaCheck, check_continues, layout_fingerprint
from skewless.offline.feed.shards import EpochSettings, batch_bounds
from skewless.pipelines.columns import Column, group_codes, group_rows
from skewless.pipelines.intake import whole_number
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins import REQUEST_ID
from skewless.pipelines.resources import parallel_map
from skewless.pipelines.specs import REQUEST_TIME, ModelSpec, fingerprint

if TYPE_CHECKING:
    from skewless.offline.feed.pytorch import FeedDataset

Path = str | os.PathLike[str]
Time = int | str | datetime


class Feed:
    """Reads what `skewless samples` wrote, as batches in the layout that `Online.request` serves.

    Iterating over a feed gives the batches of epoch 0. Use `batches` for other epochs, or for several ranks.

    Args:
        samples: A file, folder, glob, URI or lake table, or a list of them. The files are listed once, now.
        batch_size: The number of samples in a batch.
        shuffle: Whether each epoch has its own random order.
        seed: Decides that order. Every rank must use the same seed.
        drop_last: Whether to leave out the samples that do not fill a last step.
        since: The earliest request time to read, as a datetime, ISO 8601 text or milliseconds.
        until: The request time at which to stop. It is not included.
        columns: More columns to carry along in `Batch.columns`, such as `item_id`.
        spec: The features and labels to read. Without it, all files must have the same ones.
        cursor: The text that `cursor` returned, to continue from there.
        buffer_rows: About how many samples are shuffled together in memory.
        prefetch: How many such buffers are read ahead of the trainer.
        keep_unverified: Whether to read samples that could not be rebuilt as they were served. By default
            they are left out with a warning, and counted in `left_out`. Samples that never had stage logs
            are always read.

    Raises:
        InputError: An argument is invalid, there are no samples, a file or the cursor is damaged, or the
            files differ in their features or labels.

    >>> feed = skewless.Feed("samples.parquet", batch_size=8)
    >>> batch = next(iter(feed))
    >>> batch.dense.shape, batch.sparse.shape, list(batch.labels)
    ((8, 3), (8, 2), ['clicked'])
    """

    def __init__(
        self,
        samples: Path | Sequence[Path],
        *,
        batch_size: int = 1024,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        since: Time | None = None,
        until: Time | None = None,
        columns: Sequence[str] = (),
        spec: ModelSpec | None = None,
        cursor: str | None = None,
        buffer_rows: int = 131_072,
        prefetch: int = 1,
        keep_unverified: bool = False,
    ) -> None:
        self._settings = EpochSettings(
            whole_number("batch_size", batch_size, 1),
            bool(shuffle),
            whole_number("seed", seed, 0),
            whole_number("buffer_rows", buffer_rows, 1),
            bool(drop_last),
            world_size=1,
        )
        self._prefetch = whole_number("prefetch", prefetch, 0)
        self._cursor = Cursor() if cursor is None else parse_file_cursor(cursor)
        paths = [samples] if isinstance(samples, str | os.PathLike) else samples
        files = _files_of_run(sample_files([os.fspath(path) for path in paths]), self._cursor.place)
        self._files, self._keep_unverified = (
            with_final_revisions(files, checked_columns(columns)),
            bool(keep_unverified),
        )
        self._period = TimeRange(
            TimeRange().start_ms if since is None else checked_time("since", since),
            TimeRange().end_ms if until is None else checked_time("until", until),
        )
        self._select_pieces()
        used = list({id(piece.file): piece.file for piece in self._pieces}.values())
        self._newest = max(used or self._files, key=lambda file: file.last_ms)
        self._batcher = _batcher(self._newest, used, checked_spec(spec), checked_columns(columns))
        self._layout = layout_fingerprint(self.spec)
        if spec is None and used:
            check_continues(self._cursor.layout, self.spec)
        elif spec is None:
            self._layout = self._cursor.layout or self._layout
        if unverified := self._left_out[UNVERIFIED]:
            message = (
                f"{unverified:,} of {unverified + self.samples:,} samples are left out, because they could "
                "not be rebuilt as they were served; `skewless check` gives the causes"
            )
            warnings.warn(message, SkewlessWarning, stacklevel=2)

    def __repr__(self) -> str:
        return f"<Feed of {self.samples:,} samples of scene {self.spec.scene!r}>"

    def __iter__(self) -> Iterator[Batch]:
        return self.batches()

    @property
    def spec(self) -> ModelSpec:
        """The layout of a batch, from which to size a model. Pass it to `save_model` after training.

        >>> skewless.Feed("samples.parquet").spec.sparse_names
        ('price_bucket', 'device_x_category')
        """
        return self._batcher.spec

    @property
    def samples(self) -> int:
        """The number of samples in an epoch, over all ranks.

        >>> feed = skewless.Feed("samples.parquet")
        >>> feed.samples == sum(len(batch) for batch in feed)
        True
        """
        return sum(piece.samples for piece in self._pieces)

    @property
    def left_out(self) -> dict[str, int]:
        """The number of rows in the feed's period that are in no batch, by reason.

        An `unverified` row could not be rebuilt as it was served. A `superseded` one has a later revision.

        >>> skewless.Feed("samples.parquet").left_out
        {}
        """
        return dict(+self._left_out)

    def steps(self, world_size: int = 1) -> int:
        """Counts the batches that each rank gets in a whole epoch.

        Args:
            world_size: The number of ranks.

        Returns:
            The number of batches, which is the same for every rank.

        Raises:
            InputError: `world_size` is not a whole number from 1 up.

        >>> feed = skewless.Feed("samples.parquet", batch_size=8)
        >>> feed.steps(2) == len(list(feed.batches(rank=1, world_size=2)))
        True
        """
        return self._for_ranks(world_size).steps(self.samples)

    def split(self, time: Time) -> tuple[Feed, Feed]:
        """Splits the samples by request time, for training and validation.

        Args:
            time: A datetime, ISO 8601 text or milliseconds.

        Returns:
            A feed of the requests before `time`, and a feed of the rest. The second neither shuffles nor
            drops its last samples.

        Raises:
            InputError: `time` is not a time.

        >>> feed = skewless.Feed("samples.parquet")
        >>> train, validation = feed.split("2025-03-02")
        >>> train.samples + validation.samples == feed.samples
        True
        """
        time_ms = checked_time("split", time)
        earlier, later = copy.copy(self), copy.copy(self)
        later._settings = self._settings._replace(shuffle=False, drop_last=False)
        later._cursor = self._cursor._replace(place=None)
        for feed, period in (earlier, TimeRange(end_ms=time_ms)), (later, TimeRange(start_ms=time_ms)):
            feed._period = self._period.within(period)
            feed._select_pieces()
        return earlier, later

    def batches(
        self, epoch: int = 0, *, rank: int = 0, world_size: int = 1, worker: int = 0, workers: int = 1
    ) -> Iterator[Batch]:
        """Reads an epoch, or one rank's or one worker's share of it.

        Args:
            epoch: The number of the epoch, which decides the order together with the seed.
            rank: This process's place among those that train together, from 0.
            world_size: The number of ranks. Each gets different samples, in the same number of batches.
            worker: This loader's place among those that read for the rank, from 0.
            workers: The number of such loaders. Taking a batch from each in turn, from worker 0, gives the
                rank's batches in order.

        Returns:
            An iterator of batches. It skips those that were read before the feed's cursor was saved.

        Raises:
            InputError: A number is out of range, the cursor was saved with other settings, or a file turns
                out to be damaged.

        >>> feed = skewless.Feed("samples.parquet", batch_size=8)
        >>> shares = [feed.batches(epoch=1, rank=rank, world_size=2) for rank in (0, 1)]
        >>> sum(len(batch) for share in shares for batch in share) == feed.samples
        True
        """
        check_rank(rank, world_size)
        if whole_number("worker", worker, 0) >= whole_number("workers", workers, 1):
            raise InputError(f"`worker` must be below `workers`, and {worker} is not below {workers}")
        settings = self._for_ranks(world_size)
        done = self._steps_done(whole_number("epoch", epoch, 0), settings, workers)
        # A resumed loader starts at its worker 0 again, so that worker takes the share that is next.
        share = (worker + done) % workers
        bounds = batch_bounds(self.samples, settings, rank, share, workers)
        reading = Epoch(epoch, self._pieces, settings, self._batcher, self._empty(), self._prefetch)
        blocks = reading.blocks(bounds, len(range(share, done, workers)))
        return (
            self._batcher.batch(block, (epoch, done + worker + number * workers + 1, world_size, workers))
            for number, block in enumerate(blocks)
        )

    def arrays(self) -> Batch:
        """Reads every sample into memory, for a library such as LightGBM or XGBoost.

        Returns:
            One batch in which each request's samples are together. Its `groups` has the size of each request.

        Raises:
            InputError: A file turns out to be damaged.

        >>> samples = skewless.Feed("samples.parquet").arrays()
        >>> samples.matrix.shape == (samples.groups.sum(), 5)
        True
        """
        batcher = Batcher(self.spec, [*self._batcher.others, REQUEST_ID, REQUEST_TIME])
        blocks = parallel_map(lambda piece: piece.block(batcher), self._pieces, self.samples)
        blocks.append(batcher.block(self._newest.no_samples(batcher.names)))
        request_id, request_time = (
            Column.concat([block.others[batcher.others.index(name)] for block in blocks])
            for name in (REQUEST_ID, REQUEST_TIME)
        )
        rows, offsets = group_rows(*_requests(request_id, request_time))
        asked = [block._replace(others=block.others[: len(self._batcher.others)]) for block in blocks]
        return replace(self._batcher.batch(gather(asked, rows)), groups=np.diff(offsets))

    def torch_dataset(self, *, rank: int | None = None, world_size: int | None = None) -> FeedDataset:
        """Wraps the feed as a PyTorch `IterableDataset`. Give its `DataLoader` `batch_size=None`.

        Args:
            rank: This process's rank. By default it comes from `torch.distributed`, or else is 0.
            world_size: The number of ranks. Give both this and `rank`, or neither.

        Returns:
            A dataset that yields each batch as a dict of tensors, with the keys of `Batch`'s fields. Call its
            `set_epoch` before each epoch.

        Raises:
            InputError: PyTorch is missing, the rank is out of range, or the ranks see different samples.

        >>> dataset = skewless.Feed("samples.parquet", batch_size=8).torch_dataset()
        >>> next(iter(dataset))["dense"].shape
        torch.Size([8, 3])
        """
        try:
            from skewless.offline.feed.pytorch import FeedDataset
        except ModuleNotFoundError as error:
            raise missing_extra("torch", error) from None
        return FeedDataset(self, self._fingerprint(), rank, world_size)

    def cursor(self, position: Sequence[int] | None = None) -> str:
        """Saves how far training has come, so that a later feed can continue from there.

        Args:
            position: A batch's `position`. The later feed resumes right after that batch. Without it, the
                later feed reads only what this one does not have: new files, and times from `until` on.

        Returns:
            Text to keep with the checkpoint, and to pass as `Feed(..., cursor=text)`.

        Raises:
            InputError: `position` is not that of a batch from `batches`.

        >>> feed = skewless.Feed("samples.parquet", batch_size=8)
        >>> saved = feed.cursor(next(iter(feed)).position)
        >>> resumed = skewless.Feed("samples.parquet", batch_size=8, cursor=saved)
        >>> len(list(resumed)) == feed.steps() - 1
        True
        """
        read_until_ms = dict(self._cursor.read_until_ms)
        if position is None:
            for file in self._files:
                read_until_ms[file.origin] = max(self._period.end_ms, self._unread(file).start_ms)
            return file_cursor_text(Cursor(read_until_ms, None, self._layout))
        epoch, step, world_size, workers = checked_position(position)
        settings, stamps = self._for_ranks(world_size)._asdict(), [file.stamp for file in self._files]
        place = ResumePoint(stamps, self._fingerprint(), settings, epoch, step, workers)
        return file_cursor_text(Cursor(read_until_ms, place, self._layout))

    def _for_ranks(self, world_size: int) -> EpochSettings:
        return self._settings._replace(world_size=whole_number("world_size", world_size, 1))

    def _unread(self, file: SampleFile) -> TimeRange:
        return TimeRange(self._cursor.read_until_ms.get(file.origin, TimeRange().start_ms))

    def _select_pieces(self) -> None:
        def pieces_of(file: SampleFile) -> list[RowGroupSamples]:
            return file.pieces(self._period.within(self._unread(file)), keep_unverified=self._keep_unverified)

        rows = sum(file.footer.num_rows for file in self._files)
        pieces = [piece for found in parallel_map(pieces_of, self._files, rows) for piece in found]
        self._pieces = [piece for piece in pieces if piece.samples]
        self._left_out: Counter[str] = Counter()
        for piece in pieces:
            self._left_out.update(piece.left_out)

    def _empty(self) -> Block:
        return gather([self._batcher.block(self._newest.no_samples(self._batcher.names))])

    def _fingerprint(self) -> str:
        return fingerprint([(piece.file.stamp, piece.row_group, piece.samples) for piece in self._pieces])

    def _steps_done(self, epoch: int, settings: EpochSettings, workers: int) -> int:
        place = self._cursor.place
        if place is None or epoch > place.epoch:
            return 0
        if place.samples != self._fingerprint():
            raise InputError(
                "the cursor was saved by a feed with another `since`, `until` or split, or by one that left "
                "out other samples; see `keep_unverified`"
            )
        saved, now = {**place.settings, "workers": place.workers}, {**settings._asdict(), "workers": workers}
        changed = [f"{name}={saved.get(name)}" for name, value in now.items() if saved.get(name) != value]
        if epoch == place.epoch and changed:
            raise InputError(
                f"to resume epoch {epoch}, read it as it was begun, with {', '.join(changed)}; "
                f"or go on from epoch {epoch + 1}"
            )
        return place.step if epoch == place.epoch else settings.steps(self.samples)


def _files_of_run(files: list[SampleFile], place: ResumePoint | None) -> list[SampleFile]:
    """Keeps a resumed run to the files that it began with, in their order."""
    if place is None:
        return files
    by_stamp = {file.stamp: file for file in files}
    if gone := set(place.files) - by_stamp.keys():
        raise InputError(f"cannot resume: {len(gone)} of the cursor's files are gone or were written again")
    return [by_stamp[stamp] for stamp in place.files] or files


def _batcher(
    newest: SampleFile, files: Sequence[SampleFile], spec: ModelSpec | None, columns: Sequence[str]
) -> Batcher:
    """Makes a batcher for `spec`, or else for the newest file's, and checks every file against it."""
    batcher = Batcher(spec or newest.metadata.spec, columns)
    schema = SchemaCheck(batcher, None if spec else newest.data.label)
    for file in (newest, *files):
        with failing_to_read_samples(file.data):
            schema.check(file.data.label, file.metadata, file.types)
    return Batcher(replace(batcher.spec, negative_rate=schema.negative_rate), columns)


def _requests(request_id: Column, request_time: Column) -> tuple[Ints, int]:
    """Returns a code for each sample's request, and their number. A sample with no id is its own request."""
    codes, count = group_codes([request_id, request_time])
    alone = np.flatnonzero(codes < 0)
    codes[alone] = count + np.arange(len(alone))
    return codes, count + len(alone)
