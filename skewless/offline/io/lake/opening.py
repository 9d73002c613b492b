"""Opens the lake table that a path names. A format's library is imported only when a table needs it."""

from skewless.errors import InputError
from skewless.files import Place
from skewless.offline.io.lake.libraries import require_library
from skewless.offline.io.lake.snapshots import LakeSnapshot
from skewless.offline.io.lake.writing import TableWriter
from skewless.offline.io.listing import CATALOG
from skewless.offline.io.table_folders import ICEBERG_METADATA, LAKE_FORMATS, is_in_catalog, table_format


def open_snapshot(path: str, version: str | None = None, as_of_ms: int | None = None) -> LakeSnapshot | None:
    """Returns one version of the Delta or Iceberg table at `path`, or None if there is no such table."""
    place = None if path.startswith(CATALOG) else Place.of(path)
    format = place and ("iceberg" if ICEBERG_METADATA.fullmatch(place.name) else table_format(place))
    if place is None or format not in LAKE_FORMATS:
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


def open_writer(place: Place, format: str) -> TableWriter:
    """Returns the writer of a "delta" or "iceberg" table at `place`, which is absolute."""
    require_library(format, place)
    if format == "delta":
        from skewless.offline.io.lake.delta_writer import DeltaWriter

        return DeltaWriter(place)
    from skewless.offline.io.lake.iceberg_writer import CatalogWriter, FolderWriter

    return CatalogWriter(place) if is_in_catalog(place) else FolderWriter(place)
