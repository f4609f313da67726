"""Convolution as matrix products on a few images at a time, for the CPU.

XLA's own takes up to twenty times too long there for a kernel's gradient, and eighty for a result
that is smaller than the kernel. Kernels are square and odd, and the padding is half their size.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

LAYOUT = ("NHWC", "HWIO", "NHWC")

# Winograd's F(4 x 4, 3 x 3) (Lavin and Gray 2016): 36 products for a tile, in place of 144.
_TILE_SIZE = 4
_POINTS = np.array([0, 1, -1, 2, -2])
_MIN_CHANNEL_COUNT = 64  # with fewer, XLA's own is as quick, but for the kernel's gradient
_CHUNK_PIXEL_COUNT = 2048  # of the result at a time, so that all temporary arrays stay in the cache


def convolve_with_lax(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    padding = [(len(kernel) // 2,) * 2] * 2
    return jax.lax.conv_general_dilated(x, kernel, (stride, stride), padding, None, None, LAYOUT)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    has_few_channels = min(kernel.shape[2:]) < _MIN_CHANNEL_COUNT and not is_smaller_than_kernel(
        x, kernel, stride
    )
    return (convolve_with_lax if has_few_channels else _convolve_with_matmul)(x, kernel, stride)


def _compute_gradients(
    stride: int, inputs: tuple[jax.Array, jax.Array], gradient: jax.Array
) -> tuple[jax.Array, jax.Array]:
    x, kernel = inputs
    kernel_gradient = jax.vjp(lambda k: _convolve_with_matmul(x, k, stride), kernel)[1](gradient)[0]
    if stride == 1:
        return convolve(gradient, kernel[::-1, ::-1].mT, 1), kernel_gradient
    return jax.vjp(lambda y: _convolve_with_matmul(y, kernel, stride), x)[1](gradient)[
        0
    ], kernel_gradient


convolve.defvjp(
    lambda x, kernel, stride: (convolve(x, kernel, stride), (x, kernel)), _compute_gradients
)


def is_smaller_than_kernel(x: jax.Array, kernel: jax.Array, stride: int) -> bool:
    return -(-max(x.shape[1:3]) // stride) < len(kernel)


def has_symbolic_batch_size(x: jax.Array) -> bool:
    """An exported program learns the size of its batch only when it is called."""
    return jax.export.is_symbolic_dim(x.shape[0])


@partial(jax.jit, static_argnums=2)  # so that layers of one shape are traced once
def _convolve_with_matmul(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    size, _, input_count, output_count = kernel.shape
    pixel_count = -(-x.shape[1] // stride) * -(-x.shape[2] // stride)
    if (size, stride) == (3, 1) and pixel_count >= 9:
        weights = jnp.dot(_get_winograd_transforms()[1], kernel.reshape(9, -1)).reshape(
            -1, input_count, output_count
        )
        return _map_chunks(
            lambda chunk: _convolve_winograd(chunk, weights), x, _CHUNK_PIXEL_COUNT // pixel_count
        )
    weights = kernel.reshape(-1, output_count)
    return _map_chunks(
        lambda chunk: _extract_patches(chunk, size, stride) @ weights,
        x,
        _CHUNK_PIXEL_COUNT // pixel_count,
    )


def _map_chunks(
    function: Callable[[jax.Array], jax.Array], x: jax.Array, max_chunk_size: int
) -> jax.Array:
    if has_symbolic_batch_size(x) or len(x) <= max(max_chunk_size, 1):
        return function(x)
    # To unfold a chunk again for the gradient is quicker than to store it.
    results = jax.lax.map(jax.checkpoint(function), _split_into_chunks(x, max_chunk_size))
    return results.reshape(-1, *results.shape[2:])[: len(x)]


def _split_into_chunks(x: jax.Array, max_chunk_size: int) -> jax.Array:
    """[B, ...] -> [chunk_count, at most `max_chunk_size`, ...], padded with zeros."""
    chunk_count = -(-len(x) // max(max_chunk_size, 1))
    padded = jnp.pad(x, ((0, -len(x) % chunk_count), (0, 0), (0, 0), (0, 0)))
    return padded.reshape(chunk_count, -1, *x.shape[1:])


def _slice_windows(x: jax.Array, axis: int, size: int, stride: int) -> list[jax.Array]:
    """For each offset in a sliding window of `size`, the slice of `axis` that it reads."""
    position_count = x.shape[axis] - size + 1
    return [
        jax.lax.slice_in_dim(x, offset, offset + position_count, stride, axis)
        for offset in range(size)
    ]


def _extract_patches(x: jax.Array, size: int, stride: int) -> jax.Array:
    """[B, H, W, C] -> [B, H / stride, W / stride, size²·C]."""
    return _unfold(_unfold(x, 2, size, stride), 1, size, stride)


def _unfold(x: jax.Array, axis: int, size: int, stride: int) -> jax.Array:
    x = jnp.pad(x, [(size // 2 * (axis == each),) * 2 for each in range(x.ndim)])
    return jnp.concatenate(_slice_windows(x, axis, size, stride), axis=-1)


def _convolve_winograd(x: jax.Array, weights: jax.Array) -> jax.Array:
    batch_size, height, width, input_count = x.shape
    input_transform, _, output_transform = _get_winograd_transforms()
    x = jnp.pad(x, ((0, 0), (1, 1 + -height % _TILE_SIZE), (1, 1 + -width % _TILE_SIZE), (0, 0)))
    rows = _slice_windows(x, 1, _TILE_SIZE + 2, _TILE_SIZE)
    tiles = jnp.stack(
        [tile for row in rows for tile in _slice_windows(row, 2, _TILE_SIZE + 2, _TILE_SIZE)]
    )
    element_count, _, row_count, column_count, _ = tiles.shape
    transformed = jnp.dot(input_transform, tiles.reshape(element_count, -1))
    products = transformed.reshape(element_count, -1, input_count) @ weights
    y = jnp.dot(output_transform, products.reshape(element_count, -1))
    y = y.reshape(_TILE_SIZE, _TILE_SIZE, batch_size, row_count, column_count, -1)
    y = y.transpose(2, 3, 0, 4, 1, 5).reshape(
        batch_size, row_count * _TILE_SIZE, column_count * _TILE_SIZE, -1
    )
    return y[:, :height, :width]


def _get_winograd_transforms() -> list[np.ndarray]:
    """The input, kernel and output transforms, by interpolation at `_POINTS` and infinity."""

    def create_vandermonde(term_count: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS, term_count, increasing=True), np.eye(term_count)[-1]])

    axes = (
        np.linalg.inv(create_vandermonde(_TILE_SIZE + 2)).T,
        create_vandermonde(3),
        create_vandermonde(_TILE_SIZE).T,
    )
    return [np.kron(matrix, matrix).astype(np.float32) for matrix in axes]
