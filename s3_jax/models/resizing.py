"""PyTorch's ways to resize a grid of features, each as one matrix for an axis.

`jax.image.resize` has no adaptive average, and another cubic kernel and treatment of the edges.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image

KEYS_PARAMETER = -0.75  # the cubic kernel's slope at distance 1


def compute_adaptive_average_weights(input_size: int, output_size: int) -> np.ndarray:
    """[output_size, input_size]. Each output cell is the mean of the input cells it overlaps."""
    output_cell, input_cell = np.ogrid[:output_size, :input_size]
    starts_before_end = input_cell * output_size < (output_cell + 1) * input_size
    ends_after_start = output_cell * input_size < (input_cell + 1) * output_size
    overlaps = starts_before_end & ends_after_start
    return overlaps / overlaps.sum(axis=1, keepdims=True)


def compute_bicubic_weights(input_size: int, output_size: int) -> np.ndarray:
    """[output_size, input_size]. Cubic convolution (Keys 1981): edge padding, no antialiasing."""
    centres = (np.arange(output_size)[:, None] + 0.5) * input_size / output_size - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    distance = np.abs(taps - centres)
    near = (KEYS_PARAMETER + 2) * distance**3 - (KEYS_PARAMETER + 3) * distance**2 + 1
    far = KEYS_PARAMETER * (distance - 1) * (distance - 2) ** 2
    cells = np.eye(input_size)[taps.clip(0, input_size - 1)]
    return np.einsum("nt,nto->no", np.where(distance <= 1, near, far), cells)


def compute_antialiased_bicubic_weights(input_size: int, output_size: int) -> np.ndarray:
    """[output_size, input_size]. PyTorch's antialiased filter is Pillow's."""
    identity = Image.fromarray(np.eye(input_size, dtype=np.float32))
    return np.asarray(identity.resize((input_size, output_size), Image.Resampling.BICUBIC))


def resize_grid(
    grid: jax.Array, height: int, width: int, compute_weights: Callable[[int, int], np.ndarray]
) -> jax.Array:
    """[B, H, W, D] -> [B, height, width, D]."""
    rows = jnp.asarray(compute_weights(grid.shape[1], height), grid.dtype)
    columns = jnp.asarray(compute_weights(grid.shape[2], width), grid.dtype)
    return jnp.einsum("yh,bhwd,xw->byxd", rows, grid, columns, precision="highest")
