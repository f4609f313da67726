"""Linen's layers with PyTorch's defaults, under which the paper's figures were measured."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from s3_jax.models.batch_norm import BatchNorm, TrainMode
from s3_jax.models.cpu_convolution import (
    convolve,
    convolve_with_lax,
    has_symbolic_batch_size,
    is_smaller_than_kernel,
)

_MIN_MULTIPLICATION_COUNT = 50_000_000  # below this, compile time outweighs a faster convolution


def conv(features: int, size: int, stride: int, dtype: DTypeLike, name: str) -> nn.Conv:
    # "SAME" would pad a stride-2 convolution on one side only.
    return nn.Conv(
        features,
        (size, size),
        stride,
        size // 2,
        use_bias=False,
        dtype=dtype,
        conv_general_dilated=_convolve,
        name=name,
    )


def _convolve(
    x: jax.Array, kernel: jax.Array, strides: Sequence[int], *_: Any, **__: Any
) -> jax.Array:
    stride = strides[0]
    if x.dtype != jnp.float32:
        return _convolve_on_accelerator(x, kernel, stride)
    is_small = (
        has_symbolic_batch_size(x)
        or math.prod(x.shape[:3]) * kernel.size < _MIN_MULTIPLICATION_COUNT
    )
    if is_small and not is_smaller_than_kernel(x, kernel, stride):
        return convolve_with_lax(x, kernel, stride)
    return _convolve_by_platform(x, kernel, stride)


@partial(jax.jit, static_argnums=2)  # so that layers of one shape are traced once
def _convolve_by_platform(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    cpu, other = (partial(each, stride=stride) for each in (convolve, _convolve_on_accelerator))
    return jax.lax.platform_dependent(x, kernel, cpu=cpu, default=other)


def _convolve_on_accelerator(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    if len(kernel) == 1:
        # For the gradient of a strided 1 x 1 kernel, XLA would copy nearly all of x.
        x, stride = jax.lax.slice(x, (0,) * 4, x.shape, (1, stride, stride, 1)), 1
    return convolve_with_lax(x, _keep_gradient_row_major(kernel), stride)


@jax.custom_gradient
def _keep_gradient_row_major(kernel: jax.Array) -> tuple[jax.Array, Callable[..., jax.Array]]:
    """cuDNN's gradient is transposed, and an optimizer in its layout would not update in place."""
    return kernel, lambda g: jax.lax.optimization_barrier(g.ravel()).reshape(g.shape)


def norm(x: jax.Array, train: TrainMode, name: str) -> jax.Array:
    """Under `jit` the batch's statistics span all devices."""
    return BatchNorm(name=name)(x, train)


def norm_relu(x: jax.Array, train: TrainMode, name: str) -> jax.Array:
    return BatchNorm(relu=True, name=name)(x, train)


def average_pool(x: jax.Array) -> jax.Array:
    """[B, H, W, D] -> [B, D], in float32."""
    return jnp.mean(x, axis=(1, 2), dtype=jnp.float32)
