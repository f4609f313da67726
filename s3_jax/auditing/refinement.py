"""Training targets from an audit: rounds of relabelling that never see a sample's own target.

The audit's classifiers were fitted to the given labels. Under heavy noise, ones that are fitted to
its posterior predict better.
"""

import numpy as np

from s3_jax.auditing.result import AuditResult
from s3_jax.auditing.ridge import predict_left_out
from s3_jax.method.calibration import compute_softmax
from s3_jax.method.groups import factorize, merge_groups
from s3_jax.method.label_posterior import compute_label_posterior

_ROUND_COUNT = 2
_RIDGE_PENALTY = 1.0
_SCORE_SCALE = 6  # from ridge scores to logits, whose temperature is then fitted
_FULL_WEIGHT_ERROR_RATE = 0.5


def refine_posterior(
    result: AuditResult, group_ids: np.ndarray, is_reviewed: np.ndarray
) -> np.ndarray:
    """New values for `result.posterior.class_probabilities`, with the same row sums.

    The change is in proportion to the error rate, so labels that look clean stay as they are.
    `group_ids` [N] are left out together, and `is_reviewed` [N] keep their posterior.
    """
    indices = np.unique(result.posterior_indices, return_index=True)[1]
    group_ids = factorize(merge_groups(group_ids, result.duplicate_ids)[indices].tolist())
    is_trusted = (is_reviewed | result.is_singleton_class | result.has_zero_features)[indices]
    _, coordinates, variances = result.projection
    precisions = 1 / (variances + np.float32(_RIDGE_PENALTY / len(indices)))
    targets = posterior = result.posterior.class_probabilities
    for _ in range(_ROUND_COUNT):
        means = targets.mean(axis=0, keepdims=True)
        centred = targets - means
        weights = precisions[:, None] * (coordinates.T @ centred) / len(indices)
        scores = predict_left_out(coordinates, precisions, weights, centred.__getitem__, group_ids)
        predictions = compute_softmax(_SCORE_SCALE * (scores + means))
        _, targets = compute_label_posterior(predictions, result.labels[indices], noise_scale=1)
        targets *= posterior.sum(axis=1, keepdims=True)
        targets[is_trusted] = posterior[is_trusted]
    weight = min(float(result.verdicts.error_probability.mean()) / _FULL_WEIGHT_ERROR_RATE, 1)
    return posterior + weight * (targets - posterior)
