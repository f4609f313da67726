"""The whole network of Figure 2: encoder f, classifier g, projector p and predictor q."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from s3_jax.errors import UserError
from s3_jax.models.batch_norm import Interleaving, TrainMode
from s3_jax.models.encoders.registry import ENCODERS
from s3_jax.models.layers import norm_relu


class ConsistencyHead(nn.Module):
    hidden: int
    output: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = norm_relu(nn.Dense(self.hidden, dtype=self.dtype, name="hidden")(x), True, "norm")
        return nn.Dense(self.output, dtype=self.dtype, name="output")(x)


class FeatureExtractor(nn.Module):
    """The encoder alone, in inference mode. Its variables have the same paths as in `Network`."""

    encoder_name: str
    width: int
    pixel_mean: tuple[float, ...]
    pixel_std: tuple[float, ...]
    dtype: DTypeLike

    def setup(self) -> None:
        self.encoder = ENCODERS[self.encoder_name].create_module(self.width)

    def __call__(self, images: jax.Array) -> jax.Array:
        """Images [B, H, W, 3] with values from 0 to 255 -> float32 features [B, D]."""
        return _encode_images(self, images, train=False)


class Network(nn.Module):
    """Takes images [B, H, W, 3] with values from 0 to 255, of any dtype."""

    encoder_name: str
    width: int
    class_count: int
    head_hidden: int
    head_output: int
    pixel_mean: tuple[float, ...]
    pixel_std: tuple[float, ...]
    dtype: DTypeLike

    def setup(self) -> None:
        self.encoder = ENCODERS[self.encoder_name].create_module(self.width)
        self.classifier = self.create_classifier()
        self.projector = ConsistencyHead(self.head_hidden, self.head_output, self.dtype)
        self.predictor = ConsistencyHead(self.head_hidden, self.head_output, self.dtype)

    @nn.nowrap
    def create_classifier(self) -> nn.Module:
        # float32, because θr is compared with the softmax of these logits.
        return nn.Dense(self.class_count, dtype=jnp.float32)

    @property
    def frozen_names(self) -> tuple[str, ...]:
        """The modules and parameters, at any depth, that training leaves unchanged."""
        return ()

    def encode(self, images: jax.Array, train: TrainMode) -> jax.Array:
        return _encode_images(self, images, train)

    def __call__(self, images: jax.Array, train: bool) -> tuple[jax.Array, jax.Array]:
        """The features f(x), [B, D], and the logits g(f(x)), [B, K], both float32."""
        features = self.encode(images, train)
        return features, self.classifier(features)

    def classify_and_compare(
        self, supervised: jax.Array, strong: jax.Array, weak: jax.Array
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """g(f(supervised)) for Eq. 6, then q(p(f(strong))) and p(f(weak)) for Eq. 7, in training.

        `supervised` is [B·V, H, W, 3] and the others are [B, H, W, 3]. Each is normalized by its
        own statistics, which update the running averages in the order supervised, weak, strong.
        """
        if ENCODERS[self.encoder_name].supports_interleaving:
            features = self._encode_interleaved(supervised, strong, weak)
        else:
            features = [self.encode(views, True) for views in (supervised, weak, strong)]
        supervised_features, weak_features, strong_features = features
        logits = self.classifier(supervised_features)
        projection = self.projector(weak_features)
        return logits, self.predictor(self.projector(strong_features)), projection

    def call_all_modules(self, images: jax.Array) -> None:
        """For `init`, which creates the variables of only those modules that are called."""
        features, _ = self(images, False)
        self.predictor(self.projector(features))

    def _encode_interleaved(
        self, supervised: jax.Array, strong: jax.Array, weak: jax.Array
    ) -> list[jax.Array]:
        """The features of `supervised`, `weak` and `strong`.

        The two batches that need a gradient share one pass, and so one launch of each kernel.
        """
        batch_size, *image_shape = strong.shape
        view_count = len(supervised) // batch_size
        joined = jnp.concatenate(
            [supervised.reshape(batch_size, view_count, *image_shape), strong[:, None]],
            axis=1,
            dtype=jnp.float32,
        )
        layout = Interleaving((0,) * view_count + (1,), update_ages=(2, 0), decay_count=3)
        features = self.encode(joined.reshape(-1, *image_shape), layout)
        features = features.reshape(batch_size, view_count + 1, -1)
        weak_features = self.encode(weak, Interleaving(update_ages=(1,), decay_count=0))
        return [features[:, :-1].reshape(len(supervised), -1), weak_features, features[:, -1]]


def standardize_images(module: FeatureExtractor | Network, images: jax.Array) -> jax.Array:
    mean, std = jnp.array([module.pixel_mean, module.pixel_std]).reshape(2, 1, 1, 1, 3)
    return ((images.astype(jnp.float32) - mean) / std).astype(module.dtype)


def _encode_images(
    module: FeatureExtractor | Network, images: jax.Array, train: TrainMode
) -> jax.Array:
    features = module.encoder(standardize_images(module, images), train=train)
    if getattr(features, "ndim", None) != 2:
        raise UserError(
            f"The encoder {module.encoder_name!r} must return one array of shape [B, D]; got "
            f"{jax.tree.map(jnp.shape, features)}."
        )
    return features.astype(jnp.float32)
