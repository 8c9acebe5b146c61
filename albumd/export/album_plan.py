"""The changes that an export makes to an album. Planning modifies the in-memory manifest, and no file."""

from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager
from dataclasses import dataclass, field
from errno import EDQUOT, ENOSPC
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

from albumd.copies import disk
from albumd.errors import AlbumdError
from albumd.export.album_contents import check_source, hash_file
from albumd.export.album_directory import AlbumDirectory, build_entry
from albumd.export.album_layout import add_counter, normalise_name, strip_counter
from albumd.export.album_manifest import ManifestEntry
from albumd.export.album_options import AlbumOptions
from albumd.export.album_sources import AlbumItem
from albumd.export.album_verifier import SourceVerifier

SOURCE_MISSING_REASON = "its source was deleted or changed, so this may be the last copy"
MODIFIED_REASON = "it was modified after albumd wrote it"
UNTRACKED_REASON = "albumd did not write it"


@dataclass
class AlbumReport:
    """The result of an export, or the predicted result of a dry run."""

    written_paths: list[Path] = field(default_factory=list)
    written_bytes: int = 0
    """The total size of `written_paths`. For a dry run with resized files, it is an estimate."""
    removed_paths: list[Path] = field(default_factory=list)
    unchanged_count: int = 0
    user_removed_count: int = 0
    """Files that the user deleted from the album, which are not written again."""
    skipped_files: list[tuple[Path, str]] = field(default_factory=list)
    failed_files: list[tuple[Path, str]] = field(default_factory=list)
    keeper_count: int = 0
    corrected_count: int = 0
    pending_count: int = 0
    """Keepers with a pending correction, which the album lacks."""
    unavailable_count: int = 0
    """Photos that are offline, unread or unreadable."""
    excluded_copy_count: int = 0
    """Keepers exported without their copy, because it has invented eyes that the user has not approved."""
    junk_counts: Counter[str] = field(default_factory=Counter)
    """The keepers that were excluded, by `AlbumPhoto.junk_kind`."""
    unresized_count: int = 0
    """Files in a resized album that an earlier export copied with all their tags, and that could not be replaced."""
    options: AlbumOptions = field(default_factory=AlbumOptions)
    """The given options, merged with those that the album remembered."""
    source_directories: list[Path] = field(default_factory=list)
    """The directories of `options`."""

    @contextmanager
    def record_errors(self, path: Path) -> Generator[None]:
        """Record an OSError for `path` and continue. Only a full disk aborts the export."""
        try:
            yield
        except FileExistsError:
            self.skipped_files.append((path, "it or its source changed during the export"))
        except OSError as error:
            if error.errno in (ENOSPC, EDQUOT):
                message = f"The disk that holds {path} is full. Free some space, and run this again."
                raise AlbumdError(message) from error
            self.failed_files.append((path, error.strerror or str(error)))


class PlannedWrite(NamedTuple):
    """A file to write, and the entry that it replaces, if any."""

    item: AlbumItem
    replaced_entry: ManifestEntry | None


class AlbumPlan:
    """The writes and removals that bring an album up to date."""

    def __init__(self, album: AlbumDirectory, verifier: SourceVerifier, report: AlbumReport) -> None:
        self._album, self._verifier, self._report = album, verifier, report
        self.writes: list[PlannedWrite] = []
        self.removals: dict[str, ManifestEntry] = {}
        self._existing_entries = {name: entry for name, entry in album.entries.items() if album.has_file(name)}
        self._versions = defaultdict(list)
        for name, entry in self._existing_entries.items():
            for base_name in {name, strip_counter(name)}:
                self._versions[base_name, entry.identity_key].append(entry)
        self._retention_reasons: dict[str, str] = {}
        self._claimed_names: set[str] = set()

    def compute_changes(self, items: list[AlbumItem], is_in_scope: Callable[[ManifestEntry], bool]) -> None:
        """Fill `writes` and `removals`. Files for which `is_in_scope` is False are not modified."""
        outdated_items = []
        for item in items:
            with self._report.record_errors(item.source.path):
                if not self._claim_current_file(item):
                    outdated_items.append(item)
        self._plan_removals(entry for entry in self._existing_entries.values() if is_in_scope(entry))
        missing_entries = [entry for name, entry in self._album.entries.items() if name not in self._existing_entries]
        deleted_keys = {entry.identity_key for entry in missing_entries if entry.is_committed}
        current_keys = {item.identity_key for item in items}
        for entry in missing_entries:
            if not entry.is_committed or (is_in_scope(entry) and entry.identity_key not in current_keys):
                del self._album.entries[entry.name]
        self._plan_writes(outdated_items, deleted_keys)
        if self._album.options.max_side_pixels:
            retained_names = self._existing_entries.keys() - self.removals - {write.item.name for write in self.writes}
            self._report.unresized_count = sum(not self._existing_entries[name].source_hash for name in retained_names)

    def find_retention_reason(self, entry: ManifestEntry) -> str | None:
        """Return why the file of `entry` must not be replaced or removed now, or None if it may be."""
        if self._album.is_empty_file(entry.name):
            return None
        if not self._verifier.has_source(entry):
            return SOURCE_MISSING_REASON
        return None if self._album.has_content(entry.name, entry.content_hash) else MODIFIED_REASON

    def _claim_current_file(self, item: AlbumItem) -> bool:
        """Claim an album file that is current for `item`, if there is one. Matching fingerprints avoid any read."""
        versions = self._versions[item.name, item.identity_key]
        try:
            check_source(item)
            for entry in filter(partial(_is_current_version, item), versions):
                path = self._album.path / entry.name
                new_entry = build_entry(item._replace(name=entry.name), entry.content_hash, path)
                # Copying an album, or a file system with coarse timestamps, changes the fingerprint.
                if new_entry.fingerprint == entry.fingerprint or self._album.has_content(
                    entry.name, entry.content_hash
                ):
                    self._album.entries[entry.name] = new_entry
                    self._claimed_names.add(entry.name)
                    self._report.unchanged_count += 1
                    return True
        except OSError:
            self._claimed_names.update(entry.name for entry in versions)
            raise
        return False

    def _plan_removals(self, entries: Iterable[ManifestEntry]) -> None:
        for entry in entries:
            if entry.name in self._claimed_names:
                continue
            with self._report.record_errors(path := self._album.path / entry.name):
                if (reason := self.find_retention_reason(entry)) is None:
                    self.removals[entry.name] = entry
                    continue
                self._retention_reasons[entry.name] = reason
                self._report.skipped_files.append((path, reason))
                if reason == SOURCE_MISSING_REASON:  # if the user deletes this file, the current version is exported
                    self._album.entries[entry.name] = entry._replace(is_committed=False)

    def _plan_writes(self, items: list[AlbumItem], deleted_keys: set[tuple[str, bool]]) -> None:
        # Removals run first, so a name that differs only in case from a removed one is available.
        released_names = set(map(normalise_name, self.removals))
        occupied_names = {normalise_name(name) for name in self._existing_entries if name not in self.removals}
        counters: dict[int, int] = {}
        # Items that replace their own previous version go first, so that no other item gets that name.
        for item in sorted(items, key=lambda item: not self._versions[item.name, item.identity_key]):
            versions = self._versions[item.name, item.identity_key]
            name = next((entry.name for entry in versions if entry.name in self.removals), None)
            if name is None:
                if any(self._is_equivalent(entry, item) for entry in versions):
                    continue
                if not versions and item.identity_key in deleted_keys:
                    self._report.user_removed_count += 1
                    continue
                # A video starts from its photo's counter, so that their stems match.
                candidates = count(counters.get(item.photo.file_id, 1))
                counter = next(i for i in candidates if normalise_name(add_counter(item.name, i)) not in occupied_names)
                counters[item.photo.file_id], name = counter, add_counter(item.name, counter)
            occupied_names.add(normalise_name(name))
            with self._report.record_errors(path := self._album.path / name):
                if normalise_name(name) in released_names or disk.read_write_fingerprint(path) is None:
                    self.writes.append(PlannedWrite(item._replace(name=name), self.removals.pop(name, None)))
                elif not item.rendition and self._album.has_content(
                    name, item.source.content_hash or hash_file(item.source.path)
                ):
                    self._report.unchanged_count += 1
                else:
                    self._report.skipped_files.append((path, UNTRACKED_REASON))

    def _is_equivalent(self, entry: ManifestEntry, item: AlbumItem) -> bool:
        """Return whether the retained `entry` represents `item`: it was edited, or only the source's tags changed."""
        is_retagged = item.source is item.photo.original and entry.original_hash is None
        return is_retagged or self._retention_reasons.get(entry.name) != SOURCE_MISSING_REASON


def _is_current_version(item: AlbumItem, entry: ManifestEntry) -> bool:
    """Return whether `entry` was written from the content that the source of `item` has, with the same rendition."""
    source = item.source
    if item.rendition:
        return (entry.source_hash, entry.rendition_digest) == (source.content_hash, item.rendition.digest)
    is_same_video = source.content_hash is None and entry.source_fingerprint == source.fingerprint
    return is_same_video or entry.content_hash == (source.content_hash or hash_file(source.path))
