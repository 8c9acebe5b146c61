"""For any sequence of user actions on photos and copies, albumd destroys only files that it can render again."""

import os
import random
import shutil
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import pytest

from albumd.copies.naming import parse_original_prefix
from albumd.copies.status import compute_fix_state
from albumd.db.queries.copies import get_copy_by_original
from albumd.db.queries.photos import find_photos
from albumd.errors import AlbumdError
from albumd.imaging.metadata.checksum import verify_copy
from albumd.library import actions
from albumd.library.scan import scan_library
from tests.support.copy_library import edit_preserving_stat, make_red_eye_file, make_rotated_file

STEP_COUNT = 30
DIRECTORIES, STEMS = ("", "x/"), "abc"


class LifecycleSimulation:
    def __init__(self, copy_library, seed):
        self.copy_library, self.random = copy_library, random.Random(seed)
        self.variants_by_content = {
            make_red_eye_file(variant, artist=artist): variant for variant in range(4) for artist in (None, "me")
        }
        copy_library.scan_photos()
        self.variants_by_content |= {make_rotated_file(variant): variant for variant in range(4)}
        self.kept_files, self.marked_variants = set(), set()
        self.source_variants, self.deleted_contents = {}, []
        (copy_library.photo_directory / "x").mkdir()
        if seed % 2:
            copy_library.write_config(f"[fix]\noutput_dir = '{copy_library.photo_directory / 'out'}'")

    def read_files(self):
        return {
            self.copy_library.photo_directory / name: (self.copy_library.photo_directory / name).read_bytes()
            for name in self.copy_library.list_disk_files()
        }

    def choose_file(self):
        return self.random.choice(sorted(self.read_files()) or [self.copy_library.photo_directory / "none.jpg"])

    def choose_path(self, suffixes=(".jpg", ".jpg", ".fixed.jpg")):
        return self.copy_library.photo_directory / "".join(map(self.random.choice, (DIRECTORIES, STEMS, suffixes)))

    def apply_user_action(self):
        def write_photo():
            self.choose_path([".jpg"]).write_bytes(self.random.choice(list(self.variants_by_content)))

        def move_file():
            os.replace(self.choose_file(), self.choose_path())

        def duplicate_file():
            shutil.copy2(self.choose_file(), self.choose_path())

        def delete_file():
            data = (path := self.choose_file()).read_bytes()
            self.deleted_contents += [data] * (data in self.variants_by_content)
            path.unlink()

        def edit_copy():
            if parse_original_prefix((path := self.choose_file()).name):
                edit_preserving_stat(path)

        def rotate_photo():
            path = self.choose_file()
            if (variant := self.variants_by_content.get(path.read_bytes())) is not None:
                path.write_bytes(
                    make_red_eye_file(variant)
                    if path.read_bytes() == make_rotated_file(variant)
                    else make_rotated_file(variant)
                )

        def reimport_photo():
            if self.deleted_contents:
                self.choose_path([".jpg"]).write_bytes(self.random.choice(self.deleted_contents))

        with suppress(FileNotFoundError, shutil.SameFileError):
            self.random.choice(
                [
                    write_photo,
                    write_photo,
                    write_photo,
                    move_file,
                    move_file,
                    duplicate_file,
                    delete_file,
                    delete_file,
                    edit_copy,
                    rotate_photo,
                    reimport_photo,
                ]
            )()

    def apply_albumd_action(self):
        copy_library, files_before = self.copy_library, self.read_files()
        self.kept_files &= set(files_before.items())

        def scan_and_fix():
            copy_library.scan_photos()
            return copy_library.fix_pending_photos()

        def rebuild_index():
            copy_library.reset_index(is_journal_preserved=True)
            copy_library.scan_photos()

        def simulate_outage():
            """Take the photos or `output_dir` offline while a scan and a scheduled fix run."""
            copy_library.scan_photos()
            statuses = self.get_fix_statuses()
            offline_directory = (
                copy_library.photo_directory / "out"
                if (copy_library.photo_directory / "out").exists() and self.random.random() < 0.5
                else copy_library.photo_directory
            )
            moved_directory = offline_directory.rename(copy_library.root_directory / "away")
            copy_library.call_with_library(scan_library)
            copy_library.fix_pending_photos(is_scheduled=True)
            moved_directory.rename(offline_directory)
            copy_library.scan_photos()
            dismissed_paths = {path for path, status in self.get_fix_statuses().items() if status == "dismissed"}
            assert dismissed_paths <= {path for path, status in statuses.items() if status == "dismissed"}

        def advance_time():
            copy_library.scan_photos()
            copy_library.backdate_copies()
            rows = copy_library.fetch_rows("SELECT path_text FROM copies WHERE state = 'kept'")
            self.kept_files |= {
                (path, data) for path, data in self.read_files().items() if {"path_text": str(path)} in rows
            }

        def mark_face():
            """Mark one variant in each indexed orientation, because only a later rotation transfers a mark."""
            copy_library.scan_photos()
            face_ids_by_variant = defaultdict(set)
            for face in copy_library.fetch_rows("SELECT id, path FROM faces ORDER BY path"):
                face_ids_by_variant[self.variants_by_content.get(Path(face["path"]).read_bytes())].add(face["id"])
            for variant in list(face_ids_by_variant)[:1]:
                for face_id in sorted(face_ids_by_variant[variant]):
                    copy_library.call_with_library(actions.mark_face, face_id, "unknown")
                self.marked_variants.add(variant)

        def fix_photo():
            return copy_library.call_with_library(actions.fix_photos, [self.choose_file()])

        def undo_fix():
            return copy_library.undo_fix(
                self.random.choice([self.choose_file(), self.choose_file(), copy_library.photo_directory])
            )

        operations = [
            scan_and_fix,
            copy_library.scan_photos,
            copy_library.fix_pending_photos,
            fix_photo,
            undo_fix,
            rebuild_index,
            simulate_outage,
            advance_time,
            mark_face,
        ]
        with suppress(AlbumdError):
            report = self.random.choices(operations, [6, 2, 1, 4, 3, 1, 1, 2, 1])[0]()
            for outcome in getattr(report, "outcomes", ()):
                assert outcome.status != "failed", outcome
                if outcome.status == "fixed":
                    self.source_variants[outcome.copy_path.read_bytes()] = self.variants_by_content.get(
                        outcome.path.read_bytes()
                    )
        self.check_invariants(files_before, self.read_files())

    def get_fix_statuses(self):
        return {
            row["path"]: row["fix_status"]
            for row in self.copy_library.fetch_rows("SELECT path, fix_status FROM photos")
        }

    def check_invariants(self, files_before, files_after):
        assert self.kept_files <= set(files_after.items()), "a kept copy was modified or removed"
        with self.copy_library.open_library() as library, library.db.begin_read() as connection:
            expected_statuses = {
                str(photo.path): compute_fix_state(
                    connection, photo, get_copy_by_original(connection, photo.path), library.settings.fix
                )[0]
                for photo in find_photos(connection)
            }
        assert self.get_fix_statuses() == expected_statuses, "a stored fix status differs from the recomputed one"
        for path, data in files_before.items():
            if not (
                parse_original_prefix(path.name) and (verification := verify_copy(data)) and verification.is_intact
            ):
                assert files_after.get(path) == data, f"{path} is not an intact copy, but was modified"
        backup_contents = {path.read_bytes() for path in self.copy_library.root_directory.glob("*home/replaced/*/*")}
        original_variants = {self.variants_by_content.get(data) for data in files_after.values()}
        for removed_content in Counter(files_before.values()) - Counter(files_after.values()):
            assert removed_content in backup_contents or self.source_variants[removed_content] in original_variants, (
                "a removed copy has no backup or original"
            )


@pytest.mark.parametrize("seed", [0, 1, 5])
def test_random_action_sequence_loses_no_irreplaceable_file(copy_library, seed):
    simulation = LifecycleSimulation(copy_library, seed)
    for _ in range(STEP_COUNT):
        for _ in range(simulation.random.randrange(4)):
            simulation.apply_user_action()
        simulation.apply_albumd_action()
    copy_library.scan_photos()
    rows = copy_library.fetch_rows("SELECT path, fixed_path FROM photos")
    indexed_paths = [path for row in rows for path in row.values() if path and not path.endswith("view.jpg")]
    assert sorted(indexed_paths) == sorted(map(str, simulation.read_files())), (
        "each file must be a photo or one photo's copy"
    )
    for face in copy_library.fetch_rows("SELECT path, mark FROM faces"):
        if (variant := simulation.variants_by_content.get(Path(face["path"]).read_bytes())) is not None:
            assert face["mark"] == ("unknown" if variant in simulation.marked_variants else None)
