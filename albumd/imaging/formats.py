"""Classification of file names by extension. Decoding always detects the format from the file contents."""

JPEG_EXTENSIONS = frozenset({"jpg", "jpeg", "jpe", "jfif", "jif", "mpo"})
HEIF_EXTENSIONS = frozenset({"heic", "heif", "hif"})
RAW_EXTENSIONS = frozenset({
    "3fr", "arw", "cr2", "cr3", "crw", "dcr", "dng", "erf", "fff", "iiq", "k25", "kdc", "mef", "mos", "mrw", "nef",
    "nrw", "orf", "pef", "raf", "raw", "rw2", "rwl", "sr2", "srf", "srw", "x3f",
})  # fmt: skip
PHOTO_EXTENSIONS = JPEG_EXTENSIONS | HEIF_EXTENSIONS | RAW_EXTENSIONS | {"avif", "bmp", "png", "tif", "tiff", "webp"}


def is_photo_name(name: str) -> bool:
    """Return whether `name` has the extension of a supported image format."""
    return _get_extension(name) in PHOTO_EXTENSIONS


def is_jpeg_name(name: str) -> bool:
    """Return whether `name` has a JPEG extension."""
    return _get_extension(name) in JPEG_EXTENSIONS


def get_writable_format(name: str) -> str | None:
    """Return the copy format that the extension of `name` denotes, or None if albumd does not write it."""
    return "jpeg" if is_jpeg_name(name) else {"png": "png", "tif": "tiff", "tiff": "tiff"}.get(_get_extension(name))


def is_raw_name(name: str) -> bool:
    """Return whether `name` has a camera RAW extension."""
    return _get_extension(name) in RAW_EXTENSIONS


def has_jpeg_pair_format(name: str) -> bool:
    """Return whether `name` is a RAW or HEIF name, which cameras may pair with a JPEG of the same shot."""
    return is_raw_name(name) or _get_extension(name) in HEIF_EXTENSIONS


def _get_extension(name: str) -> str:
    _, dot, extension = name.rpartition(".")
    return extension.lower() if dot else ""
