"""From each sample's posterior to its verdict."""

from typing import NamedTuple

import numpy as np

from s3_jax.auditing.bayes import Posterior
from s3_jax.auditing.numerics import split_into_chunks
from s3_jax.method.groups import group_indices_by_size

_MIN_THRESHOLD = 1 / 3


class Verdicts(NamedTuple):
    error_probability: np.ndarray  # [N]
    flagged: np.ndarray  # bool [N]
    out_of_set: np.ndarray  # bool [N], a subset of `flagged`
    suggested: np.ndarray  # [N] the given label, unless the sample is mislabelled

    @property
    def codes(self) -> np.ndarray:
        """[N] 0 for ok, 1 for mislabelled, 2 for out of set."""
        return self.flagged.astype(int) + self.out_of_set


def pool_duplicate_posteriors(
    posterior: Posterior, duplicate_ids: np.ndarray, is_trusted: np.ndarray
) -> None:
    """Give untrusted duplicates their set's mean posterior, or that of its trusted samples."""
    for sets in group_indices_by_size(duplicate_ids):
        is_source = is_trusted[sets] | ~is_trusted[sets].any(axis=1, keepdims=True)
        weights = is_source / is_source.sum(axis=1, keepdims=True)
        set_indices, offsets = np.nonzero(~is_trusted[sets])
        for probabilities in posterior:
            pooled = np.einsum("sm,sm...->s...", weights, probabilities[sets])
            probabilities[sets[set_indices, offsets]] = pooled[set_indices]


def compute_verdicts(
    posterior: Posterior, labels: np.ndarray, duplicate_ids: np.ndarray, is_trusted: np.ndarray
) -> Verdicts:
    """`pool_duplicate_posteriors` must have been applied to `posterior`."""
    probabilities, ood_probability = posterior
    indices = np.arange(len(labels))
    error_probability = np.clip(1 - probabilities[indices, labels], 0, 1)
    flagged = error_probability > select_flagging_threshold(error_probability)
    alternatives = _find_best_alternatives(probabilities, labels)
    # Under two labels, both duplicates could pass the threshold, and would swap their labels.
    for sets in group_indices_by_size(duplicate_ids):
        conflicting = sets[np.ptp(labels[sets], axis=1) > 0].ravel()
        conflicting = conflicting[~is_trusted[conflicting]]
        pooled = probabilities[conflicting]
        alternatives[conflicting] = pooled.argmax(axis=1)
        is_ood = ood_probability[conflicting] > pooled.max(axis=1)
        flagged[conflicting] = is_ood | (alternatives[conflicting] != labels[conflicting])
    out_of_set = flagged & (ood_probability > probabilities[indices, alternatives])
    suggested = np.where(flagged & ~out_of_set, alternatives, labels)
    return Verdicts(error_probability, flagged, out_of_set, suggested)


def select_flagging_threshold(error_probability: np.ndarray) -> float:
    """The threshold that maximizes the expected F1 is half of that maximum (Lipton et al. 2014)."""
    true_positives = np.cumsum(np.sort(error_probability)[::-1], dtype=np.float64)
    flagged_counts = np.arange(1, len(true_positives) + 1)
    half_f1_scores = true_positives / (flagged_counts + true_positives[-1])
    return max(np.max(half_f1_scores), _MIN_THRESHOLD)


def _find_best_alternatives(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[N] the argmax of `probabilities` [N, K] over the classes other than `labels` [N]."""
    classes = np.arange(probabilities.shape[1])[None]
    return np.concatenate(
        [
            np.where(classes == labels[chunk, None], -1, probabilities[chunk]).argmax(axis=1)
            for chunk in split_into_chunks(*probabilities.shape)
        ]
    )
