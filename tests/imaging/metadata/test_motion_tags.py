"""Huawei's Motion Photos, which have a trailer and no XMP."""

import pytest

from albumd.imaging.copy_encoding import encode_copy, open_original
from albumd.imaging.decode import decode
from albumd.imaging.metadata.motion_tags import has_embedded_video
from albumd.imaging.metadata.tags import Tags
from albumd.imaging.video.decoder import open_paired_video
from tests.support import image_formats, pictures, videos

PIXELS = pictures.make_faceless_image(size=(96, 64))


def build_huawei_trailer(video_length):
    return b"%-20b%-20b%-20b" % (b"v6_f30", b"0:1500", b"LIVE_%d" % (video_length + 20))


@pytest.mark.parametrize("encode_still", [pictures.encode_pixels, image_formats.encode_heic])
def test_huawei_video_is_decoded_and_omitted_from_copy(tmp_path, encode_still):
    video = videos.encode_video([PIXELS] * 4)
    data = encode_still(PIXELS) + video + build_huawei_trailer(len(video))
    (path := tmp_path / "a.jpg").write_bytes(data)
    assert decode(data).metadata.has_video and has_embedded_video(bytes(path), Tags())
    assert image_formats.compute_mean_difference(open_paired_video(data, Tags(), None).decode_frame(3), PIXELS) < 10
    assert not decode(encode_copy(open_original(data), image_formats.PROVENANCE)).metadata.has_video


@pytest.mark.parametrize("video_length", [0, 100, 10**9])
def test_huawei_trailer_without_video_is_ignored(video_length):
    assert not decode(pictures.encode_pixels(PIXELS) + build_huawei_trailer(video_length)).metadata.has_video
