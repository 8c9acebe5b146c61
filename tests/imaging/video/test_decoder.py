"""Pairing of a photo with its video, and video decoding."""

import itertools
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from albumd.errors import UnusableVideoError
from albumd.imaging.decode import decode
from albumd.imaging.metadata import motion_tags
from albumd.imaging.readers.factory import open_reader
from albumd.imaging.video import decoder, header
from albumd.imaging.video.decoder import Video, open_paired_video
from albumd.vision.motion.alignment import align_frame
from tests.support import pictures
from tests.support.videos import (
    LIVE_PHOTO_IDENTIFIER,
    encode_video,
    make_live_still,
    make_live_video,
    make_motion_photo,
    make_samsung_photo,
)

SCENE_PIXELS = pictures.make_faceless_image(size=(96, 64))
# Each frame's brightness is 10 times its index.
NUMBERED_VIDEO = encode_video([np.full((32, 32, 3), 10 * index, np.uint8) for index in range(22)])


@pytest.mark.parametrize(
    "make_photo",
    [make_motion_photo, make_samsung_photo, lambda *parts: make_motion_photo(*parts, length_bytes=68)],
    ids=["google", "samsung", "wrong length"],
)
def test_embedded_video_is_detected(make_photo, tmp_path):
    data = make_photo(SCENE_PIXELS, NUMBERED_VIDEO)
    tags = open_reader(data).tags
    (tmp_path / "a.jpg").write_bytes(data)
    assert decode(data).metadata.has_video and motion_tags.has_embedded_video(bytes(tmp_path / "a.jpg"), tags)
    assert len(open_paired_video(data, tags, None).frame_times_seconds) == 22


def test_motion_tags_without_video_data_are_ignored():
    assert not decode(make_motion_photo(SCENE_PIXELS, b"", length_bytes=500)).metadata.has_video


@given(st.lists(st.integers(0, 21), min_size=1, max_size=12), st.sampled_from([2, 100]))
def test_frames_are_independent_of_access_order_and_cache_size(frame_indices, cached_frame_count):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoder, "MAX_CACHED_PIXELS", cached_frame_count * 32 * 32)
        video = Video(NUMBERED_VIDEO)
        assert [round(video.decode_frame(index).mean() / 10) for index in frame_indices] == frame_indices


@pytest.mark.parametrize(
    ("matrix", "to_stored_orientation"),
    [
        ((0, 1, -1, 0), np.rot90),
        ((0, -1, 1, 0), lambda pixels: np.rot90(pixels, -1)),
        ((-1, 0, 0, -1), lambda pixels: np.rot90(pixels, 2)),
        ((-1, 0, 0, 1), np.fliplr),
        ((0, 1, 1, 0), lambda pixels: pixels.transpose(1, 0, 2)),
    ],
)
def test_display_matrix_is_applied(matrix, to_stored_orientation):
    assert (
        np.abs(
            Video(encode_video([to_stored_orientation(SCENE_PIXELS)], matrix=matrix)).decode_frame(0).astype(int)
            - SCENE_PIXELS
        ).mean()
        < 6
    )


@pytest.mark.parametrize(
    ("still_identifier", "video_identifier"), list(itertools.product([None, LIVE_PHOTO_IDENTIFIER], repeat=2))
)
def test_pairing_is_verified_only_if_both_files_have_identifier(still_identifier, video_identifier, tmp_path):
    (video_path := tmp_path / "a.mov").write_bytes(encode_video([SCENE_PIXELS], identifier=video_identifier))
    data = make_live_still(SCENE_PIXELS, still_identifier) if still_identifier else pictures.encode_pixels(SCENE_PIXELS)
    assert open_paired_video(data, open_reader(data).tags, video_path).is_pairing_verified == bool(
        still_identifier and video_identifier
    )


@pytest.mark.parametrize(
    ("make_content", "reason"),
    [
        (lambda: encode_video([SCENE_PIXELS], identifier=LIVE_PHOTO_IDENTIFIER.replace("D", "E")), "another photo"),
        (lambda: encode_video([SCENE_PIXELS] * 12, frames_per_second=1), "over 10 seconds"),
        (lambda: NUMBERED_VIDEO[:-300], "damaged"),
        (lambda: b"", "damaged"),
        (lambda: b"#EXTM3U\nother.mov\n", "no video"),
    ],
)
def test_unusable_video_is_rejected_from_header(make_content, reason, tmp_path):
    (video_path := tmp_path / "a.mov").write_bytes(make_content())
    with pytest.raises(UnusableVideoError, match=reason):
        header.get_pairing_method(LIVE_PHOTO_IDENTIFIER, video_path)


def test_oversized_video_is_rejected(tmp_path):
    with open(tmp_path / "a.mov", "wb") as file:
        file.truncate(header.MAX_VIDEO_BYTES + 1)
    with pytest.raises(UnusableVideoError, match="over 100 MB"):
        header.get_pairing_method(None, tmp_path / "a.mov")


@pytest.mark.parametrize(
    ("limit_name", "value"), [("MAX_FRAMES", 10), ("MAX_FRAME_PIXELS", 500), ("MAX_DECODED_PIXELS", 2000)]
)
def test_exceeding_decode_limit_raises_unusable_video_error(limit_name, value, monkeypatch):
    monkeypatch.setattr(decoder, limit_name, value)
    with pytest.raises(UnusableVideoError):
        Video(NUMBERED_VIDEO).decode_frame(9)


@given(st.lists(st.tuples(st.integers(0, len(NUMBERED_VIDEO) - 1), st.integers(0, 255)), min_size=1, max_size=30))
def test_corrupt_video_gives_frame_or_unusable_video_error(edits):
    data = bytearray(NUMBERED_VIDEO)
    for offset, byte in edits:
        data[offset] = byte
    with suppress(UnusableVideoError):
        video = Video(bytes(data))
        assert video.decode_frame(len(video.frame_times_seconds) // 2).shape[2] == 3


def test_transformed_still_aligns_with_frame_and_other_scene_does_not():
    frame, still = Video(make_live_video()).decode_frame(7), pictures.make_blink_portrait()
    alignment = align_frame(np.ascontiguousarray(np.rot90(still[60:480, 80:400], 2)), frame)
    assert np.allclose(alignment.still_to_frame @ (319, 419, 1), (80 / 1.5, 60 / 1.5), atol=2)
    assert align_frame(np.ascontiguousarray(still[:, ::-1]), frame).is_mirrored
    assert align_frame(pictures.make_faceless_image(size=pictures.PORTRAIT_SIZE_PX), frame) is None


@pytest.mark.parametrize(
    "name",
    [
        *("iphone15_portrait.heic", "iphone16_selfie.jpg", "iphone7_upside_down.jpg"),
        *("pixel_3a.MP.jpg", "pixel_mvimg.jpg", "samsung_s22_ultra.heic"),
    ],
)
def test_real_video_frame_aligns_with_still(name, data_directory):
    path = data_directory / "formats/motion" / name
    data = path.read_bytes()
    video = open_paired_video(data, open_reader(data).tags, path.with_suffix(".mov"))
    frame = video.decode_frame(int(np.abs(np.subtract(video.frame_times_seconds, video.still_time_seconds)).argmin()))
    alignment = align_frame(decode(data, 500).pixels, frame)
    (scale_x, shear), (_, scale_y) = alignment.still_to_frame[:, :2]
    assert video.is_pairing_verified and alignment.correlation > 0.9 and not alignment.is_mirrored
    assert scale_x > 0 and scale_y > 0 and abs(shear) < scale_x / 10
