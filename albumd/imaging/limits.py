"""Input size limits, set above a 200 MP phone photo, a long panorama and a 1 GB scan."""

from albumd.errors import UnreadablePhotoError

MAX_PIXELS = 500_000_000
MAX_FILE_BYTES = 2_000_000_000


def check_pixel_count(width: int, height: int) -> None:
    """Raise UnreadablePhotoError if `width` x `height` is empty or exceeds `MAX_PIXELS`."""
    if width * height > MAX_PIXELS:
        raise UnreadablePhotoError(
            f"too large: {width} x {height} pixels, and the limit is {MAX_PIXELS // 10**6} megapixels"
        )
    if width < 1 or height < 1:
        raise UnreadablePhotoError("damaged: its header gives the picture no size")


def check_file_size(length: int) -> None:
    """Raise UnreadablePhotoError if `length` (bytes) is 0 or exceeds `MAX_FILE_BYTES`."""
    if length > MAX_FILE_BYTES:
        raise UnreadablePhotoError(f"too large: {length / 10**9:.1f} GB, and the limit is {MAX_FILE_BYTES // 10**9} GB")
    if length == 0:
        raise UnreadablePhotoError("the file is empty")
