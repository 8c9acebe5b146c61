"""Training and inference of a small cascade that detects dark discs in smoothed noise."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from albumd.errors import ModelError
from albumd.vision.cascade import Cascade, haar, sliding_windows
from training.common.boosting import train_cascade

WINDOW_SIZE_PX = 10


def make_noise_image(rng, side_px):
    return cv2.GaussianBlur(rng.uniform(0, 255, (side_px, side_px)), (0, 0), 0.9)


def make_disc_windows(rng, window_count):
    y, x = np.mgrid[:WINDOW_SIZE_PX, :WINDOW_SIZE_PX] - (WINDOW_SIZE_PX - 1) / 2
    return np.array(
        [make_noise_image(rng, WINDOW_SIZE_PX) - 55 * (np.hypot(x, y) < rng.uniform(2, 3)) for _ in range(window_count)]
    )


def iter_background_windows(rng):
    while True:
        yield sliding_windows(make_noise_image(rng, 60), WINDOW_SIZE_PX, 2)


def train_disc_cascade(seed):
    rng = np.random.default_rng(seed)
    return train_cascade(
        make_disc_windows(rng, 800), iter_background_windows(rng), rng, stage_sizes=(3, 6, 12), negative_count=800
    )


@pytest.fixture(scope="module")
def cascade():
    return train_disc_cascade(1)


def test_unseen_objects_are_detected_and_each_stage_reduces_false_positives(cascade):
    rng = np.random.default_rng(2)
    assert cascade.classify_windows(make_disc_windows(rng, 500)).mean() > 0.95
    background = sliding_windows(make_noise_image(rng, 150), WINDOW_SIZE_PX)
    one_stage_rate, two_stage_rate, three_stage_rate = (
        cascade.classify_windows(background, threshold).mean() for threshold in (-2, -1, 0)
    )
    assert one_stage_rate > two_stage_rate > three_stage_rate
    assert three_stage_rate < 0.05


def test_negative_threshold_skips_last_stages(cascade):
    background = sliding_windows(make_noise_image(np.random.default_rng(3), 80), WINDOW_SIZE_PX)
    truncated_cascade = Cascade(WINDOW_SIZE_PX, cascade.stages[:-1])
    assert (cascade.classify_windows(background, -1) == truncated_cascade.classify_windows(background)).all()


def test_confidence_peaks_at_object_centre(cascade):
    pixels = np.full((40, 50), 128.0)
    cv2.circle(pixels, (34, 14), 2, 60, -1)
    confidence = cascade.confidence(sliding_windows(pixels, WINDOW_SIZE_PX))
    row, column = np.unravel_index(confidence.argmax(), confidence.shape)
    assert np.hypot(column + 4.5 - 34, row + 4.5 - 14) < 1.5


def test_retrained_and_reloaded_cascade_gives_same_confidence(cascade, tmp_path):
    train_disc_cascade(1).save_npz(tmp_path / "retrained.npz")
    windows = make_disc_windows(np.random.default_rng(4), 50)
    assert (Cascade.from_npz(tmp_path / "retrained.npz").confidence(windows) == cascade.confidence(windows)).all()


def test_training_stops_when_negatives_are_exhausted():
    rng = np.random.default_rng(5)
    negative_batches = [sliding_windows(make_noise_image(rng, 20), WINDOW_SIZE_PX) for _ in range(100)]
    assert 1 <= len(train_cascade(make_disc_windows(rng, 300), negative_batches, rng, negative_count=400).stages) < 5


@pytest.mark.parametrize("content", [b"", b"not a model", b"PK\x03\x04 cut short"])
def test_corrupt_model_raises_model_error_with_path(tmp_path, content):
    (tmp_path / "bad.npz").write_bytes(content)
    with pytest.raises(ModelError, match=r"bad\.npz"):
        Cascade.from_npz(tmp_path / "bad.npz")


def test_empty_batch_is_accepted_and_wrong_window_size_is_rejected(cascade):
    assert cascade.confidence(np.empty((0, WINDOW_SIZE_PX, WINDOW_SIZE_PX))).shape == (0,)
    with pytest.raises(ValueError, match="10×10"):
        cascade.confidence(np.zeros((4, 5, 5)))


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(3, 9))
def test_haar_filters_have_zero_sum_and_constant_l1_norm(size):
    filters = haar.build_filter_matrix(haar.enumerate_features(size), size)
    assert abs(filters.sum(axis=0)).max() < 1e-5
    assert abs(filters).sum(axis=0) == pytest.approx(2, abs=1e-4)


def test_basic_feature_count_matches_viola_jones():
    assert (haar.enumerate_features(24)[:, 0] < 5).sum() == 162_336
