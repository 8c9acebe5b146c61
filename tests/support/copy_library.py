"""A test library that calls the functions behind the commands, on workers that are reused across tests."""

import os
import shutil
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from PIL import Image

from albumd.db import journal
from albumd.library import actions
from albumd.library.scan import scan_library
from tests.support import pictures
from tests.support.harness import TestLibrary

DATE_TIME_ORIGINAL_TAG, EXIF_IFD_TAG, ARTIST_TAG, ORIENTATION_TAG = 0x9003, 0x8769, 0x013B, 0x0112


@cache
def make_red_eye_file(variant=0, taken_at=None, artist=None, image_format="JPEG", marker_side_px=40):
    """Return an image file with two red eyes. `variant` changes pixels; `taken_at` and `artist` change only tags."""
    pixels = pictures.make_red_eye_portrait()
    pixels[-marker_side_px:, :marker_side_px] = 20 * variant % 256
    exif = Image.Exif()
    if taken_at:
        exif.get_ifd(EXIF_IFD_TAG)[DATE_TIME_ORIGINAL_TAG] = taken_at
    if artist:
        exif[ARTIST_TAG] = artist
    return pictures.encode_pixels(pixels, image_format, **({"exif": exif.tobytes()} if taken_at or artist else {}))


def make_rotated_file(variant=0):
    """Return the output of `make_red_eye_file` with EXIF orientation 6."""
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = 6
    data, segment = make_red_eye_file(variant), exif.tobytes()
    return data[:2] + b"\xff\xe1" + (len(segment) + 2).to_bytes(2) + segment + data[2:]


def make_burst_frame(second, pixels):
    """Return a burst frame taken at `second`, shifted horizontally to simulate camera movement."""
    exif = Image.Exif()
    exif.get_ifd(EXIF_IFD_TAG)[DATE_TIME_ORIGINAL_TAG] = f"2024:01:01 12:00:{second:02}"
    return pictures.encode_pixels(np.roll(pixels, 2 * second, axis=1), exif=exif.tobytes())


def blur_image(pixels):
    """Blur `pixels`. Synthetic eyelids are sharper than the portrait, so any donor would count as blurred."""
    return cv2.GaussianBlur(pixels, None, 1)


def edit_file(path):
    """Rewrite `path` like an image editor, without albumd's XMP, and return the new bytes."""
    with Image.open(path) as image:
        image.rotate(180).save(path)
    return path.read_bytes()


def edit_preserving_stat(path):
    """Flip one bit of `path` without changing its size or mtime, and return the new bytes."""
    stat_result, data = path.stat(), bytearray(path.read_bytes())
    data[-100] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(stat_result.st_atime_ns, stat_result.st_mtime_ns))
    return bytes(data)


def read_file_identity(path):
    """Return a value that changes whenever `path` is rewritten, even with the same bytes."""
    return path.stat().st_ino, path.stat().st_ctime_ns, path.read_bytes()


class InterceptingWorkerPool:
    """A worker pool that calls `hook` after the first render, before the caller receives the result."""

    def __init__(self, workers, hook):
        self._workers, self._hooks, self.worker_count = workers, [hook], workers.worker_count

    def submit(self, function, *arguments):
        future = self._workers.submit(function, *arguments)
        if function.endswith(":render_plan") and self._hooks:
            hook = self._hooks.pop()
            future.result()
            hook()
        return future


class CopyTestLibrary(TestLibrary):
    def __init__(self, root, workers):
        super().__init__(root)
        self._workers = workers
        # A directory that suddenly becomes empty counts as offline, so one photo always remains.
        self.add_photo("view.jpg", pictures.make_faceless_image())

    def set_render_hook(self, hook):
        self._workers = InterceptingWorkerPool(self._workers, hook)

    def call_with_library(self, function, *arguments, **options):
        with self.open_library() as library:
            return function(replace(library, workers=self._workers), *arguments, **options)

    def scan_photos(self, *directories):
        return self.call_with_library(scan_library, directories or [self.photo_directory])

    def fix_pending_photos(self, **options):
        return self.call_with_library(actions.fix_pending_photos, **options)

    def fix_photo(self, photo):
        [outcome] = self.call_with_library(actions.fix_photos, [photo]).outcomes
        return outcome

    def undo_fix(self, path):
        return self.call_with_library(actions.undo_fixes, [path])

    def refresh_photo(self, photo):
        return self.call_with_library(actions.refresh_photo, self.get_photo_row(photo)["id"])

    def build_plan(self, photo):
        return self.call_with_library(actions.build_preview_plan, self.refresh_photo(photo))

    def add_fixed_photo(self, name="a.jpg", picture=None):
        """Add, scan and fix a photo. Return its path and the path of its copy."""
        photo = self.add_photo(name, make_red_eye_file() if picture is None else picture)
        self.scan_photos()
        return photo, self.fix_photo(photo).copy_path

    def reset_index(self, is_journal_preserved=False):
        """Switch to a new home directory without an index, since the reused workers keep the old index open."""
        config = (self.home_directory / "config.toml").read_text()
        previous_home, self.home_directory = (
            self.home_directory,
            self.home_directory.with_name(f"new-{self.home_directory.name}"),
        )
        self.home_directory.mkdir()
        if is_journal_preserved and (previous_home / journal.FILE_NAME).exists():
            shutil.copy(previous_home / journal.FILE_NAME, self.home_directory)
        (self.home_directory / "config.toml").write_text(config)
        self.environment["ALBUMD_HOME"] = str(self.home_directory)

    def restart_workers(self):
        """Copy the index to a new home directory, where no reused worker has it open."""
        with self.open_library() as library, library.db.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        previous_home = self.home_directory
        self.reset_index(is_journal_preserved=True)
        shutil.copy(previous_home / "albumd.db", self.home_directory)

    def backdate_copies(self):
        with self.open_library() as library, library.db.begin_write() as connection:
            connection.exec_driver_sql(
                "UPDATE copies SET orphaned_at = orphaned_at - 2e5, changed_at = changed_at - 2e5"
            )

    def get_fix_state(self, photo):
        row = self.get_photo_row(photo)
        return row["fix_status"], row["fixed_path"] and os.path.relpath(row["fixed_path"], self.photo_directory)

    def get_fix_note(self, photo):
        return self.get_photo_row(photo)["fix_note"]

    def list_correction_methods(self, photo):
        rows = self.fetch_rows(
            "SELECT method FROM corrections WHERE photo_id = ? ORDER BY method", self.get_photo_row(photo)["id"]
        )
        return [row["method"] for row in rows]

    def list_disk_files(self):
        paths = (path for path in self.photo_directory.rglob("*") if not path.is_dir())
        return {str(path.relative_to(self.photo_directory)) for path in paths} - {"view.jpg"}

    def list_indexed_files(self):
        return set(self.get_statuses()) - {"view.jpg"}
