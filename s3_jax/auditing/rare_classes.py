"""Corrects the posterior of labels whose class has far fewer samples than the median class."""

import numpy as np

from s3_jax.auditing.bayes import Posterior

_SUFFICIENT_GROUP_COUNT = 5  # about this many examples are needed to learn a class


def count_other_groups(labels: np.ndarray, group_ids: np.ndarray, class_count: int) -> np.ndarray:
    """[K] the number of leave-out groups that contain each label, minus a sample's own."""
    distinct_labels = np.unique(group_ids * class_count + labels) % class_count
    return np.maximum(np.bincount(distinct_labels, minlength=class_count) - 1, 0)


def correct_rare_classes(
    posterior: Posterior, labels: np.ndarray, other_group_counts: np.ndarray, is_trusted: np.ndarray
) -> None:
    """Move `posterior` towards the given labels of rare classes, in place.

    A sample can differ from the few others of its class and still belong to it. If all classes are
    equally small, the noise matrix already accounts for that.
    """
    median_count = max(np.median(other_group_counts[labels]), 1)
    relative_sizes = np.minimum((other_group_counts + 1) / (median_count + 1), 1)
    _discount_error_odds(posterior, labels, relative_sizes)

    rarity = np.maximum(1 - other_group_counts / median_count, 0)
    class_shrinkage = rarity * np.exp(-((other_group_counts / _SUFFICIENT_GROUP_COUNT) ** 2))
    shrinkage = class_shrinkage.astype(np.float32)[labels]
    indices = np.flatnonzero((shrinkage > 1e-3) & ~is_trusted)
    error_rate = 1 - posterior.class_probabilities[np.arange(len(labels)), labels].mean()
    factors = 1 - shrinkage[indices] * (1 - error_rate)
    posterior.class_probabilities[indices] *= factors[:, None]
    posterior.ood_probability[indices] *= factors
    posterior.class_probabilities[indices, labels[indices]] += 1 - factors


def _discount_error_odds(
    posterior: Posterior, labels: np.ndarray, relative_sizes: np.ndarray
) -> None:
    """Multiply the odds that a label is wrong by a power of its class's `relative_sizes` [K].

    The prior counts against every rare label, and the exponent 1 cancels that. The exponent falls
    to 0 for a class whose labels are mostly wrong, where the prior is needed to find them.
    """
    indices = np.arange(len(labels))
    label_probabilities = posterior.class_probabilities[indices, labels]
    precisions = np.bincount(labels, label_probabilities)[labels] / np.bincount(labels)[labels]
    factors = (relative_sizes[labels] ** precisions**2).astype(np.float32)
    totals = label_probabilities + factors * (1 - label_probabilities)
    posterior.class_probabilities[:] *= (factors / totals)[:, None]
    posterior.ood_probability[:] *= factors / totals
    posterior.class_probabilities[indices, labels] = label_probabilities / totals
