"""Eye sources outside a burst: the photo's video, the same event, a matching name, and the user's choice."""

from functools import cache

import pytest
from PIL import Image

from albumd.errors import AlbumdError
from albumd.imaging.metadata.provenance import read_provenance
from albumd.imaging.readers.factory import open_reader
from albumd.library import actions
from tests.support import pictures
from tests.support.copy_library import (
    DATE_TIME_ORIGINAL_TAG,
    EXIF_IFD_TAG,
    ORIENTATION_TAG,
    make_burst_frame,
    read_file_identity,
)
from tests.support.faces import load_face_image
from tests.support.grouping_library import reencode_jpeg
from tests.support.videos import (
    BLINK_SEQUENCE,
    CLOSED_SEQUENCE,
    encode_video,
    make_live_video,
    make_motion_photo,
    render_sequence,
)
from tests.support.xmp_packets import build_mwg_regions, build_packet


@cache
def make_face_file(name="002-neutral", taken_at="2024:06:01 12:00:00", is_closed=False, **options):
    exif = Image.Exif()
    exif.get_ifd(EXIF_IFD_TAG)[DATE_TIME_ORIGINAL_TAG] = taken_at
    return pictures.encode_pixels(load_face_image(name, is_closed).pixels, exif=exif.tobytes(), **options)


def set_orientation(data, orientation):
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = orientation
    start, segment = data.index(b"Exif") - 2, exif.tobytes()
    end = start + int.from_bytes(data[start : start + 2])
    return data[:start] + (len(segment) + 2).to_bytes(2) + segment + data[end:]


def add_name_sidecar(copy_library, photo, person_name):
    copy_library.add_photo(f"{photo.name}.xmp", build_packet(build_mwg_regions({person_name: (0.2, 0.2, 0.6, 0.6)})))


def get_method_and_donor(copy_library, photo):
    copy = copy_library.photo_directory / copy_library.get_fix_state(photo)[1]
    [correction] = read_provenance(open_reader(copy.read_bytes()).tags.xmp).corrections
    return correction.method, correction.donor_name


def add_live_photo(copy_library, eye_sequence=BLINK_SEQUENCE, pixels=None):
    return copy_library.add_photo(
        "a.jpg", pictures.make_blink_portrait() if pixels is None else pixels
    ), copy_library.add_photo("a.MOV", make_live_video(eye_sequence))


def test_scheduled_fix_borrows_from_live_and_motion_photo_videos(copy_library):
    copy_library.write_config("[fix]\nbacklog = true")
    photo, video = add_live_photo(copy_library)
    motion_photo = copy_library.add_photo(
        "b.jpg", make_motion_photo(pictures.make_blink_portrait()[:, ::-1], make_live_video())
    )
    identity = read_file_identity(video)
    copy_library.scan_photos()
    assert [copy_library.get_photo_row(path)["has_motion"] for path in (photo, motion_photo, "view.jpg")] == [1, 1, 0]
    copy_library.fix_pending_photos(is_scheduled=True)
    assert [get_method_and_donor(copy_library, path) for path in (photo, motion_photo)] == [
        ("motion", "a.MOV"),
        ("motion", "b.jpg"),
    ]
    assert read_file_identity(video) == identity


def test_sustained_closure_is_skipped_until_explicit_fix(copy_library):
    photo, _ = add_live_photo(copy_library, CLOSED_SEQUENCE)
    copy_library.scan_photos()
    copy_library.fix_pending_photos()
    assert copy_library.get_fix_state(photo) == ("skipped", None) and "no blink" in copy_library.get_fix_note(photo)
    assert copy_library.fix_photo(photo).status == "fixed"


def test_completed_video_makes_skipped_photo_pending(copy_library):
    copy_library.write_config("[fix]\nclosed_eyes = 'donor'\nbacklog = true")
    photo = copy_library.add_photo("a.jpg", pictures.make_blink_portrait())
    video = copy_library.add_photo("a.mov", make_live_video()[:5000])  # An incomplete upload.
    copy_library.scan_photos()
    copy_library.fix_pending_photos()
    row = copy_library.get_photo_row(photo)
    assert (row["status"], row["fix_status"], row["has_motion"]) == ("ok", "skipped", 0)
    assert "damaged" in row["motion_note"]
    video.write_bytes(make_live_video())
    copy_library.scan_photos()
    assert copy_library.get_fix_state(photo) == ("pending", None)
    copy_library.fix_pending_photos(is_scheduled=True)
    assert copy_library.list_correction_methods(photo) == ["motion"]


def test_new_video_replaces_invented_eyes_and_unusable_video_is_tried_once(copy_library):
    photo = copy_library.add_photo("a.jpg", pictures.make_blink_portrait())
    copy_library.scan_photos()
    copy_library.fix_pending_photos(is_invention_allowed=True)
    for video, method in ((encode_video([pictures.make_faceless_image()]), "pca"), (make_live_video(), "motion")):
        copy_library.add_photo("a.mov", video)
        copy_library.scan_photos()
        assert copy_library.get_fix_state(photo) == ("pending", "a.fixed.jpg")
        copy_library.fix_pending_photos(is_scheduled=True)
        assert (copy_library.get_fix_state(photo)[0], copy_library.list_correction_methods(photo)) == (
            "fixed",
            [method],
        )


def test_unrelated_video_does_not_block_a_burst_donor(copy_library):
    copy_library.write_config("[fix]\nclosed_eyes = 'donor'\nbacklog = true")
    photo = copy_library.add_photo("a.jpg", pictures.make_blink_portrait())
    copy_library.add_photo(
        "a.mov", encode_video(render_sequence("ooo", open_pixels=load_face_image("001-neutral").pixels))
    )
    copy_library.scan_photos()
    assert "its video shows another scene" in copy_library.fix_photo(photo).message
    copy_library.add_photo("b.jpg", make_burst_frame(1, pictures.make_portrait()))
    copy_library.scan_photos()
    copy_library.fix_pending_photos()
    assert copy_library.list_correction_methods(photo) == ["donor"]


def test_burst_donor_is_preferred_to_low_resolution_video(copy_library):
    photo = copy_library.add_photo("a.jpg", make_burst_frame(0, pictures.make_blink_portrait()))
    copy_library.add_photo("a.mov", encode_video(render_sequence(BLINK_SEQUENCE, downscale_factor=3)))
    copy_library.add_photo("b.jpg", make_burst_frame(1, pictures.make_portrait()))
    copy_library.scan_photos()
    copy_library.fix_photo(photo)
    assert get_method_and_donor(copy_library, photo) == ("donor", "b.jpg")


@pytest.mark.parametrize(("eye_sequence", "score", "state"), [(BLINK_SEQUENCE, 0.2, "closed"), ("o" * 21, 0.5, "open")])
def test_video_decides_borderline_eye_state(copy_library, eye_sequence, score, state):
    photo = copy_library.add_photo(
        "a.jpg", pictures.make_blink_portrait() if state == "closed" else pictures.make_portrait()
    )
    copy_library.scan_photos()
    with copy_library.open_library() as library, library.db.begin_write() as connection:
        connection.exec_driver_sql("UPDATE detected_faces SET closed_score = ?, down_score = 0", (score,))
    assert copy_library.fetch_rows("SELECT eye_state FROM faces") != [{"eye_state": state}]
    copy_library.add_photo("a.mov", make_live_video(eye_sequence))
    copy_library.scan_photos()
    assert copy_library.fetch_rows("SELECT eye_state FROM faces") == [{"eye_state": state}]
    assert copy_library.get_photo_row(photo)["closed_count"] == (state == "closed")


def update_face_scores(copy_library, assignments):
    with copy_library.open_library() as library, library.db.begin_write() as connection:
        connection.exec_driver_sql(f"UPDATE detected_faces SET {assignments}")
        connection.exec_driver_sql("UPDATE pictures SET analysed_at = analysed_at")


def test_intentionally_closed_eyes_are_not_opened_until_marked(copy_library):
    copy_library.write_config("[fix]\nclosed_eyes = 'always'\nbacklog = true")
    photo = copy_library.add_photo("a.jpg", make_face_file(is_closed=True))
    copy_library.add_photo("b.jpg", make_face_file("002-neutral", "2024:06:01 12:00:01"))
    copy_library.scan_photos()
    update_face_scores(copy_library, "blink_score = 0.05")
    row = copy_library.get_photo_row(photo)
    assert (row["closed_count"], row["blink_count"], row["fix_status"]) == (1, 0, "none")
    assert not copy_library.fix_pending_photos().count_outcomes("fixed")
    assert copy_library.fix_photo(photo).status == "skipped"
    [face] = copy_library.fetch_rows("SELECT id FROM faces WHERE eye_state = 'closed'")
    copy_library.call_with_library(actions.mark_face, face["id"], "closed")
    copy_library.fix_pending_photos()
    assert get_method_and_donor(copy_library, photo) == ("donor", "b.jpg")


@pytest.mark.parametrize("assignments", ["closed_score = 0", "blink_score = 0"])
def test_copy_is_kept_when_new_scores_find_no_blink(copy_library, assignments):
    photo = copy_library.add_photo("a.jpg", make_face_file(is_closed=True))
    copy_library.scan_photos()
    copy_library.fix_photo(photo)
    copy_path = copy_library.photo_directory / copy_library.get_fix_state(photo)[1]
    identity = read_file_identity(copy_path)
    update_face_scores(copy_library, assignments)
    copy_library.fix_pending_photos()
    assert (copy_library.get_fix_state(photo)[0], read_file_identity(copy_path)) == ("fixed", identity)


def test_donor_from_same_event_is_used_on_request_and_other_day_is_not(copy_library):
    copy_library.write_config("[fix]\nclosed_eyes = 'donor'\nbacklog = true")
    photo = copy_library.add_photo("a.jpg", make_face_file(is_closed=True))
    copy_library.add_photo("stranger.jpg", make_face_file("001-neutral", "2024:06:01 12:30:00"))
    copy_library.add_photo("next day.jpg", make_face_file("002-neutral", "2024:06:02 12:00:00"))
    copy_library.scan_photos()
    assert copy_library.fix_photo(photo).status == "skipped"
    copy_library.add_photo("later.jpg", make_face_file("002-smiling", "2024:06:01 14:00:00"))
    copy_library.scan_photos()
    assert not copy_library.fix_pending_photos(is_scheduled=True).count_outcomes("fixed")
    assert copy_library.get_fix_state(photo) == ("pending", None)
    copy_library.fix_pending_photos()
    assert get_method_and_donor(copy_library, photo) == ("donor", "later.jpg")


def test_matching_name_finds_donor_and_changed_name_removes_correction(copy_library):
    copy_library.write_config("[fix]\nclosed_eyes = 'donor'\nbacklog = true")
    photo, donor = (
        copy_library.add_photo("a.jpg", make_face_file(is_closed=True)),
        copy_library.add_photo("b.jpg", make_face_file("002-smiling", "2024:09:01 12:00:00")),
    )
    add_name_sidecar(copy_library, photo, "First")
    copy_library.scan_photos()
    copy_library.fix_pending_photos()
    assert copy_library.get_fix_state(photo) == ("skipped", None)
    add_name_sidecar(copy_library, donor, "FIRST")
    copy_library.scan_photos()
    copy_library.fix_pending_photos()
    assert get_method_and_donor(copy_library, photo) == ("donor", "b.jpg")
    add_name_sidecar(copy_library, donor, "Her twin")
    copy_library.scan_photos()
    copy_library.fix_pending_photos(is_scheduled=True)
    assert copy_library.list_correction_methods(photo) == [] and "a.fixed.jpg" not in copy_library.list_disk_files()


def test_donor_from_years_earlier_is_only_an_iris_donor(copy_library):
    photo, donor = (
        copy_library.add_photo("a.jpg", make_face_file(is_closed=True)),
        copy_library.add_photo("b.jpg", make_face_file("002-smiling", "2014:09:01 12:00:00")),
    )
    for path in (photo, donor):
        add_name_sidecar(copy_library, path, "First")
    copy_library.scan_photos()
    [source] = copy_library.build_plan(photo).proposals[0].sources
    assert (source.method, source.detail.file.path) == ("pca", donor)
    donor.unlink()
    assert copy_library.build_plan(photo).proposals[0].sources[0].detail is None


def test_chosen_donor_replaces_correction_and_survives_undo_and_rebuild(copy_library):
    photo = copy_library.add_photo("a.jpg", make_face_file(is_closed=True))
    copy_library.add_photo("burst.jpg", make_face_file(taken_at="2024:06:01 12:00:02"))
    donor = copy_library.add_photo("b.jpg", make_face_file("002-smiling", "2024:09:01 12:00:00"))
    copy_library.scan_photos()
    copy_library.fix_photo(photo)
    assert get_method_and_donor(copy_library, photo) == ("donor", "burst.jpg")
    copy_library.call_with_library(actions.fix_with_donor, photo, donor)
    assert get_method_and_donor(copy_library, photo) == ("donor", "b.jpg")
    copy_library.undo_fix(photo)
    copy_library.run_command("doctor", "--rebuild", expected_exit_code=None)
    copy_library.run_command("fix", photo)
    assert get_method_and_donor(copy_library, photo) == ("donor", "b.jpg")


def test_choosing_a_stranger_as_donor_raises_error(copy_library):
    photo, donor = (
        copy_library.add_photo("a.jpg", make_face_file(is_closed=True)),
        copy_library.add_photo("b.jpg", make_face_file("001-neutral")),
    )
    with pytest.raises(AlbumdError, match="same person"):
        copy_library.call_with_library(actions.fix_with_donor, photo, donor)
    with pytest.raises(AlbumdError, match="neither a photo"):
        copy_library.call_with_library(actions.fix_with_donor, photo, copy_library.photo_directory)
    assert copy_library.list_disk_files() == {"a.jpg", "b.jpg"} and not copy_library.fetch_rows(
        "SELECT * FROM decisions WHERE kind = 'eyes_from'"
    )


def test_chosen_donor_survives_orientation_changes(copy_library):
    photo = copy_library.add_photo("a.jpg", make_face_file(is_closed=True))
    copy_library.add_photo("burst.jpg", make_face_file(taken_at="2024:06:01 12:00:02"))
    donor = copy_library.add_photo("b.jpg", make_face_file("002-smiling", "2024:09:01 12:00:00"))
    copy_library.scan_photos()
    copy_library.call_with_library(actions.fix_with_donor, photo, donor)
    upright_data = donor.read_bytes()
    for data in (
        set_orientation(upright_data, 2),
        set_orientation(upright_data, 6),
        upright_data,
        set_orientation(upright_data, 2),
    ):
        donor.write_bytes(data)
        copy_library.scan_photos()
    copy_library.undo_fix(photo)
    copy_library.reset_index(is_journal_preserved=True)
    copy_library.scan_photos()
    copy_library.fix_photo(photo)
    assert get_method_and_donor(copy_library, photo) == ("donor", "b.jpg")


def test_chosen_donor_applies_to_every_version_of_the_shot(copy_library):
    photo = copy_library.add_photo("a.jpg", make_face_file(is_closed=True))
    edited_photo = copy_library.add_photo("a-edited.jpg", make_face_file(is_closed=True, quality=80))
    copy_library.add_photo("burst.jpg", make_face_file(taken_at="2024:06:01 12:00:02"))
    donor = copy_library.add_photo("b.jpg", make_face_file("002-smiling", "2024:09:01 12:00:00"))
    copy_library.scan_photos()
    copy_library.call_with_library(actions.fix_with_donor, photo, donor)
    copy_library.fix_pending_photos()
    assert get_method_and_donor(copy_library, edited_photo) == ("donor", "b.jpg")


@pytest.mark.parametrize("taken_at", ["2024:06:01 14:00:00", "2014:09:01 12:00:00"])
def test_offline_donor_prevents_invention(copy_library, taken_at):
    photo, nas_directory = (
        copy_library.add_photo("a.jpg", make_face_file(is_closed=True)),
        copy_library.root_directory / "nas",
    )
    add_name_sidecar(copy_library, photo, "First")
    copy_library.add_photo(nas_directory / "b.jpg", make_face_file("002-smiling", taken_at))
    copy_library.add_photo(nas_directory / "b.jpg.xmp", (copy_library.photo_directory / "a.jpg.xmp").read_bytes())
    copy_library.scan_photos(copy_library.photo_directory, nas_directory)
    unmounted_directory = nas_directory.rename(copy_library.root_directory / "away")
    copy_library.fix_pending_photos(is_invention_allowed=True)
    assert copy_library.get_fix_state(photo) == ("pending", None) and "offline" in copy_library.get_fix_note(photo)
    unmounted_directory.rename(nas_directory)
    copy_library.scan_photos(nas_directory)
    assert copy_library.fix_pending_photos(is_invention_allowed=True).count_outcomes("fixed") == 1


def test_undated_copy_does_not_link_another_day_as_burst(copy_library):
    copy_library.write_config("[fix]\nbacklog = true")
    photo = copy_library.add_photo("a.jpg", make_face_file(is_closed=True))
    copy_library.add_photo("b.jpg", make_face_file(taken_at="2024:09:01 12:00:00"))
    copy_library.add_photo("sent.jpg", reencode_jpeg(load_face_image("002-neutral", False).pixels, 0.75, 90))
    copy_library.scan_photos()
    assert copy_library.get_photo_row("sent.jpg")["shot_id"] == copy_library.get_photo_row("b.jpg")["shot_id"]
    copy_library.fix_pending_photos(is_scheduled=True)
    assert copy_library.list_correction_methods(photo) == []
