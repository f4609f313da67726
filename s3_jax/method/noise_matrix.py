"""The transition matrix P(given label | true class), from the most confident predictions."""

from typing import NamedTuple

import numpy as np

from s3_jax.method.groups import rank_within_groups

# The rest contain most prediction errors, which must not be counted as wrong labels.
CONFIDENT_FRACTION = 0.75
_PRIOR_CONCENTRATIONS = 2.0 ** np.arange(0, 16)


class NoiseMatrix(NamedTuple):
    counts: np.ndarray  # [K given, K true], including the pseudocounts of a Dirichlet prior
    counted_classes: np.ndarray  # [N] the true class under which a sample is counted, or -1

    def compute_likelihoods(self, labels: np.ndarray, indices: slice | np.ndarray) -> np.ndarray:
        """[n, K] leave-one-out P(label | true class) of `labels` [n], the samples at `indices`."""
        own_counts = self.counted_classes[indices, None] == np.arange(len(self.counts))[None]
        class_totals = self.counts.sum(axis=0)[None]
        return np.maximum(self.counts[labels] - own_counts, 1e-6) / (class_totals - own_counts)


def estimate_noise_matrix(
    labels: np.ndarray,
    predicted: np.ndarray,
    margins: np.ndarray,
    label_frequencies: np.ndarray,
    confident_fraction: float = CONFIDENT_FRACTION,
) -> NoiseMatrix:
    """`count_noise_matrix` on the samples with the largest `margins` [N] of each class."""
    is_confident = select_most_confident(predicted, margins, confident_fraction)
    return count_noise_matrix(labels, predicted, is_confident, label_frequencies)


def select_most_confident(
    predicted: np.ndarray, margins: np.ndarray, fraction: float = CONFIDENT_FRACTION
) -> np.ndarray:
    """bool [N]: the top `fraction` of each `predicted` class, by `margins` [N]."""
    ranks = rank_within_groups(predicted, np.argsort(-margins, kind="stable"))
    return ranks < fraction * np.bincount(predicted)[predicted]


def count_noise_matrix(
    labels: np.ndarray, predicted: np.ndarray, is_counted: np.ndarray, label_frequencies: np.ndarray
) -> NoiseMatrix:
    """The confusion matrix of `labels` [N] and `predicted` [N] where `is_counted` [N], smoothed.

    The prior distributes errors over the classes in proportion to `label_frequencies` [K].
    """
    class_count, indices = len(label_frequencies), np.flatnonzero(is_counted)
    counted_classes = np.full(len(labels), -1)
    counted_classes[indices] = predicted[indices]
    cells = labels[indices] * class_count + predicted[indices]
    counts = np.bincount(cells, minlength=class_count**2).reshape(class_count, class_count)

    error_rate = (len(indices) - counts.trace() + 0.5) / (len(indices) + 1)
    prior = error_rate * label_frequencies[:, None] / (1 - label_frequencies[None])
    np.fill_diagonal(prior, 1 - error_rate)
    smoothed_counts = counts + _select_concentration(counts, prior) * prior
    return NoiseMatrix(smoothed_counts.astype(np.float32), counted_classes)


def _select_concentration(counts: np.ndarray, prior: np.ndarray) -> float:
    """The weight of `prior` [K, K] that maximizes the leave-one-out likelihood of `counts`."""
    given, true = np.nonzero(counts)
    cell_counts, class_totals = counts[given, true][None], counts.sum(axis=0)[true][None]
    concentrations = _PRIOR_CONCENTRATIONS[:, None]
    pseudocounts = concentrations * prior[given, true][None]
    probabilities = (cell_counts - 1 + pseudocounts) / (class_totals - 1 + concentrations)
    log_likelihoods = np.sum(cell_counts * np.log(probabilities), axis=1)
    return float(_PRIOR_CONCENTRATIONS[log_likelihoods.argmax()])
