"""Images of a photo with its faces and red eyes marked, for `albumd show --draw`."""

import io
import os
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from albumd.db.queries.photo_details import PhotoDetails, ViewRow
from albumd.db.queries.watch_roots import has_indexed_files
from albumd.errors import AlbumdError, UnreadablePhotoError, UsageError
from albumd.filesystem.paths import resolve_path
from albumd.imaging.decode import decode, read_photo
from albumd.library.session import Library

# Written to the image's comment, within the first HEADER_BYTES. A file without it is never overwritten.
SIGNATURE = "Drawn by albumd show --draw"
HEADER_BYTES = 256
FORMATS_BY_SUFFIX = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}
STATE_COLOURS = {"open": "#4cd964", "closed": "#ffb000", "down": "#bf8cff", "wink": "#5ac8fa", "unknown": "#c8c8c8"}
RED_EYE_COLOUR = "#ff2d95"
# Lines and labels scale with the photo, so that they have a constant size when it is fitted to a screen.
PIXELS_PER_STROKE = 500
STROKES_PER_LABEL = 9
JPEG_QUALITY = 90


def write_annotated_image(library: Library, details: PhotoDetails, output_path: Path) -> None:
    """Write the image upright and at full size, so that a viewer shows the coordinates that `fix --at` takes."""
    if not (image_format := FORMATS_BY_SUFFIX.get(output_path.suffix.lower())):
        raise UsageError(f"--draw writes a .jpg or a .png, not {output_path.name}.")
    is_replacement = os.path.lexists(output_path)
    if is_replacement and not _is_replaceable(library, output_path):
        raise AlbumdError(f"{output_path} exists, and albumd overwrites no photo. Choose another name.")
    try:
        image = Image.fromarray(decode(read_photo(details.path)).pixels)
    except UnreadablePhotoError as error:
        raise AlbumdError(f"Cannot draw {details.path}: {error}") from error
    stroke_width = max(2, round(max(image.size) / PIXELS_PER_STROKE))
    canvas = ImageDraw.Draw(image)
    for face in details.faces:
        _draw_face(canvas, face, stroke_width)
    for pupil in details.red_eyes:
        canvas.circle(
            (pupil["x"], pupil["y"]), 2 * pupil["r"] + stroke_width, outline=RED_EYE_COLOUR, width=stroke_width
        )
    data = _encode_image(image, image_format)
    if is_replacement:
        output_path.unlink()
    with open(output_path, "xb") as file:
        file.write(data)


def _is_replaceable(library: Library, path: Path) -> bool:
    """Return whether `path` is an annotated image that is not indexed as a photo."""
    with library.db.begin_read() as connection:
        if path.is_symlink() or not path.is_file() or has_indexed_files(connection, resolve_path(path)):
            return False
    with open(path, "rb") as file:
        return SIGNATURE.encode() in file.read(HEADER_BYTES)


def _draw_face(canvas: ImageDraw.ImageDraw, face: ViewRow, stroke_width: int) -> None:
    x, y, colour = face["x"], face["y"], STATE_COLOURS[face["eye_state"]]
    canvas.rectangle((x, y, x + face["w"], y + face["h"]), outline=colour, width=stroke_width)
    label, font_size = f"{face['id']} {face['eye_state']}", STROKES_PER_LABEL * stroke_width
    font = ImageFont.load_default(font_size)
    left, top = max(x, 0), max(y - font_size - 2 * stroke_width, 0)
    canvas.rectangle(
        (left, top, left + font.getlength(label) + 2 * stroke_width, top + font_size + 2 * stroke_width), fill=colour
    )
    canvas.text((left + stroke_width, top), label, fill="black", font=font)


def _encode_image(image: Image.Image, image_format: str) -> bytes:
    file = io.BytesIO()
    if image_format == "PNG":
        png_info = PngInfo()
        png_info.add_text("Comment", SIGNATURE)
        image.save(file, image_format, pnginfo=png_info, compress_level=1)
    else:
        image.save(file, image_format, comment=SIGNATURE, quality=JPEG_QUALITY, subsampling=0)
    return file.getvalue()
