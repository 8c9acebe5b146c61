"""Reduction of a vision transformer's token count, so that its later layers cost less.

Similar tokens are averaged, and attention is biased by the logarithm of each token's patch count, as in Bolya et al.,
"Token Merging: Your ViT But Faster" (2023). Clusters are chosen by Ward's method, weighted by the attention that each
token receives, which is closer to the unmerged model than that paper's bipartite matching.
"""

import numpy as np

from albumd.vision.arrays import Array


def merge_tokens(
    tokens: Array, normalised_tokens: Array, keys: Array, probabilities: Array, *, sizes: Array, token_count: int
) -> tuple[Array, Array]:
    """Return `token_count` merged tokens, and their sizes.

    Args:
        tokens: The residual stream after an attention layer, shape (tokens, channels).
        normalised_tokens: `tokens` after layer normalisation.
        keys: The attention layer's keys, shape (tokens, channels).
        probabilities: The attention layer's softmax output, shape (heads, tokens, tokens).
        sizes: The number of patches that each token represents.
        token_count: The number of tokens to return.
    """
    distances = 2 - _compute_cosines(normalised_tokens) - _compute_cosines(keys)
    labels = _cluster_by_ward(distances, sizes @ probabilities.sum(axis=0) + 1e-6, token_count)
    membership = (np.unique(labels)[:, None] == labels) * sizes
    merged_sizes = membership.sum(axis=1)
    return membership / merged_sizes[:, None] @ tokens, merged_sizes


def _compute_cosines(vectors: Array) -> Array:
    products = vectors @ vectors.T
    norms = np.sqrt(products.diagonal()) + 1e-12
    cosines: Array = products / norms / norms[:, None]
    return cosines


def _cluster_by_ward(squared_distances: Array, weights: Array, cluster_count: int) -> Array:
    """Return a cluster label for each point. Costs are updated with the Lance-Williams formula."""
    labels, weights = np.arange(len(weights)), weights.copy()
    costs = squared_distances / (1 / weights + 1 / weights[:, None])
    np.fill_diagonal(costs, np.inf)
    for _ in range(len(labels) - cluster_count):
        kept, removed = divmod(int(costs.argmin()), len(labels))
        merged_costs = (weights + weights[kept]) * costs[kept] + (weights + weights[removed]) * costs[removed]
        weights[kept] += weights[removed]
        costs[kept] = costs[:, kept] = (merged_costs - weights * costs[kept, removed]) / (weights + weights[kept])
        costs[removed] = costs[:, removed] = np.inf
        labels[labels == removed] = kept
    return labels
