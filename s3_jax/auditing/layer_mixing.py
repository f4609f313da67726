"""How much an encoder's middle layers add to its output, by leave-one-group-out ridge regression.

Far from the images of pretraining they separate the classes better than the output does. Near
those images they mostly add noise.
"""

from typing import NamedTuple

import numpy as np

from s3_jax.auditing.numerics import encode_one_hot, split_into_chunks
from s3_jax.auditing.ridge import fit_ridge
from s3_jax.method.groups import factorize

_VARIANCE_FRACTIONS = (0.0, 0.25, 0.5, 0.75, 0.9)
_MAX_PCA_SAMPLE_COUNT = 2048
_MAX_VALIDATION_SAMPLE_COUNT = 10_000
_MIN_STD = 1e-3  # about the rounding error of float16 summaries


class LayerMix(NamedTuple):
    mean: np.ndarray  # [S]
    axes: np.ndarray  # [S, D]
    variance_fraction: float  # of the mixed features that comes from the middle layers

    def mix_features(self, outputs: np.ndarray, summaries: np.ndarray) -> np.ndarray:
        """[N, 2D] from the encoder's `outputs` [N, D] and the middle layers' `summaries` [N, S]."""
        chunks = split_into_chunks(*summaries.shape)
        components = [(summaries[chunk] - self.mean[None]) @ self.axes for chunk in chunks]
        return np.hstack([outputs, np.concatenate(components)])


def fit_layer_mix(
    outputs: np.ndarray, summaries: np.ndarray, labels: np.ndarray, group_ids: np.ndarray
) -> LayerMix:
    """The mix that predicts `labels` [N] best. Samples that share a group are left out together."""
    indices = np.random.default_rng(0).permutation(len(labels))[:_MAX_VALIDATION_SAMPLE_COUNT]
    outputs, summaries = outputs[indices], summaries[indices].astype(np.float32)
    mean, axes = _fit_pca(summaries[:_MAX_PCA_SAMPLE_COUNT], outputs.shape[1])
    component_variance = ((summaries - mean[None]) @ axes).var(axis=0).sum()
    variance_ratio = outputs.var(axis=0).sum() / max(component_variance, 1e-12)
    mixes = [
        LayerMix(mean, axes * np.float32(np.sqrt(variance_ratio * part / (1 - part))), part)
        for part in _VARIANCE_FRACTIONS
    ]
    labels, group_ids = factorize(labels[indices].tolist()), factorize(group_ids[indices].tolist())
    return min(
        mixes,
        key=lambda mix: _cross_validate(mix.mix_features(outputs, summaries), labels, group_ids),
    )


def _fit_pca(vectors: np.ndarray, component_count: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean [S] and axes [S, `component_count`] of standardized `vectors` [N, S].

    The axes beyond the rank of `vectors` are zero.
    """
    mean, std = vectors.mean(axis=0), np.maximum(vectors.std(axis=0), _MIN_STD)
    standardized = (vectors - mean[None]) / std[None]
    eigenvalues, eigenvectors = np.linalg.eigh(standardized @ standardized.T)
    rank = min(int(np.sum(eigenvalues > 1e-5 * eigenvalues[-1])), component_count)
    components = np.arange(len(eigenvalues))[::-1][:rank]
    axes = standardized.T @ (eigenvectors[:, components] / np.sqrt(eigenvalues[components])[None])
    return mean, np.pad(axes / std[:, None], ((0, 0), (0, component_count - rank)))


def _cross_validate(features: np.ndarray, labels: np.ndarray, group_ids: np.ndarray) -> float:
    """The mean squared error of the left-out predictions of one-hot `labels`."""
    centred = features - features.mean(axis=0, keepdims=True)
    centred /= max(np.sqrt(centred.var(axis=0).sum()), 1e-6)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    targets = encode_one_hot(labels, labels.max() + 1)
    frequencies = targets.mean(axis=0)
    coordinates, variances = centred @ axes, np.maximum(variances, 0)
    ridge = fit_ridge(coordinates, variances, labels, frequencies, group_ids, len(labels))
    return float(np.mean((targets - frequencies[None] - ridge.scores) ** 2))
