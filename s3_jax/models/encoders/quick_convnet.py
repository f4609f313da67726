"""A network that learns in few epochs, after airbench (Jordan 2024)."""

from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import hadamard, helmert

from s3_jax.models.batch_norm import BatchNorm, TrainMode
from s3_jax.models.cpu_convolution import LAYOUT
from s3_jax.models.encoders.registry import register_encoder, use_pytorch_default
from s3_jax.models.layers import conv


class _Layer(NamedTuple):
    multiplier: int  # the convolution's channels, in units of the width
    is_pooled: bool = False
    is_residual: bool = False  # whether it adds the output of the last pooled layer


_QUICK_LAYERS = (_Layer(1, True), _Layer(2, True), _Layer(3), _Layer(4, True), _Layer(4))
_RESIDUAL_LAYERS = tuple(
    layer
    for multiplier in (1, 3, 4)
    for layer in (_Layer(multiplier, True), _Layer(multiplier), _Layer(multiplier, False, True))
)
_WHITENING_EPSILON = 5e-4  # channels with a lower variance are mostly noise
_MOMENTUM = 0.6  # the statistics must track large parameter updates
_FEATURE_SCALE = 1 / 8  # lets the classifier share the biases' learning rate


_register = partial(
    register_encoder,
    get_initial_std=use_pytorch_default,
    supports_interleaving=True,
    epoch_count=40,
    get_image_size=lambda native_size, is_cpu: min(native_size, 32),
)


# With the baseline's width a FLOP budget allows fewer epochs, and so less memorization.
@_register("quick_convnet", width=32, baseline_width=44)
class QuickConvNet(nn.Module):
    """[B, H, W, 3] -> [B, 4·width]."""

    width: int
    layers: tuple[_Layer, ...] = _QUICK_LAYERS

    @nn.compact
    def __call__(self, x: jax.Array, train: TrainMode) -> jax.Array:
        norm = partial(BatchNorm, momentum=_MOMENTUM, use_scale=False)
        whiten = norm(epsilon=_WHITENING_EPSILON, use_bias=False, name="whitening")
        x = nn.gelu(whiten(_apply_fixed_filters(x), train))
        shortcut = x
        for number, layer in enumerate(self.layers, 1):
            x = conv(layer.multiplier * self.width, 3, 1, x.dtype, f"conv{number}")(x)
            x = norm(name=f"norm{number}")(_max_pool(x) if layer.is_pooled else x, train)
            x = nn.gelu(x + shortcut if layer.is_residual else x)
            shortcut = x if layer.is_pooled else shortcut
        return x.max(axis=(1, 2)).astype(jnp.float32) * _FEATURE_SCALE


@_register("residual_convnet")
def create_residual_convnet(width: int) -> QuickConvNet:
    """Three stages of three convolutions, each stage with a shortcut."""
    return QuickConvNet(width, _RESIDUAL_LAYERS)


def _apply_fixed_filters(x: jax.Array) -> jax.Array:
    """The 2 x 2 Hadamard basis, in brightness and two opponent colours, with both signs.

    In photographs these are nearly uncorrelated, so to scale each of them is to whiten.
    """
    basis = np.kron(hadamard(4) / 2, helmert(3, full=True)).T
    kernel = jnp.asarray(np.hstack([basis, -basis]).reshape(2, 2, 3, -1), x.dtype)
    x = jnp.pad(x, ((0, 0), (0, 1), (0, 1), (0, 0)), "edge")
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), "VALID", dimension_numbers=LAYOUT)


def _max_pool(x: jax.Array) -> jax.Array:
    """The maximum of each 2 x 2, by comparing: on CPU the gradient of `max_pool` is slow."""
    for axis in (1, 2):
        if pair_count := x.shape[axis] // 2:
            even = jax.lax.slice_in_dim(x, 0, 2 * pair_count, axis=axis)
            paired = even.reshape(*x.shape[:axis], pair_count, 2, *x.shape[axis + 1 :])
            first, second = jnp.unstack(paired, axis=axis + 1)
            x = jnp.where(first > second, first, second)
    return x
