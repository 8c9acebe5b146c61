"""Queries on the videos of Live Photos and Motion Photos, and on the face verdicts derived from them."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, select, update

from albumd.db.schema import companions, contents, detected_faces, files

_SELECT_HAS_EMBEDDED_VIDEO = select(contents.c.has_video).join(files).where(files.c.id == bindparam("file"))
_SELECT_USABLE_VIDEO = select(*companions.c["path_bytes", "size", "mtime_ns"]).where(
    companions.c.file_id == bindparam("file"), companions.c.kind == "video", companions.c.error.is_(None)
)
_SELECT_COMPANION_VIDEOS = (
    select(*companions.c["file_id", "path_bytes"], contents.c.live_identifier)
    .select_from(companions.join(files).join(contents))
    .where(companions.c.kind == "video", companions.c.file_id.in_(bindparam("files", expanding=True)))
)
_SELECT_STILL = (
    select(files.c.id.label("file_id"), files.c.path_bytes, contents.c.live_identifier)
    .join(contents)
    .where(files.c.id == bindparam("file"))
)
_UPDATE_COMPANION = update(companions).where(
    companions.c.file_id == bindparam("file"), companions.c.path_bytes == bindparam("path")
)
_SELECT_UNCERTAIN_FACES = (
    select(files.c.id.label("file_id"), *detected_faces.c["picture_id", "id", "landmarks"])
    .join(detected_faces, detected_faces.c.picture_id == files.c.picture_id)
    .where(files.c.id.in_(bindparam("files", expanding=True)))
    .where(detected_faces.c.reason.is_(None), detected_faces.c.video_verdict.is_(None))
    .where(detected_faces.c.closed_score < bindparam("max_score"))
    .where(detected_faces.c.closed_score + func.coalesce(detected_faces.c.down_score, 0) >= bindparam("min_score"))
)


@dataclass(frozen=True)
class VideoFile:
    """The indexed state of a photo's video."""

    path: Path | None = None
    """None if the video is embedded in the photo's file."""
    size_bytes: int = 0
    mtime_ns: int = 0

    def has_changed(self) -> bool:
        """Return whether the file at `path` is inaccessible or differs in size or modification time."""
        try:
            status = self.path.stat() if self.path else None
        except OSError:
            return True
        return bool(status and (status.st_size, status.st_mtime_ns) != (self.size_bytes, self.mtime_ns))


class LivePhotoFile(NamedTuple):
    """The path of a still or of its video, with the still's file id and Live Photo identifier."""

    file_id: int
    path_bytes: bytes
    live_identifier: str | None


class VideoCheck(NamedTuple):
    """The result of checking a photo's companion video. `error` is None if the video is usable."""

    file_id: int
    video_path: bytes
    error: str | None


class UncertainFace(NamedTuple):
    """A face whose eye state is uncertain. `landmarks` is in the packed format."""

    id: int
    file_id: int
    picture_id: int
    landmarks: bytes


def get_video(connection: Connection, file_id: int) -> VideoFile | None:
    """Return the embedded or usable companion video of the photo with `file_id`, or None."""
    if connection.scalar(_SELECT_HAS_EMBEDDED_VIDEO, {"file": file_id}):
        return VideoFile()
    if row := connection.execute(_SELECT_USABLE_VIDEO, {"file": file_id}).first():
        return VideoFile(path=Path(os.fsdecode(row.path_bytes)), size_bytes=row.size, mtime_ns=row.mtime_ns)
    return None


def get_still(connection: Connection, file_id: int) -> LivePhotoFile | None:
    """Return the photo with `file_id`, or None if it is not analysed."""
    row = connection.execute(_SELECT_STILL, {"file": file_id}).first()
    return LivePhotoFile(**row._asdict()) if row else None


def list_companion_videos(connection: Connection, file_ids: Collection[int]) -> list[LivePhotoFile]:
    """Return the companion videos of the photos with `file_ids`, including unusable ones."""
    rows = connection.execute(_SELECT_COMPANION_VIDEOS, {"files": list(file_ids)})
    return [LivePhotoFile(**row._asdict()) for row in rows]


def store_video_checks(connection: Connection, checks: Sequence[VideoCheck]) -> None:
    """Set or clear `companions.error` for each of `checks`, which must not be empty."""
    rows = [{"file": check.file_id, "path": check.video_path, "error": check.error} for check in checks]
    connection.execute(_UPDATE_COMPANION, rows)


def list_uncertain_faces(
    connection: Connection, file_ids: Collection[int], min_score: float, max_score: float
) -> list[UncertainFace]:
    """Return the scorable faces in `file_ids` that have no video verdict and an uncertain eye state.

    A face is uncertain if `closed_score < max_score` and `closed_score + down_score >= min_score`.
    """
    parameters = {"files": list(file_ids), "min_score": min_score, "max_score": max_score}
    return [UncertainFace(**row._asdict()) for row in connection.execute(_SELECT_UNCERTAIN_FACES, parameters)]


def set_video_verdict(connection: Connection, face: UncertainFace, verdict: str) -> None:
    """Store the `verdict` for `face`, unless a new analysis has changed its landmarks."""
    is_unchanged = (detected_faces.c.id == face.id) & (detected_faces.c.landmarks == face.landmarks)
    connection.execute(update(detected_faces).where(is_unchanged).values(video_verdict=verdict))
