"""Cuts a large CSV or JSON Lines file into runs of whole rows, which can then be read without the rest."""

import codecs
import json
import zlib
from collections.abc import Callable, Collection

from skewless.feature_defs.plan import Location
from skewless.offline.io.listing import DataFile
from skewless.offline.io.readers.delimited import row_end_finder
from skewless.offline.io.readers.formats import format_of
from skewless.offline.io.readers.options import ReadOptions
from skewless.offline.io.readers.text_files import LineRun

_RUN_BYTES = 4 << 20


def cut_lines(file: DataFile, location: Location, paths: Collection[str]) -> list[LineRun]:
    """Returns no runs for a file that is small, compressed or not UTF-8 text, which is only read whole.

    A run depends on nothing after it, so a file that has been appended to keeps all of its runs but the last.
    """
    if file.place.info().size <= 2 * _RUN_BYTES or file.codec() or file.may_be_stray:
        return []
    if (ends_row := _row_end_finder(file, ReadOptions(location, paths, False))) is None:
        return []
    runs, start, first_line, stop, line, checksum, rest = [], 0, 1, 0, 1, 0, b""
    with file.open() as stream:
        while piece := stream.read(_RUN_BYTES):
            end = piece.rfind(b"\n") + 1
            block, rest = (rest + piece[:end], piece[end:]) if end else (b"", rest + piece)
            stop, line, checksum = stop + len(block), line + block.count(b"\n"), zlib.crc32(block, checksum)
            if block and ends_row(block):
                runs.append(LineRun(start, stop, first_line, checksum))
                start, first_line, checksum = stop, line, runs[0].checksum  # The first run has the header.
    if stop + len(rest) > start:
        runs.append(LineRun(start, stop + len(rest), first_line, zlib.crc32(rest, checksum)))
    return runs


def _row_end_finder(file: DataFile, options: ReadOptions) -> Callable[[bytes], bool] | None:
    format, encoding = format_of(file, options.location), options.location.encoding or "utf-8"
    with file.open() as stream:
        head = stream.read(1024)
    if not json.detect_encoding(head).startswith("utf-8") or codecs.lookup(encoding).name != "utf-8":
        return None
    if format == "jsonl":
        return None if head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[") else lambda _: True
    return row_end_finder(file, options) if format in ("csv", "tsv") else None
