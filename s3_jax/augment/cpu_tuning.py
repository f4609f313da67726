"""Equivalent forms of operations, for which XLA generates faster code on a CPU."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# Adding it leaves an integer of magnitude under 2^22 in the low bits of the mantissa.
_MANTISSA_OFFSET = np.float32(1.5 * 2**23)


def materialize_on_cpu(arrays: Any) -> Any:
    """The identity, which on a CPU keeps the computation of `arrays` out of their consumers.

    A fused loop recomputes a broadcast or gathered operand for each element, and is not vectorized.
    """
    return jax.lax.platform_dependent(
        arrays, cpu=jax.lax.optimization_barrier, default=lambda unchanged: unchanged
    )


def pad_image(image: jax.Array, padding: Sequence[int], value: int) -> jax.Array:
    """`image` [H, W, 3] with a vertical and a horizontal border. `jnp.pad` tests each element."""
    shape = np.add(image.shape, [2 * padding[0], 2 * padding[1], 0])
    canvas, image = materialize_on_cpu((jnp.full(shape, value, image.dtype), image))
    return materialize_on_cpu(jax.lax.dynamic_update_slice(canvas, image, (*padding, 0)))


def floor_to_int32(values: jax.Array) -> jax.Array:
    """For float32 `values` of magnitude under 2^22. `astype` saturates, one element at a time."""
    bits = jax.lax.bitcast_convert_type(jnp.floor(values) + _MANTISSA_OFFSET, jnp.int32)
    return bits - _MANTISSA_OFFSET.view(np.int32)


def floor_to_uint8(values: jax.Array) -> jax.Array:
    """Clipped to the range from 0 to 255."""
    return jnp.clip(floor_to_int32(values), 0, 255).astype(jnp.uint8)
