"""Pairing of a Live Photo's still and video by identifier, for files whose names do not match."""

import os
from collections.abc import Collection

from albumd.db.database import Connection, Database
from albumd.db.queries.companions import CompanionRecord, insert_companion
from albumd.db.queries.tags import enqueue_tags
from albumd.db.queries.video_pairing import (
    has_unread_videos,
    has_videos,
    list_identifier_matches,
    list_unpaired_still_ids,
    list_unpaired_videos,
    replace_videos,
    set_video_identifier,
)
from albumd.errors import UnusableVideoError
from albumd.filesystem.fingerprints import get_fingerprint
from albumd.imaging.sidecars.companions import get_companion_kind
from albumd.imaging.video.header import IDENTIFIER_MISMATCH_REASON, read_video_identifier
from albumd.indexer.listing import DirectoryListing


def format_video_error(reason: object) -> str:
    """Format `reason` as the sentence that is stored in `companions.error`."""
    return f"Its video {reason}."


def store_videos(
    connection: Connection, directory_id: int, listing: DirectoryListing, paired_paths: Collection[bytes]
) -> None:
    """Store the videos in `listing`, and queue pairing if needed. `paired_paths` already match a photo by name."""
    videos = {
        CompanionRecord(kind="video", path_bytes=path, fingerprint=get_fingerprint(status))
        for path, status in listing.companions.items()
        if get_companion_kind(os.fsdecode(path)) == "video"
    }
    replace_videos(connection, directory_id, videos)
    has_candidates = videos and has_unread_videos(connection, directory_id, paired_paths)
    # One still is sufficient, because processing it pairs the whole directory.
    if has_candidates and (still_ids := list_unpaired_still_ids(connection, directory_id, limit=1)):
        enqueue_tags(connection, *still_ids)


def pair_videos_by_identifier(db: Database, directory_id: int) -> None:
    """Pair each still that has no video with the video that has its identifier, and queue the pair for checking."""
    with db.begin_read() as connection:
        if not (has_videos(connection, directory_id) and list_unpaired_still_ids(connection, directory_id, limit=1)):
            return
        videos = list_unpaired_videos(connection, directory_id, format_video_error(IDENTIFIER_MISMATCH_REASON))
    identifiers = {video: _try_read_identifier(video.path_bytes) for video in videos}
    with db.begin_write() as connection:
        for video, identifier in identifiers.items():
            set_video_identifier(connection, directory_id, video, identifier)
        unpaired_ids = set(list_unpaired_still_ids(connection, directory_id))
        for match in list_identifier_matches(connection, directory_id):
            if match.file_id in unpaired_ids and insert_companion(connection, match.file_id, match.video):
                unpaired_ids.remove(match.file_id)
                enqueue_tags(connection, match.file_id)


def _try_read_identifier(video_path: bytes) -> str:
    """Return the video's Live Photo identifier, or an empty string if it has none or is unusable."""
    try:
        return read_video_identifier(video_path)
    except UnusableVideoError:
        return ""
