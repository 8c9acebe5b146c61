"""HEIF and AVIF structures that particular cameras and editors write."""

import io
import struct

import av
import numpy as np
import pytest
from PIL.ExifTags import Base

from albumd.errors import UnreadablePhotoError
from albumd.imaging.copy_encoding import encode_copy, open_original
from albumd.imaging.decode import decode
from albumd.imaging.raster import Raster
from albumd.imaging.readers.factory import open_reader
from albumd.imaging.readers.gain_maps import find_jpeg_gain_map
from tests.imaging.readers.test_heif import SCENE_PIXELS
from tests.imaging.writers.test_gain_maps import HDRGM_ATTRIBUTES, make_gain_map
from tests.support import image_formats, videos
from tests.support.heif_files import ItemSpec, build_box, build_clap_box, build_heif_file, extract_item
from tests.support.image_formats import PROVENANCE, compute_mean_difference, encode_heic


def test_full_range_stream_overrides_limited_range_nclx():
    data = bytearray(encode_heic(SCENE_PIXELS, matrix_coefficients=5, full_range_flag=1))
    expected = decode(bytes(data)).pixels
    flags_offset = data.index(b"colrnclx") + 14
    assert data[flags_offset] == 0x80
    data[flags_offset] = 0
    assert np.array_equal(decode(bytes(data)).pixels, expected)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_avif_crop_is_applied_before_orientation(orientation):
    uncropped_data = image_formats.encode_with_orientation("AVIF", SCENE_PIXELS, orientation)
    data = build_heif_file([extract_item(uncropped_data, build_clap_box(60, 40, 14, -6))], brand=b"avif")
    stored_pixels = Raster(decode(uncropped_data).pixels).to_stored_orientation(orientation).colour
    left, top = stored_pixels.shape[1] // 2 - 30 + 14, stored_pixels.shape[0] // 2 - 20 - 6
    expected = Raster(stored_pixels[top : top + 40, left : left + 60].copy()).apply_orientation(orientation)
    image = decode(data)
    assert np.array_equal(image.pixels, expected.colour)
    assert (
        (image.width, image.height) == expected.size == open_reader(encode_copy(open_original(data), PROVENANCE)).size
    )


def test_primary_thumbnail_resolves_to_its_master_image():
    items = [extract_item(encode_heic(pixels)) for pixels in (SCENE_PIXELS[::2, ::2], SCENE_PIXELS)]
    assert compute_mean_difference(decode(build_heif_file(items, [(b"thmb", 1, 2)])).pixels, SCENE_PIXELS) < 3


def test_predicted_image_is_decoded_after_its_references():
    frames = [np.roll(SCENE_PIXELS, 8 * index, axis=1) for index in range(3)]
    options = {"preset": "ultrafast", "x265-params": "bframes=0:pools=none:frame-threads=1:log-level=none:qp=10"}
    with av.open(io.BytesIO(videos.encode_video(frames, codec="libx265", options=options))) as container:
        configuration = container.streams.video[0].codec_context.extradata
        packets = [packet for packet in container.demux() if packet.size]
    assert not packets[-1].is_keyframe
    properties = build_box(b"hvcC", configuration), build_box(b"ispe", struct.pack(">4xII", 200, 136))
    items = [ItemSpec(b"hvc1", bytes(packet), properties) for packet in reversed(packets)]
    references = [(b"pred", 1, 2), (b"pred", 2, 3)]
    for extra_references in ([], [(b"pred", 3, 1)]):  # a cycle must terminate
        actual = decode(build_heif_file(items, references + extra_references)).pixels
        assert compute_mean_difference(actual, frames[-1]) < 3 < compute_mean_difference(actual, frames[0])


@pytest.mark.parametrize(
    ("brands", "message"),
    [
        (b"msf1\0\0\0\0iso8", "not supported"),
        (b"iso8\0\0\0\0hevc", "not supported"),
        (b"mp42\0\0\0\0isom", "not a picture"),
    ],
)
def test_image_sequence_is_distinguished_from_video(brands, message):
    with pytest.raises(UnreadablePhotoError, match=f"^{message}"):
        decode(build_box(b"ftyp", brands) + build_box(b"moov", bytes(64)) + build_box(b"mdat", bytes(64)))


@pytest.mark.parametrize("orientation", [1, 6])
def test_samsung_gain_map_is_transferred_to_jpeg_copy(orientation):
    gains, exif = make_gain_map(SCENE_PIXELS), image_formats.build_exif_block({Base.Orientation: orientation})
    role_box = build_box(b"auxC", bytes(4) + b"urn:com:samsung:photo:2024:aux:hdrgainmap\0")
    packet = image_formats.build_xmp_packet(f'{HDRGM_ATTRIBUTES} hdrgm:GainMapMax="2.3"')
    items = [
        extract_item(encode_heic(SCENE_PIXELS, exif=exif)),
        extract_item(encode_heic(np.dstack([gains] * 3)), role_box),
        ItemSpec(b"mime", packet, content_type=b"application/rdf+xml"),
        ItemSpec(b"Exif", (6).to_bytes(4) + exif),
    ]
    data = build_heif_file(items, [(b"auxl", 2, 1), (b"cdsc", 3, 2), (b"cdsc", 4, 1)])
    reader = open_reader(encode_copy(open_original(data), PROVENANCE))
    gain_map = find_jpeg_gain_map(reader)
    assert compute_mean_difference(gain_map.load_stored_raster(None).colour[..., 1], gains) < 2
    assert b'hdrgm:GainMapMax="2.3"' in gain_map.tags.xmp
    assert f'Item:Length="{len(gain_map.data)}"'.encode() in reader.tags.xmp
