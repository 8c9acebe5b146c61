"""TIFF output. Strips are written directly, because no dependency writes both 16-bit colour and arbitrary tags."""

import zlib

import numpy as np
from PIL.ExifTags import IFD, Base

from albumd.imaging.metadata.copy_xmp import build_copy_xmp
from albumd.imaging.metadata.provenance import Provenance
from albumd.imaging.metadata.tiff_ifd import BYTE, IFD_POINTER, LONG, SHORT, Ifd, IfdEntry, TiffBuilder
from albumd.imaging.raster import CMYK_CHANNELS, GREY_CHANNELS, RGB_CHANNELS, Raster, Samples
from albumd.imaging.readers.base import ImageReader
from albumd.imaging.readers.tiff import LAYOUT_TAGS, PHOTOMETRIC_MINISBLACK, PHOTOMETRIC_RGB, PHOTOMETRIC_SEPARATED
from albumd.imaging.writers.thumbnails import ThumbnailRenderer

_COMPRESSION_NONE, _COMPRESSION_DEFLATE = 1, 8
_PREDICTOR_HORIZONTAL = 2
_UNASSOCIATED_ALPHA = 2
_PHOTOMETRIC_BY_CHANNEL_COUNT = {
    GREY_CHANNELS: PHOTOMETRIC_MINISBLACK,
    RGB_CHANNELS: PHOTOMETRIC_RGB,
    CMYK_CHANNELS: PHOTOMETRIC_SEPARATED,
}
_STRIP_BYTES = 256_000
_PHOTOSHOP_LAYERS_TAG = 37724
# Tags that describe the original's sample layout or its additional images.
_EXCLUDED_TAGS = LAYOUT_TAGS | {
    Base.MinSampleValue, Base.MaxSampleValue, Base.SMinSampleValue, Base.SMaxSampleValue, Base.FreeOffsets,
    Base.FreeByteCounts, Base.PageNumber, Base.SubIFDs, IFD.Exif, IFD.GPSInfo, _PHOTOSHOP_LAYERS_TAG,
}  # fmt: skip


def write_tiff(reader: ImageReader, raster: Raster, provenance: Provenance) -> bytes:
    """Encode `raster` (in stored orientation) as a TIFF with the tags of `reader` and `provenance`."""
    exif = reader.tags.exif
    builder = TiffBuilder(exif.byte_order)
    ifd = {tag: entry for tag, entry in exif.ifd0.items() if tag not in _EXCLUDED_TAGS and entry.type < IFD_POINTER}
    ifd |= exif.write_sub_ifds(builder)
    ifd[Base.XMLPacket] = IfdEntry(BYTE, build_copy_xmp(reader.tags.xmp, provenance))
    if resources := ifd.get(Base.ImageResources):  # Photoshop resources include a thumbnail
        new_resources = ThumbnailRenderer(raster, reader.tags.icc).replace_thumbnails(bytes(resources.value))
        ifd[Base.ImageResources] = resources._replace(value=new_resources)
    if Base.Orientation in ifd:  # libtiff reports an invalid orientation
        ifd[Base.Orientation] = builder.pack_integers(SHORT, exif.orientation)
    is_compressed = exif.get_integer(Base.Compression) not in (None, _COMPRESSION_NONE)
    return builder.build_file(ifd | _append_image(builder, raster, is_compressed))


def _append_image(builder: TiffBuilder, raster: Raster, is_compressed: bool) -> Ifd:
    """Append the strips of `raster` to `builder`, and return the IFD entries that describe them."""
    width, height = raster.size
    samples = raster.interleave_channels().reshape(height, width, -1)
    strip_rows = max(_STRIP_BYTES // samples[0].nbytes, 1)
    offsets, lengths = [], []
    for top in range(0, height, strip_rows):
        strip = _encode_strip(samples[top : top + strip_rows], builder.byte_order, is_compressed)
        offsets.append(builder.append_value(strip))
        lengths.append(len(strip))
    long_tags = {
        Base.ImageWidth: [width],
        Base.ImageLength: [height],
        Base.RowsPerStrip: [strip_rows],
        Base.StripOffsets: offsets,
        Base.StripByteCounts: lengths,
    }
    short_tags = {
        Base.BitsPerSample: [8 * samples.itemsize] * samples.shape[2],
        Base.SamplesPerPixel: [samples.shape[2]],
        Base.PhotometricInterpretation: [_PHOTOMETRIC_BY_CHANNEL_COUNT[raster.channel_count]],
        Base.PlanarConfiguration: [1],
        Base.Compression: [_COMPRESSION_DEFLATE if is_compressed else _COMPRESSION_NONE],
        Base.Predictor: [_PREDICTOR_HORIZONTAL] if is_compressed else [],
        Base.ExtraSamples: [] if raster.alpha is None else [_UNASSOCIATED_ALPHA],
    }
    return {
        tag: builder.pack_integers(field_type, *values)
        for field_type, table in ((LONG, long_tags), (SHORT, short_tags))
        for tag, values in table.items()
        if values
    }


def _encode_strip(samples: Samples, byte_order: str, is_compressed: bool) -> bytes | memoryview:
    if is_compressed:
        samples = np.diff(samples, axis=1, prepend=samples.dtype.type(0))
    strip = np.ascontiguousarray(samples, f"{byte_order}u{samples.itemsize}").view(np.uint8).data.cast("B")
    return zlib.compress(strip, 1) if is_compressed else strip
