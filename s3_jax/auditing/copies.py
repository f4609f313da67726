"""The sets of duplicates that a report lists: which image to keep, and how similar the others are.

Nothing here affects a verdict, a score or the hold-out.
"""

from typing import NamedTuple

import numpy as np

from s3_jax.auditing.duplicates import find_small_clusters
from s3_jax.data.duplicates import compute_principal_axes
from s3_jax.data.fingerprints import MIRROR_SIGNS
from s3_jax.method.groups import factorize, merge_groups
from s3_jax.method.normalization import normalize_l2
from s3_jax.neighbours.approximate import search_approximately

MIN_COPY_SIMILARITY = 0.9
_MIN_GAP = 5  # the distance to the nearest other image, over that to the farthest copy
_MAX_INEXACT_SIMILARITY = 0.999  # 1 is for identical pixels


class RankedDuplicates(NamedTuple):
    first_indices: np.ndarray  # [N] the image to keep of each image's set, which may be itself
    similarities: np.ndarray  # [N] to that image, in steps of 0.001


def rank_duplicates(
    signatures: np.ndarray,
    image_ids: np.ndarray,
    set_ids: np.ndarray,
    labels: np.ndarray,
    order: np.ndarray,
) -> RankedDuplicates:
    """Add the copies that `signatures` show to the sets, and compare each set with its first image.

    Args:
        signatures: [N, D] from the fingerprints, or 0 for an image that was not decoded.
        image_ids: [N] from 0, equal for identical images.
        set_ids: [N] from 0, equal for the duplicates that are already known.
        labels: [N].
        order: [N] all indices, starting with the image that is best to keep.
    """
    copy_ids = _find_copies(signatures, image_ids, labels)

    def compare_with_first(group_ids: np.ndarray) -> RankedDuplicates:
        first_indices = order[np.unique(group_ids[order], return_index=True)[1]][group_ids]
        inexact = np.flatnonzero(image_ids != image_ids[first_indices])
        similarities = np.ones(len(order))
        similarities[inexact] = _compare(signatures[inexact], signatures[first_indices[inexact]])
        return RankedDuplicates(first_indices, similarities)

    # Copies of each other that are unlike their set's first image, such as one frame of a clip
    # stored twice, become a set of their own. The default threshold would otherwise hide them.
    set_ids = merge_groups(set_ids, copy_ids)
    first_indices, similarities = compare_with_first(set_ids)
    is_separate = (
        (np.bincount(copy_ids)[copy_ids] > 1)
        & (copy_ids != copy_ids[first_indices])
        & np.isin(copy_ids, copy_ids[similarities < MIN_COPY_SIMILARITY])
    )
    return compare_with_first(factorize(np.where(is_separate, ~copy_ids, set_ids).tolist()))


def _compare(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[n] the cosine of each pair of signatures [n, D], with one mirrored if that is higher."""
    first, second = normalize_l2(first.astype(float)), normalize_l2(second.astype(float))
    cosines = np.maximum(np.vecdot(first, second), np.vecdot(first, second * MIRROR_SIGNS[None]))
    return cosines.clip(0, _MAX_INEXACT_SIMILARITY).round(3)


def _find_copies(signatures: np.ndarray, image_ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[N] an id that each image shares with its copies.

    Distinct images that are aligned, such as scans, can be very similar, so a gap is needed too.
    """
    decoded = np.flatnonzero(signatures.any(axis=1))
    indices = decoded[np.unique(image_ids[decoded], return_index=True)[1]]
    if len(indices) < 3:
        return image_ids
    vectors = normalize_l2(signatures[indices].astype(np.float32))
    neighbourhoods = search_approximately(vectors, vectors @ compute_principal_axes(vectors))
    cluster_ids = len(indices) + np.arange(len(signatures))
    cluster_ids[indices] = find_small_clusters(
        neighbourhoods, labels[indices], _MIN_GAP, max_distance=1 - MIN_COPY_SIMILARITY
    )
    return merge_groups(image_ids, cluster_ids)
