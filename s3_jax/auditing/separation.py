"""Whether the features form clusters along the directions that separate the classes.

If they do not, wrong labels look like weak features, and only a plateau in the agreement of labels
with predictions can distinguish the two.
"""

import numpy as np

from s3_jax.auditing.numerics import encode_one_hot, sum_by_label
from s3_jax.method.normalization import normalize_l2

_MAX_SCORED_COUNT = 2000
_MAX_COVARIANCE_SAMPLE_COUNT = 400
_SURROGATE_COUNT = 1000
# Both are 1 for Gaussian features. The first misses the clusters of two classes of unequal size.
_MIN_TOP_SCORE_RATIO, _MIN_TAIL_RATIO = 1.07, 1.1
_MIN_SEPARATION, _MIN_PREDICTED_SEPARATION = 0.95, 0.98


def has_class_clusters(directions: np.ndarray, labels: np.ndarray) -> bool:
    """Compare the highest centroid scores with those of Gaussian features of the same covariance.

    `directions` [N, D] are unit vectors. A class's tail has that class's fraction of the samples.
    """
    rng = np.random.default_rng(0)
    _, labels, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    class_count, mean = len(class_sizes), directions.mean(axis=0)[None]
    fractions = (class_sizes / len(labels)).astype(np.float32)
    class_sums = sum_by_label(directions, labels, class_count)
    class_sums = class_sums - class_sizes.astype(np.float32)[:, None] * mean

    indices = rng.permutation(len(labels))[:_MAX_SCORED_COUNT]
    subset = directions[indices] - mean
    targets = encode_one_hot(labels[indices], class_count) - fractions[None]
    # Each sample is left out of the centroids.
    own_contributions = np.sum(subset**2, axis=1, keepdims=True) * targets
    scores = _standardize_columns(subset @ class_sums.T - own_contributions)
    # Normalized, a Gaussian with one dominant axis also looks like two tight clusters. Wrong labels
    # shift `fractions` away from the clusters' sizes, so the predicted fractions are tried too.
    predicted_fractions = np.bincount(scores.argmax(axis=1), minlength=class_count) / len(scores)
    if (
        _compute_separation(scores, fractions) > _MIN_SEPARATION
        or _compute_separation(scores, predicted_fractions) > _MIN_PREDICTED_SEPARATION
    ):
        return True

    covariance_factor = subset[:_MAX_COVARIANCE_SAMPLE_COUNT]
    coefficients = rng.standard_normal((_SURROGATE_COUNT, len(covariance_factor)), np.float32)
    surrogates = normalize_l2(coefficients @ covariance_factor)
    null_scores = _standardize_columns(surrogates @ class_sums.T)
    return bool(
        scores.max(axis=1).mean() > _MIN_TOP_SCORE_RATIO * null_scores.max(axis=1).mean()
        or _compute_tail_mean(scores, fractions)
        > _MIN_TAIL_RATIO * _compute_tail_mean(null_scores, fractions)
    )


def _compute_separation(scores: np.ndarray, fractions: np.ndarray) -> float:
    """The tail mean of standardized `scores`, over that of columns with only two values."""
    max_tail_mean = np.sqrt(fractions * (1 - fractions)).sum()
    return _compute_tail_mean(scores, fractions) / max(max_tail_mean, 1e-6)


def _standardize_columns(scores: np.ndarray) -> np.ndarray:
    return (scores - scores.mean(axis=0)[None]) / (scores.std(axis=0)[None] + 1e-12)


def _compute_tail_mean(scores: np.ndarray, fractions: np.ndarray) -> float:
    """Of the top `fractions` [K] of each column of `scores` [n, K]."""
    sample_count = len(scores)
    descending = -np.sort(-scores.T, axis=1)
    ranks = np.arange(sample_count, dtype=np.float32)[None]
    weights = np.clip(sample_count * fractions[:, None] - ranks, 0, 1)
    return float(np.sum(weights * descending) / sample_count)
