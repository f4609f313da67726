"""The map from features to the inputs of the audit's classifiers, for NumPy and JAX arrays."""

from typing import NamedTuple

import numpy as np

from s3_jax.method.normalization import normalize_l2

LANDMARK_COUNT = 512
_KERNEL_SCALE = 1.5


class Basis(NamedTuple):
    """A nonlinear map of features. The field names are keys in classifier.safetensors."""

    centre: np.ndarray  # [D] the mean of the L2-normalized features
    landmarks: np.ndarray  # [M, D] unit vectors
    offset: np.ndarray  # [D + M] the mean of the directions and their kernel similarities
    axes: np.ndarray  # [D + M, R] principal axes, by descending variance

    def project_features(self, features: np.ndarray) -> np.ndarray:
        """[N, D] -> [N, R]."""
        directions = compute_directions(features, self.centre)
        return (append_similarities(directions, self.landmarks) - self.offset[None]) @ self.axes


def compute_directions(features: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Unit vectors [N, D] from `centre`, which removes the component that all samples share."""
    return normalize_l2(normalize_l2(features) - centre[None])


def compute_similarities(directions: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """[N, M] the RBF kernel of unit vectors, exp(scale · (cosine - 1))."""
    exponents = directions @ (_KERNEL_SCALE * landmarks.T) - _KERNEL_SCALE
    return directions.__array_namespace__().exp(exponents)


def append_similarities(directions: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """[N, D] -> [N, D + M]."""
    similarities = compute_similarities(directions, landmarks)
    return directions.__array_namespace__().hstack([directions, similarities])
