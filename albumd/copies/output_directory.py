"""Availability of `[fix] output_dir`. A disconnected disk must not be mistaken for deleted copies."""

import json
import os
from pathlib import Path

from albumd.copies.context import FixContext
from albumd.copies.disk import create_mirror_directory, is_writable
from albumd.db.queries.copies import list_newest_copy_paths
from albumd.db.queries.decisions import Decision, list_decisions, record_decisions
from albumd.errors import AlbumdError
from albumd.filesystem.paths import find_containing_directory, list_mounts
from albumd.filesystem.timeouts import call_with_timeout, is_directory, is_present, stat_path

COPY_SAMPLE_SIZE = 20


class OutputOfflineError(AlbumdError):
    """An output directory that is missing, or whose disk is not mounted."""

    def __init__(self, directory: Path | None) -> None:
        super().__init__(
            f"[fix] output_dir {directory} is not there. Connect its disk. "
            "If you deleted the folder, make it again and run `albumd fix PHOTO`."
        )


def is_offline(context: FixContext) -> bool:
    """Return whether the output directory is unavailable.

    It is available if it has the recorded inode, or contains most of a sample of the copies written to it.

    Raises:
        IoTimeoutError: Its disk does not respond.
    """
    if (directory := context.layout.output_directory) is None:
        return False
    record = _get_directory_record(context)
    if record and is_directory(directory) and stat_path(directory).st_ino == record["inode"]:
        return False
    with context.db.begin_read() as connection:
        sample_paths = list_newest_copy_paths(connection, directory, COPY_SAMPLE_SIZE)
    if 2 * sum(is_present(path) for path in sample_paths) > len(sample_paths):
        _record_directory(context, directory)
        return False
    return bool(sample_paths) or not _is_mounted(context)


def ensure_copy_directory(context: FixContext, directory: Path, source_directory: Path) -> None:
    """Create `directory` for the copies from `source_directory`, if it is inside the output directory."""
    output_directory = context.layout.output_directory
    if output_directory is None or not directory.is_relative_to(output_directory):
        return
    if is_offline(context):
        raise OutputOfflineError(output_directory)
    _create_directories(context, output_directory, directory, source_directory)


def recreate_if_deleted(context: FixContext, source_directory: Path) -> None:
    """Recreate the output directory for an explicit request. If its disk is mounted, it was deleted on purpose."""
    output_directory = context.layout.output_directory
    # An upgraded index has no record of the mount point until the directory has been seen once.
    if (
        output_directory
        and is_offline(context)
        and _is_mounted(context)
        and (_get_directory_record(context) or is_directory(output_directory))
    ):
        _create_directories(
            context, output_directory, context.layout.get_copy_directory(source_directory), source_directory
        )


def _create_directories(context: FixContext, output_directory: Path, directory: Path, source_directory: Path) -> None:
    call_with_timeout(output_directory, lambda: output_directory.parent.mkdir(parents=True, exist_ok=True))
    create_mirror_directory(directory, source_directory)
    if is_writable(directory):
        _record_directory(context, output_directory)


def _is_mounted(context: FixContext) -> bool:
    record = _get_directory_record(context)
    return record is None or os.fsencode(str(record["mount"])) in list_mounts()


def _find_mount_point(directory: Path) -> str:
    return os.fsdecode(find_containing_directory(os.fsencode(directory), list_mounts()) or b"")


def _get_directory_record(context: FixContext) -> dict[str, object] | None:
    with context.db.begin_read() as connection:
        records = [json.loads(decision.value or "") for decision in list_decisions(connection, None, "output_dir")]
    # Match by the setting, since the real path changes when a symlink's target disappears.
    return next((record for record in records if record["setting"] == str(context.settings.fix.output_dir)), None)


def _record_directory(context: FixContext, directory: Path) -> None:
    record = {
        "setting": str(context.settings.fix.output_dir),
        "mount": _find_mount_point(directory),
        "inode": stat_path(directory).st_ino,
    }
    if record != _get_directory_record(context):
        with context.db.begin_write() as connection:
            previous_decisions = list_decisions(connection, None, "output_dir")
            record_decisions(connection, [Decision(None, "output_dir", value=json.dumps(record))], previous_decisions)
