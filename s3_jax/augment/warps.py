"""Shear, translation and rotation, as one affine warp with Pillow's conventions."""

import jax
import jax.numpy as jnp

from s3_jax.augment.cpu_tuning import floor_to_int32, materialize_on_cpu, pad_image
from s3_jax.augment.operations import Op, select_by_operation

_FILL_VALUE = 128


def apply_warp(images: jax.Array, op: jax.Array, magnitude: jax.Array) -> jax.Array:
    """Apply `op` [B] where it is a warp. Interpolation is bicubic for shear, else nearest."""
    _, height, width, _ = images.shape
    op, magnitude = op[:, None, None], magnitude[:, None, None]
    x, y = _compute_source_coordinates(op, magnitude, height, width)
    is_inside = _is_inside(x, y, height, width)

    # A shear displaces pixels along one axis, so bicubic interpolation needs only 4 taps.
    is_shear_x, is_shear_y = op == Op.SHEAR_X.value, op == Op.SHEAR_Y.value
    x, y = jnp.where(is_shear_x, x - 0.5, x), jnp.where(is_shear_y, y - 0.5, y)
    column, row = jnp.floor(x), jnp.floor(y)
    fraction = select_by_operation(op, {Op.SHEAR_X: x - column, Op.SHEAR_Y: y - row}, 0.0)

    pixels = _pack_channels(images)
    taps = []
    for offset in (-1, 0, 1, 2):
        tap_column = column.astype(jnp.int32) + jnp.where(is_shear_x, offset, 0)
        tap_column = jnp.clip(tap_column, 0, width - 1)
        tap_row = row.astype(jnp.int32) + jnp.where(is_shear_y, offset, 0)
        tap_row = jnp.clip(tap_row, 0, height - 1)
        index = (tap_row * width + tap_column).reshape(pixels.shape)
        tap = jnp.take_along_axis(pixels, index, axis=1, mode="promise_in_bounds")
        taps.append(_unpack_channels(tap.reshape(x.shape)))
    sheared = jnp.clip(_interpolate_cubic(taps, fraction[..., None]), 0, 255)
    warped = jnp.where((is_shear_x | is_shear_y)[..., None], sheared, taps[1])
    return jnp.where(is_inside[..., None], warped, _FILL_VALUE).astype(jnp.uint8)


def translate_image(image: jax.Array, magnitude: jax.Array, axis: int) -> jax.Array:
    """`apply_warp` for one `image` [H, W, 3] along `axis`, as a copy of rows."""
    length = image.shape[axis]
    padding = [length // 2 + 1 if index == axis else 0 for index in range(2)]
    start = padding[axis] + floor_to_int32(0.5 + magnitude * length)
    return jax.lax.dynamic_slice_in_dim(pad_image(image, padding, _FILL_VALUE), start, length, axis)


def rotate_image(image: jax.Array, magnitude: jax.Array) -> jax.Array:
    """`apply_warp` for one `image` [H, W, 3], as one gather of whole pixels."""
    height, width, _ = image.shape
    op = jnp.full((1, 1, 1), Op.ROTATE.value)
    x, y = _compute_source_coordinates(op, magnitude.reshape(op.shape), height, width)
    indices = floor_to_int32(y) * width + floor_to_int32(x)
    indices = jnp.where(_is_inside(x, y, height, width), indices, height * width)
    pixels = jnp.vstack([image.reshape(-1, 3), jnp.full((1, 3), _FILL_VALUE, jnp.uint8)])
    pixels, indices = materialize_on_cpu((pixels, indices[0].astype(jnp.uint32)))
    return pixels.at[indices].get(mode="promise_in_bounds")


def _is_inside(x: jax.Array, y: jax.Array, height: int, width: int) -> jax.Array:
    return (x >= 0) & (x < width) & (y >= 0) & (y < height)


def _compute_source_coordinates(
    op: jax.Array, magnitude: jax.Array, height: int, width: int
) -> tuple[jax.Array, jax.Array]:
    """The input coordinates x and y, each [B, H, W], of the centre of each output pixel."""
    x = jnp.arange(width, dtype=jnp.float32)[None, None, :] + 0.5
    y = jnp.arange(height, dtype=jnp.float32)[None, :, None] + 0.5
    angle = select_by_operation(op, {Op.ROTATE: jnp.deg2rad(magnitude)}, 0.0)
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    centred_x, centred_y = x - width / 2, y - height / 2
    shift_x = select_by_operation(
        op, {Op.SHEAR_X: magnitude * y, Op.TRANSLATE_X: magnitude * width}, 0.0
    )
    shift_y = select_by_operation(
        op, {Op.SHEAR_Y: magnitude * x, Op.TRANSLATE_Y: magnitude * height}, 0.0
    )
    return (
        cos * centred_x - sin * centred_y + width / 2 + shift_x,
        sin * centred_x + cos * centred_y + height / 2 + shift_y,
    )


def _interpolate_cubic(taps: list[jax.Array], t: jax.Array) -> jax.Array:
    """Cubic convolution (Keys 1981, a = -1), from `taps[1]` at `t` = 0 to `taps[2]` at 1."""
    a, b, c, d = taps
    return b + t * ((c - a) + t * ((2 * (a - b) + c - d) + t * (b - a + d - c)))


def _pack_channels(images: jax.Array) -> jax.Array:
    """int32 [B, H·W] with one pixel per element, so that one gather fetches all three channels."""
    channels = images.astype(jnp.int32).reshape(len(images), -1, 3)
    return channels[..., 0] | (channels[..., 1] << 8) | (channels[..., 2] << 16)


def _unpack_channels(pixels: jax.Array) -> jax.Array:
    shifts = jnp.arange(0, 24, 8).reshape(1, 1, 1, 3)
    return ((pixels[..., None] >> shifts) & 255).astype(jnp.float32)
