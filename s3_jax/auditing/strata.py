"""Strata, such as splits: subsets of the samples that each have their own noise matrix."""

from typing import NamedTuple

import numpy as np

from s3_jax.method.groups import rank_within_groups
from s3_jax.method.noise_matrix import NoiseMatrix, count_noise_matrix, select_most_confident

TRUSTED_STRATUM_ID = -1  # of the labels that are assumed to be correct


class Stratum(NamedTuple):
    """Duplicates with one label are not independent, so only the first of them is counted."""

    counted_indices: np.ndarray  # [n] sample indices
    offsets: np.ndarray  # [N] into `counted_indices`; -1 for a sample of another stratum


def split_strata(
    stratum_ids: np.ndarray, labels: np.ndarray, duplicate_ids: np.ndarray
) -> list[Stratum]:
    """One for each distinct value of `stratum_ids` [N] except `TRUSTED_STRATUM_ID`."""
    keys = duplicate_ids.astype(np.int64) * (labels.max() + 1) + labels
    strata = []
    for stratum_id in np.unique(stratum_ids[stratum_ids != TRUSTED_STRATUM_ID]):
        indices = np.flatnonzero(stratum_ids == stratum_id)
        _, first_indices, inverse = np.unique(keys[indices], return_index=True, return_inverse=True)
        offsets = np.full(len(labels), -1)
        offsets[indices] = inverse
        strata.append(Stratum(indices[first_indices], offsets))
    return strata


def estimate_stratum_noise(
    labels: np.ndarray,
    predicted: np.ndarray,
    margins: np.ndarray,
    label_frequencies: np.ndarray,
    reliability: float,
) -> NoiseMatrix:
    """`estimate_noise_matrix`, restricted to the fraction `reliability` with the top `margins`."""
    class_count = len(label_frequencies)
    min_margin = np.quantile(margins, 1 - reliability)
    is_counted = select_most_confident(predicted, margins) & (margins >= min_margin)
    indices = np.flatnonzero(is_counted)
    # No cell may exceed its diagonal count by more than 1. Otherwise a rare class could absorb a
    # similar large class, whose labels would count as the rare class's errors.
    diagonal_counts = np.bincount(labels[is_counted & (labels == predicted)], minlength=class_count)
    cells = np.unique(labels[indices] * class_count + predicted[indices], return_inverse=True)[1]
    ranks = rank_within_groups(cells, np.argsort(-margins[indices], kind="stable"))
    is_counted[indices] = ranks <= diagonal_counts[predicted[indices]]
    return count_noise_matrix(labels, predicted, is_counted, label_frequencies)
