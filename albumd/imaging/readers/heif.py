"""Reading of the primary image of a HEIC, HEIF or HIF file."""

import struct
from operator import add

import cv2
import numpy as np

from albumd.errors import UnreadablePhotoError
from albumd.imaging.colour.cicp import Cicp, convert_cicp_to_srgb
from albumd.imaging.limits import check_pixel_count
from albumd.imaging.metadata.tags import Tags
from albumd.imaging.raster import Raster, Rectangle, Size, compute_downscale_factor, get_oriented_size
from albumd.imaging.readers.base import ImageReader
from albumd.imaging.readers.heif_items import ALPHA_URNS, HeifItem, check_data_completeness, compute_orientation

# Codecs and derived images that the standard allows, but that no phone or camera uses for its primary image.
_UNSUPPORTED_ITEM_TYPES = {b"avc1", b"iden", b"iovl", b"j2k1", b"jpeg", b"lhv1", b"tmap", b"unci", b"vvc1"}


class HeifReader(ImageReader):
    """A reader for an HEVC image item. The container defines the orientation; EXIF only duplicates it."""

    def __init__(self, primary_item: HeifItem) -> None:
        _check_item(primary_item)
        self.primary_item = primary_item
        exif = next((item.data for item in primary_item.referenced_by if item.item_type == b"Exif"), b"")
        icc = primary_item.get_colour_info(b"prof") or primary_item.get_colour_info(b"rICC")
        self.tags = Tags.from_blocks(exif[4 + int.from_bytes(exif[:4]) :] or exif, primary_item.xmp, icc)
        nclx = b"" if icc else primary_item.get_colour_info(b"nclx")
        self._cicp = Cicp(*struct.unpack_from(">HH", nclx)) if nclx else None
        self.is_hdr = bool(self._cicp and self._cicp.is_hdr)
        left, top, right, bottom = self._aperture = compute_clean_aperture(primary_item)
        self.size = get_oriented_size((right - left, bottom - top), self.orientation)

    @property
    def orientation(self) -> int:
        """The container's rotation and mirroring as an EXIF orientation."""
        return compute_orientation(self.primary_item.properties)

    def load_raster(self, long_side: int | None) -> Raster:
        """Decode the upright image, downscaled towards `long_side` pixels."""
        return self._decode_region(self._aperture, long_side)

    def load_region(self, region: Rectangle) -> Raster:
        """Decode `region` of the upright image, using only the tiles that intersect it."""
        offset = self._aperture[:2] * 2
        stored_region = region.to_stored_orientation(self.size, self.orientation)
        return self._decode_region(Rectangle(*map(add, stored_region, offset, strict=False)), None)

    def _decode_region(self, region: Rectangle, long_side: int | None) -> Raster:
        # Deferred import: FFmpeg uses memory that is not needed unless the library contains HEIF files.
        from albumd.imaging.readers.hevc import decode_image_item

        colour, factor = decode_image_item(self.primary_item, compute_downscale_factor(self.size, long_side), region)
        alpha = None
        if alpha_item := self.primary_item.find_auxiliary_item(*ALPHA_URNS):
            _check_item(alpha_item)
            alpha, _ = decode_image_item(alpha_item, factor, Rectangle(0, 0, *alpha_item.size), is_luma_only=True)
            alpha = cv2.resize(alpha, colour.shape[1::-1])
        left, top, right, bottom = region
        scaled_region = Rectangle(left // factor, top // factor, -(-right // factor), -(-bottom // factor))
        raster = Raster(colour, alpha).crop_region(scaled_region).downscale_to_side(long_side)
        raster = convert_cicp_to_srgb(raster if self.is_hdr else raster.to_uint8(), self._cicp)
        return raster.apply_orientation(self.orientation)


def _check_item(item: HeifItem) -> None:
    tiles = item.derived_from if item.item_type == b"grid" else [item]
    item_types = {tile.item_type for tile in tiles}
    if unsupported_types := item_types & _UNSUPPORTED_ITEM_TYPES:
        raise UnreadablePhotoError(f"not supported: a HEIF picture of the kind {min(unsupported_types).decode()}")
    if item_types != {b"hvc1"}:
        raise UnreadablePhotoError("damaged: its header cannot be read")
    check_data_completeness(item)
    check_pixel_count(*item.size)
    width, height = tiles[0].size
    check_pixel_count(width * len(tiles), height)


def compute_clean_aperture(item: HeifItem) -> Rectangle:
    """Return the displayed region of the stored image."""
    aperture = Rectangle(0, 0, *item.size)
    for index, box in enumerate(item.properties):
        if box.box_type == b"clap":
            size = aperture.right - aperture.left, aperture.bottom - aperture.top
            crop = _parse_clap(box.payload, size, compute_orientation(item.properties[:index]))
            aperture = Rectangle(*map(add, crop, aperture[:2] * 2, strict=False))
    return aperture


def _parse_clap(clap: memoryview, stored_size: Size, orientation: int) -> Rectangle:
    """Return the stored region of a `clap` box, whose centre offset is relative to the image after `orientation`."""
    fractions = np.array(struct.unpack_from(">IIIIiIiI", clap))
    if not fractions[1::2].all():
        raise UnreadablePhotoError("damaged: its header gives the picture no size")
    size, offset = (fractions[::2] / fractions[1::2]).reshape(2, 2)
    full_size = get_oriented_size(stored_size, orientation)
    size = np.minimum(size.round(), full_size)
    corner = np.floor((full_size - size) / 2 + offset).clip(0, full_size - size)
    return Rectangle(*map(int, (*corner, *(corner + size)))).to_stored_orientation(full_size, orientation)
