"""Approximate nearest neighbours: exact search in the leaves of a random projection forest."""

from typing import NamedTuple

import numpy as np

from s3_jax.neighbours.host import search_on_host
from s3_jax.runtime.threads import create_thread_pool

NEIGHBOUR_COUNT = 20
MAX_EXACT_SAMPLE_COUNT = 4096  # up to this sample count, the search is exact
_MAX_LEAF_SIZE = 1024
_TREE_COUNT = 2
_SPLIT_COMPONENT_COUNT = 48


class Neighbourhoods(NamedTuple):
    indices: np.ndarray  # [N, k] sample indices, nearest first, without the sample itself
    distances: np.ndarray  # [N, k] cosine distances


def search_approximately(features: np.ndarray, principal_components: np.ndarray) -> Neighbourhoods:
    """The min(NEIGHBOURS, N - 1) nearest neighbours of each sample, merged over all trees.

    Args:
        features: float32 [N, D], compared by cosine similarity.
        principal_components: [N, P], the PCA projection of the same samples. The trees split on
            its leading columns.
    """
    sample_count = len(features)
    k = min(NEIGHBOUR_COUNT, sample_count - 1)
    if sample_count <= MAX_EXACT_SAMPLE_COUNT:
        trees = [np.arange(sample_count)[None]]
    else:
        rng = np.random.default_rng(0)
        points = np.ascontiguousarray(principal_components[:, :_SPLIT_COMPONENT_COUNT])
        trees = [_split_into_leaves(points, rng) for _ in range(_TREE_COUNT)]
    indices = np.empty((sample_count, len(trees), k), np.int32)
    distances = np.empty(indices.shape, np.float32)

    def search_leaf(leaf: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return search_on_host(features[leaf], k + 1)

    with create_thread_pool() as pool:
        for tree_index, leaves in enumerate(trees):
            results = pool.map(search_leaf, leaves)
            for leaf, (offsets, similarities) in zip(leaves, results, strict=True):
                indices[leaf, tree_index] = leaf[offsets[:, 1:]]
                distances[leaf, tree_index] = 1 - similarities[:, 1:]
    return _merge_candidates(
        indices.reshape(sample_count, -1), distances.reshape(sample_count, -1), k
    )


def _split_into_leaves(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample indices [leaf_count, leaf_size], from recursive median splits of `points` [N, P]."""
    nodes = rng.permutation(len(points))[None]
    while nodes.shape[1] > _MAX_LEAF_SIZE:
        node_count, node_size = nodes.shape
        centred = points[nodes]
        centred -= centred.mean(axis=1, keepdims=True)
        # One power iteration gives a direction of high variance that differs between trees.
        weights = rng.standard_normal((node_count, 1, node_size), np.float32)
        directions = weights @ centred
        projections = (centred @ directions.mT)[..., 0]
        nodes = np.take_along_axis(nodes, projections.argsort(axis=1), axis=1)
        child_size = -(-node_size // 2)  # if node_size is odd, both children get the median
        nodes = np.concatenate([nodes[:, :child_size], nodes[:, -child_size:]])
    return nodes


def _merge_candidates(indices: np.ndarray, distances: np.ndarray, k: int) -> Neighbourhoods:
    """The `k` nearest distinct candidates in each row of `indices` and `distances` [N, C]."""
    by_index = indices.argsort(axis=1)
    indices = np.take_along_axis(indices, by_index, axis=1)
    distances = np.take_along_axis(distances, by_index, axis=1)
    is_repeated = indices[:, 1:] == indices[:, :-1]
    distances[:, 1:][is_repeated] = np.inf
    nearest = distances.argsort(axis=1, kind="stable")[:, :k]
    return Neighbourhoods(
        np.take_along_axis(indices, nearest, axis=1), np.take_along_axis(distances, nearest, axis=1)
    )
