"""Reading of the first page of a TIFF, and enumeration of the images in TIFF and TIFF-based RAW files."""

from dataclasses import replace
from functools import partial
from itertools import accumulate

import numpy as np
from PIL.ExifTags import Base

from albumd.errors import UnreadablePhotoError
from albumd.imaging.metadata.exif import Exif
from albumd.imaging.metadata.tags import Tags
from albumd.imaging.metadata.tiff_ifd import HEADER_BYTES, LONG, SHORT, Ifd, TiffBuilder, TiffParser, get_tag_bytes
from albumd.imaging.raster import GREY_CHANNELS, RGB_CHANNELS, Raster, Size, get_oriented_size
from albumd.imaging.readers.base import ImageReader, TruncatedFileError
from albumd.imaging.readers.pillow import decode_16_bit_raster, decode_pillow_image, open_image

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
PHOTOMETRIC_MINISWHITE, PHOTOMETRIC_MINISBLACK, PHOTOMETRIC_RGB, PHOTOMETRIC_SEPARATED = 0, 1, 2, 5
_SEPARATE_PLANES = 2
# Each of these is 1 or absent if the samples need no decoding.
_ENCODING_TAGS = (Base.Compression, Base.PlanarConfiguration, Base.SampleFormat, Base.FillOrder, Base.Predictor)
_POSITION_TAGS = (Base.StripOffsets, Base.StripByteCounts, Base.TileOffsets, Base.TileByteCounts)
LAYOUT_TAGS = frozenset({
    *_POSITION_TAGS, Base.ImageWidth, Base.ImageLength, Base.BitsPerSample, Base.Compression, Base.FillOrder,
    Base.PhotometricInterpretation, Base.SamplesPerPixel, Base.RowsPerStrip, Base.PlanarConfiguration, Base.T4Options,
    Base.T6Options, Base.Predictor, Base.ColorMap, Base.TileWidth, Base.TileLength, Base.ExtraSamples,
    Base.SampleFormat, Base.JPEGTables, *range(Base.JPEGProc, Base.ReferenceBlackWhite + 1),
})  # fmt: skip
# Photometric interpretations from this value upwards denote sensor data.
_MIN_RAW_PHOTOMETRIC = 32803
# The photometric interpretations of colour filter array data and linear RAW.
_SENSOR_PHOTOMETRICS = (32803, 34892)
_MAX_IMAGES = 64
_UNSUPPORTED_COMPRESSIONS = {
    52546: "JPEG XL", 50002: "JPEG XL", 34712: "JPEG 2000", 34934: "JPEG XR", 22610: "JPEG XR", 34887: "LERC",
    9: "VC-5",
}  # fmt: skip


class TiffReader(ImageReader):
    """A reader for the primary image of a TIFF."""

    def __init__(self, data: bytes) -> None:
        self._data, self.tags = data, read_tiff_tags(data)
        tiff, exif = TiffParser(data), self.tags.exif
        if not exif.ifd0:  # many writers place the IFD at the end of the file
            raise TruncatedFileError
        ifds = list_image_ifds(tiff)
        full_size_ifds = [ifd for ifd in ifds if not is_reduced_resolution(tiff, ifd) and _is_standard_image(tiff, ifd)]
        # IFD0 may be a thumbnail that holds the descriptive tags of a later full-size image.
        if full_size_ifds and is_reduced_resolution(tiff, exif.ifd0):
            tags = {tag: entry for tag, entry in exif.ifd0.items() if tag not in {*LAYOUT_TAGS, Base.NewSubfileType}}
            layout = {tag: entry for tag, entry in full_size_ifds[0].items() if tag in LAYOUT_TAGS}
            self.tags = replace(self.tags, exif=replace(exif, ifd0=tags | layout))
        self.size = get_oriented_size(_get_image_size(tiff, self.tags.exif.ifd0), exif.orientation)
        self.is_raw_candidate = _is_raw_candidate(tiff, ifds)
        self.has_standard_image = bool(full_size_ifds) and _is_majority_of_file(tiff, full_size_ifds[0])
        """Whether a non-RAW image occupies most of the file, which is then readable even if it resembles a RAW."""

    def load_raster(self, long_side: int | None) -> Raster:
        """Decode the upright image, downscaled towards `long_side` pixels."""
        raster = self._view_samples() or self._decode_raster(long_side)
        return raster.downscale_to_side(long_side).apply_orientation(self.tags.exif.orientation)

    def _view_samples(self) -> Raster | None:
        """Return a view of samples that need no decoding, or None. This avoids a second copy of a 1 GB scan."""
        exif = self.tags.exif
        get_integers = partial(TiffParser(self._data).get_integers, exif.ifd0)
        offsets, lengths, bit_depths = map(get_integers, (Base.StripOffsets, Base.StripByteCounts, Base.BitsPerSample))
        is_unencoded = (
            (exif.get_integer(Base.PhotometricInterpretation), len(bit_depths))
            in ((PHOTOMETRIC_MINISBLACK, GREY_CHANNELS), (PHOTOMETRIC_RGB, RGB_CHANNELS))
            and exif.get_integer(Base.SamplesPerPixel) in (None, len(bit_depths))
            and set(bit_depths) in ({8}, {16})
            and all(exif.get_integer(tag) in (None, 1) for tag in _ENCODING_TAGS)
        )
        width, height = get_oriented_size(self.size, exif.orientation)
        sample_count = width * height * len(bit_depths)
        if not (is_unencoded and offsets and sum(lengths) == sample_count * bit_depths[0] // 8):
            return None
        if list(accumulate(lengths[:-1], initial=offsets[0])) != offsets:
            return None
        if offsets[0] + sum(lengths) > len(self._data):
            raise TruncatedFileError
        samples = np.frombuffer(self._data, f"{exif.byte_order}u{bit_depths[0] // 8}", sample_count, offsets[0])
        shape = (height, width) if len(bit_depths) == GREY_CHANNELS else (height, width, RGB_CHANNELS)
        return Raster(np.require(samples.reshape(shape), f"uint{bit_depths[0]}", "A"))

    def _decode_raster(self, long_side: int | None) -> Raster:
        exif = self.tags.exif
        check_compression(TiffParser(self._data), exif.ifd0)
        interpretation = exif.get_integer(Base.PhotometricInterpretation)
        if (exif.get_integer(Base.BitsPerSample) or 1) <= 8 or interpretation == PHOTOMETRIC_SEPARATED:
            return decode_pillow_image(open_image(self._build_minimal_tiff(), "TIFF"), long_side)
        if interpretation == PHOTOMETRIC_RGB and exif.get_integer(Base.PlanarConfiguration) == _SEPARATE_PLANES:
            # OpenCV misreads planar RGB, so each plane is decoded as a grey image.
            planes = [decode_16_bit_raster(self._build_minimal_tiff(plane)).colour for plane in range(RGB_CHANNELS)]
            raster = Raster(np.dstack(planes))
        else:
            raster = decode_16_bit_raster(self._build_minimal_tiff())
        if interpretation == PHOTOMETRIC_MINISWHITE:
            raster = Raster(~raster.colour)
        # An extra channel of unspecified type, such as a film scanner's infrared channel, is not alpha.
        return raster if exif.get_integer(Base.ExtraSamples) else Raster(raster.colour)

    def _build_minimal_tiff(self, plane: int | None = None) -> bytes:
        """Return the file with an IFD of layout tags only, so that corrupt metadata cannot make a decoder fail."""
        tiff, ifd0 = TiffParser(self._data), self.tags.exif.ifd0
        builder = TiffBuilder(tiff.byte_order)
        builder.append_value(memoryview(self._data)[HEADER_BYTES:])
        layout = {tag: tiff.get_integers(ifd0, tag) for tag in LAYOUT_TAGS}
        offsets = layout[Base.StripOffsets] or layout[Base.TileOffsets]
        if not offsets or max(offsets) >= len(self._data):
            raise TruncatedFileError
        if plane is not None:
            plane_count = tiff.get_integer(ifd0, Base.SamplesPerPixel) or 1
            for tag in (*_POSITION_TAGS, Base.BitsPerSample, Base.SampleFormat):
                values_per_plane = len(layout[tag]) // plane_count
                layout[tag] = layout[tag][plane * values_per_plane : (plane + 1) * values_per_plane] or layout[tag]
            layout |= {Base.SamplesPerPixel: [1], Base.PhotometricInterpretation: [PHOTOMETRIC_MINISBLACK]}
            layout |= {Base.PlanarConfiguration: [1], Base.ExtraSamples: []}
        entries: Ifd = {tag: ifd0[tag] for tag in (Base.JPEGTables, Base.ReferenceBlackWhite) if tag in ifd0}
        for tag, values in layout.items():
            if values and tag not in entries:
                entries[tag] = builder.pack_integers(SHORT if max(values) <= 0xFFFF else LONG, *values)
        return builder.build_file(entries)


def _is_raw_candidate(tiff: TiffParser, ifds: list[Ifd]) -> bool:
    """Return whether the file may be a RAW, whose IFD0 usually holds a preview, sensor data or no image.

    A camera make, SubIFD or DNG version alone is weak evidence, because editors copy these tags.
    """
    ifd0 = ifds[0]
    if not _is_standard_image(tiff, ifd0) or any(has_sensor_data(tiff, ifd) for ifd in ifds):
        return True
    is_from_camera = Base.Make in ifd0 or Base.DNGVersion in ifd0
    has_raw_layout = is_reduced_resolution(tiff, ifd0) or Base.SubIFDs in ifd0
    return is_from_camera and has_raw_layout and not _is_ifd0_primary(tiff, ifds)


def _is_ifd0_primary(tiff: TiffParser, ifds: list[Ifd]) -> bool:
    """Return whether the first IFD is the primary image and not a preview."""
    ifd0 = ifds[0]
    if is_reduced_resolution(tiff, ifd0):
        return _is_majority_of_file(tiff, ifd0)
    return _get_image_size(tiff, ifd0) == max(_get_image_size(tiff, ifd) for ifd in ifds)


def _is_standard_image(tiff: TiffParser, ifd: Ifd) -> bool:
    interpretation = tiff.get_integer(ifd, Base.PhotometricInterpretation)
    return interpretation is not None and interpretation < _MIN_RAW_PHOTOMETRIC


def _is_majority_of_file(tiff: TiffParser, ifd: Ifd) -> bool:
    return 2 * sum(map(len, get_strips_or_tiles(tiff, ifd))) > len(tiff.data)


def _get_image_size(tiff: TiffParser, ifd: Ifd) -> Size:
    return tiff.get_integer(ifd, Base.ImageWidth) or 0, tiff.get_integer(ifd, Base.ImageLength) or 0


def check_compression(tiff: TiffParser, ifd: Ifd) -> None:
    """Raise UnreadablePhotoError for an unsupported compression, so that a valid file is not reported as damaged."""
    if name := _UNSUPPORTED_COMPRESSIONS.get(tiff.get_integer(ifd, Base.Compression) or 1):
        raise UnreadablePhotoError(f"not supported: its picture is compressed as {name}")


def list_image_ifds(tiff: TiffParser) -> list[Ifd]:
    """Return the IFD of each page, each followed by its SubIFDs."""
    ifds: list[Ifd] = []
    visited_offsets, offset = set[int](), tiff.ifd0_offset
    while offset not in visited_offsets and len(ifds) < _MAX_IMAGES and (page := tiff.read_ifd(offset)):
        visited_offsets.add(offset)
        ifds += [page, *map(tiff.read_ifd, tiff.get_integers(page, Base.SubIFDs)[:_MAX_IMAGES])]
        pointer = tiff.get_next_pointer_offset(offset)
        if b"+" in tiff.data[2:4]:  # BigTIFF links pages differently, and no RAW format uses it
            break
        offset = int.from_bytes(tiff.data[pointer : pointer + 4], "little" if tiff.byte_order == "<" else "big")
    return ifds


def is_reduced_resolution(tiff: TiffParser, ifd: Ifd) -> bool:
    """Return whether `ifd` is marked as a thumbnail or preview."""
    return bool((tiff.get_integer(ifd, Base.NewSubfileType) or 0) & 1)


def has_sensor_data(tiff: TiffParser, ifd: Ifd) -> bool:
    """Return whether `ifd` describes colour filter array or linear RAW data."""
    return tiff.get_integer(ifd, Base.PhotometricInterpretation) in _SENSOR_PHOTOMETRICS


def get_strips_or_tiles(tiff: TiffParser, ifd: Ifd) -> list[memoryview]:
    """Return the non-empty strips or tiles of `ifd`, truncated at the end of the file."""
    tags = _POSITION_TAGS[2:] if Base.TileOffsets in ifd else _POSITION_TAGS[:2]
    parts, view = [], memoryview(tiff.data)
    for start, length in zip(*(tiff.get_integers(ifd, tag) for tag in tags), strict=False):
        parts.append(view[start : start + length])
    return [part for part in parts if part]


def read_tiff_tags(data: bytes) -> Tags:
    """Read the EXIF, XMP, ICC and IPTC metadata of the TIFF-based `data`."""
    exif = Exif.from_bytes(data)
    xmp, icc, iptc = (get_tag_bytes(exif.ifd0, tag) for tag in (Base.XMLPacket, Base.InterColorProfile, Base.IPTCNAA))
    return Tags(exif, xmp=xmp, icc=icc, iptc=iptc)
