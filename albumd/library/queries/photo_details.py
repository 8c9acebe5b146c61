"""Everything that the index holds about one photo."""

from pathlib import Path

from albumd.db.queries.photo_details import PhotoDetails, ViewRow, get_details_by_path
from albumd.errors import AlbumdError
from albumd.filesystem.paths import resolve_path
from albumd.library.session import Library

__all__ = ["PhotoDetails", "ViewRow", "get_photo_details"]


def get_photo_details(library: Library, path: Path) -> PhotoDetails | None:
    """Return the details of the photo at `path`, or None if it is not indexed. A copy resolves to its original."""
    if path.is_dir():
        raise AlbumdError(f"{path} is a folder. `albumd list` shows the photos in one.")
    with library.db.begin_read() as connection:
        return get_details_by_path(connection, resolve_path(path))
