"""Color, contrast, brightness and sharpness, as a blend with Pillow's degenerate image."""

import jax
import jax.numpy as jnp

from s3_jax.augment.cpu_tuning import floor_to_uint8, materialize_on_cpu
from s3_jax.augment.operations import Op, select_by_operation


def apply_enhancement(images: jax.Array, op: jax.Array, magnitude: jax.Array) -> jax.Array:
    """Apply `op` [B] where it is an enhancement, with the blend factor 1 + `magnitude` [B]."""
    op, magnitude = op.reshape(-1, 1, 1, 1), magnitude.reshape(-1, 1, 1, 1)
    pixels = images.astype(jnp.float32)
    grey = _compute_luma(images)
    degenerate_images = {
        Op.COLOR: grey,
        Op.CONTRAST: jnp.floor(grey.mean(axis=(1, 2), keepdims=True) + 0.5),
        Op.BRIGHTNESS: jnp.zeros_like(grey),
        Op.SHARPNESS: _apply_smoothing_filter(pixels),
    }
    return _blend(select_by_operation(op, degenerate_images, pixels), pixels, magnitude)


def sharpen_image(image: jax.Array, magnitude: jax.Array) -> jax.Array:
    """`apply_enhancement` for one `image` [H, W, 3], on whole rows, which a CPU vectorizes."""
    if min(image.shape[:2]) < 3:
        return image
    rows = materialize_on_cpu(image.reshape(len(image), -1))
    values = rows.astype(jnp.int16)
    vertical_sums = values[:-2] + values[1:-1] + values[2:]
    box_sums = vertical_sums[:, :-6] + vertical_sums[:, 3:-3] + vertical_sums[:, 6:]
    centres = values[1:-1, 3:-3].astype(jnp.float32)
    interior = materialize_on_cpu(_blend(_smooth(box_sums, centres), centres, magnitude))
    return jax.lax.dynamic_update_slice(rows, interior, (1, 3)).reshape(image.shape)


def _blend(degenerate: jax.Array, pixels: jax.Array, magnitude: jax.Array) -> jax.Array:
    return floor_to_uint8(degenerate + (1 + magnitude) * (pixels - degenerate))


def _smooth(box_sums: jax.Array, centres: jax.Array) -> jax.Array:
    """Pillow's SMOOTH: a 3 x 3 box filter with centre weight 5."""
    return jnp.floor((box_sums + 4 * centres) / 13 + 0.5)


def _compute_luma(images: jax.Array) -> jax.Array:
    """ITU-R 601 luma [B, H, W, 1], in 16-bit fixed point."""
    red, green, blue = jnp.split(images.astype(jnp.int32), 3, axis=-1)
    return ((19595 * red + 38470 * green + 7471 * blue + 2**15) >> 16).astype(jnp.float32)


def _apply_smoothing_filter(pixels: jax.Array) -> jax.Array:
    """Border pixels are unchanged."""
    _, height, width, _ = pixels.shape
    padded = jnp.pad(pixels, ((0, 0), (1, 1), (1, 1), (0, 0)))
    vertical_sums = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    box_sums = vertical_sums[:, :, :-2] + vertical_sums[:, :, 1:-1] + vertical_sums[:, :, 2:]
    row = jnp.arange(height).reshape(1, -1, 1, 1)
    column = jnp.arange(width).reshape(1, 1, -1, 1)
    is_interior = (row > 0) & (row < height - 1) & (column > 0) & (column < width - 1)
    return jnp.where(is_interior, _smooth(box_sums, pixels), pixels)
