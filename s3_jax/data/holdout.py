"""The hold-out: the part of the training split that is scored if the data has no test split."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from s3_jax.data.dataset import HELD_OUT, Dataset, compute_digest
from s3_jax.method.groups import factorize, merge_groups, rank_within_groups

MAX_HELD_OUT_COUNT = 10_000
_MAX_CLASS_FRACTION = 1 / 3  # that one large group may take from its class


class StoredSplit(NamedTuple):
    """The training images of a run that has started. They stay the same when it resumes."""

    digest: str
    pixel_hashes: np.ndarray | None  # None if fingerprints.bin was deleted


def split_holdout(dataset: Dataset, fraction: float) -> Dataset:
    """`dataset`, with `fraction` of each class as its test split. No image has been read yet.

    The split is independent of the run's seed. A group is stratified by its first sample's label.
    """
    train = dataset.train
    fraction = min(fraction, MAX_HELD_OUT_COUNT / len(train))
    groups = factorize(dataset.table.groups[train.indices])
    labels = train.labels[np.unique(groups, return_index=True)[1]]
    ranks = rank_within_groups(labels, np.random.RandomState(0).permutation(len(labels)))
    is_held_out = (ranks + 1 <= fraction * np.bincount(labels)[labels])[groups]
    if not is_held_out.any():
        return dataset
    return replace(
        dataset,
        train=train.take(np.flatnonzero(~is_held_out)),
        test=train.take(np.flatnonzero(is_held_out)),
        test_name=HELD_OUT,
    )


def keep_duplicates_together(
    is_held_out: np.ndarray, labels: np.ndarray, groups: np.ndarray, set_ids: np.ndarray
) -> np.ndarray:
    """The mask `is_held_out`, or if it divides a set of duplicates, a new one of about its size.

    Args:
        is_held_out: bool [N], from `split_holdout`.
        labels: [N].
        groups: [N] the sample table's group names.
        set_ids: [N] an id that each sample shares with its duplicates.
    """
    if not np.isin(set_ids[is_held_out], set_ids[~is_held_out]).any():
        return is_held_out
    units = merge_groups(factorize(groups), set_ids)
    unit_labels, unit_sizes = labels[np.unique(units, return_index=True)[1]], np.bincount(units)
    class_sizes = np.bincount(labels)
    remaining_counts = np.bincount(labels[is_held_out], minlength=len(class_sizes))
    remaining_limits = np.maximum(remaining_counts, _MAX_CLASS_FRACTION * class_sizes)
    is_chosen = np.zeros(len(unit_sizes), bool)
    for unit in np.random.RandomState(0).permutation(len(unit_sizes)):
        label, size = unit_labels[unit], unit_sizes[unit]
        if remaining_counts[label] > 0 and size <= remaining_limits[label]:
            is_chosen[unit] = True
            remaining_counts[label] -= size
            remaining_limits[label] -= size
    return is_chosen[units]


def adjust_holdout(dataset: Dataset, set_ids: np.ndarray, stored: StoredSplit | None) -> Dataset:
    """A decoded `dataset`, with no set of duplicates on both sides of its hold-out.

    `set_ids` are those of the training split, then of the hold-out. `stored` takes precedence.
    """
    train, test = dataset.train, dataset.test
    assert test is not None
    if stored and stored.digest == compute_digest(train.pixel_hashes):
        return dataset
    indices = np.concatenate([train.indices, test.indices])
    was_held_out = np.arange(len(indices)) >= len(train)
    if stored and stored.pixel_hashes is not None:
        pixel_hashes = np.concatenate([train.pixel_hashes, test.pixel_hashes])
        is_held_out = ~np.isin(pixel_hashes, stored.pixel_hashes)
    else:
        labels, groups = dataset.table.labels[indices], dataset.table.groups[indices]
        is_held_out = keep_duplicates_together(was_held_out, labels, groups, set_ids)
    if np.array_equal(is_held_out, was_held_out) or is_held_out.all():
        return dataset
    order = np.argsort(indices)
    return replace(
        dataset,
        train=train.take_with(test, order[~is_held_out[order]]),
        test=train.take_with(test, order[is_held_out[order]]) or None,
    )
