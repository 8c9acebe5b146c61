"""Encoders for every format variant that albumd reads. Each takes upright RGB pixels and returns file bytes."""

import io
import struct

import cv2
import numpy as np
import pillow_heif
import simplejpeg
import tifffile
from PIL import Image, ImageCms
from PIL.ExifTags import Base

from albumd.imaging.metadata import jpeg_segments
from albumd.imaging.metadata.provenance import CorrectionTag, Provenance, read_provenance
from albumd.imaging.readers.factory import open_reader
from benchmarks.synthetic_dng import make_dng
from tests.support.pictures import encode_pixels

PROVENANCE = Provenance("IMG_1.jpg", "c0ffee", (CorrectionTag("red_eye", "pupil", (1, 2, 3, 4.5)),))
# (XYZ primaries adapted to D50 as in ICC profiles, gamma).
DISPLAY_P3 = ((0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)), 2.2
PROPHOTO = ((0.7977, 0.2880, 0.0), (0.1352, 0.7119, 0.0), (0.0313, 0.0001, 0.8249)), 1.8
# Transforms from upright to stored pixels, by EXIF orientation.
INVERSE_ORIENTATION_TRANSFORMS = {
    1: lambda pixels: pixels,
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}


def encode_image(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def make_mode_encoder(mode, format, **options):
    return lambda pixels: encode_image(Image.fromarray(pixels).convert(mode), format, **options)


def build_exif_block(ifd0_tags=None, exif_ifd_tags=None):
    exif = Image.Exif()
    exif.update(ifd0_tags or {})
    if exif_ifd_tags:
        exif[Base.ExifOffset] = exif_ifd_tags
    return exif.tobytes()


def insert_segments(jpeg, *segments):
    return jpeg[:2] + b"".join(map(bytes, segments)) + jpeg[2:]


def convert_to_16_bit(pixels):
    """Convert `pixels` to uint16 with a random low byte, so that truncation to 8 bits is detectable."""
    return pixels.astype(np.uint16) * 256 + np.random.default_rng(0).integers(0, 256, pixels.shape, np.uint16)


def convert_to_grey(pixels):
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def add_transparent_corner(pixels):
    alpha = np.full(pixels.shape[:2], np.iinfo(pixels.dtype).max, pixels.dtype)
    alpha[:4, :4] = 0
    return np.dstack([pixels, alpha])


def encode_tiff(samples, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, **options)
    return file.getvalue()


def encode_with_opencv(extension, samples, *options):
    bgr = samples if samples.ndim == 2 else samples[..., [2, 1, 0, 3][: samples.shape[2]]]
    return cv2.imencode(extension, bgr, list(options))[1].tobytes()


def make_subsampled_encoder(subsampling, quality=90):
    sampling_factor = getattr(cv2, f"IMWRITE_JPEG_SAMPLING_FACTOR_{subsampling}")
    options = cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling_factor, cv2.IMWRITE_JPEG_QUALITY, quality
    return lambda pixels: encode_with_opencv(".jpg", pixels, *options)


def encode_heic(samples, **options):
    mode = {1: "L", 3: "RGB", 4: "RGBA"}[samples.shape[2]] + ";16" * (samples.dtype == np.uint16)
    file, size = io.BytesIO(), samples.shape[1::-1]
    encoder_options = {"preset": "ultrafast", "x265:pools": "none", "x265:frame-threads": "1"}
    pillow_heif.from_bytes(mode, size, samples.tobytes()).save(file, quality=75, enc_params=encoder_options, **options)
    return file.getvalue()


def encode_hlg_heic(pixels):
    """Encode like Sony's HDR stills: BT.2020 primaries and HLG transfer, with reference white at 75% signal."""
    srgb_to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    linear_rgb = (pixels / 255) ** 2.2 @ srgb_to_bt2020.T * 0.265
    signal = np.where(
        linear_rgb <= 1 / 12,
        np.sqrt(3 * linear_rgb),
        0.17883 * np.log((12 * linear_rgb - 0.28467).clip(1e-6)) + 0.55991,
    )
    return encode_heic((signal * 65535).astype(np.uint16), color_primaries=9, transfer_characteristics=18)


def encode_ycck(pixels):
    return simplejpeg.encode_jpeg(~np.asarray(Image.fromarray(pixels).convert("CMYK")), 95, "CMYK")


def build_icc_profile(primaries, gamma):
    """Return the sRGB ICC profile with its colourants and curves replaced by `primaries` and `gamma`."""
    data = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for tag_index in range(int.from_bytes(data[128:132])):
        tag, offset, _ = struct.unpack_from(">4sII", data, 132 + 12 * tag_index)
        if tag.endswith(b"XYZ"):
            struct.pack_into(">3i", data, offset + 8, *(round(v * 65536) for v in primaries[b"rgb".index(tag[0])]))
        elif tag.endswith(b"TRC"):
            struct.pack_into(">HHi", data, offset + 8, 0, 0, round(gamma * 65536))
    return bytes(data)


def make_colour_space_encoder(space):
    def encode(pixels):
        icc = build_icc_profile(*space)
        image = ImageCms.profileToProfile(Image.fromarray(pixels), ImageCms.createProfile("sRGB"), io.BytesIO(icc))
        return encode_image(image, "JPEG", quality=95, icc_profile=icc)

    return encode


def encode_mpo(pixels, **options):
    second_image = Image.fromarray(pixels[::-1])
    return encode_image(
        Image.fromarray(pixels), "MPO", quality=95, save_all=True, append_images=[second_image], **options
    )


def build_xmp_packet(properties):
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" {properties}/></rdf:RDF></x:xmpmeta>'
    ).encode()


def encode_ultra_hdr(pixels):
    packet = build_xmp_packet('xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/" hdrgm:Version="1.0" xmp:Rating="4"')
    return insert_segments(encode_mpo(pixels), jpeg_segments.XMP.build_segment(packet))


def encode_motion_photo(pixels):
    packet = build_xmp_packet(
        'xmlns:GCamera="http://ns.google.com/photos/1.0/camera/" GCamera:MotionPhoto="1" xmp:Rating="4"'
    )
    return encode_pixels(pixels, xmp=packet) + b"\0\0\0\x18ftypmp42" + bytes(range(256)) * 20


# Encoders by file name. The extension gives the format, and "grey" marks an encoder that discards colour.
ENCODERS = {
    "baseline.jpg": encode_pixels,
    "progressive.jpeg": lambda pixels: encode_pixels(pixels, progressive=True),
    "optimised.JPG": lambda pixels: encode_pixels(pixels, quality=60, optimize=True),
    "grey.jfif": make_mode_encoder("L", "JPEG", quality=95),
    "cmyk.jpg": make_mode_encoder("CMYK", "JPEG", quality=95),
    "ycck.jpg": encode_ycck,
    "rgb-coded.jpg": lambda pixels: encode_pixels(pixels, keep_rgb=True),
    "422.jpg": make_subsampled_encoder("422"),
    "440.jpg": make_subsampled_encoder("440"),
    "411.jpg": make_subsampled_encoder("411"),
    "display-p3.jpg": make_colour_space_encoder(DISPLAY_P3),
    "prophoto.jpg": make_colour_space_encoder(PROPHOTO),
    "stereo.mpo": encode_mpo,
    "ultra-hdr.jpg": encode_ultra_hdr,
    "motion.jpg": encode_motion_photo,
    "plain.png": make_mode_encoder("RGB", "PNG"),
    "palette.png": lambda pixels: encode_image(Image.fromarray(pixels).quantize(), "PNG"),
    "transparent.png": lambda pixels: encode_pixels(add_transparent_corner(pixels), "PNG"),
    "grey-transparent.png": lambda pixels: encode_pixels(add_transparent_corner(convert_to_grey(pixels)), "PNG"),
    "16-bit.png": lambda pixels: encode_with_opencv(".png", convert_to_16_bit(pixels)),
    "16-bit-transparent.png": lambda pixels: encode_with_opencv(
        ".png", add_transparent_corner(convert_to_16_bit(pixels))
    ),
    "16-bit-grey.png": lambda pixels: encode_with_opencv(".png", convert_to_16_bit(convert_to_grey(pixels))),
    "lzw.tif": make_mode_encoder("RGB", "TIFF", compression="tiff_lzw"),
    "jpeg-coded.tif": make_mode_encoder("YCbCr", "TIFF", compression="jpeg", quality=95),
    "cmyk.tif": make_mode_encoder("CMYK", "TIFF"),
    "transparent.tif": lambda pixels: encode_pixels(add_transparent_corner(pixels), "TIFF"),
    "16-bit.tiff": lambda pixels: encode_tiff(convert_to_16_bit(pixels), compression="zlib"),
    "16-bit-big-endian-tiled.tif": lambda pixels: encode_tiff(
        convert_to_16_bit(pixels), byteorder=">", tile=(64, 64), compression="zlib"
    ),
    "16-bit-big-endian-plain.tif": lambda pixels: encode_tiff(convert_to_16_bit(pixels), byteorder=">", rowsperstrip=7),
    "16-bit-planar.tif": lambda pixels: encode_tiff(
        convert_to_16_bit(pixels).transpose(2, 0, 1), photometric="rgb", planarconfig="separate"
    ),
    "16-bit-grey.tif": lambda pixels: encode_tiff(convert_to_16_bit(convert_to_grey(pixels))),
    "16-bit-grey-white-is-zero.tif": lambda pixels: encode_tiff(
        ~convert_to_16_bit(convert_to_grey(pixels)), photometric="miniswhite"
    ),
    "16-bit-infrared.tif": lambda pixels: encode_tiff(
        np.dstack([convert_to_16_bit(pixels), convert_to_16_bit(convert_to_grey(pixels))]),
        photometric="rgb",
        extrasamples=[0],
    ),
    "16-bit-transparent.tif": lambda pixels: encode_tiff(
        add_transparent_corner(convert_to_16_bit(pixels)), photometric="rgb", extrasamples=[2]
    ),
    "float.tif": lambda pixels: encode_tiff((pixels / 255).astype(np.float32), photometric="rgb"),
    "bigtiff.tif": lambda pixels: encode_tiff(pixels, bigtiff=True),
    "plain.bmp": make_mode_encoder("RGB", "BMP"),
    "lossy.webp": make_mode_encoder("RGB", "WEBP", quality=95),
    "opaque-alpha.webp": make_mode_encoder("RGBA", "WEBP", lossless=True, method=0),
    "transparent.webp": lambda pixels: encode_pixels(add_transparent_corner(pixels), "WEBP", quality=95),
    "plain.avif": make_mode_encoder("RGB", "AVIF", quality=90, speed=10),
    "plain.heic": encode_heic,
    "tiled.heic": lambda pixels: encode_heic(pixels, tile_size=256 if len(pixels) > 64 else 64),
    "transparent.heif": lambda pixels: encode_heic(add_transparent_corner(pixels)),
    "10-bit.hif": lambda pixels: encode_heic(convert_to_16_bit(pixels)),
    "hlg.hif": encode_hlg_heic,
    "developed.dng": lambda pixels: make_dng(pixels, pixels[::4, ::4]),
    "previewed.dng": lambda pixels: make_dng(pixels, pixels),
}


def encode_with_orientation(format, pixels, orientation):
    """Encode a file that displays as `pixels` once its `orientation` tag is applied."""
    stored_pixels = np.ascontiguousarray(
        INVERSE_ORIENTATION_TRANSFORMS.get(orientation, INVERSE_ORIENTATION_TRANSFORMS[1])(pixels)
    )
    exif = build_exif_block({Base.Orientation: orientation})
    if format == "HEIC":
        return encode_heic(stored_pixels, exif=exif)
    if format in ("DNG", "DNG preview"):
        return make_dng(stored_pixels, stored_pixels if "preview" in format else stored_pixels[::2, ::2], orientation)
    if format == "TIFF 16":
        return encode_tiff(convert_to_16_bit(stored_pixels), extratags=[(Base.Orientation, "H", 1, orientation)])
    return encode_pixels(stored_pixels, format, exif=exif, quality=95, speed=10)


def extract_provenance(data):
    return read_provenance(open_reader(data).tags.xmp)


def compute_mean_difference(first, second):
    """Return the mean absolute difference in 8-bit levels."""
    assert first.shape == second.shape
    return cv2.absdiff(np.ascontiguousarray(first), np.ascontiguousarray(second)).mean()
