"""Unsupervised PCA of the features, concatenated with Nyström RBF features from M landmarks."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from s3_jax.auditing.numerics import split_into_chunks, sum_by_label
from s3_jax.method.basis import (
    LANDMARK_COUNT,
    Basis,
    append_similarities,
    compute_directions,
    compute_similarities,
)
from s3_jax.method.normalization import normalize_l2

_MAX_COMPONENT_COUNT = 896
_KMEANS_SAMPLE_COUNT = 10_000
_KMEANS_ITERATION_COUNT = 2
_APPROXIMATE_MEAN_SAMPLE_COUNT = 500
_CACHED_CHUNK_COUNT = 24  # of 8 MB each


class Projection(NamedTuple):
    basis: Basis
    coordinates: np.ndarray  # [N, R] with zero mean and uncorrelated columns
    variances: np.ndarray  # [R] which sum to about 1


def centre_features(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The directions [N, D] of `features` from their centre, and that centre [D]."""
    chunks = split_into_chunks(*features.shape)
    sums = [normalize_l2(features[chunk]).sum(axis=0, dtype=np.float64) for chunk in chunks]
    centre = (np.sum(sums, axis=0) / len(features)).astype(np.float32)
    directions = np.empty(features.shape, np.float32)
    for chunk in chunks:
        directions[chunk] = compute_directions(features[chunk], centre)
    return directions, centre


def fit_projection(directions: np.ndarray, centre: np.ndarray) -> Projection:
    """`directions` [N, D] and `centre` [D] are the results of `centre_features`."""
    sample_count, feature_count = directions.shape
    landmarks = _select_landmarks(directions)
    expanded_count = feature_count + len(landmarks)
    chunks = split_into_chunks(sample_count, expanded_count)
    # Subtracting an approximate mean first avoids catastrophic cancellation in float32.
    stride = -(-sample_count // _APPROXIMATE_MEAN_SAMPLE_COUNT)
    approximate_mean = append_similarities(directions[::stride], landmarks).mean(axis=0)

    @lru_cache(_CACHED_CHUNK_COUNT)
    def expand_chunk(chunk_index: int) -> np.ndarray:
        return append_similarities(directions[chunks[chunk_index]], landmarks) - approximate_mean

    residual_mean = np.zeros_like(approximate_mean)
    covariance = np.zeros((expanded_count, expanded_count), np.float32)
    for expanded in map(expand_chunk, range(len(chunks))):
        residual_mean += expanded.sum(axis=0) / sample_count
        covariance += expanded.T @ expanded / sample_count
    covariance -= np.outer(residual_mean, residual_mean)

    component_count = min(_MAX_COMPONENT_COUNT, sample_count)
    axes, variances = _compute_principal_axes(covariance, landmarks, component_count)
    coordinates = np.empty((sample_count, len(variances)), np.float32)
    for chunk_index in reversed(range(len(chunks))):  # the last chunks are still cached
        coordinates[chunks[chunk_index]] = (expand_chunk(chunk_index) - residual_mean) @ axes
    basis = Basis(centre, landmarks, approximate_mean + residual_mean, axes)
    return Projection(basis, coordinates, variances)


def _compute_principal_axes(
    covariance: np.ndarray, landmarks: np.ndarray, component_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Axes [D + M, R] and variances [R], from the `covariance` of directions and similarities.

    The Nyström map turns the similarities into RBF features, which get half of the variance.
    """
    feature_count = landmarks.shape[1]
    eigenvalues, eigenvectors = np.linalg.eigh(compute_similarities(landmarks, landmarks))
    nystrom_map = eigenvectors / np.sqrt(np.maximum(eigenvalues, 1e-3))
    similarity_covariance = covariance[feature_count:, feature_count:]
    nystrom_variance = np.sum(nystrom_map * (similarity_covariance @ nystrom_map))
    transform = block_diag(
        np.eye(feature_count, dtype=np.float32), nystrom_map / np.sqrt(max(nystrom_variance, 1e-6))
    )
    transform *= np.float32(0.5**0.5)

    variances, eigenvectors = np.linalg.eigh(transform.T @ covariance @ transform)
    components = np.arange(len(variances))[::-1][:component_count]
    return transform @ eigenvectors[:, components], np.maximum(variances[components], 0)


def _select_landmarks(directions: np.ndarray) -> np.ndarray:
    """[M, D] centroids from spherical k-means on a random subset of `directions` [N, D]."""
    order = np.random.default_rng(0).permutation(len(directions))
    subset = directions[order[:_KMEANS_SAMPLE_COUNT]]
    landmarks = subset[:LANDMARK_COUNT]
    for _ in range(_KMEANS_ITERATION_COUNT):
        nearest = (subset @ landmarks.T).argmax(axis=1)
        landmarks = normalize_l2(sum_by_label(subset, nearest, len(landmarks)) + 1e-3 * landmarks)
    return landmarks
