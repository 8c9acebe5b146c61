"""Pixel hashes, which are a picture's only identity in a format 1 index until its file is read again."""

import sqlite3
from collections.abc import Iterator

import numpy as np

from albumd.db.queries.worker_lookups import get_unkeyed_picture_sizes
from albumd.db.serialisation import build_image_key, compute_content_hash
from albumd.imaging.colour.icc import convert_to_srgb
from albumd.imaging.decode import DecodedImage
from albumd.imaging.identity import ImageIdentity
from albumd.imaging.raster import get_oriented_size
from albumd.imaging.readers.factory import open_reader, translate_decoder_errors
from albumd.vision.arrays import Pixels
from albumd.vision.version import WORKING_LONG_SIDE_PX

EXIF_ORIENTATIONS = range(1, 9)


def hash_pixels(pixels: Pixels, full_size: tuple[int, int]) -> str:
    """Hash `pixels` together with `full_size`, since blank pictures of different shapes can have the same bytes."""
    return compute_content_hash(f"{full_size}{compute_content_hash(np.ascontiguousarray(pixels).data)}".encode())


def recover_keys(
    connection: sqlite3.Connection, path: bytes, data: bytes, image: DecodedImage, identity: ImageIdentity
) -> Iterator[tuple[str, str]]:
    """Yield the hash and image key of each indexed picture that has no key and is `image` in another orientation."""
    image_size, taken_at = (image.width, image.height), image.metadata.to_columns()["taken_at"]
    if not (sizes := get_unkeyed_picture_sizes(connection, path, taken_at, image_size)):
        return
    with translate_decoder_errors():
        reader = open_reader(data)
        # Downscaling does not commute with rotation, so `image.pixels` cannot be reused.
        stored_raster = reader.load_raster(WORKING_LONG_SIDE_PX).to_stored_orientation(identity.orientation)
        stored_size = get_oriented_size(image_size, identity.orientation)
        for orientation in EXIF_ORIENTATIONS:
            size = get_oriented_size(stored_size, orientation)
            if orientation != identity.orientation and size in sizes.values():
                raster = stored_raster.apply_orientation(orientation).downscale_to_side(WORKING_LONG_SIDE_PX)
                if (picture_hash := hash_pixels(convert_to_srgb(raster, reader.tags.icc), size)) in sizes:
                    yield picture_hash, build_image_key(identity.image_hash, orientation)
