"""Temporary backups, in the data directory, of replaced or removed copies that cannot be rendered again."""

import logging
import shutil
import tempfile
import time
from pathlib import Path

from albumd.copies.disk import check_free_space
from albumd.db.database import Connection
from albumd.db.queries.copies import Copy, list_corrections
from albumd.db.queries.copy_backups import filter_indexed_pictures, has_motion, is_in_snapshot
from albumd.db.queries.photos import Photo
from albumd.db.serialisation import compute_content_hash
from albumd.filesystem.timeouts import read_file

log = logging.getLogger(__name__)

RETENTION_DAYS = 30
_SECONDS_PER_DAY = 86400
_BACKUP_SUFFIX = ".albumd"


def is_irreplaceable(connection: Connection, copy: Copy, photo: Photo) -> bool:
    """Return whether `copy` needs a backup before it is replaced or removed.

    It does if it shows earlier pixels, uses eyes from a missing donor or video, or is referenced by a snapshot.
    Changed pixels count because an unrelated photo may have replaced the original at its path.
    """
    corrections = list_corrections(connection, copy)
    donor_hashes = {correction.donor_picture_hash for correction in corrections} - {None}
    has_video = has_motion(connection, photo.id)
    return (
        copy.picture_hash != photo.picture_hash
        or (not has_video and any(correction.method == "motion" for correction in corrections))
        or donor_hashes != filter_indexed_pictures(connection, donor_hashes)
        or is_in_snapshot(connection, copy.hash)
    )


def create_backup(backup_directory: Path, copy: Copy) -> None:
    """Save the file of `copy` in a new subdirectory of `backup_directory`."""
    check_free_space(backup_directory, copy.size_bytes)
    data = read_file(copy.path)
    backup_directory.mkdir(mode=0o700, exist_ok=True)
    directory = tempfile.mkdtemp(_BACKUP_SUFFIX, f"{time.strftime('%Y-%m-%d')}-{copy.hash[:8]}-", backup_directory)
    backup_path = Path(directory, copy.path.name)
    backup_path.write_bytes(data)
    log.info("The earlier %s is kept for %d days as %s", copy.path, RETENTION_DAYS, backup_path)


def read_backup(backup_directory: Path, copy: Copy) -> bytes | None:
    """Return the backed-up bytes that match `copy.hash`, or None."""
    candidates = (path.read_bytes() for path in backup_directory.glob(f"*-{copy.hash[:8]}-*{_BACKUP_SUFFIX}/*"))
    return next((data for data in candidates if compute_content_hash(data) == copy.hash), None)


def remove_expired_backups(backup_directory: Path) -> None:
    """Delete the backups that are older than `RETENTION_DAYS`."""
    for directory in backup_directory.glob(f"*{_BACKUP_SUFFIX}"):
        if time.time() - directory.stat().st_mtime > RETENTION_DAYS * _SECONDS_PER_DAY:
            shutil.rmtree(directory, ignore_errors=True)
