import json
import math

import cv2
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from albumd.findings import Box
from albumd.vision.faces.detector import detect_faces
from albumd.vision.head_swap import (
    Head,
    HeadSwapRefusedError,
    Subject,
    align_frames,
    build_head_composite,
    is_gaze_averted,
)
from albumd.vision.head_swap.colour_matching import estimate_skin_log_gain, fit_tone_curve
from albumd.vision.head_swap.compositing import HeadComposite
from albumd.vision.head_swap.donor import iter_head_alignments, iter_scene_alignments
from albumd.vision.head_swap.seam import find_graph_cut_mask
from albumd.vision.head_swap.view import HeadView
from tests.support.group_photos import FACE_SIZE_PX, Pose, get_middle_subject, make_poses, render_frame

ALL_NEUTRAL, ALL_SMILING = ["neutral"] * 3, ["smiling"] * 3
EXPECTED_POSES = make_poses("neutral", "smiling", "neutral")
FACE_REGION = np.s_[180:280, 510:590]


def swap_head(target, donor, **options):
    build_head_composite(target, donor, align_frames(target.pixels, donor.pixels), **options).write_pixels()
    return target.pixels


def load_series_subject(data_directory, photo_number, person):
    path = data_directory / f"test/series/stands-{photo_number}.jpg"
    [entry] = (entry for entry in json.loads(path.with_name("labels.json").read_text()) if entry["file"] == path.name)
    heads = {face["person"]: Head.from_box(Box(*face["box"])) for face in entry["faces"]}
    return Subject(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), heads.pop(person), list(heads.values()))


def compute_error_map(actual, expected):
    return np.abs(cv2.GaussianBlur(actual.astype(np.float32) - expected, (0, 0), 2))


@pytest.mark.parametrize(
    "donor_options",
    [{}, {"gain": (0.8, 0.75, 0.65)}, {"background_shift_px": 70}, {"is_cluttered": True, "gain": (1.1, 1.1, 1.1)}],
    ids=["static", "darker and warmer", "parallax", "cluttered background"],
)
def test_composite_matches_ground_truth_frame(donor_options):
    is_cluttered = donor_options.get("is_cluttered", False)
    target, donor = (
        render_frame(make_poses(*ALL_NEUTRAL), is_cluttered=is_cluttered),
        render_frame(make_poses(*ALL_SMILING), seed=1, **donor_options),
    )
    expected, original = render_frame(EXPECTED_POSES, is_cluttered=is_cluttered), target.copy()
    actual = swap_head(
        get_middle_subject(make_poses(*ALL_NEUTRAL), target), get_middle_subject(make_poses(*ALL_SMILING), donor)
    )
    assert (
        compute_error_map(actual, expected)[FACE_REGION].mean()
        < 0.3 * compute_error_map(original, expected)[FACE_REGION].mean()
    )
    assert np.percentile(compute_error_map(actual, expected)[80:400, 400:700], 99) < 14
    rows, columns = np.nonzero((actual != original).any(2))
    assert np.hypot(columns - 550, rows - 224).max() < 2.2 * FACE_SIZE_PX


def test_rotated_16_bit_target_matches_upright_8_bit_result():
    target, donor = render_frame(make_poses(*ALL_NEUTRAL)), render_frame(make_poses(*ALL_SMILING), seed=1)
    pixels_16_bit = np.rot90(target.astype(np.uint16) * 257, -1).copy()
    head = Head(len(target) - 1 - 224, 550, FACE_SIZE_PX, math.pi / 2)
    pixels_16_bit = np.rot90(
        swap_head(Subject(pixels_16_bit, head), get_middle_subject(make_poses(*ALL_SMILING), donor))
    )
    assert (pixels_16_bit[FACE_REGION] % 257 != 0).mean() > 0.9
    pixels_8_bit = swap_head(
        get_middle_subject(make_poses(*ALL_NEUTRAL), target), get_middle_subject(make_poses(*ALL_SMILING), donor)
    )
    assert compute_error_map(pixels_16_bit / 257, pixels_8_bit)[FACE_REGION].mean() < 2


def test_adjacent_face_is_unchanged():
    neutral_poses, smiling_poses = (
        [Pose("001", 415, expression), Pose("002", 550, expression), Pose("007", 870, expression)]
        for expression in ALL_NEUTRAL[:1] + ALL_SMILING[:1]
    )
    original = render_frame(neutral_poses)
    actual = swap_head(
        get_middle_subject(neutral_poses, original.copy()),
        get_middle_subject(smiling_poses, render_frame(smiling_poses, seed=1)),
    )
    assert (actual[FACE_REGION] != original[FACE_REGION]).any()
    assert np.array_equal(actual[180:270, 380:450], original[180:270, 380:450])


@pytest.mark.parametrize(
    ("target_poses", "donor_poses", "options", "reason"),
    [
        (
            make_poses(*ALL_NEUTRAL, is_arm_raised=True),
            make_poses(*ALL_SMILING),
            {},
            "arm|join would show|held too differently",
        ),
        (
            make_poses(*ALL_NEUTRAL),
            make_poses(*ALL_SMILING, is_arm_raised=True),
            {},
            "arm|join would show|held too differently",
        ),
        (make_poses(*ALL_NEUTRAL), make_poses(*ALL_SMILING, name="001"), {"is_recognised": False}, "someone else"),
        (make_poses(*ALL_NEUTRAL), make_poses(*ALL_SMILING, x=720), {"is_recognised": False}, "stand elsewhere"),
        (make_poses(*ALL_NEUTRAL, x=300), make_poses(*ALL_SMILING), {}, "neighbour"),
    ],
    ids=["target arm raised", "donor arm raised", "different person", "different position", "overlapping neighbour"],
)
def test_refusal_reports_reason_and_leaves_pixels_unchanged(target_poses, donor_poses, options, reason):
    pixels = render_frame(target_poses)
    with pytest.raises(HeadSwapRefusedError, match=reason):
        swap_head(
            get_middle_subject(target_poses, pixels),
            get_middle_subject(donor_poses, render_frame(donor_poses, seed=1)),
            **options,
        )
    assert np.array_equal(pixels, render_frame(target_poses))


def test_blurred_donor_is_refused():
    blurred_pixels = cv2.GaussianBlur(render_frame(make_poses(*ALL_SMILING), seed=1), (0, 0), 2.5)
    with pytest.raises(HeadSwapRefusedError, match="blurred"):
        swap_head(
            get_middle_subject(make_poses(*ALL_NEUTRAL), render_frame(make_poses(*ALL_NEUTRAL))),
            get_middle_subject(make_poses(*ALL_SMILING), blurred_pixels),
        )


@settings(max_examples=6, phases=[Phase.generate])
@given(st.integers(-2, 65), st.integers(-2, 49), st.sampled_from([3, 30, 400]), st.sampled_from([0, 128, 255]))
def test_any_head_position_on_uniform_image_is_composited_or_refused(x, y, size, level):
    uniform_pixels = np.full((48, 64, 3), level, np.uint8)
    try:
        actual = swap_head(
            Subject(uniform_pixels.copy(), Head(x, y, size)),
            Subject(uniform_pixels, Head(30, 20, size)),
            pose_difference_degrees=0,
        )
    except HeadSwapRefusedError as refusal:
        assert str(refusal)
    else:
        assert compute_error_map(actual, uniform_pixels).max() <= 1


@given(st.floats(0.6, 1.4), st.floats(0.85, 1.15))
def test_tone_curve_inverts_gain_and_gamma(gain, gamma):
    target = np.random.default_rng(0).uniform(0.05, 0.7, (500, 3)).astype(np.float32)
    source = gain * target**gamma
    assert np.abs(fit_tone_curve([(target, source)])(source) - target).mean() < 0.02


@pytest.mark.parametrize("sample_counts", [(0, 100), (100, 0)])
def test_empty_skin_sample_gives_no_gain(sample_counts):
    assert not estimate_skin_log_gain(*(np.full((count, 3), 0.5, np.float32) for count in sample_counts)).any()


@given(st.tuples(*[st.floats(0.85, 1.15)] * 3), st.tuples(*[st.floats(0.8, 1.2)] * 3))
def test_colour_matching_adds_no_green_to_skin_or_shadows(gains, gammas):
    target = np.random.default_rng(0).uniform(0.05, 0.8, (500, 3)).astype(np.float32)
    source = np.float32(gains) * target ** np.float32(gammas)
    red_gain, green_gain, blue_gain = estimate_skin_log_gain(target, source)
    assert green_gain == pytest.approx((red_gain + blue_gain) / 2, abs=1e-6)
    assert np.ptp(fit_tone_curve([(target, source)]).slope) == 0


def test_monochrome_donor_is_refused():
    target, donor = (render_frame(make_poses(*expressions)) for expressions in (ALL_NEUTRAL, ALL_SMILING))
    donor = cv2.cvtColor(cv2.cvtColor(donor, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    with pytest.raises(HeadSwapRefusedError):
        swap_head(get_middle_subject(EXPECTED_POSES, target), get_middle_subject(EXPECTED_POSES, donor))


@pytest.mark.parametrize(("shift_px", "is_swap_expected"), [(3, True), (6, False), (25, False)])
def test_window_frame_is_preserved_or_swap_is_refused(shift_px, is_swap_expected):
    original = render_frame(make_poses(*ALL_NEUTRAL), has_window=True)
    donor = render_frame(make_poses(*ALL_SMILING), has_window=True, background_shift_px=shift_px, seed=1)
    subjects = get_middle_subject(EXPECTED_POSES, original.copy()), get_middle_subject(EXPECTED_POSES, donor)
    if is_swap_expected:
        assert compute_error_map(swap_head(*subjects), original)[265:310, 600:640].max() < 25
    else:
        with pytest.raises(HeadSwapRefusedError, match="bent"):
            swap_head(*subjects)


def test_third_frame_supplies_background_that_both_heads_occlude():
    def render_grey_frame(poses, **options):
        return cv2.merge([cv2.cvtColor(render_frame(poses, is_cluttered=True, **options), cv2.COLOR_RGB2GRAY)] * 3)

    target, expected = render_grey_frame(make_poses(*ALL_NEUTRAL)), render_grey_frame(EXPECTED_POSES)
    cv2.ellipse(target, (550, 200), (66, 80), 0, -180, 0, (35, 35, 35), 16, cv2.LINE_AA)  # more hair than the donor's
    donor = render_grey_frame(make_poses(*ALL_SMILING), background_shift_px=70, seed=1)
    subjects = get_middle_subject(EXPECTED_POSES, target), get_middle_subject(EXPECTED_POSES, donor)
    with pytest.raises(HeadSwapRefusedError):
        swap_head(*subjects)
    actual = swap_head(*subjects, background_frames=[(render_grey_frame(EXPECTED_POSES[::2], seed=2), np.eye(3))])
    assert compute_error_map(actual, expected)[113:120, 530:570].mean() < 8


def test_graph_cut_avoids_high_cost_region():
    distance = np.hypot(*np.mgrid[-32:32, -32:32])
    mask = find_graph_cut_mask(np.where(distance < 20, 1000.0, 0), distance < 6, distance > 28)
    assert mask[distance < 18].all() and not mask[distance > 29].any()


@pytest.mark.parametrize(
    ("photo_number", "person", "is_swap_expected"), [("03", "B", True), ("02", "E", False), ("10", "E", False)]
)
def test_real_profile_is_replaced_and_raised_arms_are_refused(data_directory, photo_number, person, is_swap_expected):
    target, donor = (load_series_subject(data_directory, number, person) for number in (photo_number, "04"))
    if is_swap_expected:
        assert (target.pixels.copy() != swap_head(target, donor, is_recognised=False)).any()
    else:
        with pytest.raises(HeadSwapRefusedError):
            swap_head(target, donor)


def test_long_hair_is_removed_whole_where_a_dark_line_crosses_it(data_directory):
    target, donor = (load_series_subject(data_directory, number, "E") for number in ("03", "04"))
    view, transform = HeadView(target.pixels, target.head.view_to_image), align_frames(target.pixels, donor.pixels)
    tone_curve = next(iter_head_alignments(view, donor.pixels, donor.head)).body_layer.tone_curve
    aligned_donor = next(iter_scene_alignments(view, donor.pixels, donor.head, transform, tone_curve))
    composite = HeadComposite(view, aligned_donor, [], is_whole_head=True)
    old_hair_mask = composite.target_view.refined_person_mask - composite.donor.body_layer.person_mask > 0.7
    region = np.s_[100:165, 150:200]
    assert old_hair_mask[region].sum() > 200
    assert composite.donor_mask[region][old_hair_mask[region]].mean() > 0.95


@pytest.mark.parametrize(("photo_number", "is_averted"), [("00", False), ("09", True)])
def test_averted_gaze_is_detected_in_real_frontal_face(data_directory, photo_number, is_averted):
    pixels = cv2.imread(str(data_directory / f"test/series/stands-{photo_number}.jpg"), cv2.IMREAD_COLOR_RGB)
    assert is_gaze_averted(pixels, detect_faces(pixels)[0].landmarks) == is_averted
