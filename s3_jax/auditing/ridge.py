"""Leave-one-group-out ridge regression on centred one-hot labels, in closed form."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from s3_jax.auditing.numerics import encode_one_hot, split_into_chunks, sum_by_label
from s3_jax.method.groups import group_indices_by_size

_PENALTIES = 2 ** np.arange(0, 12, 0.5)


class RidgeFit(NamedTuple):
    scores: np.ndarray  # [N, K] of each sample, from a fit without its group
    explained_covariance: np.ndarray  # [K, K] between the targets and the full fit's predictions


def fit_ridge(
    coordinates: np.ndarray,
    variances: np.ndarray,
    labels: np.ndarray,
    label_frequencies: np.ndarray,
    group_ids: np.ndarray,
    distinct_count: int,
) -> RidgeFit:
    """Fit to uncorrelated, centred `coordinates` [N, R] with `variances` [R].

    `group_ids` [N] are left out together. `distinct_count` counts duplicates as one sample.
    """
    sample_count, class_count = len(labels), len(label_frequencies)
    cross_covariance = sum_by_label(coordinates, labels, class_count).T / sample_count
    penalty = _select_penalty(variances, cross_covariance, label_frequencies, distinct_count)
    # The coordinates are uncorrelated, so the normal equations are diagonal.
    precisions = 1 / (variances + np.float32(penalty / distinct_count))
    weights = precisions[:, None] * cross_covariance

    def get_targets(indices: np.ndarray) -> np.ndarray:
        return encode_one_hot(labels[indices], class_count) - label_frequencies[None]

    scores = predict_left_out(coordinates, precisions, weights, get_targets, group_ids)
    return RidgeFit(scores, cross_covariance.T @ weights)


def predict_left_out(
    coordinates: np.ndarray,
    precisions: np.ndarray,
    weights: np.ndarray,
    get_targets: Callable[[np.ndarray], np.ndarray],
    group_ids: np.ndarray,
) -> np.ndarray:
    """[N, K] each sample's prediction, as if its group had been left out of the fit.

    Args:
        coordinates: [N, R] uncorrelated and centred.
        precisions: [R] the inverses of their penalized variances.
        weights: [R, K] of the fit to all samples.
        get_targets: from sample indices [n] to their centred targets [n, K].
    """
    sample_count, class_count = len(coordinates), weights.shape[1]

    def predict_groups(groups: np.ndarray) -> np.ndarray:
        """Sample indices [group_count, size] -> scores [group_count, size, K]."""
        inputs, shape = coordinates[groups], (*groups.shape, class_count)
        targets = get_targets(groups.ravel())
        residuals = targets - inputs.reshape(groups.size, -1) @ weights
        whitened = inputs * np.sqrt(precisions / sample_count)[None, None]
        return targets.reshape(shape) - _compute_left_out_residuals(
            whitened, residuals.reshape(shape)
        )

    scores = np.empty((sample_count, class_count), np.float32)
    singletons = np.flatnonzero(np.bincount(group_ids)[group_ids] == 1)[:, None]
    for groups in (singletons, *group_indices_by_size(group_ids)):
        element_count = groups.shape[1] * max(class_count, coordinates.shape[1])
        for chunk in split_into_chunks(len(groups), element_count):
            scores[groups[chunk]] = predict_groups(groups[chunk])
    return scores


def _select_penalty(
    variances: np.ndarray,
    cross_covariance: np.ndarray,
    label_frequencies: np.ndarray,
    sample_count: int,
) -> float:
    """Generalized cross-validation over `_PENALTIES`. Noisier labels select a larger one."""
    penalties, variances = _PENALTIES[:, None] / sample_count, variances[None]
    squared_norms = np.sum(cross_covariance.astype(np.float64) ** 2, axis=1, keepdims=True).T
    explained = squared_norms * (variances + 2 * penalties) / (variances + penalties) ** 2
    squared_errors = 1 - label_frequencies @ label_frequencies - np.sum(explained, axis=1)
    degrees_of_freedom = np.sum(variances / (variances + penalties), axis=1)
    corrections = np.maximum(1 - (degrees_of_freedom + 1) / sample_count, 1e-3) ** 2
    return float(_PENALTIES[np.argmin(squared_errors / corrections)])


def _compute_left_out_residuals(whitened: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """(I - W Wᵀ)⁻¹ `residuals` [G, size, K], where W Wᵀ is a group's block of the hat matrix.

    W is `whitened` [G, size, R]. If size > R, the Woodbury identity gives a smaller system.
    """
    _, group_size, component_count = whitened.shape
    if group_size == 1:
        leverages = np.einsum("nsd,nsd->ns", whitened, whitened)
        return residuals / (1 - leverages)[..., None]
    identity = np.eye(min(group_size, component_count), dtype=np.float32)[None]
    if group_size <= component_count:
        return np.linalg.solve(identity - whitened @ whitened.mT, residuals)
    capacitance = identity - whitened.mT @ whitened
    return residuals + whitened @ np.linalg.solve(capacitance, whitened.mT @ residuals)
