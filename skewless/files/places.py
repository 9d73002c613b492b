"""Names a file or folder, on a disk or in an object store, and opens it with PyArrow's file systems."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from skewless.errors import InputError

if TYPE_CHECKING:  # PyArrow is imported on first use, so that `skewless --help` starts quickly.
    from pyarrow import fs

_SCHEMES = {
    "s3": "s3",
    "s3a": "s3",
    "gs": "gs",
    "gcs": "gs",
    "hdfs": "hdfs",
    "abfs": "abfs",
    "abfss": "abfss",
    "iceberg": "iceberg",  # A table in a catalog. It has no file system of its own.
}
# A `?` in a glob is told from the one before settings by the `name=` that follows.
_URI = re.compile(r"(?P<scheme>[^:/]+)://(?P<host>[^/?]*)(?P<path>.*?)(?P<settings>\?\w+=[^/]*(?://.*)?)?")


def is_remote(location: object) -> bool:
    return isinstance(location, str) and "://" in location and not location.startswith("file://")


@dataclass(frozen=True)
class Place:
    """A file or folder. `root` is empty on a disk, and else is a URI with no path, such as `s3://bucket`.

    A place holds no connection. Each process that uses it, such as a Spark executor or a forked worker of a
    data loader, opens its own, with its own credentials. `settings` is the URI's query, and `endpoint` is the
    URL of an S3 store outside AWS.
    """

    path: str
    root: str = ""
    settings: str = ""
    endpoint: str | None = None

    @staticmethod
    def of(location: Place | str | os.PathLike[str]) -> Place:
        if isinstance(location, Place):
            return location
        text = os.fspath(location)
        if text.startswith("file://"):
            return Place(unquote(text.removeprefix(f"file://{urlsplit(text).netloc}")))
        if not is_remote(location):
            return Place(text)
        uri = _URI.fullmatch(text)
        if uri is None or uri["scheme"] not in _SCHEMES:
            known = ", ".join(f"{scheme}://" for scheme in _SCHEMES)
            raise InputError(f"cannot use {text.partition('://')[0]}://: a URI starts with one of {known}")
        root = f"{_SCHEMES[uri['scheme']]}://{uri['host']}"
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        return Place(uri["path"].rstrip("/"), root, uri["settings"] or "", endpoint)

    def __str__(self) -> str:
        """Leaves out the password and the settings, which may hold secrets."""
        return re.sub(r"//[^/]*:[^/]*@", "//", self.root) + self.path

    def __truediv__(self, name: str) -> Place:
        return replace(self, path=f"{self.path}/{name}")

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def absolute(self) -> Place:
        return self if self.root else Place(os.path.realpath(self.path))

    def beside(self, suffix: str) -> Place:
        return replace(self, path=self.path + suffix)

    def resolved(self) -> tuple[fs.FileSystem, str]:
        """Returns PyArrow's file system for this place, and the path within it."""
        from pyarrow import fs

        if not self.root:
            return fs.LocalFileSystem(), os.path.abspath(self.path)
        with self.failing_to("open"):
            filesystem, base = _connect(os.getpid(), self.root, self.settings, self.endpoint)
        return filesystem, base.rstrip("/") + self.path

    def info(self) -> fs.FileInfo:
        filesystem, path = self.resolved()
        with self.failing_to("read"):
            return filesystem.get_file_info(path)

    def exists(self) -> bool:
        return self.info().type.name != "NotFound"

    def is_folder(self) -> bool:
        return self.info().type.name == "Directory" if self.root else os.path.isdir(self.path)

    def entries(self, *, recursive: bool = False) -> dict[str, fs.FileInfo]:
        """Lists a folder in order, by each entry's path from here. A missing folder is empty."""
        from pyarrow import fs

        filesystem, path = self.resolved()
        with self.failing_to("read"):
            found = filesystem.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=recursive))
        return {info.path[len(path) :].lstrip("/"): info for info in sorted(found, key=lambda i: i.path)}

    def open(self) -> IO[bytes]:
        filesystem, path = self.resolved()
        with self.failing_to("read"):
            return filesystem.open_input_stream(path, compression=None, buffer_size=1 << 20)

    def read_bytes(self) -> bytes:
        with self.failing_to("read"), self.open() as stream:
            return stream.read()

    def remove(self) -> None:
        """Removes a file, or a folder with all that it holds, if it is there."""
        filesystem, path = self.resolved()
        if self.exists():
            with self.failing_to("remove"):
                (filesystem.delete_dir if self.is_folder() else filesystem.delete_file)(path)

    @contextlib.contextmanager
    def failing_to(self, verb: str) -> Iterator[None]:
        """Turns a failure in the block into an InputError: "cannot <verb> <place>: <cause>"."""
        import pyarrow as pa

        try:
            yield
        except (OSError, pa.ArrowException, ImportError) as error:
            cause = os.strerror(code) if (code := getattr(error, "errno", None)) else error
            raise InputError(f"cannot {verb} {self}: {cause}") from None


@functools.cache
def _connect(process: int, root: str, settings: str, endpoint: str | None) -> tuple[fs.FileSystem, str]:
    """Makes one client for each process, as a forked child that used its parent's would get its replies.

    The parent's client stays in the child's cache, as closing it there could end the parent's TLS sessions.
    """
    from pyarrow import fs

    if root.startswith("s3://") and endpoint and not settings and "@" not in root:
        # Given only a URI, Arrow may first ask AWS for the bucket's region.
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
        return fs.S3FileSystem(endpoint_override=endpoint, region=region), root.removeprefix("s3://")
    return fs.FileSystem.from_uri(f"{root}/{settings}")
