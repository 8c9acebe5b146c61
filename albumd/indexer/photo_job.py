"""Worker jobs for one photo. The file is read once, and work whose result is already indexed is skipped."""

import os
import sqlite3
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from albumd.db.queries.worker_lookups import IndexedPicture, find_indexed_picture, get_read_only_connection, has_content
from albumd.db.serialisation import build_image_key, compute_content_hash
from albumd.errors import UnreadablePhotoError
from albumd.filesystem.fingerprints import Fingerprint, get_fingerprint, get_inode
from albumd.filesystem.paths import format_path
from albumd.findings import Analysis, EyeMethod
from albumd.imaging.catalogue.embedded import extract_catalogue_tags
from albumd.imaging.catalogue.tags import CatalogueTags
from albumd.imaging.decode import DecodedImage, decode, read_photo
from albumd.imaging.identity import compute_image_identity
from albumd.imaging.metadata.extraction import extract_metadata
from albumd.imaging.metadata.motion_tags import has_embedded_video
from albumd.imaging.photo_tags import read_tags
from albumd.indexer.job_results import DecodedPhoto, FileChanged, KnownContent, PartialUpdate, ReadFailure, ReadResult
from albumd.indexer.pixel_hashes import hash_pixels, recover_keys
from albumd.vision.analyse import analyse, analyse_parts
from albumd.vision.version import WORKING_LONG_SIDE_PX, compute_analysis_version, find_outdated_parts

# Computed once per worker, which also loads its models only once.
_get_analysis_version = cache(compute_analysis_version)


def analyse_file(
    path: bytes, fingerprint: Fingerprint, index_path: Path, eye_method: EyeMethod, models_directory: Path | None
) -> ReadResult:
    """Read and analyse the photo at `path`. Return `FileChanged` unless it matches `fingerprint` before and after."""
    version = _get_analysis_version(eye_method, models_directory)
    try:
        if change := _detect_change(path, fingerprint):
            return change
        try:
            result = _analyse_content(path, read_photo(path), get_read_only_connection(index_path), eye_method, version)
        except UnreadablePhotoError as error:
            result = ReadFailure(str(error))
        return _detect_change(path, fingerprint) or result
    except OSError as error:
        return ReadFailure(f"the file cannot be read: {error.strerror or error}", is_io_error=True)


def read_embedded_tags(path: bytes, fingerprint: Fingerprint) -> dict[str, object] | None:
    """Return the photo's tags as in `DecodedPhoto.tags`, or None if the file no longer matches `fingerprint`."""
    tags = read_tags(path)
    columns = extract_metadata(tags, has_video=has_embedded_video(path, tags)).to_columns()
    return None if _detect_change(path, fingerprint) else columns


def read_catalogue_tags(path: bytes, fingerprint: Fingerprint) -> CatalogueTags | None:
    """Return the photo's catalogue tags, or None if the file no longer matches `fingerprint`."""
    tags = _read_catalogue_tags(path)
    return None if _detect_change(path, fingerprint) else tags


def warm_up_worker(eye_method: EyeMethod) -> None:
    """Load and verify the libraries and the detector by analysing a blank picture."""
    analyse(np.zeros((480, 640, 3), np.uint8), eye_method=eye_method)


def _read_catalogue_tags(path: bytes, data: bytes | None = None) -> CatalogueTags:
    try:
        return extract_catalogue_tags(read_tags(path, data))
    except UnreadablePhotoError:
        return {}


def _detect_change(path: bytes, expected_fingerprint: Fingerprint) -> FileChanged | None:
    status = os.stat(path)
    fingerprint = get_fingerprint(status)
    return None if fingerprint == expected_fingerprint else FileChanged(fingerprint, get_inode(status))


def _analyse_content(
    path: bytes, data: bytes, connection: sqlite3.Connection, eye_method: EyeMethod, version: str
) -> ReadResult:
    """Look up `data` by content hash, image key, pixel hash and upgrade key, and analyse it if necessary."""
    content_hash = compute_content_hash(data)
    picture = find_indexed_picture(connection, content_hash)
    if picture and picture.analysis_version == version and has_content(connection, content_hash):
        return KnownContent(content_hash)
    image = decode(data, WORKING_LONG_SIDE_PX)
    size = image.width, image.height
    pixel_hash, identity = hash_pixels(image.pixels, size), compute_image_identity(data)
    image_key, tags = build_image_key(*identity), image.metadata.to_columns()
    upgrade_key = f"{format_path(path)} {size[0]} {size[1]} {tags['taken_at'] or ''}"  # See migration 0006.
    for key in (image_key, pixel_hash, upgrade_key):
        picture = picture or find_indexed_picture(connection, key)
    analysis = _analyse_outdated_parts(image, data, picture, eye_method, version)
    tags["catalogue_tags"] = _read_catalogue_tags(path, data)
    recovered_keys = () if picture else tuple(recover_keys(connection, path, data, image, identity))
    picture_hash = picture.hash if picture else pixel_hash
    return DecodedPhoto(content_hash, picture_hash, image_key, *size, tags, analysis, version, recovered_keys)


def _analyse_outdated_parts(
    image: DecodedImage, data: bytes, picture: IndexedPicture | None, eye_method: EyeMethod, version: str
) -> Analysis | PartialUpdate | None:
    options: dict[str, Any] = {
        "full_size": (image.width, image.height),
        "full_pixels": lambda: decode(data).pixels,
        "flash_fired": image.metadata.has_flash_fired,
        "eye_method": eye_method,
    }
    if picture is None or "faces" in (parts := find_outdated_parts(picture.analysis_version, version)):
        return analyse(image.pixels, **options)
    if picture.analysis_version == version:
        return None
    analysis = analyse_parts(image.pixels, parts, list(picture.landmarks_by_face_id.values()), **options)
    return PartialUpdate(parts, picture.analysis_version, list(picture.landmarks_by_face_id), analysis)
