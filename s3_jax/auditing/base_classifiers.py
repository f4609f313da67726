"""Three classifiers that score each sample without the labels of its leave-out group.

They are ridge regression, linear discriminant analysis (LDA) of its scores, and a k-NN vote.
"""

from typing import NamedTuple

import numpy as np

from s3_jax.auditing.basis import Projection
from s3_jax.auditing.ridge import fit_ridge

_LDA_COVARIANCE_FRACTION = 0.5  # 1 overfits if there are many classes
_VOTE_SMOOTHING = 0.2


class BaseClassifiers(NamedTuple):
    ridge_scores: np.ndarray  # [N, K] leave-one-group-out
    lda_weights: np.ndarray  # [K, K] applied to `ridge_scores`
    lda_bias: np.ndarray  # [K]
    neighbour_labels: np.ndarray  # [N, k] nearest first; -1 for a neighbour in the same group

    def compute_scores(self, indices: slice | np.ndarray) -> np.ndarray:
        """[3, n, K] the ridge, LDA and k-NN scores of the samples at `indices`."""
        ridge_scores = self.ridge_scores[indices]
        lda_scores = ridge_scores @ self.lda_weights + self.lda_bias[None]
        vote_scores = _compute_vote_scores(self.neighbour_labels[indices], len(self.lda_bias))
        return np.stack([ridge_scores, lda_scores, vote_scores])


def fit_base_classifiers(
    projection: Projection,
    labels: np.ndarray,
    class_count: int,
    group_ids: np.ndarray,
    neighbours: np.ndarray,
    distinct_count: int,
) -> BaseClassifiers:
    """Fit to `labels` [N].

    Args:
        group_ids: [N] equal for samples that are left out together.
        neighbours: [N, k] sample indices, nearest first; -1 for one in the same group.
        distinct_count: the number of samples, with duplicates counted once.
    """
    frequencies = (np.bincount(labels, minlength=class_count) / len(labels)).astype(np.float32)
    _, coordinates, variances = projection
    ridge = fit_ridge(coordinates, variances, labels, frequencies, group_ids, distinct_count)
    lda_weights, lda_bias = _fit_lda(ridge.explained_covariance, frequencies)
    neighbour_labels = np.where(neighbours >= 0, labels[neighbours], -1)
    return BaseClassifiers(ridge.scores, lda_weights, lda_bias, neighbour_labels)


def _compute_vote_scores(neighbour_labels: np.ndarray, class_count: int) -> np.ndarray:
    """[n, K] smoothed log vote fractions, in which the neighbour of rank r weighs 1 / (1 + r)."""
    sample_count, is_valid = len(neighbour_labels), neighbour_labels >= 0
    weights = is_valid / (1 + np.cumsum(is_valid, axis=1))
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-6)
    cells = np.arange(sample_count)[:, None] * class_count + np.maximum(neighbour_labels, 0)
    sums = np.bincount(cells.ravel(), weights.ravel(), sample_count * class_count)
    fractions = sums.astype(np.float32).reshape(sample_count, class_count)
    return np.log(fractions + _VOTE_SMOOTHING / class_count)


def _fit_lda(
    explained_covariance: np.ndarray, label_frequencies: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Weights [K, K] and bias [K] that undo the masking of classes in regression on indicators."""
    frequencies = np.maximum(label_frequencies, 1e-9).astype(np.float64)
    weights = np.linalg.inv(np.diag(frequencies) - _LDA_COVARIANCE_FRACTION * explained_covariance)
    bias = -0.5 * np.einsum("kj,jk->k", explained_covariance, weights) / frequencies
    return weights.astype(np.float32), bias.astype(np.float32)
