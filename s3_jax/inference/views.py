"""The views of an inference pass."""

import jax

from s3_jax.augment.policies import POLICIES
from s3_jax.augment.views import (
    apply_auto_augment,
    apply_weak_augmentation,
    crop_centre,
    sample_crops,
    sample_operations,
)
from s3_jax.config import Config


def uses_cached_activations(config: Config) -> bool:
    """Whether some blocks are frozen and every view has the same pixels, so that they run once."""
    settings = config.augment
    changes = settings.pad, settings.flip, settings.jitter, settings.cutout, config.data.margin
    return bool(config.model.frozen_blocks) and not (any(changes) or POLICIES[settings.policy])


def create_inference_view(key: jax.Array | None, images: jax.Array, config: Config) -> jax.Array:
    """The view of `images` that `augment.selection` names, or without `key` the centre crop."""
    if uses_cached_activations(config):
        return images
    if key is None or config.augment.selection == "none":
        return crop_centre(images, config.data.margin)
    views = apply_configured_crop(images, sample_crops(key, len(images)), config)
    if config.augment.selection == "strong" and (policy := POLICIES[config.augment.policy]):
        return apply_auto_augment(
            views, *sample_operations(jax.random.fold_in(key, 1), policy, len(views))
        )
    return views


def apply_configured_crop(images: jax.Array, crops: jax.Array, config: Config) -> jax.Array:
    """The weak view, with the padding, flip and margin of `config`."""
    if uses_cached_activations(config):
        return images
    settings, margin = config.augment, config.data.margin
    return apply_weak_augmentation(
        images, crops, settings.pad, settings.flip, margin, settings.reflect
    )
