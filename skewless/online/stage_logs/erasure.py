"""Erases a forgotten key's records from the stage log files, while their writers go on."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from skewless.files import PARTIAL_SUFFIX, replace_file
from skewless.online.stage_logs.reading import batches_in, locked_log, log_files
from skewless.online.state import NamedColumns
from skewless.pipelines.columns import NO_INTS, Column, match_codes
from skewless.pipelines.formats.encoding import read_frames
from skewless.pipelines.formats.stage_logs import RequestRecords, StageBatch, decode_batch, encode_batch
from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.jit import Bools


def erase_from_logs(
    state: Path,
    find_rows: Callable[[NamedColumns, int], Bools],
    inspect: Callable[[str, NamedColumns, Bools], None] = lambda *_: None,
    *,
    dry_run: bool = False,
) -> int:
    """Erases every call that the key made, and its row in every call where it was a candidate.

    `find_rows` marks the key's rows among columns of the given length. `inspect` is shown each batch: where
    it lies, its columns, and the rows that are erased. Returns the number of records erased.
    """
    calls, places, files = [NO_INTS], [np.empty((2, 0), np.int64)], log_files(state)
    for batch in (batch for path in files for batch in batches_in(path)):
        records = batch.records
        found = find_rows(records.columns.items(), len(records.call))
        if isinstance(records, RequestRecords):
            calls.append(records.call[found])
        else:
            places.append(np.stack([records.call[found], records.index[found]]))
    whole_calls, candidates = np.concatenate(calls), [*map(Column.ints, np.hstack(places))]

    def chosen(batch: StageBatch) -> Bools:
        records = batch.records
        found = np.isin(records.call, whole_calls)
        if not isinstance(records, RequestRecords):
            found |= match_codes(candidates, [Column.ints(records.call), Column.ints(records.index)])[1] >= 0
        return found

    def inspected(batch: StageBatch) -> Bools:
        found = chosen(batch)
        inspect(f"the logs of scene {batch.scene!r}", batch.records.columns.items(), found)
        return found

    def all_but_requests(batch: StageBatch) -> Bools:
        return chosen(batch) & (not isinstance(batch.records, RequestRecords))

    if dry_run:
        return sum(_drop_records(path, inspected, dry_run=True) for path in files)
    for leftover in (state / layout.LOGS).glob(f"*/*{PARTIAL_SUFFIX}"):
        leftover.unlink()
    # Requests go last, because after a kill only they can tell a second run which calls were the key's.
    steps = (all_but_requests, inspected)
    return sum(_drop_records(path, step, dry_run=False) for step in steps for path in files)


def _drop_records(path: Path, chosen: Callable[[StageBatch], Bools], *, dry_run: bool) -> int:
    """Returns how many were dropped. Each frame keeps its place and size, since stream jobs keep offsets."""
    frames, moved, count, start = [], [], 0, 0
    with locked_log(path) as stream:
        content = stream.read()
        stream.seek(0)
        for frame in read_frames(stream, str(path), may_be_torn=True):
            encoded, batch = content[start : frame.end], decode_batch(frame, str(path))
            if (dropped := chosen(batch)).any():
                count += int(np.count_nonzero(dropped))
                encoded = encode_batch(batch.take(np.flatnonzero(~dropped)), len(frame.payload))
                if len(encoded) > frame.end - start:  # Fewer rows can compress worse. These go to the end.
                    moved.append(encoded)
                    encoded = encode_batch(batch.take(np.arange(0)), len(frame.payload))
            frames.append(encoded)
            start = frame.end
        has_torn_tail = start < len(content)  # It cannot be read, and may hold the key.
        if (count or has_torn_tail) and not dry_run:
            replace_file(path, b"".join([*frames, *moved]))
    return count
