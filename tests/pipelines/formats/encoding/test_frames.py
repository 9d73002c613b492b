import io

import pytest

from skewless.errors import StateError
from skewless.pipelines.formats.encoding.frames import FrameKind, encode_frame, read_frames

FIRST, SECOND = encode_frame(FrameKind.WINS, b"first"), encode_frame(FrameKind.AUDITS, b"second\0\0\0\0")


def payloads(data, may_be_torn=True):
    return [bytes(frame.payload) for frame in read_frames(io.BytesIO(data), "f", may_be_torn=may_be_torn)]


def test_the_bytes_of_a_frame_do_not_change():
    assert (
        encode_frame(FrameKind.COMMIT, b"123456789").hex(" ", -4)
        == "534b574c 01000100 09000000 00000000 379ffc17 31323334 35363738 392639f4 cb"
    )


def test_frames_come_back_in_order():
    assert payloads(FIRST + SECOND + encode_frame(FrameKind.WINS, b"")) == [b"first", b"second\0\0\0\0", b""]


@pytest.mark.parametrize("kept", range(1, len(SECOND)))
def test_a_last_frame_cut_anywhere_is_left_out_only_where_that_may_happen(kept):
    assert payloads(FIRST + SECOND[:kept]) == [b"first"]
    with pytest.raises(StateError, match=f"f is damaged: the frame at byte {len(FIRST)} is cut short"):
        payloads(FIRST + SECOND[:kept], may_be_torn=False)


@pytest.mark.parametrize("kept", [0, 5, 20, 23])
def test_a_tail_that_a_power_cut_left_as_zeros_is_torn(kept):
    assert payloads(FIRST + SECOND[:kept].ljust(4096, b"\0")) == [b"first"]


@pytest.mark.parametrize("kept", [17, 18, 19, *range(len(SECOND) - 3, len(SECOND))])
def test_zeros_may_start_within_a_checksum_only_where_a_sector_does(kept):
    def torn_at(offset):
        return encode_frame(FrameKind.WINS, bytes(offset - kept - 24)) + SECOND[:kept].ljust(
            len(SECOND), b"\0"
        )

    assert len(payloads(torn_at(512))) == 1
    with pytest.raises(StateError, match="fails its checksum"):
        payloads(torn_at(500))


def test_zeros_followed_by_data_are_damage():
    with pytest.raises(StateError, match="damaged"):
        payloads(FIRST + bytes(100) + SECOND)


def test_any_flipped_bit_is_damage_even_in_the_last_frame():
    for bit in range(8 * len(FIRST + SECOND)):
        data = bytearray(FIRST + SECOND)
        data[bit // 8] ^= 1 << bit % 8
        start = 0 if bit // 8 < len(FIRST) else len(FIRST)
        with pytest.raises(StateError, match=f"the frame at byte {start} fails its checksum"):
            payloads(bytes(data))


def test_a_release_that_reads_version_1_refuses_only_a_retraction(monkeypatch):
    written = {kind: encode_frame(kind, b"rows") for kind in FrameKind}
    monkeypatch.setattr("skewless.pipelines.formats.encoding.frames.FRAME_VERSION", 1)

    with pytest.raises(StateError, match=r"format version 2.*upgrade Skewless"):
        payloads(written.pop(FrameKind.RETRACTION))
    assert payloads(b"".join(written.values())) == [b"rows"] * len(written)


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(FrameKind, "version", 3)
        newer = encode_frame(FrameKind.WINS, b"")
    with pytest.raises(StateError, match=r"format version 3.*upgrade Skewless"):
        payloads(newer)
