"""The paper's weak and strong views (Section 3.4, "Data augmentations")."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

from s3_jax.augment.cpu_tuning import materialize_on_cpu, pad_image
from s3_jax.augment.enhancements import apply_enhancement, sharpen_image
from s3_jax.augment.operations import ENHANCEMENTS, WARPS, Op
from s3_jax.augment.policies import Policy, tabulate_policy
from s3_jax.augment.tones import POINT_OPERATIONS, map_tones, map_values
from s3_jax.augment.warps import apply_warp, rotate_image, translate_image

_MIN_PER_IMAGE_CROP_PIXELS = 64**2  # on smaller images a loop costs more than it saves
_SPECIALIZED_OPERATIONS: dict[Op, Callable[[jax.Array, jax.Array], jax.Array]] = {
    Op.IDENTITY: lambda image, _: image,
    Op.TRANSLATE_X: partial(translate_image, axis=1),
    Op.TRANSLATE_Y: partial(translate_image, axis=0),
    Op.ROTATE: rotate_image,
    Op.SHARPNESS: sharpen_image,
    **{op: partial(map_values, op=op) for op in POINT_OPERATIONS},
}


def crop_centre(images: jax.Array, margin: int) -> jax.Array:
    """Remove `margin` pixels from each of the four edges of `images`."""
    _, height, width, _ = images.shape
    return images[:, margin : height - margin, margin : width - margin]


def sample_crops(key: jax.Array, sample_count: int) -> jax.Array:
    """[sample_count, 3], uniform in [0, 1): the vertical offset, horizontal offset and flip."""
    return jax.random.uniform(key, (sample_count, 3))


def apply_weak_augmentation(
    images: jax.Array,
    crop_parameters: jax.Array,
    pad: int,
    flip: bool,
    margin: int = 0,
    reflect: bool = False,
) -> jax.Array:
    """The weak view: a padded random crop and a random horizontal flip.

    Args:
        images: [B, H + 2 * margin, W + 2 * margin, 3]. The result is [B, H, W, 3].
        crop_parameters: [B, 3] from `sample_crops`.
        pad: pixels of padding on each edge.
        flip: whether to flip each image with probability 0.5.
        margin: extra pixels that `images` already has on each edge.
        reflect: whether to pad by reflection instead of with zeros.
    """
    crop_shape = crop_centre(images, margin).shape[1:]
    corners = (crop_parameters[:, :2] * (2 * (pad + margin) + 1)).astype(jnp.int32)
    is_flipped = crop_parameters[:, 2] < 0.5

    def crop_image(image: jax.Array, corner: jax.Array) -> jax.Array:
        return jax.lax.dynamic_slice(image, (*corner, 0), crop_shape)

    def crop_batch() -> jax.Array:
        pad_mode = "reflect" if reflect else "constant"
        padded = jnp.pad(images, ((0, 0), (pad, pad), (pad, pad), (0, 0)), pad_mode)
        crops = jax.vmap(crop_image)(padded, corners)
        if not flip:
            return crops
        return jnp.where(is_flipped.reshape(-1, 1, 1, 1), crops[:, :, ::-1], crops)

    def crop_sample(sample: tuple[jax.Array, ...]) -> jax.Array:
        image, corner, is_image_flipped = sample
        crop = materialize_on_cpu(crop_image(pad_image(image, (pad, pad), 0), corner))
        return jax.lax.cond(flip & is_image_flipped, lambda: crop[:, ::-1], lambda: crop)

    if reflect or not pad or crop_shape[0] * crop_shape[1] < _MIN_PER_IMAGE_CROP_PIXELS:
        return crop_batch()
    # One padded image stays in a CPU's cache, and a padded batch does not.
    samples = (images, corners, is_flipped)
    return jax.lax.platform_dependent(
        cpu=lambda: jax.lax.map(crop_sample, samples), default=crop_batch
    )


def sample_jitter(key: jax.Array, sample_count: int, strength: float) -> jax.Array:
    """[sample_count, 6], uniform in ±`strength`: saturation, contrast, brightness and RGB tint."""
    return jax.random.uniform(key, (sample_count, 6), minval=-strength, maxval=strength)


def jitter_colours(images: jax.Array, jitter_parameters: jax.Array) -> jax.Array:
    """Apply `jitter_parameters` from `sample_jitter`. The result is float32, and not rounded."""
    saturation, contrast, brightness, tint = jnp.split(
        jitter_parameters[:, None, None], [1, 2, 3], axis=-1
    )
    pixels = images.astype(jnp.float32)
    pixels += 2 * saturation * (pixels - pixels.mean(axis=-1, keepdims=True))
    pixels += contrast * (pixels - pixels.mean(axis=(1, 2, 3), keepdims=True))
    return pixels + 64 * brightness + 24 * tint


def apply_cutout(images: jax.Array, centres: jax.Array, side_fraction: float) -> jax.Array:
    """Cutout (DeVries and Taylor 2017): a grey rectangle at each of `centres` [B, 2], in [0, 1)."""
    row_mask, column_mask = (
        jnp.abs((jnp.arange(length)[None] + 0.5) / length - centres[:, axis, None])
        < side_fraction / 2
        for axis, length in enumerate(images.shape[1:3])
    )
    return jnp.where(row_mask[:, :, None, None] & column_mask[:, None, :, None], 128, images)


def apply_auto_augment(images: jax.Array, ops: jax.Array, magnitudes: jax.Array) -> jax.Array:
    """Turn weak views into strong views, with `ops` and `magnitudes` from `sample_operations`."""
    return jax.lax.platform_dependent(
        images, ops, magnitudes, cpu=_augment_per_image, default=_augment_batch
    )


def _augment_batch(images: jax.Array, ops: jax.Array, magnitudes: jax.Array) -> jax.Array:
    """On an accelerator, computing every family for every image is faster than branching."""
    for step_index in range(2):
        images = apply_operation(images, ops[:, step_index], magnitudes[:, step_index])
    return images


def _augment_per_image(images: jax.Array, ops: jax.Array, magnitudes: jax.Array) -> jax.Array:
    """On a CPU branches are cheap, so only each image's own operations are computed."""

    def apply_step(image: jax.Array, step: tuple[jax.Array, ...]) -> tuple[jax.Array, None]:
        op, magnitude = step
        branches = [_create_branch(branch_op) for branch_op in Op]
        return jax.lax.switch(op, branches, image, magnitude), None

    def apply_sub_policy(sample: tuple[jax.Array, ...]) -> jax.Array:
        image, image_ops, image_magnitudes = sample
        return jax.lax.scan(apply_step, image, (image_ops, image_magnitudes))[0]

    return jax.lax.map(apply_sub_policy, (images, ops, magnitudes))


def _create_branch(op: Op) -> Callable[[jax.Array, jax.Array], jax.Array]:
    """A function that applies `op` to an image [H, W, 3] at a scalar magnitude."""
    if op in _SPECIALIZED_OPERATIONS:
        return _SPECIALIZED_OPERATIONS[op]
    if op in WARPS:
        apply_family = apply_warp
    elif op in ENHANCEMENTS:
        apply_family = apply_enhancement
    else:
        apply_family = map_tones
    # With a constant `op`, XLA eliminates the code of the family's other operations.
    return lambda image, magnitude: apply_family(
        image[None], jnp.full(1, op.value), magnitude[None]
    )[0]


def sample_operations(
    key: jax.Array, policy: Policy, sample_count: int
) -> tuple[jax.Array, jax.Array]:
    """The operations and signed magnitudes, each [sample_count, 2], of random sub-policies."""
    policy_table = tabulate_policy(policy)
    uniforms = jax.random.uniform(key, (sample_count, 5))
    sub_policy_indices = (uniforms[:, 0] * len(policy)).astype(jnp.int32)
    sub_policies = jnp.asarray(policy_table)[sub_policy_indices]
    ops, probabilities, magnitudes, is_signed = jnp.unstack(sub_policies, axis=-1)
    is_applied = uniforms[:, 1:3] < probabilities
    ops = jnp.where(is_applied, ops.astype(jnp.int32), Op.IDENTITY.value)
    is_negated = (is_signed > 0) & (uniforms[:, 3:5] < 0.5)
    return ops, jnp.where(is_negated, -magnitudes, magnitudes)


def apply_operation(images: jax.Array, op: jax.Array, magnitude: jax.Array) -> jax.Array:
    """Apply to each image its own `op` [B] at its own `magnitude` [B]."""
    for apply_family in (apply_warp, map_tones, apply_enhancement):
        images = apply_family(images, op, magnitude)
    return images
