"""Synthetic camera RAW files, because real full-size ones are too large for the repository."""

import numpy as np
import simplejpeg
from PIL.ExifTags import Base

from albumd.imaging.metadata.tiff_ifd import ASCII, BYTE, LONG, SHORT, Ifd, IfdEntry, TiffBuilder
from albumd.imaging.raster import Samples

_RATIONAL, _SIGNED_RATIONAL = 5, 10
_PHOTOMETRIC_CFA, _PHOTOMETRIC_YCBCR, _COMPRESSION_JPEG, _ILLUMINANT_D65 = 32803, 6, 7, 21
# The sensor has sRGB primaries.
_XYZ_TO_SENSOR = (3.2406, -1.5372, -0.4986, -0.9689, 1.8758, 0.0415, 0.0557, -0.2040, 1.0570)


def make_dng(pixels: Samples, preview: Samples, orientation: int = 1) -> bytes:
    """Return an uncompressed Bayer DNG of the sRGB `pixels`, with `preview` as its embedded JPEG."""
    builder = TiffBuilder("<")
    linear_table = ((np.arange(256) / 255) ** 2.2 * 65535).astype("<u2")
    mosaic = linear_table[pixels[..., 1]]
    mosaic[::2, ::2], mosaic[1::2, 1::2] = linear_table[pixels[::2, ::2, 0]], linear_table[pixels[1::2, 1::2, 2]]
    jpeg = simplejpeg.encode_jpeg(np.ascontiguousarray(preview), 90, colorsubsampling="422")

    def build_image_ifd(samples: Samples, data: bytes, short_tags: dict[int, list[int]]) -> Ifd:
        height, width = samples.shape[:2]
        long_tags = {
            Base.NewSubfileType: int(samples.ndim == 3),
            Base.ImageWidth: width,
            Base.ImageLength: height,
            Base.RowsPerStrip: height,
            Base.StripOffsets: builder.append_value(data),
            Base.StripByteCounts: len(data),
        }
        fields: Ifd = {tag: builder.pack_integers(LONG, value) for tag, value in long_tags.items()}
        return fields | {tag: builder.pack_integers(SHORT, *values) for tag, values in short_tags.items()}

    def pack_rationals(field_type: int, *values: float) -> IfdEntry:
        return IfdEntry(field_type, np.array([(round(value * 10_000), 10_000) for value in values], "<i4").tobytes())

    raw_ifd = build_image_ifd(mosaic, mosaic.tobytes(), {
        Base.BitsPerSample: [16], Base.SamplesPerPixel: [1], Base.Compression: [1],
        Base.PhotometricInterpretation: [_PHOTOMETRIC_CFA], Base.CFARepeatPatternDim: [2, 2],
    })  # fmt: skip
    raw_ifd[33422] = builder.pack_integers(BYTE, 0, 1, 1, 2)  # CFAPattern: red, green, green, blue.
    preview_ifd = build_image_ifd(preview, jpeg, {
        Base.BitsPerSample: [8, 8, 8], Base.SamplesPerPixel: [3], Base.Compression: [_COMPRESSION_JPEG],
        Base.PhotometricInterpretation: [_PHOTOMETRIC_YCBCR], Base.Orientation: [orientation],
        Base.CalibrationIlluminant1: [_ILLUMINANT_D65],
    })  # fmt: skip
    preview_ifd |= {
        Base.Make: IfdEntry(ASCII, b"albumd\0"),
        Base.Model: IfdEntry(ASCII, b"Test sensor\0"),
        Base.DNGVersion: builder.pack_integers(BYTE, 1, 4, 0, 0),
        Base.ColorMatrix1: pack_rationals(_SIGNED_RATIONAL, *_XYZ_TO_SENSOR),
        Base.AsShotNeutral: pack_rationals(_RATIONAL, 1, 1, 1),
        Base.SubIFDs: builder.pack_integers(LONG, builder.append_ifd(raw_ifd)),
    }
    return builder.build_file(preview_ifd)
