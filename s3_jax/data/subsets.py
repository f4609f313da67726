"""The subsets that `data.limit` and `data.epoch_size` choose."""

from dataclasses import replace

import numpy as np

from s3_jax.data.dataset import Dataset, Split
from s3_jax.method.groups import rank_within_groups


def apply_limit(dataset: Dataset, limit: int, is_shuffled: bool) -> Dataset:
    """`limit` training images and a fifth as many test images: the first, if `is_shuffled`."""

    def take_subset(split: Split, count: int) -> Split:
        random = np.random.RandomState(0)
        order = np.arange(len(split)) if is_shuffled else random.permutation(len(split))
        return split.take(np.sort(order[:count]))

    test = dataset.test and take_subset(dataset.test, limit // 5)
    return replace(dataset, train=take_subset(dataset.train, limit), test=test)


def sample_epoch_indices(
    labels: np.ndarray, epoch_size: int | None, seed: int, epoch: int
) -> np.ndarray:
    """All samples, or `epoch_size` of them, with at most `epoch_size` / K from each class."""
    if epoch_size is None or epoch_size >= len(labels):
        return np.arange(len(labels), dtype=np.int32)
    random = np.random.RandomState([seed, epoch])
    class_limit = -(-epoch_size // len(np.unique(labels)))
    ranks = rank_within_groups(labels, random.permutation(len(labels)))
    candidates = np.flatnonzero(ranks < class_limit)
    return np.sort(random.permutation(candidates)[:epoch_size]).astype(np.int32)
