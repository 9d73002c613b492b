"""Opens the lake table that a path names. A format's library is imported only when a table needs it."""

from skewless.errors import InputError
from skewless.files import Place
from skewless.offline.io.lake.libraries import require_library
from skewless.offline.io.lake.snapshots import LakeSnapshot
from skewless.offline.io.listing import CATALOG
from skewless.offline.io.table_folders import ICEBERG_METADATA, READABLE_FORMATS, table_format


def open_snapshot(path: str, version: str | None = None, as_of_ms: int | None = None) -> LakeSnapshot | None:
    """Returns one version of the Delta or Iceberg table at `path`, or None if there is no such table."""
    place = None if path.startswith(CATALOG) else Place.of(path)
    format = place and ("iceberg" if ICEBERG_METADATA.fullmatch(place.name) else table_format(place))
    if place is None or format not in READABLE_FORMATS:
        if format is None and (version is not None or as_of_ms is not None):
            key = "as_of" if version is None else "version"
            raise InputError(f"`{key}` needs a Delta or Iceberg table, and there is none at {place or path}")
        return None
    require_library(format, place)
    if format == "delta":
        from skewless.offline.io.lake.delta import DeltaSnapshot

        return DeltaSnapshot(place, version, as_of_ms)
    from skewless.offline.io.lake.iceberg import IcebergSnapshot, open_iceberg

    return IcebergSnapshot(open_iceberg(place), str(place.absolute), version, as_of_ms)
