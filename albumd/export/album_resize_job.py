"""The worker job that resizes a photo. The exporting process never imports this module."""

from pathlib import Path

from albumd.db.serialisation import compute_content_hash
from albumd.export.album_manifest import Rendition
from albumd.imaging.decode import read_photo
from albumd.imaging.resized_jpeg import render_resized_jpeg


def resize_photo(path: Path, content_hash: str, rendition: Rendition) -> bytes | None:
    """Return `rendition` of the file at `path` as a JPEG, or None if its content does not have `content_hash`."""
    data = read_photo(path)
    if compute_content_hash(data) != content_hash:
        return None
    return render_resized_jpeg(data, rendition.max_side_pixels, rendition.taken_at, rendition.coordinates)
