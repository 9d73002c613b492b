import json

import pytest

from skewless.errors import StateError
from skewless.pipelines.formats.state_folder.sealed_files import decode_notes, encode_notes

NOTES = {"plan": "é", "through": [1, 2]}
CONTENT = encode_notes(NOTES)


def test_notes_are_plain_json_and_come_back():
    assert json.loads(CONTENT)["notes"] == decode_notes(CONTENT, "f") == NOTES


def test_every_flipped_bit_and_every_cut_is_refused():
    number = int.from_bytes(CONTENT)
    flipped = [(number ^ 1 << bit).to_bytes(len(CONTENT)) for bit in range(8 * len(CONTENT))]
    for content in [*flipped, *(CONTENT[:kept] for kept in range(len(CONTENT)))]:
        with pytest.raises(StateError, match=r"^f( is damaged|: this state has format version)"):
            decode_notes(content, "f")


def test_a_newer_format_is_refused_however_it_is_sealed():
    with pytest.raises(StateError, match=r"version 2.*upgrade Skewless"):
        decode_notes(b'{"version": 2, "sha": ""}', "f")
