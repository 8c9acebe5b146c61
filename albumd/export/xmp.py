"""Export of findings and choices as labels in XMP sidecars, the only files of other programs that albumd edits."""

import os
import shutil
import stat
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from albumd.copies import disk
from albumd.copies.context import CopyLocks
from albumd.copies.disk import WriteFingerprint
from albumd.db.queries.watch_roots import list_online_directories
from albumd.errors import UnreadablePhotoError
from albumd.export.xmp_repair import repair_sidecar
from albumd.filesystem.paths import resolve_path
from albumd.imaging.formats import is_raw_name
from albumd.imaging.metadata import xmp
from albumd.imaging.metadata.extraction import extract_metadata
from albumd.imaging.photo_tags import convert_tags_to_xmp, is_fallback_date_property, read_tags
from albumd.imaging.sidecars import keywords
from albumd.imaging.sidecars.companions import get_companion_kind
from albumd.imaging.sidecars.creation import create_sidecar, is_unmodified_sidecar
from albumd.imaging.sidecars.keywords import Labels, apply_labels, remove_labels
from albumd.imaging.sidecars.reader import MAX_SIDECAR_BYTES, read_sidecars
from albumd.library.queries.photo_list import PhotoFilter, PhotoQuery, list_photos
from albumd.library.session import Library

KEYWORDS_BY_FILTER: dict[PhotoFilter, str] = {
    "closed_eyes": keywords.CLOSED_EYES_KEYWORD,
    "red_eyes": keywords.RED_EYES_KEYWORD,
    "blurry": keywords.BLURRY_KEYWORD,
}
# Four and five stars are reserved for the user's own favourites.
MAX_RATING_STARS = 3

LabelsByName = dict[str, Labels | None]
"""Each photo's labels by file name, or None if they are unknown because the photo is queued or unreadable."""


@dataclass
class DirectoryLabels:
    """The labels of the photos in one directory."""

    labels_by_name: LabelsByName = field(default_factory=dict)
    shots_by_stem: defaultdict[str, set[tuple[int, str | None]]] = field(default_factory=lambda: defaultdict(set))
    """The shot id and choice of each readable photo, by file name without the extension."""

    @property
    def ambiguous_stems(self) -> set[str]:
        """The stems of photos that differ in shot or choice, and so cannot share a sidecar."""
        return {stem for stem, shots in self.shots_by_stem.items() if len(shots) > 1}


class SidecarTarget(NamedTuple):
    """The desired content of one sidecar."""

    labels: Labels
    photo_name: str = ""
    shadowed_name: str = ""
    """A sidecar that some programs would read for this photo if this one did not exist."""


@dataclass
class XmpReport:
    """The sidecars that changed, or that would change in a dry run."""

    created_paths: list[Path] = field(default_factory=list)
    updated_paths: list[Path] = field(default_factory=list)
    deleted_paths: list[Path] = field(default_factory=list)
    """Sidecars that albumd created, and that no other program had modified."""
    unchanged_count: int = 0
    skipped_files: list[tuple[Path, str]] = field(default_factory=list)
    """Pairs of path and reason."""


def export_xmp(
    library: Library,
    source_directory: Path | None = None,
    *,
    is_dry_run: bool = False,
    has_ratings: bool = False,
    is_removal: bool = False,
    progress_callback: Callable[[int, int], None] = lambda completed_count, total_count: None,
) -> XmpReport:
    """Synchronise albumd's labels in the sidecars with the index, or remove them all if `is_removal`."""
    report, labels_by_directory = XmpReport(), _collect_labels(library, source_directory, has_ratings=has_ratings)
    data_directory = None if is_dry_run else library.app_paths.data_directory
    completed_count, total_count = 0, sum(len(labels.labels_by_name) for labels in labels_by_directory.values())
    for directory, directory_labels in labels_by_directory.items():
        labels_by_name = directory_labels.labels_by_name
        try:
            names = sorted(os.listdir(directory))
        except OSError as error:
            report.skipped_files += [(directory, error.strerror or str(error))] * bool(labels_by_name)
            continue
        if is_removal:
            targets = {name: SidecarTarget(Labels()) for name in names if _is_xmp(name)}
        else:
            targets = _plan_sidecars(labels_by_name, names, directory_labels.ambiguous_stems)
        for index, (name, target) in enumerate(targets.items()):
            progress_callback(completed_count + index * len(labels_by_name) // len(targets), total_count)
            try:
                _export_sidecar(directory / name, target, report, data_directory)
            except OSError as error:
                report.skipped_files.append((directory / name, error.strerror or str(error)))
            except ValueError as error:
                report.skipped_files.append((directory / name, str(error)))
            except UnreadablePhotoError as error:
                report.skipped_files.append((directory / name, f"its photo cannot be read ({error})"))
        completed_count += len(labels_by_name)
    return report


def _collect_labels(library: Library, root: Path | None, *, has_ratings: bool) -> dict[Path, DirectoryLabels]:
    """Return the labels by directory. Include directories without photos, which may have orphaned sidecars."""
    keywords_by_path: dict[bytes, set[str]] = defaultdict(set)
    for photo_filter, keyword in KEYWORDS_BY_FILTER.items():
        with list_photos(library, ["path_bytes"], PhotoQuery(flags=frozenset({photo_filter}), directory=root)) as rows:
            for (path,) in rows:
                keywords_by_path[path].add(keyword)
    labels_by_directory: dict[str, DirectoryLabels] = defaultdict(DirectoryLabels)
    with list_photos(
        library, ["path_bytes", "status", "choice", "burst_rank", "shot_id"], PhotoQuery(directory=root)
    ) as rows:
        for path, status, choice, burst_rank, shot_id in rows:
            # The "best" filter lists one file per burst, but Lightroom reads only the RAW's sidecar.
            if burst_rank == 1 and choice != "reject":
                keywords_by_path[path].add(keywords.BEST_OF_BURST_KEYWORD)
            rating = _compute_rating(choice, burst_rank) if has_ratings else None
            labels = Labels(frozenset(keywords_by_path.get(path, ())), choice, rating)
            directory, name = os.path.split(os.fsdecode(path))
            labels_by_directory[directory].labels_by_name[name] = labels if status == "ok" else None
            if status == "ok":
                labels_by_directory[directory].shots_by_stem[os.path.splitext(name)[0]].add((shot_id, choice))
    with library.db.begin_read() as connection:
        for path in list_online_directories(connection, resolve_path(root) if root else None):
            labels_by_directory.setdefault(os.fsdecode(path), DirectoryLabels())
    return {Path(directory): labels for directory, labels in labels_by_directory.items()}


def _compute_rating(choice: str | None, burst_rank: int | None) -> int | None:
    if burst_rank is None:
        return None
    return MAX_RATING_STARS if choice == "pick" else max(MAX_RATING_STARS + 1 - burst_rank, 1)


def _plan_sidecars(
    labels_by_name: LabelsByName, names: list[str], ambiguous_stems: Collection[str] = ()
) -> dict[str, SidecarTarget]:
    """Return the target of each sidecar in a directory that contains the files `names`.

    digiKam, darktable and Immich use the long name, `IMG.jpg.xmp`. Lightroom uses the short name, `IMG.xmp`, and reads
    it only for a RAW. Immich falls back to the short name for every photo with that stem, and keeps that link even if
    the long name appears later, so the short names of `ambiguous_stems` get no labels.
    """
    sidecars_by_base = {name[: -len(".xmp")]: name for name in names if _is_xmp(name)}
    raw_stems = {os.path.splitext(name)[0] for name in names if is_raw_name(name)}
    used_bases = {base.casefold() for name in names if not _is_xmp(name) for base in (name, os.path.splitext(name)[0])}
    targets = {
        name: SidecarTarget(Labels())
        for base, name in sidecars_by_base.items()
        if base.casefold() not in used_bases or base in ambiguous_stems
    }
    skipped_names = set()
    for photo_name in filter(set(names).__contains__, labels_by_name):
        stem, labels = os.path.splitext(photo_name)[0], labels_by_name[photo_name]
        is_short_name_owner = is_raw_name(photo_name) or (stem in sidecars_by_base and stem not in raw_stems)
        has_short_name = is_short_name_owner and stem not in ambiguous_stems
        # Immich prefers the long name, so a new sidecar with it would shadow the user's data under the short name.
        has_long_name = photo_name in sidecars_by_base or not (has_short_name and stem in sidecars_by_base)
        for base in [stem] * has_short_name + [photo_name] * has_long_name:
            name = sidecars_by_base.get(base, base + ".xmp")
            if labels is None:
                skipped_names.add(name)
            elif name in targets:
                twin_labels = targets[name].labels
                merged_labels = Labels(twin_labels.keywords | labels.keywords, twin_labels.choice, twin_labels.rating)
                targets[name] = targets[name]._replace(labels=merged_labels)
            elif labels or base in sidecars_by_base:
                is_shadowing = base == photo_name and (is_short_name_owner or stem not in ambiguous_stems)
                shadowed_name = sidecars_by_base.get(stem, "") if is_shadowing else ""
                targets[name] = SidecarTarget(labels, photo_name, shadowed_name)
    return {name: target for name, target in targets.items() if name not in skipped_names}


def _is_xmp(name: str) -> bool:
    # macOS stores a file's extended attributes in `._NAME`.
    return get_companion_kind(name) == "xmp" and not name.startswith("._")


def _export_sidecar(path: Path, target: SidecarTarget, report: XmpReport, data_directory: Path | None) -> None:
    """Create, update or delete the sidecar at `path`. If `data_directory` is None, only update `report`.

    Raises ValueError or OSError if the file must be skipped.
    """
    fingerprint = disk.read_write_fingerprint(path)
    if fingerprint and (fingerprint.size_bytes > MAX_SIDECAR_BYTES or not path.is_file()):
        raise ValueError("it is too large, or not a file")
    old_content = path.read_bytes() if fingerprint else None
    if not target.labels and keywords.PARENT_KEYWORD.encode() not in (old_content or b""):
        return
    new_content = _build_content(old_content, target, path.parent)
    if new_content == old_content:
        report.unchanged_count += bool(target.labels)
        return
    if path.is_symlink():
        raise ValueError("it is a link")
    if fingerprint and not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise ValueError("it is read-only")
    if data_directory:
        with (locks := CopyLocks(data_directory)).acquire_copies_lock():
            if new_content is None:
                _check_unchanged(path, fingerprint)
                disk.remove_file(path)
            elif fingerprint:
                _replace_file(path, new_content, fingerprint, locks.journal_path, data_directory)
            else:
                _create_file(path, new_content, path.with_name(target.photo_name), locks.journal_path)
    if old_content is None:
        report.created_paths.append(path)
    else:
        (report.deleted_paths if new_content is None else report.updated_paths).append(path)


def _build_content(old_content: bytes | None, target: SidecarTarget, directory: Path) -> bytes | None:
    """Return the sidecar's new content, or None if there should be no file.

    A sidecar that only albumd has written is regenerated, so that it reflects the photo's current tags.
    """
    user_content = None if old_content is None or is_unmodified_sidecar(old_content) else old_content
    if not target.labels and not (user_content and target.photo_name):
        return user_content and remove_labels(user_content)
    photo_tags = read_tags(directory / target.photo_name)
    photo_xmp = convert_tags_to_xmp(photo_tags)
    if user_content is not None:
        return apply_labels(repair_sidecar(user_content, photo_tags), target.labels, photo_xmp)
    if target.shadowed_name:
        shadowed_sidecars = read_sidecars([os.fsencode(directory / target.shadowed_name)])
        shadowed_sidecars.merge_into_xmp(photo_xmp)
        if corrected_date := shadowed_sidecars.resolve_taken_at(extract_metadata(photo_tags).taken_at):
            xmp.set_property(photo_xmp, "exif:DateTimeOriginal", corrected_date)
    xmp.remove_properties(photo_xmp, is_fallback_date_property)
    return apply_labels(create_sidecar(photo_xmp), target.labels, photo_xmp)


def _create_file(path: Path, content: bytes, photo_path: Path, journal_path: Path) -> None:
    """Create `path` with the photo's owner. If chown is not permitted, copy the directory's write permissions."""
    photo_stat = photo_path.stat()
    with disk.write_temporary_file(path.parent, content, photo_stat, journal_path) as temporary_path:
        mode = photo_stat.st_mode & 0o666 | stat.S_IWUSR
        if temporary_path.stat().st_uid != photo_stat.st_uid:
            mode |= path.parent.stat().st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        with suppress(OSError):  # FAT and many network shares store no permissions
            temporary_path.chmod(mode)
        os.utime(temporary_path)
        disk.rename_no_replace(temporary_path, path)


def _replace_file(
    path: Path, content: bytes, fingerprint: WriteFingerprint, journal_path: Path, data_directory: Path
) -> None:
    old_stat = path.stat()
    with disk.write_temporary_file(path.parent, content, old_stat, journal_path) as temporary_path:
        _check_unchanged(path, fingerprint)
        new_stat = temporary_path.stat()
        if (new_stat.st_uid, new_stat.st_gid) != (old_stat.st_uid, old_stat.st_gid):
            _overwrite_file(path, content, data_directory / "backups" / path.name)
            return
        with suppress(OSError):
            shutil.copystat(path, temporary_path)  # copies the ACL and other extended attributes
        os.utime(temporary_path)  # other programs reload a sidecar when its modification time changes
        disk.replace_file(temporary_path, path)


def _overwrite_file(path: Path, content: bytes, backup_path: Path) -> None:
    """Write in place, since a rename would change the file's owner. A kill between any two steps leaves valid XML."""
    with open(path, "r+b", buffering=0) as file:
        old_content = file.read()
        backup_path.parent.mkdir(0o700, exist_ok=True)
        with open(backup_path, "wb", buffering=0) as backup_file:  # protects against a power failure within a step
            backup_file.write(old_content)
            os.fsync(backup_file.fileno())
        try:
            padding = b" " * (len(content) - len(old_content))
            if file.write(padding) < len(padding):
                raise disk.DiskFullError(path.parent)
            os.fsync(file.fileno())
        except OSError, disk.DiskFullError:
            file.truncate(len(old_content))
            raise
        file.seek(0)
        file.write(content.ljust(len(old_content)))
        file.truncate(len(content))
        os.fsync(file.fileno())
    backup_path.unlink()


def _check_unchanged(path: Path, fingerprint: WriteFingerprint | None) -> None:
    if disk.read_write_fingerprint(path) != fingerprint:
        raise ValueError("another program changed it meanwhile")
