"""Fitting of the joint PCA that `albumd.vision.opening.pca` applies."""

import numpy as np
from sklearn.decomposition import PCA

from albumd.vision.arrays import Array
from albumd.vision.opening.pca import JointPca

EXPLAINED_VARIANCE_FRACTION = 0.95


def fit_principal_components(known: Array, unknown: Array) -> PCA:
    """Fit the fewest components that explain 95% of the variance of the concatenated rows."""
    joint_rows = np.hstack([known, unknown])
    return PCA(EXPLAINED_VARIANCE_FRACTION, svd_solver="full").fit(joint_rows)


def fit_joint_pca(known: Array, unknown: Array, ridge: float) -> JointPca:
    """Fit a linear map from `known` rows to `unknown` rows.

    With `ridge` 0 this is the paper's fixed point, which overfits. A positive `ridge` shrinks low-variance components.
    """
    pca = fit_principal_components(known, unknown)
    known_mean, unknown_mean = np.split(pca.mean_, [known.shape[1]])
    known_basis, unknown_basis = np.split(pca.components_, [known.shape[1]], axis=1)
    normal_matrix = known_basis @ known_basis.T + np.diag(ridge / pca.explained_variance_)
    return JointPca(known_mean, unknown_mean, np.linalg.solve(normal_matrix, known_basis).T, unknown_basis)


def reduce_rank(model: JointPca, known: Array, rank: int) -> JointPca:
    """Reduce `model` to the `rank` principal directions of its predictions for `known`, to shrink the file."""
    predictions = model.predict_unknown(known)
    directions = PCA(rank, svd_solver="randomized", random_state=0).fit(predictions).components_
    projection = model.projection @ (model.components @ directions.T)
    return JointPca(model.known_mean, model.unknown_mean, projection, directions)
