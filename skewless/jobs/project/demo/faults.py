"""What `demo --faults` does wrong on purpose, as real pipelines do by accident."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

LAGS_MS = {"clicks": 40_000}
PLANTED = {
    "late_data": "clicks reach the store 40 s after they are received",
    "missing_online": "ingest loses a short run of shows",
    "duplicate": "the export of clicks writes a stretch twice",
    "changed_data": "a job rounds the latest prices in the files",
    "definition_changed": "someone moves a boundary of price_bucket after serving",
}


def as_ingested(tables: Mapping[str, pa.Table]) -> dict[str, pa.Table]:
    lost = _stretch(tables["shows"], 0.85, 0.86)
    return {"items": tables["items"], "clicks": tables["clicks"], "shows": tables["shows"].filter(~lost)}


def as_exported(tables: Mapping[str, pa.Table]) -> dict[str, pa.Table]:
    clicks, items = tables["clicks"], tables["items"]
    prices = items["price"].to_numpy()
    rounded = pa.array(np.where(_stretch(items, 0.97, 1), prices.round(), prices))
    return {
        **tables,
        "clicks": pa.concat_tables([clicks, clicks.filter(_stretch(clicks, 0.7, 0.72))]),
        "items": items.set_column(items.schema.get_field_index("price"), "price", rounded),
    }


def as_edited(definitions: str) -> str:
    return definitions.replace("[10, 25, 50, 100, 250]", "[10, 25, 50, 100, 200]")


def _stretch(table: pa.Table, start: float, end: float) -> np.ndarray:
    """Marks the rows from the fraction `start` of the table to `end`: at least one, unless it is empty."""
    rows = np.arange(table.num_rows)
    return (rows >= int(start * table.num_rows)) & (rows <= int(end * table.num_rows))
