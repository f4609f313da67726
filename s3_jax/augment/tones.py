"""Invert, posterize, solarize, autocontrast and equalize, as one lookup table per channel."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from s3_jax.augment.cpu_tuning import materialize_on_cpu
from s3_jax.augment.operations import Op, select_by_operation

POINT_OPERATIONS = (Op.INVERT, Op.POSTERIZE, Op.SOLARIZE)  # they need no statistics of the image


def map_values(values: jax.Array, magnitude: jax.Array, op: Op) -> jax.Array:
    """Apply one of `POINT_OPERATIONS` to integer `values`: a table's, or an image's pixels."""
    if op == Op.POSTERIZE:
        dropped_bits = (8 - magnitude).astype(values.dtype)
        return (values >> dropped_bits) << dropped_bits
    if op == Op.SOLARIZE:
        return jnp.where(values.astype(jnp.float32) < magnitude, values, 255 - values)
    return 255 - values


def map_tones(images: jax.Array, op: jax.Array, magnitude: jax.Array) -> jax.Array:
    """Apply `op` [B] at `magnitude` [B] where it maps each channel's values by a table."""
    batch_size = len(images)
    op, magnitude = op[:, None, None], magnitude[:, None, None]
    values = jnp.arange(256)[None, :, None]
    # Indices [B, H·W·3] into the flattened tables [B, 256, 3], which avoids a transpose.
    channels = jnp.arange(3, dtype=jnp.uint32).reshape(1, 1, 1, 3)
    table_indices = (images.astype(jnp.uint32) * 3 + channels).reshape(batch_size, -1)
    histogram = _map_images(_compute_histogram, table_indices).reshape(batch_size, 256, 3)

    minimum, maximum = _compute_channel_ranges(images)
    stretched = (values - minimum) * 255 // jnp.maximum(maximum - minimum, 1)
    tables = {
        **{each: map_values(values, magnitude, each) for each in POINT_OPERATIONS},
        Op.AUTOCONTRAST: jnp.where(maximum > minimum, stretched, values),
        Op.EQUALIZE: _compute_equalization_table(histogram, values, maximum),
    }
    table = jnp.clip(select_by_operation(op, tables, values), 0, 255)
    table = materialize_on_cpu(table.astype(jnp.uint8).reshape(batch_size, -1))
    mapped = jnp.take_along_axis(table, table_indices, axis=1, mode="promise_in_bounds")
    return mapped.reshape(images.shape)


def _map_images(function: Callable[[jax.Array], jax.Array], batch: jax.Array) -> jax.Array:
    """`vmap` adds an index to each element of a scatter, even for a batch of one image."""
    return function(batch[0])[None] if len(batch) == 1 else jax.vmap(function)(batch)


def _compute_histogram(table_indices: jax.Array) -> jax.Array:
    return jnp.zeros(256 * 3, jnp.int32).at[table_indices].add(1, mode="promise_in_bounds")


def _compute_channel_ranges(images: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The minimum and the maximum of each channel, both int32 [B, 1, 3]."""
    batch_size, height, _, _ = images.shape
    # Reduce over the height first: a CPU is 20 times slower with an innermost axis of size 3.
    rows = images.reshape(batch_size, height, -1)
    minima, maxima = jax.lax.optimization_barrier((rows.min(axis=1), rows.max(axis=1)))
    minimum = minima.reshape(batch_size, -1, 3).min(axis=1, keepdims=True).astype(jnp.int32)
    maximum = maxima.reshape(batch_size, -1, 3).max(axis=1, keepdims=True).astype(jnp.int32)
    return minimum, maximum


def _compute_equalization_table(
    histogram: jax.Array, values: jax.Array, maximum: jax.Array
) -> jax.Array:
    """Histogram equalization [B, 256, 3]. The identity if under 255 pixels are below `maximum`."""
    counts_below = jnp.cumsum(histogram, axis=1) - histogram
    step = jnp.take_along_axis(counts_below, maximum, axis=1) // 255
    return jnp.where(step > 0, (counts_below + step // 2) // jnp.maximum(step, 1), values)
