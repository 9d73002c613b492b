"""The names and the small files of a state folder."""

from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.formats.state_folder.layout import MARKER, model_id_of, segment_name
from skewless.pipelines.formats.state_folder.quarantine import quarantine_lines
from skewless.pipelines.formats.state_folder.sealed_files import decode_notes, encode_notes, sealed, unsealed

__all__ = [
    "MARKER",
    "decode_notes",
    "encode_notes",
    "layout",
    "model_id_of",
    "quarantine_lines",
    "sealed",
    "segment_name",
    "unsealed",
]
