import io
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from albumd.copies.naming import MAX_NAME_BYTES, build_copy_name, list_copy_names, parse_original_prefix
from albumd.imaging.copy_encoding import encode_copy, open_original
from albumd.imaging.metadata.checksum import embed_checksum, verify_copy
from tests.support import pictures
from tests.support.image_formats import PROVENANCE

STEMS = st.builds(
    str.__mul__, st.text(st.characters(codec="utf-8", exclude_characters="/\\\0"), min_size=1), st.integers(1, 90)
)


@given(STEMS, st.sampled_from([".jpg", ".JPEG", ".heic"]))
def test_copy_name_fits_length_limit_and_identifies_original(stem, suffix):
    name = "x" + os.fsencode(stem)[: MAX_NAME_BYTES - 6].decode(errors="ignore") + suffix
    for copy_name, converted_to in list_copy_names(name).items():
        assert len(os.fsencode(copy_name)) <= MAX_NAME_BYTES
        assert name.startswith(parse_original_prefix(copy_name))
        assert copy_name != build_copy_name(name.replace(suffix, f"2{suffix}"), converted_to)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF"])
@given(offset_fraction=st.floats(0, 1, exclude_max=True))
def test_checksummed_copy_is_valid_and_any_changed_byte_is_detected(image_format, offset_fraction):
    data = embed_checksum(
        encode_copy(
            open_original(pictures.encode_pixels(pictures.make_faceless_image(size=(16, 16)), image_format)), PROVENANCE
        )
    )
    Image.open(io.BytesIO(data)).verify()
    assert verify_copy(data).is_intact
    edited_data = bytearray(data)
    edited_data[int(offset_fraction * len(data))] ^= 1
    assert not getattr(verify_copy(bytes(edited_data)), "is_intact", False)
