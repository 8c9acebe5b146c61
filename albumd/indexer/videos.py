"""Checks of photos' videos. A scan validates each header, and decodes frames only for faces with uncertain eyes."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from albumd.db.database import Connection, Database
from albumd.db.queries.tags import QueuedPhoto
from albumd.db.queries.videos import (
    LivePhotoFile,
    UncertainFace,
    VideoCheck,
    VideoFile,
    get_still,
    get_video,
    list_companion_videos,
    list_uncertain_faces,
    set_video_verdict,
    store_video_checks,
)
from albumd.db.serialisation import unpack_landmarks
from albumd.errors import UnreadablePhotoError, UnusableVideoError
from albumd.imaging.video.header import get_pairing_method
from albumd.indexer.video_pairing import format_video_error
from albumd.workers.pool import WorkerPool
from albumd.workers.process import WorkerLostError

log = logging.getLogger(__name__)

# Eyes are uncertain if their lids may be lowered but are not confidently closed.
MIN_UNCERTAIN_SCORE, MAX_UNCERTAIN_SCORE = 0.12, 0.7

FaceVerdicts = list[tuple[UncertainFace, str]]
"""Faces, each with the verdict from its photo's video."""


def analyse_videos(
    db: Database, workers: WorkerPool, photos: Sequence[QueuedPhoto], new_tags: Mapping[int, Mapping[str, Any] | None]
) -> FaceVerdicts:
    """Check the video headers of `photos`, and return verdicts for their uncertain faces.

    `new_tags` holds, by file id, the tags that were read again after an upgrade and are not yet stored.
    """
    tags_by_id = {photo.id: new_tags.get(photo.id) or {} for photo in photos}
    with db.begin_read() as connection:
        videos = list_companion_videos(connection, tags_by_id)
    if checks := [_check_header(video, tags_by_id[video.file_id]) for video in videos]:
        with db.begin_write() as connection:
            store_video_checks(connection, checks)
    motion_photo_ids = {file_id for file_id, tags in tags_by_id.items() if tags.get("has_video")}
    return _classify_uncertain_faces(db, workers, photos, motion_photo_ids)


def flag_unrelated_videos(db: Database, workers: WorkerPool, video_paths: Mapping[int, Path]) -> int:
    """Set `companions.error` for each video whose scene differs from its photo's, and return their count.

    `video_paths` is keyed by file id. A pair with a shared Live Photo identifier is not decoded, and a video that
    cannot be decoded is not flagged.
    """
    jobs = []
    with db.begin_read() as connection:
        stills = [get_still(connection, file_id) for file_id in video_paths]
    for still in filter(None, stills):
        path = video_paths[still.file_id]
        with suppress(UnusableVideoError):
            if get_pairing_method(still.live_identifier, path) == "name":
                job = workers.submit("albumd.indexer.video_job:find_scene_mismatch", still.path_bytes, path)
                jobs.append((still.file_id, path, job))
    mismatches = []
    for file_id, path, job in jobs:
        try:
            if reason := job.result():
                mismatches.append(VideoCheck(file_id, os.fsencode(path), format_video_error(reason)))
        except (UnreadablePhotoError, UnusableVideoError, WorkerLostError, OSError) as error:
            log.debug("Cannot compare the video %s with its photo: %s", path, error)
    if mismatches:
        with db.begin_write() as connection:
            store_video_checks(connection, mismatches)
    return len(mismatches)


def _check_header(video: LivePhotoFile, new_tags: Mapping[str, Any]) -> VideoCheck:
    try:
        get_pairing_method(new_tags.get("live_identifier", video.live_identifier), video.path_bytes)
    except UnusableVideoError as error:
        log.debug("The video %s %s", os.fsdecode(video.path_bytes), error)
        return VideoCheck(video.file_id, video.path_bytes, format_video_error(error))
    return VideoCheck(video.file_id, video.path_bytes, error=None)


def _classify_uncertain_faces(
    db: Database, workers: WorkerPool, photos: Sequence[QueuedPhoto], motion_photo_ids: set[int]
) -> FaceVerdicts:
    """Classify faces in the workers. `motion_photo_ids` have an embedded video that the index does not yet record."""
    jobs = []
    with db.begin_read() as connection:
        file_ids = [photo.id for photo in photos]
        uncertain_faces = list_uncertain_faces(connection, file_ids, MIN_UNCERTAIN_SCORE, MAX_UNCERTAIN_SCORE)
        for photo in photos:
            faces = [face for face in uncertain_faces if face.file_id == photo.id]
            if faces and (video := VideoFile() if photo.id in motion_photo_ids else get_video(connection, photo.id)):
                landmarks = [unpack_landmarks(face.landmarks) for face in faces]
                arguments = photo.path_bytes, photo.fingerprint, video.path, landmarks
                jobs.append((faces, workers.submit("albumd.indexer.video_job:classify_faces_in_video", *arguments)))
    verdicts = []
    for faces, job in jobs:
        try:
            verdicts += [(face, verdict) for face, verdict in zip(faces, job.result(), strict=False) if verdict]
        except (UnreadablePhotoError, UnusableVideoError, WorkerLostError, OSError) as error:
            log.debug("Cannot analyse the video of photo %d: %s", faces[0].file_id, error)
    return verdicts


def store_video_verdicts(connection: Connection, verdicts: FaceVerdicts) -> set[int]:
    """Store `verdicts`, and return the ids of the pictures that contain their faces."""
    for face, verdict in verdicts:
        set_video_verdict(connection, face, verdict)
    return {face.picture_id for face, _ in verdicts}
