"""Selection of the files that add nothing to another file of their shot: exact duplicates and smaller copies."""

import math
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from albumd.db.database import Connection
from albumd.db.queries.duplicates import ShotFile, iter_candidate_shots
from albumd.grouping.shot_rules import ASPECT_RATIO_TOLERANCE, MAX_RESIZED_DISTANCE, MIN_LARGER_AREA_RATIO
from albumd.grouping.version_names import VersionName
from albumd.vision.similarity.metrics import SceneSignature, TextureSignature

# Resizing and recompression stay within this scene distance. A smaller file with other colours is an unnamed edit.
MAX_RESIZED_SCENE_DISTANCE = 0.05


class Duplicate(NamedTuple):
    """A redundant file, and the file that replaces it. `retained_file` is never redundant itself."""

    file: ShotFile
    retained_file: ShotFile


def find_duplicates(connection: Connection) -> Iterator[Duplicate]:
    """Yield every redundant file, according to the index. A RAW file, an edit or an edit's source is never one."""
    for files in iter_candidate_shots(connection):
        yield from _find_shot_duplicates(files)


def _find_shot_duplicates(files: Sequence[ShotFile]) -> Iterator[Duplicate]:
    names = {file.id: VersionName.from_path(os.fsdecode(file.stat.path)) for file in files}
    protected_ids = {file_id for file_id, name in names.items() if name.is_raw or name.is_edit or name.is_original}

    def get_retention_order(file: ShotFile) -> tuple[int, bool, int, int, bool, int, bytes]:
        # A duplicate's name is usually the longer one, as in "IMG_1 (copy).jpg".
        path, size_bytes, _ = file.stat
        is_removable, pixel_count = file.id not in protected_ids, file.width * file.height
        return -pixel_count, is_removable, -len(file.properties), -size_bytes, not file.has_copy, len(path), path

    retained_files: list[ShotFile] = []
    for file in sorted(files, key=get_retention_order):
        # A picture that was developed from a RAW file is not a copy of it.
        candidates = (other for other in retained_files if not names[other.id].is_raw and file.id not in protected_ids)
        if retained_file := next((other for other in candidates if _is_redundant(file, other)), None):
            yield Duplicate(file, retained_file)
        else:
            retained_files.append(file)


def _is_redundant(file: ShotFile, other: ShotFile) -> bool:
    if not file.properties <= other.properties or other.is_rejected > file.is_rejected:
        return False
    if file.picture_id == other.picture_id:
        return file.stat.size_bytes <= other.stat.size_bytes
    return not file.is_main_version and _is_downscaled_copy(file, other)


def _is_downscaled_copy(file: ShotFile, other: ShotFile) -> bool:
    scene, other_scene = (SceneSignature.from_bytes(item.scene_signature) for item in (file, other))
    texture, other_texture = (TextureSignature.from_bytes(item.texture_signature) for item in (file, other))
    return (
        MIN_LARGER_AREA_RATIO * file.width * file.height <= other.width * other.height
        and math.isclose(file.width / file.height, other.width / other.height, rel_tol=ASPECT_RATIO_TOLERANCE)
        and scene.compute_distance(other_scene) <= MAX_RESIZED_SCENE_DISTANCE
        and texture.compute_distance(other_texture) <= MAX_RESIZED_DISTANCE
    )
