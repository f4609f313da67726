"""Sets of exact and near-duplicates, such as resized copies or the frames of a clip.

A set is a cluster of the single-linkage hierarchy of the images' spectra that a gap separates from
all other images. Single linkage follows frames that drift. No fixed distance would suit both
photographs and aligned images such as digits.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from s3_jax.data.fingerprints import FINGERPRINT
from s3_jax.method.groups import factorize, group_indices_by_size, rank_within_groups
from s3_jax.method.normalization import normalize_l2
from s3_jax.neighbours.approximate import NEIGHBOUR_COUNT, search_approximately

_MIN_GAP = 2  # the distance to the nearest outside image, over the longest link within
_MIN_DISTANCE = 1e-4  # the quantization noise of the spectra
_MIN_IMAGE_COUNT = 10
_PCA_SAMPLE_COUNT = 5000
_MIN_LABELS_FOR_AGREEMENT = 8
_MIN_KAPPA = 0.15
_MAX_CHANCE_PROBABILITY = 0.02  # of a gap among unrelated images
_MAX_DOMINANT_FRACTION = 0.25


def find_duplicate_sets(fingerprints: np.ndarray, training_labels: np.ndarray) -> np.ndarray:
    """[N] an id that each image shares with its duplicates.

    Args:
        fingerprints: [N], the training images first. Without spectra only exact copies are found.
        training_labels: those of the first images. No test label has any effect on the result.
    """
    hash_ids = factorize(fingerprints["hash"].tolist())
    distinct = np.unique(hash_ids, return_index=True)[1]
    if fingerprints.dtype != FINGERPRINT or len(distinct) < _MIN_IMAGE_COUNT:
        return hash_ids
    directions = normalize_l2(fingerprints["spectrum"][distinct].astype(np.float32))
    directions = normalize_l2(directions - directions.mean(axis=0))
    labels = training_labels[distinct[distinct < len(training_labels)]]
    tree, exponent = _compute_spanning_tree(directions)
    set_ids = np.arange(len(distinct))
    for members in _filter_by_labels(_generate_separated_clusters(tree, exponent), labels):
        set_ids[members] = members.min()
    return factorize(set_ids[hash_ids].tolist())


def find_training_duplicates(set_ids: np.ndarray, training_count: int) -> np.ndarray:
    """For each image after the first `training_count`, whether it duplicates one of those."""
    return np.isin(set_ids[training_count:], set_ids[:training_count])


def dissolve_dominant_sets(set_ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`set_ids` [N], without the sets that are most of a class.

    An audit that left such a set out would have too little of the class to confirm its labels.
    """
    class_sizes, keys = np.bincount(labels), set_ids.astype(object)
    for sets in group_indices_by_size(set_ids):
        for members in sets:
            if _is_most_of_a_class(labels[members], class_sizes):
                keys[members] = ""
    return factorize(keys)


def describe_excluded(excluded_count: int, total_count: int, split_name: str) -> str:
    return (
        f"The score on the split {split_name!r} leaves out {excluded_count:,} of its "
        f"{total_count:,} images, which are exact or near-duplicates of training images."
    )


def compute_principal_axes(vectors: np.ndarray) -> np.ndarray:
    """[D, D] as columns, by descending second moment in a sample of `vectors` [N, D]."""
    sample = vectors[:: -(-len(vectors) // _PCA_SAMPLE_COUNT)]
    return np.linalg.eigh(sample.T @ sample)[1][:, ::-1]


def _compute_spanning_tree(directions: np.ndarray) -> tuple[coo_array, float]:
    """The minimum spanning tree of unit vectors [N, D] by cosine distance, and their exponent."""
    count, random = len(directions), np.random.RandomState(0)
    principal_axes = compute_principal_axes(directions)
    tree, indices = coo_array((count, count), dtype=np.float32), np.arange(count)
    while True:
        vectors = directions[indices]
        neighbours, distances = search_approximately(vectors, vectors @ principal_axes)
        distances = np.maximum(distances, _MIN_DISTANCE)
        if tree.nnz == 0:
            exponent = _estimate_exponent(distances)
        edges = indices.repeat(neighbours.shape[1]), indices[neighbours.ravel()]
        # The spanning tree of SciPy 1.16 takes only 32-bit indices.
        graph = coo_array((distances.ravel(), np.array(edges, np.int32)), tree.shape)
        tree = minimum_spanning_tree(graph.maximum(tree))
        component_count, components = connected_components(tree, directed=False)
        if component_count == 1:
            return tree.tocoo(), exponent
        # A cluster of more than k images has no outside neighbour, but a subset of it has.
        ranks = rank_within_groups(components, random.permutation(count))
        indices = np.flatnonzero(ranks < NEIGHBOUR_COUNT // 2)


def _estimate_exponent(distances: np.ndarray) -> float:
    """α, where the number of images within distance d grows as d^α: half the intrinsic dimension.

    With sorted `distances` [N, k], j · log(d[j + 1] / d[j]) is exponentially distributed at rate α.
    The median ignores the gaps around duplicates.
    """
    steps = np.diff(np.log(distances), axis=1) * np.arange(1, distances.shape[1])[None]
    return float(np.log(2) / max(np.median(steps), 1e-6))


def _generate_separated_clusters(tree: coo_array, exponent: float) -> Iterator[np.ndarray]:
    """The members of each cluster that has a significant gap. A cluster follows its subclusters.

    By chance, m images have a gap of g with probability g^(-exponent · (m - 1)). That is high for
    a few images of a kind that varies in few ways, such as plain shapes.
    """
    cluster_ids = list(range(tree.shape[0]))
    members = [[index] for index in cluster_ids]
    longest_links = [0.0] * len(members)
    order = np.argsort(tree.data, kind="stable")
    edges = (column[order].tolist() for column in (tree.row, tree.col, tree.data))
    for first, second, distance in zip(*edges, strict=True):
        pair = cluster_ids[first], cluster_ids[second]
        for cluster in pair:
            link_count = len(members[cluster]) - 1
            gap = distance / longest_links[cluster] if link_count else 0
            if gap > _MIN_GAP and gap ** (-exponent * link_count) < _MAX_CHANCE_PROBABILITY:
                yield np.array(members[cluster])
        smaller, larger = sorted(pair, key=lambda cluster: len(members[cluster]))
        for index in members[smaller]:
            cluster_ids[index] = larger
        members[larger] += members[smaller]
        members[smaller] = []
        longest_links[larger] = distance


def _filter_by_labels(clusters: Iterable[np.ndarray], labels: np.ndarray) -> list[np.ndarray]:
    """Smallest first, without those that are a tight class or a scene that many classes share.

    `labels` are those of the first images, which are the training images.
    """
    class_sizes = np.bincount(labels)
    accepted, dominant, is_in_dominant_cluster = [], [], np.zeros(len(labels), bool)
    for members in clusters:
        labelled = members[members < len(labels)]
        if not _agree_beyond_chance(labels[labelled], class_sizes):
            continue
        if _is_most_of_a_class(labels[labelled], class_sizes):
            is_in_dominant_cluster[labelled] = True
            if len(labelled) < class_sizes[labels[labelled]].max():  # not the whole class
                dominant.append(members)
        elif len(labelled) or 2 * len(members) <= class_sizes.max():
            accepted.append(members)
    # If such clusters are common, they are the classes. Otherwise they are clips of rare classes.
    if is_in_dominant_cluster.mean() <= _MAX_DOMINANT_FRACTION:
        accepted += dominant
    return sorted(accepted, key=len)


def _is_most_of_a_class(labels: np.ndarray, class_sizes: np.ndarray) -> bool:
    """Whether several `labels` include over half of the samples of their most frequent class."""
    if len(labels) < 2:
        return False
    classes, counts = np.unique(labels, return_counts=True)
    return bool(2 * counts.max() > class_sizes[classes[counts.argmax()]] + 1)


def _agree_beyond_chance(labels: np.ndarray, class_sizes: np.ndarray) -> bool:
    """By Fleiss' kappa. True if `labels` are too few to tell."""
    if len(labels) < _MIN_LABELS_FOR_AGREEMENT:
        return True
    counts = np.unique(labels, return_counts=True)[1]
    agreement = counts @ (counts - 1) / (len(labels) * (len(labels) - 1))
    chance = class_sizes @ class_sizes / class_sizes.sum() ** 2
    return bool(agreement - chance > _MIN_KAPPA * (1 - chance))
