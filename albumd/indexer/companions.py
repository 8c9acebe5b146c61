"""Synchronisation of each photo's sidecars and Live Photo video with a directory listing."""

import os
from collections import defaultdict

from albumd.db.database import Connection
from albumd.db.queries.companions import CompanionRecord, get_companions_by_file, replace_companions
from albumd.db.queries.directories import set_companions_digest
from albumd.db.queries.files import get_file_paths
from albumd.db.queries.tags import enqueue_tags
from albumd.db.queries.video_pairing import list_identifier_matches
from albumd.filesystem.fingerprints import get_fingerprint
from albumd.imaging.sidecars.companions import match_companions
from albumd.indexer.listing import DirectoryListing
from albumd.indexer.video_pairing import store_videos


def store_companions(connection: Connection, directory_id: int, listing: DirectoryListing) -> None:
    """Store the companions in `listing`, and queue the tags of each photo whose companions changed.

    The directory's photos must already have their rows in `files`.
    """
    stored_by_id = get_companions_by_file(connection, directory_id)
    listed_by_path = _match_by_name(listing) if listing.companions else defaultdict(set)
    paired_paths = {companion.path_bytes for companions in listed_by_path.values() for companion in companions}
    store_videos(connection, directory_id, listing, paired_paths)
    if stored_by_id or listing.companions:
        for match in list_identifier_matches(connection, directory_id):
            listed_by_path[match.still_path] |= {match.video} & stored_by_id[match.file_id]
        if changes := {
            file_id: listed_by_path[path]
            for file_id, path in get_file_paths(connection, directory_id).items()
            if path in listing.photos and listed_by_path[path] != stored_by_id[file_id]
        }:
            replace_companions(connection, changes)
            enqueue_tags(connection, *changes)
    set_companions_digest(connection, directory_id, listing.compute_companions_digest())


def _match_by_name(listing: DirectoryListing) -> defaultdict[bytes, set[CompanionRecord]]:
    """Return the companions that match each photo's file name, by photo path."""
    photo_paths, companion_paths = (
        {os.fsdecode(os.path.basename(path)): path for path in paths} for paths in (listing.photos, listing.companions)
    )
    companions = defaultdict(set)
    for photo_name, matches in match_companions(photo_paths, companion_paths).items():
        for kind, name in matches:
            path = companion_paths[name]
            companion = CompanionRecord(
                kind=kind, path_bytes=path, fingerprint=get_fingerprint(listing.companions[path])
            )
            companions[photo_paths[photo_name]].add(companion)
    return companions
