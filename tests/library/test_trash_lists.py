"""`list --duplicates`, `--spare --reviewed` and `--with-companions`, and the cookbook's trash recipe."""

import os
import re
import shlex
import shutil
import subprocess

import cv2
import numpy as np
import pytest

from albumd.errors import UsageError
from albumd.library.choices import set_choice
from albumd.library.queries.dependent_files import add_dependent_files
from albumd.library.queries.photo_list import PhotoQuery, list_photos
from albumd.library.queries.status import get_library_status
from benchmarks.queries import COOKBOOK_PATH
from tests.support import pictures, videos, xmp_packets
from tests.support.copy_library import edit_file, make_burst_frame, make_red_eye_file
from tests.support.grouping_library import reencode_jpeg
from tests.support.harness import ALBUMD_COMMAND


def make_textured_scene(seed):
    """Return a scene with enough detail to match its small copy and to align its retake."""
    detail = cv2.resize(np.random.default_rng(seed).integers(0, 50, (30, 40), np.uint8), (640, 480))
    return pictures.make_faceless_image(seed, (640, 480)) // 5 * 4 + detail[..., None]


SCENE_PIXELS = make_textured_scene(1)
SCENE_FILE = make_burst_frame(0, SCENE_PIXELS)
SMALL_FILE = pictures.encode_pixels(reencode_jpeg(SCENE_PIXELS, 0.6, 90))
RATING_SIDECAR = xmp_packets.build_packet(xmp_packets.build_simple_property("xmp:Rating", "4"))


def add_files(library, files):
    paths = [library.add_photo(name, data) for name, data in files.items()]
    library.scan_photos()
    return paths


def list_names(copy_library, *flags, has_companions=False):
    def list_paths(library):
        with list_photos(library, ["id", "path_bytes"], PhotoQuery(flags=frozenset(flags))) as rows:
            paths_by_id = dict(rows)
        return list(add_dependent_files(library, paths_by_id) if has_companions else paths_by_id.values())

    paths = copy_library.call_with_library(list_paths)
    return sorted(os.path.relpath(os.fsdecode(path), copy_library.photo_directory) for path in paths)


def test_duplicates_are_exact_or_smaller_copies_and_never_the_best_file_or_an_edit(copy_library):
    edit_pixels = reencode_jpeg(SCENE_PIXELS, 0.8, 90)
    files = {
        "a.jpg": SCENE_FILE,
        "a (copy).jpg": SCENE_FILE,
        "chat/sent.jpg": SMALL_FILE,
        "a-edited.jpg": make_burst_frame(0, edit_pixels),
        "tinted.jpg": pictures.encode_pixels((edit_pixels * (1, 0.9, 0.6)).astype(np.uint8)),
    }
    add_files(copy_library, files)
    assert len(copy_library.fetch_rows("SELECT DISTINCT shot_id FROM photos")) == 2  # including view.jpg
    assert list_names(copy_library, "duplicates") == ["a (copy).jpg", "chat/sent.jpg"]
    status = copy_library.call_with_library(get_library_status)
    assert status.duplicate_total == (2, len(SCENE_FILE) + len(SMALL_FILE))


def test_file_with_its_own_sidecar_is_not_redundant(copy_library):
    files = {"a.jpg": SCENE_FILE, "longer.jpg": SCENE_FILE, "longer.jpg.xmp": RATING_SIDECAR, "small.jpg": SMALL_FILE}
    add_files(copy_library, files | {"small.jpg.xmp": RATING_SIDECAR.replace(b">4<", b">5<")})
    assert list_names(copy_library, "duplicates") == ["a.jpg"]


@pytest.mark.parametrize("change", ["delete", "truncate", "hard link"])
def test_duplicate_is_not_listed_unless_another_intact_file_remains(copy_library, change):
    original, duplicate = add_files(copy_library, {"a.jpg": SCENE_FILE, "again.jpg": SCENE_FILE})
    assert list_names(copy_library, "duplicates") == ["again.jpg"]
    original.unlink()
    if change == "truncate":
        original.write_bytes(SCENE_FILE[:2000])
    elif change == "hard link":
        original.hardlink_to(duplicate)
        copy_library.scan_photos()
    assert list_names(copy_library, "duplicates") == []


def test_companions_exclude_shared_sidecar_unrelated_video_and_edited_copy(copy_library):
    photo, copy = copy_library.add_fixed_photo("a.jpg")
    edit_file(copy)
    unrelated_video = videos.encode_video([cv2.resize(SCENE_PIXELS, (96, 128))] * 15)
    other_file = pictures.encode_pixels(pictures.make_faceless_image(2), "PNG")
    files = {"a.jpg.xmp": RATING_SIDECAR, "a.xmp": RATING_SIDECAR, "a.png": other_file, "a.mov": unrelated_video}
    other_photo = add_files(copy_library, files)[2]
    copy_library.call_with_library(set_choice, [photo], "reject")
    assert list_names(copy_library, "rejected", has_companions=True) == ["a.jpg", "a.jpg.xmp"]
    copy_library.call_with_library(set_choice, [other_photo], "reject")
    assert list_names(copy_library, "rejected", has_companions=True) == ["a.jpg", "a.jpg.xmp", "a.png", "a.xmp"]


def test_reviewed_requires_spare():
    with pytest.raises(UsageError, match="--spare"):
        PhotoQuery(flags=frozenset({"reviewed"}))


@pytest.mark.skipif(not shutil.which("gio"), reason="needs gio")
def test_cookbook_recipe_trashes_only_reviewed_photos_and_duplicates_with_their_files(copy_library):
    rejected_photo, _ = copy_library.add_fixed_photo("bad\nname.jpg", make_red_eye_file())
    files = {"bad\nname.jpg.xmp": RATING_SIDECAR, "bad\nname.mov": videos.make_live_video(), "-again.jpg": SCENE_FILE}
    files |= {"0.jpg": SCENE_FILE, "1.jpg": make_burst_frame(3, SCENE_PIXELS)}
    files |= {f"picked/{index}.jpg": make_burst_frame(40 + index, make_textured_scene(2)) for index in (0, 3)}
    add_files(copy_library, files)
    copy_library.call_with_library(set_choice, [rejected_photo], "reject")
    copy_library.call_with_library(set_choice, [copy_library.photo_directory / "picked/0.jpg"], "pick")
    reviewed_names = list_names(copy_library, "spare", "reviewed")
    assert reviewed_names == ["bad\nname.jpg", "picked/3.jpg"] != list_names(copy_library, "spare")
    reviewed_bytes = sum((copy_library.photo_directory / name).stat().st_size for name in reviewed_names)
    assert copy_library.call_with_library(get_library_status).reviewed_total == (2, reviewed_bytes)

    [recipe] = re.findall(r"(?s)```sh\n(.+?)```", COOKBOOK_PATH.read_text("utf-8"))
    home = copy_library.root_directory
    environment = copy_library.environment | {"HOME": str(home), "XDG_DATA_HOME": str(home), "GIO_USE_VFS": "local"}
    script = f'albumd() {{ {shlex.join(ALBUMD_COMMAND)} "$@"; }}\n{recipe}'
    subprocess.run(["bash", "-eo", "pipefail", "-c", script], env=environment, check=True, stdout=subprocess.DEVNULL)

    assert {path.name for path in (home / "Trash/files").iterdir()} == {
        *(f"bad\nname{suffix}" for suffix in (".jpg", ".jpg.xmp", ".mov", ".fixed.jpg")),
        *("-again.jpg", "3.jpg"),
    }
    copy_library.scan_photos()
    expected_names = {"0.jpg", "1.jpg", "picked/0.jpg"}
    assert copy_library.list_disk_files() == expected_names
    assert copy_library.get_statuses().keys() == {"view.jpg", *expected_names}
