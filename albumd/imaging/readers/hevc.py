"""Tile-by-tile decoding of a HEIF image item with FFmpeg's HEVC decoder."""

import struct
from collections.abc import Iterator
from itertools import groupby, product
from math import gcd

import av
import cv2
import numpy as np

from albumd.errors import UnreadablePhotoError
from albumd.imaging.raster import GREY_CHANNELS, Rectangle, Samples, Size, downscale_samples
from albumd.imaging.readers.heif_items import HeifItem, list_decoding_order

# Red and blue luma weights by ITU-T H.273 matrix code. Other codes are treated as BT.601, as in JPEG.
_LUMA_WEIGHTS_BY_MATRIX = {
    1: (0.2126, 0.0722),
    4: (0.30, 0.11),
    7: (0.212, 0.087),
    9: (0.2627, 0.0593),
    10: (0.2627, 0.0593),
}
_BT601_WEIGHTS = (0.299, 0.114)
_GBR_MATRIX_CODE = 0
# Encoders pad an image to whole blocks of up to this size.
_MAX_PADDING_PX = 128


def decode_image_item(
    item: HeifItem, max_downscale_factor: int, region: Rectangle, *, is_luma_only: bool = False
) -> tuple[Samples, int]:
    """Decode the tiles of `item` that intersect `region`, and return the samples and their downscale factor.

    The samples are in stored orientation, uint8 or uint16, with shape (height, width) for grey or (height, width, 3)
    for RGB. With `is_luma_only`, only luma is returned, without range expansion.
    """
    tiles, column_count = (item.derived_from, item.data[3] + 1) if item.item_type == b"grid" else ([item], 1)
    tile_width, tile_height = tiles[0].size
    width, height = item.size
    if column_count * tile_width < width or len(tiles) // column_count * tile_height < height:
        raise UnreadablePhotoError("damaged: its tiles do not cover the picture")
    rows = range(region.top // tile_height, -(-region.bottom // tile_height))
    cells = list(product(rows, range(region.left // tile_width, -(-region.right // tile_width))))
    factor = gcd(max_downscale_factor, tile_width, tile_height)  # tile edges must stay on whole pixels
    width, height, tile_width, tile_height = (-(-side // factor) for side in (width, height, tile_width, tile_height))

    canvas = matrix = None
    frames = _decode_tiles([tiles[row * column_count + column] for row, column in cells], has_loop_filter=factor == 1)
    for (row, column), frame in zip(cells, frames, strict=True):
        planes = _extract_planes(frame, tiles[0].size)[: GREY_CHANNELS if is_luma_only else None]
        if canvas is None or matrix is None:
            canvas = np.empty((height, width, len(planes)), planes[0].dtype)
            matrix = _build_rgb_matrix(frame, len(planes), item.get_colour_info(b"nclx"), is_luma_only=is_luma_only)
        target = canvas[row * tile_height :, column * tile_width :][:tile_height, :tile_width]
        tile = cv2.merge([_resize_plane(plane, (tile_width, tile_height)) for plane in planes])
        cv2.transform(tile[: target.shape[0], : target.shape[1]], matrix, dst=target)
    assert canvas is not None
    return (canvas[..., 0] if canvas.shape[2] == GREY_CHANNELS else canvas), factor


def _decode_tiles(tiles: list[HeifItem], *, has_loop_filter: bool) -> Iterator[av.VideoFrame]:
    for configuration, group in groupby(tiles, lambda tile: (bytes(tile.get_property(b"hvcC") or b""), tile.size)):
        decoder = av.VideoCodecContext.create("hevc", "r")
        decoder.extradata, (width, height) = configuration
        decoder.thread_count = 1  # each worker process uses one core
        decoder.options = {
            "err_detect": "explode",
            "max_pixels": str((width + _MAX_PADDING_PX) * (height + _MAX_PADDING_PX)),
            # Downscaling also hides block edges: an iPhone image differs by less than 0.2 levels.
            "skip_loop_filter": "default" if has_loop_filter else "all",
        }
        for tile in group:
            try:
                frame = _decode_coded_item(decoder, tile)
            except av.FFmpegError, ValueError:
                raise UnreadablePhotoError("damaged or cut short: its picture data cannot be decoded") from None
            decoder.flush_buffers()
            yield frame


def _decode_coded_item(decoder: av.VideoCodecContext, item: HeifItem) -> av.VideoFrame:
    """Decode the reference images of `item`, then `item`. Raise ValueError if the decoder outputs no frame for it."""
    frames = []
    for index, coded_item in enumerate(list_decoding_order(item)):
        packet = av.Packet(coded_item.data)
        packet.pts = index
        frames = decoder.decode(packet)
    # Drain the decoder, so that no tile is silently reordered or dropped.
    frame, *_ = (frame for frame in frames + decoder.decode(None) if frame.pts == index)
    return frame


def _extract_planes(frame: av.VideoFrame, size: Size) -> list[Samples]:
    """Return the planes of `frame` without the padding beyond `size`."""
    if frame.width < size[0] or frame.height < size[1]:
        raise UnreadablePhotoError("damaged: its picture is smaller than its header says")
    dtype = np.dtype(np.uint8 if frame.format.components[0].bits <= 8 else np.uint16)
    planes = []
    for plane in frame.planes[:3]:
        rows = np.frombuffer(memoryview(plane), dtype).reshape(plane.height, -1)
        planes.append(rows[: -(-size[1] * plane.height // frame.height), : -(-size[0] * plane.width // frame.width)])
    return planes


def _resize_plane(plane: Samples, size: Size) -> Samples:
    """Resize `plane` to `size`. Chroma is usually half size already, so a halved image needs no chroma resize."""
    plane = downscale_samples(plane, min(plane.shape[1] // size[0], plane.shape[0] // size[1]))
    return plane if plane.shape[::-1] == size else cv2.resize(plane, size, interpolation=cv2.INTER_LINEAR)


def _build_rgb_matrix(frame: av.VideoFrame, channel_count: int, nclx: bytes, *, is_luma_only: bool) -> Samples:
    """Return the `cv2.transform` matrix to full-range 8-bit or 16-bit samples. `nclx` overrides the stream's matrix."""
    code, is_full_range = frame.colorspace, frame.color_range == av.video.reformatter.ColorRange.JPEG
    if nclx:
        code, flags = struct.unpack_from(">HB", nclx, 4)
        # Limited range is the default in both headers. Some Sony cameras declare full range only in the stream.
        is_full_range |= bool(flags & 0x80)
    bit_depth = frame.format.components[0].bits
    scale, max_level = 1 << (bit_depth - 8), (1 << bit_depth) - 1
    black_level, luma_range, chroma_range = (
        (0, max_level, max_level) if is_full_range or is_luma_only else (16 * scale, 219 * scale, 224 * scale)
    )
    if channel_count == GREY_CHANNELS:
        matrix, offsets = np.ones((1, 1)) / luma_range, [black_level]
    elif code == _GBR_MATRIX_CODE:
        matrix, offsets = np.eye(3)[[2, 0, 1]] / luma_range, [black_level] * 3
    else:
        kr, kb = _LUMA_WEIGHTS_BY_MATRIX.get(code, _BT601_WEIGHTS)
        luma = np.array([kr, 1 - kr - kb, kb])
        ycbcr_matrix = np.array([luma, ([0, 0, 1] - luma) / (2 - 2 * kb), ([1, 0, 0] - luma) / (2 - 2 * kr)])
        matrix = np.linalg.inv(ycbcr_matrix) / [luma_range, chroma_range, chroma_range]
        offsets = [black_level, 128 * scale, 128 * scale]
    return np.asarray(np.column_stack([matrix, -matrix @ offsets]) * (0xFF if bit_depth == 8 else 0xFFFF))
