"""Keeps what was learned of input files from one run to the next, as lists of integer arrays."""

from __future__ import annotations

import os
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skewless.errors import InputError
from skewless.files import Place
from skewless.pipelines.jit import Ints, cache_folder
from skewless.pipelines.specs import fingerprint

Arrays = Sequence[Ints]

_FORMAT = 2
"""Raise this whenever an entry gets another layout or meaning."""
_SUFFIX = ".skewless-index"
_UNUSED_S, _PRUNE_EVERY_S = 30 * 86_400, 86_400
_SECOND_NS = 10**9
_FINE_TICK_NS, _COARSE_TICK_NS = _SECOND_NS // 100, 2 * _SECOND_NS


class Stamp(NamedTuple):
    """Text that changes whenever a file does.

    A file may change again within one tick of its clock and keep its text. Until then it is not `is_settled`.
    """

    text: str
    is_settled: bool = True

    @staticmethod
    def of(file: Place) -> Stamp:
        """On a disk, it also has the time of the last change, which a copy cannot set back."""
        if file.root:
            info = file.info()
            changed_ns, facts = info.mtime_ns or 0, [info.size]
        else:
            with file.failing_to("read"):
                status = os.stat(file.path)
            changed_ns, facts = status.st_ctime_ns, [status.st_size, status.st_mtime_ns, status.st_ino]
        tick_ns = _FINE_TICK_NS if changed_ns % _SECOND_NS and not file.root else _COARSE_TICK_NS
        return Stamp(str([changed_ns, *facts]), time.time_ns() - changed_ns > tick_ns)


class IndexCache:
    """Has a file for each entry in `place`. An entry that is damaged, or has another stamp, counts as absent.

    An entry that cannot or may not be stored is held in memory for this run. `failure` then says why it
    could not.
    """

    def __init__(self, place: Place) -> None:
        self._place, self._release = place, version("skewless")
        self._held: dict[str, Arrays] = {}
        self._is_prepared = False
        self.failure: str | None = None

    @staticmethod
    def of_user() -> IndexCache:
        return IndexCache(Place.of(os.environ.get("SKEWLESS_INDEX") or cache_folder() / "index").absolute)

    def get(self, key: str, stamp: Stamp) -> Arrays | None:
        if key in self._held:
            return self._held[key]
        file, head = self._file(key), self._head(stamp)
        try:
            content = file.read_bytes() if file.root else _read_and_touch(Path(file.path))
        except (InputError, OSError):
            return None
        body = memoryview(content)[len(head) + 8 :]
        if not content.startswith(head + _checksum(body)):
            return None
        numbers = np.frombuffer(body, "<i8")
        return np.split(numbers[1 + numbers[0] :], numbers[1 : numbers[0]].cumsum())

    def put(self, key: str, stamp: Stamp, arrays: Arrays) -> None:
        """Needs no draft or lock: a file that is torn, or that two runs wrote at once, fails its checksum."""
        if stamp.is_settled and self.failure is None:
            body = np.concatenate([[len(arrays), *map(len, arrays)], *arrays], dtype="<i8").tobytes()
            try:
                self._write(self._file(key), self._head(stamp) + _checksum(body) + body)
            except InputError as error:
                self.failure = str(error)
            else:
                return
        self._held[key] = arrays

    def _file(self, key: str) -> Place:
        """On a disk only its owner can read an entry, so users who share a folder each have their own."""
        return self._place / (fingerprint(key, self._place.root or os.getuid()) + _SUFFIX)

    def _head(self, stamp: Stamp) -> bytes:
        return fingerprint(_FORMAT, self._release, stamp.text).encode()

    def _write(self, file: Place, content: bytes) -> None:
        filesystem, path = file.resolved()
        with self._place.failing_to("write"):
            if not file.root:
                if not self._is_prepared:
                    Path(self._place.path).mkdir(0o700, parents=True, exist_ok=True)
                    _remove_unused(Path(self._file("pruned").path))
                    self._is_prepared = True
                Path(path).touch(0o600)
            with filesystem.open_output_stream(path, compression=None) as stream:
                stream.write(content)


def _checksum(body: bytes | memoryview) -> bytes:
    return zlib.crc32(body).to_bytes(8, "little")


def _read_and_touch(path: Path) -> bytes:
    with suppress(OSError):
        os.utime(path)
    return path.read_bytes()


def _remove_unused(marker: Path) -> None:
    """Removes the entries beside `marker` that no run has read for a month. It dates the last such sweep."""
    folder, now_s = marker.parent, time.time()
    if marker.exists() and now_s - marker.stat().st_mtime < _PRUNE_EVERY_S:
        return
    marker.touch(0o600)
    for path in folder.glob(f"*{_SUFFIX}"):
        with suppress(OSError):  # Another run may have removed it.
            if now_s - path.stat().st_mtime > _UNUSED_S:
                path.unlink()
