"""A pretrained transformer under the audit's classifier: linear probing, then fine-tuning."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from s3_jax.method.basis import LANDMARK_COUNT, Basis
from s3_jax.models.batch_norm import TrainMode
from s3_jax.models.block_network import BlockNetwork

# Adam moves every weight at one rate, and the classifier's are this much larger than the encoder's.
CLASSIFIER_GAIN = 30.0


class LayerMixer(nn.Module):
    """The encoder's output [B, D], concatenated with D principal components of the summaries."""

    @nn.compact
    def __call__(self, output: jax.Array, summaries: jax.Array) -> jax.Array:
        shape = (summaries.shape[1], output.shape[1])
        mean = self.param("mean", nn.initializers.zeros, shape[:1])
        axes = self.param("axes", nn.initializers.zeros, shape)
        return jnp.hstack([output, (summaries - mean[None]) @ axes])


class KernelClassifier(nn.Module):
    """The audit's classifier, with shapes that do not depend on the number of samples."""

    class_count: int

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        feature_count = features.shape[1]
        expanded_count = feature_count + LANDMARK_COUNT
        shapes = {
            "centre": (feature_count,),
            "landmarks": (LANDMARK_COUNT, feature_count),
            "offset": (expanded_count,),
            "kernel": (expanded_count, self.class_count),
            "bias": (self.class_count,),
        }
        *arrays, bias = (self.param(name, nn.initializers.zeros, shapes[name]) for name in shapes)
        basis: Any = Basis._make(arrays)  # of JAX arrays
        return CLASSIFIER_GAIN * (basis.project_features(features) + bias[None])


def create_classifier_params(basis: Basis, bias: np.ndarray) -> Mapping[str, np.ndarray]:
    """Those of a `KernelClassifier` whose logits are `basis.project_features(x) + bias`."""
    rows = ((0, LANDMARK_COUNT - len(basis.landmarks)), (0, 0))  # unused landmarks get weight 0
    params = {
        "centre": basis.centre,
        "landmarks": np.pad(basis.landmarks, rows),
        "offset": np.pad(basis.offset, rows[0]),
        "kernel": np.pad(basis.axes, rows) / CLASSIFIER_GAIN,
        "bias": bias / CLASSIFIER_GAIN,
    }
    return {name: array.astype(np.float32) for name, array in params.items()}


class ProbeNetwork(BlockNetwork):
    def setup(self) -> None:
        super().setup()
        self.mixer = LayerMixer()

    @nn.nowrap
    def create_classifier(self) -> nn.Module:
        return KernelClassifier(self.class_count)

    @property
    def frozen_names(self) -> tuple[str, ...]:
        return ("mixer", "centre", "landmarks", "offset", *super().frozen_names)

    def encode(self, inputs: jax.Array, train: TrainMode) -> jax.Array:
        return self.mixer(*self.extract_layers(inputs, bool(train)))
