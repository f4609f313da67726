"""Duplicates and near-duplicates by their features. They would leak labels to each other."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from s3_jax.auditing.numerics import split_into_chunks, sum_by_label
from s3_jax.method.groups import factorize, merge_groups
from s3_jax.neighbours.approximate import Neighbourhoods

_MIN_GAP = 3  # the distance to the next neighbour, over that to the farthest duplicate
_MIN_LARGE_CLUSTER_GAP = 8
_SCALE_NEIGHBOUR_INDEX = 4
_MIN_COLLAPSED_SIZE = 8
_MIN_DISTANCE = 1e-5  # the rounding error of float32


def find_duplicates(
    directions: np.ndarray, neighbourhoods: Neighbourhoods, labels: np.ndarray | None = None
) -> np.ndarray:
    """[N] an id that each of `directions` [N, D] shares with its duplicates and near-duplicates.

    A gap separates those from all other samples, since no fixed distance suits every encoder.
    A gap also separates a tight class, and only `labels` [N] distinguish that from duplicates.
    """
    # More than k identical samples have no gap within their neighbourhoods.
    exact_ids = factorize(hash(row.tobytes()) for row in directions)
    duplicate_ids = merge_groups(find_small_clusters(neighbourhoods, labels), exact_ids)
    return merge_groups(duplicate_ids, _find_large_clusters(directions, neighbourhoods, labels))


def select_representatives(duplicate_ids: np.ndarray, *attributes: np.ndarray) -> np.ndarray:
    """[N] each sample's own index, or the first index of a large cluster of duplicates.

    A cluster has at least `_MIN_COLLAPSED_SIZE` samples that are equal in all `attributes` [N].
    It would otherwise fill the neighbourhoods around it, and outweigh a whole class.
    """
    representatives = np.arange(len(duplicate_ids))
    indices = np.flatnonzero(np.bincount(duplicate_ids)[duplicate_ids] >= _MIN_COLLAPSED_SIZE)
    keys = np.column_stack([column[indices] for column in (duplicate_ids, *attributes)])
    _, first_indices, cluster_ids, sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True, axis=0
    )
    is_collapsed = sizes[cluster_ids] >= _MIN_COLLAPSED_SIZE
    representatives[indices] = np.where(is_collapsed, indices[first_indices[cluster_ids]], indices)
    return representatives


def find_small_clusters(
    neighbourhoods: Neighbourhoods,
    labels: np.ndarray | None,
    min_gap: float = _MIN_GAP,
    max_distance: float = np.inf,
) -> np.ndarray:
    """[N] the connected components of mutual neighbours that precede a gap in the distances."""
    sample_count, k = neighbourhoods.indices.shape
    distances = np.maximum(neighbourhoods.distances, _MIN_DISTANCE)
    is_before_gap = np.zeros((sample_count, k), bool)
    is_before_gap[:, :-1] = min_gap * distances[:, :-1] < distances[:, 1:]
    is_before_gap &= distances <= max_distance
    if labels is not None:
        is_identical = distances <= _MIN_DISTANCE
        is_before_gap &= is_identical | ~_find_class_majorities(neighbourhoods, labels)
    is_within_last_gap = np.logical_or.accumulate(is_before_gap[:, ::-1], axis=1)[:, ::-1]
    indices, ranks = np.nonzero(is_within_last_gap)
    graph = _create_graph(indices, neighbourhoods.indices[indices, ranks], sample_count)
    return connected_components(graph.multiply(graph.T), directed=False)[1]


def _find_large_clusters(
    directions: np.ndarray, neighbourhoods: Neighbourhoods, labels: np.ndarray | None
) -> np.ndarray:
    """[N] an id that is shared within a tight cluster of more than k samples, such as a burst.

    A subclass can be a connected component of short edges too, so the gap must be larger than that
    of a few duplicates.
    """
    sample_count, k = neighbourhoods.indices.shape
    components = _connect_short_edges(neighbourhoods)
    sizes = np.bincount(components)
    if labels is None:
        class_sizes = np.full(sample_count, sample_count)
    else:
        class_sizes = np.bincount(labels)[labels]
    mean_class_sizes = np.exp(np.bincount(components, np.log(class_sizes)) / sizes)
    candidates = np.flatnonzero((sizes > k) & (2 * sizes <= mean_class_sizes + 0.5))
    if not len(candidates):
        return np.arange(sample_count)

    is_cluster = np.zeros(len(sizes), bool)
    centroids = sum_by_label(directions, components, len(sizes))[candidates]
    centroids /= sizes[candidates, None].astype(np.float32)
    diameters = 1 - np.sum(centroids**2, axis=1)  # the mean distance within a component
    for chunk in split_into_chunks(len(candidates), sample_count):
        mean_distances = 1 - centroids[chunk] @ directions.T
        # A sample within `_MIN_GAP` diameters is ignored: the search may have missed its edges.
        is_outside = mean_distances > _MIN_GAP * diameters[chunk, None] + _MIN_DISTANCE
        is_outside &= components[None] != candidates[chunk, None]
        gaps = mean_distances.min(axis=1, where=is_outside, initial=2)
        is_cluster[candidates[chunk]] = gaps > _MIN_LARGE_CLUSTER_GAP * diameters[chunk]
    return np.where(is_cluster[components], components, len(sizes) + np.arange(sample_count))


def _connect_short_edges(neighbourhoods: Neighbourhoods) -> np.ndarray:
    """[N] the connected components of the edges that are short by the local scale of both ends."""
    neighbours = neighbourhoods.indices
    sample_count, k = neighbours.shape
    distances = np.maximum(neighbourhoods.distances, _MIN_DISTANCE)
    max_lengths = _MIN_GAP * distances[:, min(k - 1, _SCALE_NEIGHBOUR_INDEX)]
    is_short = distances <= np.minimum(max_lengths[:, None], max_lengths[neighbours])
    graph = _create_graph(np.nonzero(is_short)[0], neighbours[is_short], sample_count)
    return connected_components(graph, directed=False)[1]


def _find_class_majorities(neighbourhoods: Neighbourhoods, labels: np.ndarray) -> np.ndarray:
    """bool [N, k]: whether a sample and its neighbours up to each rank exceed half of their class.

    The class size is the geometric mean over those samples, which is robust to one wrong label.
    """
    log_sizes = np.log(np.bincount(labels)[labels])
    cluster_sizes = np.arange(2, neighbourhoods.indices.shape[1] + 2)[None]
    log_size_sums = log_sizes[:, None] + log_sizes[neighbourhoods.indices].cumsum(axis=1)
    return np.log(2 * cluster_sizes - 0.5) > log_size_sums / cluster_sizes


def _create_graph(sources: np.ndarray, targets: np.ndarray, node_count: int) -> coo_array:
    edges = np.ones(len(sources), bool), (sources, targets)
    return coo_array(edges, shape=(node_count, node_count))
