import numpy as np
import pytest

pytest.importorskip("sklearn", reason="fitting needs the train extra")

from training.eye_opening.joint_pca import fit_joint_pca, fit_principal_components


@pytest.fixture
def sample_halves():
    """Return the two halves of noisy sample rows that share six latent factors."""
    rng = np.random.default_rng(0)
    rows = 3 + rng.normal(size=(200, 6)) @ rng.normal(size=(6, 60)) + rng.normal(0, 0.3, (200, 60))
    return np.split(rows, 2, axis=1)


def test_component_count_is_minimum_for_95_percent_variance(sample_halves):
    variance_ratios = fit_principal_components(*sample_halves).explained_variance_ratio_
    assert variance_ratios[:-1].sum() < 0.95 <= variance_ratios.sum()


def test_closed_form_prediction_matches_iterative_reconstruction(sample_halves):
    known_features, unknown_features = sample_halves
    pca = fit_principal_components(known_features, unknown_features)
    estimate = unknown_features.mean(axis=0)
    for _ in range(300):
        estimate = pca.inverse_transform(pca.transform([np.hstack([known_features[0], estimate])]))[
            0, known_features.shape[1] :
        ]
    assert fit_joint_pca(known_features, unknown_features, ridge=0).predict_unknown(known_features[0]) == pytest.approx(
        estimate, abs=1e-6
    )
    assert np.std(estimate - unknown_features[0]) < 0.3 * np.std(unknown_features)
