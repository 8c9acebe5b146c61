"""Selection of corrections according to the settings and the user's decisions."""

import numpy as np
import pytest
from PIL import Image

from albumd.corrections.closed_eyes.propose import _prioritise_shared_donors
from albumd.corrections.plan import CorrectionSource, Donor, PhotoFile, Plan, Proposal, RequestLevel
from albumd.corrections.renderer import render_plan
from albumd.db.serialisation import compute_content_hash
from albumd.errors import AlbumdError
from albumd.findings import Box, RedEye
from albumd.library import actions
from tests.support import pictures
from tests.support.copy_library import blur_image, make_burst_frame, make_red_eye_file, read_file_identity


def is_red(path, eye_index):
    x, y = pictures.PUPIL_CENTRES_PX[eye_index]
    r, g, _ = np.asarray(Image.open(path))[round(y) + 2, round(x) - 2].astype(int)
    return r > g + 60


def get_face_id(copy_library, photo, state=None):
    faces = copy_library.fetch_rows(
        "SELECT id, eye_state FROM faces WHERE photo_id = ?", copy_library.get_photo_row(photo)["id"]
    )
    return next(face["id"] for face in faces if state in (None, face["eye_state"]))


def list_pupils(copy_library):
    return copy_library.fetch_rows("SELECT id, source FROM red_eyes ORDER BY x")


@pytest.mark.parametrize(
    ("backlog", "expected"), [("false", {"new.fixed.jpg"}), ("true", {"new.fixed.jpg", "old.fixed.jpg"})]
)
def test_scheduled_fix_includes_backlog_only_if_enabled(copy_library, backlog, expected):
    copy_library.write_config(f"[fix]\nbacklog = {backlog}")
    old_photo = copy_library.add_photo("old.jpg", make_red_eye_file())
    copy_library.scan_photos()
    copy_library.add_photo("new.jpg", make_red_eye_file(1))
    copy_library.scan_photos()
    copy_library.fix_pending_photos(is_scheduled=True)
    assert copy_library.list_disk_files() - {"old.jpg", "new.jpg"} == expected
    copy_library.fix_pending_photos()
    assert copy_library.get_fix_state(old_photo)[0] == "fixed"


@pytest.mark.parametrize(
    ("mode", "scheduled_status", "requested_status"),
    [
        ("auto", "pending", "fixed"),
        ("always", "fixed", "fixed"),
        ("donor", "skipped", "skipped"),
        ("off", "none", "none"),
    ],
)
def test_closed_eyes_setting_controls_invention(copy_library, mode, scheduled_status, requested_status):
    copy_library.write_config(f"[fix]\nbacklog = true\nclosed_eyes = '{mode}'")
    photo = copy_library.add_photo("a.jpg", pictures.make_blink_portrait())
    copy_library.scan_photos()
    copy_library.call_with_library(actions.mark_face, get_face_id(copy_library, photo), "closed")
    copy_library.fix_pending_photos(is_scheduled=True)
    assert copy_library.get_fix_state(photo)[0] == scheduled_status
    assert not copy_library.fix_pending_photos(is_scheduled=True).outcomes
    copy_library.fix_pending_photos()
    assert (copy_library.get_fix_state(photo)[0], copy_library.list_correction_methods(photo)) == (
        requested_status,
        ["pca"] * (requested_status == "fixed"),
    )


def test_new_donor_makes_skipped_photo_pending_and_its_removal_preserves_the_copy(copy_library):
    copy_library.write_config("[fix]\nclosed_eyes = 'donor'")
    photo = copy_library.add_photo("a.jpg", make_burst_frame(0, blur_image(pictures.make_blink_portrait())))
    copy_library.scan_photos()
    copy_library.fix_pending_photos()
    assert "no other photo" in copy_library.get_fix_note(photo)
    donor = copy_library.add_photo("b.jpg", make_burst_frame(2, pictures.make_portrait()))
    copy_library.scan_photos()
    assert copy_library.get_fix_state(photo) == ("pending", None)
    [outcome] = copy_library.fix_pending_photos().outcomes
    expected_row = {
        "method": "donor",
        "face_id": get_face_id(copy_library, photo),
        "donor_face_id": get_face_id(copy_library, donor),
    }
    assert copy_library.fetch_rows("SELECT method, face_id, donor_face_id FROM corrections") == [expected_row]
    expected_identity = read_file_identity(outcome.copy_path)
    donor.unlink()
    copy_library.scan_photos()
    copy_library.fix_pending_photos()
    copy_library.fix_photo(photo)
    assert (read_file_identity(outcome.copy_path), copy_library.get_fix_state(photo)) == (
        expected_identity,
        ("fixed", "a.fixed.jpg"),
    )


def test_retagged_donor_is_used_and_its_eyes_are_not_replaced_by_invented_ones(copy_library):
    photo = copy_library.add_photo("a.jpg", make_burst_frame(0, blur_image(pictures.make_blink_portrait())))
    donor = copy_library.add_photo("b.jpg", make_burst_frame(2, pictures.make_portrait()))
    copy_library.scan_photos()
    donor.write_bytes(make_burst_frame(2, pictures.make_portrait()).replace(b"12:00:02", b"12:00:03"))
    [outcome] = copy_library.fix_pending_photos().outcomes
    assert copy_library.list_correction_methods(photo) == ["donor"]
    expected_identity = read_file_identity(outcome.copy_path)
    donor.unlink()
    assert copy_library.fix_photo(photo).status == "unchanged"
    assert read_file_identity(outcome.copy_path) == expected_identity


def test_undo_backs_up_a_copy_whose_donor_was_removed(copy_library):
    donor = copy_library.add_photo("b.jpg", make_burst_frame(2, pictures.make_portrait()))
    photo, copy = copy_library.add_fixed_photo(picture=make_burst_frame(0, blur_image(pictures.make_blink_portrait())))
    copy_data = copy.read_bytes()
    donor.unlink()
    copy_library.scan_photos()
    copy_library.undo_fix(photo)
    assert [backup.read_bytes() for backup in copy_library.home_directory.glob("replaced/*/*")] == [copy_data]


def test_copy_with_invented_eyes_is_refused_as_donor(copy_library):
    first, copy = copy_library.add_fixed_photo(picture=make_burst_frame(0, pictures.make_blink_portrait()))
    copy.replace(first)
    copy_library.write_config("[fix]\nclosed_eyes = 'donor'")
    second = copy_library.add_photo("b.jpg", make_burst_frame(2, blur_image(pictures.make_blink_portrait())))
    copy_library.scan_photos()
    assert copy_library.fix_photo(second).status == "skipped"
    assert "invented" in copy_library.get_fix_note(second)


def test_unchanged_pupil_is_reported_as_refused(copy_library):
    path = copy_library.add_photo("a.png", pictures.make_red_eye_portrait(eyes=[0]), format="PNG")
    sources = (CorrectionSource("pupil", RequestLevel.SCHEDULE),)
    proposals = [
        Proposal("red_eye", Box(x, y, 6, 6), 1, sources, RedEye(x, y, 3, 1, "face", 1))
        for x, y in pictures.PUPIL_CENTRES_PX
    ]
    red_result, dark_result = render_plan(
        Plan(PhotoFile(path, compute_content_hash(path.read_bytes()), ""), tuple(proposals))
    ).results
    assert (red_result.correction.box, dark_result.correction) == (proposals[0].box, None)
    assert "not plainly red" in dark_result.refusal_reason


def test_donor_among_the_best_for_several_faces_is_ranked_first():
    def make_proposal(ranking):
        donors = (Donor(PhotoFile(name, "", ""), 0, None) for name in ranking)
        return Proposal(
            "closed_eyes", None, 0, tuple(CorrectionSource("donor", RequestLevel.SCHEDULE, donor) for donor in donors)
        )

    proposals = _prioritise_shared_donors([make_proposal("abc"), make_proposal("db"), make_proposal("efb")])
    assert ["".join(source.donor.file.path for source in proposal.sources) for proposal in proposals] == [
        "bac",
        "bd",
        "efb",
    ]


def test_pending_fix_adds_to_the_scheduled_corrections_in_one_copy(copy_library):
    copy_library.write_config("[fix]\nbacklog = true")
    photo = copy_library.add_photo(
        "a.jpg", pictures.tile_portraits([pictures.make_red_eye_portrait(), pictures.make_blink_portrait()])
    )
    copy_library.scan_photos()
    copy_library.call_with_library(actions.mark_face, get_face_id(copy_library, photo, "closed"), "closed")
    copy_library.fix_pending_photos(is_scheduled=True)
    assert (copy_library.get_fix_state(photo)[0], copy_library.list_correction_methods(photo)) == (
        "fixed",
        ["pupil", "pupil"],
    )
    assert (
        copy_library.get_fix_note(photo) == "Face 2: eyes left closed: invented eyes wait for `albumd fix --pending`."
    )
    copy_library.fix_pending_photos()
    assert (copy_library.list_correction_methods(photo), copy_library.get_fix_note(photo)) == (
        ["pca", "pupil", "pupil"],
        None,
    )
    copy_library.call_with_library(actions.mark_face, get_face_id(copy_library, photo, "closed"), "open")
    assert copy_library.list_correction_methods(photo) == ["pupil", "pupil"]


def test_winks_and_unknown_faces_are_not_edited(copy_library):
    wink_photo, unknown_photo = (
        copy_library.add_photo("wink.jpg", pictures.make_blink_portrait([0])),
        copy_library.add_photo("unknown.jpg", pictures.make_blink_portrait()),
    )
    copy_library.scan_photos()
    copy_library.call_with_library(actions.mark_face, get_face_id(copy_library, unknown_photo), "unknown")
    assert [copy_library.fix_photo(photo).status for photo in (wink_photo, unknown_photo)] == ["nothing", "nothing"]
    assert copy_library.list_disk_files() == {"wink.jpg", "unknown.jpg"}


def test_eyes_closed_throughout_a_burst_are_skipped(copy_library):
    for index in range(3):
        copy_library.add_photo(f"{index}.jpg", make_burst_frame(2 * index, pictures.make_blink_portrait()))
    copy_library.scan_photos()
    assert copy_library.fix_pending_photos().count_outcomes("skipped") == 3
    assert "every frame" in copy_library.get_fix_note("1.jpg")


def test_mark_removes_a_copy_and_never_creates_one(copy_library):
    photo, copy = copy_library.add_fixed_photo(picture=pictures.make_blink_portrait())
    face, expected_identity = get_face_id(copy_library, photo), read_file_identity(copy)
    assert not copy_library.call_with_library(actions.mark_face, face, "closed").outcomes
    assert read_file_identity(copy) == expected_identity
    assert copy_library.call_with_library(actions.mark_face, face, "open").count_outcomes("removed") == 1
    assert copy_library.get_fix_state(photo) == ("none", None)
    copy_library.call_with_library(actions.mark_face, face, "auto")
    assert (copy_library.get_fix_state(photo), copy_library.list_disk_files()) == (("pending", None), {"a.jpg"})


def test_rejected_red_eye_is_removed_from_the_copies_of_every_duplicate(copy_library):
    copies = [copy_library.add_fixed_photo(name)[1] for name in ("a.jpg", "b.jpg")]
    copy_library.call_with_library(actions.reject_red_eye, list_pupils(copy_library)[0]["id"])
    assert [(is_red(copy, 0), is_red(copy, 1)) for copy in copies] == [(True, False)] * 2
    copy_library.call_with_library(actions.reject_red_eye, list_pupils(copy_library)[0]["id"])
    assert copy_library.list_disk_files() == {"a.jpg", "b.jpg"}
    copy_library.call_with_library(actions.restore_red_eyes, copy_library.photo_directory / "a.jpg")
    assert copy_library.get_fix_state("a.jpg") == ("pending", None)


def test_decision_on_offline_photo_is_applied_when_it_is_online(copy_library):
    photo, copy = copy_library.add_fixed_photo()
    unmounted_directory = copy_library.photo_directory.rename(copy_library.root_directory / "away")
    copy_library.call_with_library(actions.reject_red_eye, list_pupils(copy_library)[0]["id"])
    unmounted_directory.rename(copy_library.photo_directory)
    copy_library.scan_photos()
    assert copy_library.get_fix_state(photo)[0] == "pending"
    copy_library.fix_pending_photos(is_scheduled=True)
    assert (is_red(copy, 0), is_red(copy, 1)) == (True, False)


def test_clicks_accumulate_and_survive_new_tags_and_a_move(copy_library):
    copy_library.write_config("[fix]\nred_eye = false")
    photo = copy_library.add_photo("a.jpg", make_red_eye_file())
    [outcome] = copy_library.call_with_library(actions.add_red_eye, photo, *pictures.PUPIL_CENTRES_PX[0]).outcomes
    assert (is_red(outcome.copy_path, 0), is_red(outcome.copy_path, 1)) == (False, True)
    for _ in range(2):
        copy_library.call_with_library(actions.add_red_eye, photo, *pictures.PUPIL_CENTRES_PX[1])
    assert (is_red(outcome.copy_path, 0), is_red(outcome.copy_path, 1)) == (False, False)
    photo.unlink()
    copy_library.add_photo("b.jpg", make_red_eye_file(artist="someone"))
    copy_library.scan_photos()
    assert [pupil["source"] for pupil in list_pupils(copy_library)] == ["click", "click"]
    assert copy_library.list_correction_methods("b.jpg") == ["pupil", "pupil"]


@pytest.mark.parametrize(("point", "reason"), [((480, 10), "outside"), ((-1, 5), "outside"), ((470, 10), "no red")])
def test_invalid_point_raises_error_and_changes_nothing(copy_library, point, reason):
    photo, _ = copy_library.add_fixed_photo()
    copy_library.undo_fix(photo)
    expected_pupils = list_pupils(copy_library)
    with pytest.raises(AlbumdError, match=reason):
        copy_library.call_with_library(actions.add_red_eye, photo, *point)
    assert (list_pupils(copy_library), copy_library.get_fix_state(photo), copy_library.list_disk_files()) == (
        expected_pupils,
        ("dismissed", None),
        {"a.jpg"},
    )


def test_undo_survives_new_tags_and_a_move_until_an_explicit_fix(copy_library):
    photo, copy = copy_library.add_fixed_photo()
    pending_photo = copy_library.add_photo("waiting.jpg", make_red_eye_file(1))
    copy_library.scan_photos()
    assert copy_library.undo_fix(copy).count_outcomes("removed") == 1
    assert copy_library.undo_fix(copy_library.photo_directory).count_outcomes("dismissed") == 1
    photo.unlink()
    moved_photo = copy_library.add_photo("b.jpg", make_red_eye_file(artist="someone"))
    copy_library.scan_photos()
    assert not copy_library.fix_pending_photos().outcomes
    assert (copy_library.get_fix_state(moved_photo), copy_library.get_fix_state("view.jpg")) == (
        ("dismissed", None),
        ("none", None),
    )
    assert copy_library.fix_photo(moved_photo).status == "fixed"
    assert copy_library.get_fix_state(pending_photo) == ("dismissed", None)


def test_undo_survives_new_pixels_and_a_fix_of_a_duplicate(copy_library):
    (photo, _), (duplicate, _) = copy_library.add_fixed_photo("a.jpg"), copy_library.add_fixed_photo("b.jpg")
    copy_library.undo_fix(copy_library.photo_directory)
    copy_library.fix_photo(duplicate)
    copy_library.fix_pending_photos()
    photo.write_bytes(make_red_eye_file(1))
    copy_library.scan_photos()
    copy_library.fix_pending_photos()
    assert copy_library.list_disk_files() == {"a.jpg", "b.jpg", "b.fixed.jpg"}


def test_commands_exit_with_1_only_on_failure(copy_library):
    photo = copy_library.add_photo("a.jpg", make_red_eye_file())
    assert "albumd scan" in copy_library.run_command("undo", copy_library.photo_directory, expected_exit_code=1).stderr
    copy_library.scan_photos()
    assert "outside" in copy_library.run_command("fix", photo, "--at", "-1,5", expected_exit_code=1).stderr
    assert copy_library.list_disk_files() == {"a.jpg"}
    assert "a.fixed.jpg" in copy_library.run_command("fix", photo, "--at", "192,202").stdout


def test_heic_and_jpeg_twins_share_the_jpeg_copy(copy_library):
    import pillow_heif

    pillow_heif.register_heif_opener()
    heic, _ = copy_library.add_fixed_photo(
        "a.heic",
        pictures.encode_pixels(
            pictures.make_red_eye_portrait(), "HEIF", quality=90, enc_params={"preset": "ultrafast"}
        ),
    )
    jpeg = copy_library.add_photo("a.jpg", make_red_eye_file())
    copy_library.scan_photos()
    copy_library.fix_pending_photos(is_scheduled=True)
    assert copy_library.list_disk_files() == {"a.heic", "a.jpg", "a.heic.fixed.jpg"}
    copy_library.fix_pending_photos()
    assert copy_library.fix_photo(heic).path == jpeg
    assert copy_library.list_disk_files() == {"a.heic", "a.jpg", "a.fixed.jpg"}
    assert copy_library.get_fix_state(heic) == ("skipped", None)


def test_preview_and_estimate_write_no_files(copy_library):
    photo = copy_library.add_photo("x/a.jpg", make_red_eye_file())
    copy_library.add_photo("y/a.jpg", make_red_eye_file(1))
    copy_library.scan_photos()
    results = render_plan(copy_library.build_plan(photo)).results
    assert [(result.correction.method, result.proposal.face_id) for result in results] == [
        ("pupil", get_face_id(copy_library, photo))
    ] * 2
    assert not copy_library.build_plan("view.jpg").proposals
    estimate = copy_library.call_with_library(actions.estimate_pending_fixes, photo.parent)
    assert (estimate.photo_count, estimate.size_bytes) == (1, len(make_red_eye_file()))
    assert copy_library.list_disk_files() == {"x/a.jpg", "y/a.jpg"}
