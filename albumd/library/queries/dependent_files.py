"""The files that `list --with-companions` adds to a list of photos."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from albumd.db.queries.companions import list_dependent_files
from albumd.indexer.videos import flag_unrelated_videos
from albumd.library.queries.photo_list import is_file_unchanged
from albumd.library.session import Library

log = logging.getLogger(__name__)


def add_dependent_files(library: Library, paths_by_id: Mapping[int, bytes]) -> Iterator[bytes]:
    """Yield each photo's path, followed by its video, sidecars and copy unless an unlisted photo shares them."""
    with library.db.begin_read() as connection:
        files = list_dependent_files(connection, paths_by_id)
    # A camera reuses names, so a video is compared with its photo before the user deletes it.
    video_paths = {file.file_id: Path(os.fsdecode(file.stat.path)) for file in files if file.kind == "video"}
    if flag_unrelated_videos(library.db, library.workers, video_paths):
        with library.db.begin_read() as connection:
            files = list_dependent_files(connection, paths_by_id)
    dependent_paths = defaultdict(list)
    for file in {file.stat.path: file for file in files}.values():
        if is_file_unchanged(file.stat):
            dependent_paths[file.file_id].append(file.stat.path)
        else:
            log.warning(
                "Not listed, since it changed or is missing: %s. Run `albumd scan`.", os.fsdecode(file.stat.path)
            )
    for file_id, path in paths_by_id.items():
        yield path
        yield from dependent_paths[file_id]
