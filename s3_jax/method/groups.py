"""Partitions of the samples, each represented by one group id for each sample."""

from collections.abc import Hashable, Iterable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def factorize(keys: Iterable[Hashable]) -> np.ndarray:
    """Group ids from 0, in order of first appearance. Each empty string is a group of its own."""
    ids: dict[Hashable, int] = {}
    return np.array([ids.setdefault(object() if key == "" else key, len(ids)) for key in keys], int)


def merge_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Group ids [N] from 0 that join two samples if `first` [N] or `second` [N] joins them."""
    offset = first.max() + 1
    node_count = offset + second.max() + 1
    edges = np.ones(len(first), bool), (first, offset + second)
    graph = coo_array(edges, shape=(node_count, node_count))
    components = connected_components(graph, directed=False)[1]
    return np.unique(components[first], return_inverse=True)[1]


def group_indices_by_size(group_ids: np.ndarray) -> list[np.ndarray]:
    """For each group size above one, the sample indices [group_count, size] of those groups."""
    sizes = np.bincount(group_ids)[group_ids]
    order = np.lexsort((group_ids, sizes))
    distinct_sizes, starts = np.unique(sizes[order], return_index=True)
    runs = zip(distinct_sizes, np.split(order, starts[1:]), strict=True)
    return [indices.reshape(-1, size) for size, indices in runs if size > 1]


def rank_within_groups(group_ids: np.ndarray, order: np.ndarray) -> np.ndarray:
    """[N] each sample's rank, from 0, within its group, when the samples are taken in `order`."""
    by_group = order[np.argsort(group_ids[order], kind="stable")]
    sizes = np.bincount(group_ids)
    ranks = np.empty(len(group_ids), int)
    ranks[by_group] = np.arange(len(group_ids)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return ranks
