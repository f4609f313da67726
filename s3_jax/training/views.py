"""The augmented views that an objective requests for a step."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from s3_jax.augment.policies import POLICIES
from s3_jax.augment.views import (
    apply_auto_augment,
    apply_cutout,
    jitter_colours,
    sample_crops,
    sample_jitter,
    sample_operations,
)
from s3_jax.data.loader import DeviceImages
from s3_jax.inference.views import apply_configured_crop
from s3_jax.method.mixup import Mixing, NoMixing
from s3_jax.runtime.devices import shard_batch
from s3_jax.training.objectives.base import Objective
from s3_jax.training.schedule import StepInputs


class Views(NamedTuple):
    """As in `Batch`. The views of a sample are adjacent, so one device holds them all."""

    images: jax.Array
    mixing: Mixing | NoMixing
    strong: Any
    weak: Any


def create_views(
    key: jax.Array, inputs: StepInputs, images: DeviceImages, objective: Objective, mesh: Mesh
) -> Views:
    """All of a step's views, from one pass of each augmentation.

    Each view has an index, which selects its source image and its random parameters: first come V
    times B supervised views, then B for each strong view, then B for each weak view.
    """
    config = objective.config
    batch_size, supervised_slot_count = config.batch_size, config.augment.views
    source_indices = _get_source_indices(objective)
    augmented_slot_count = supervised_slot_count + len(objective.strong_views)

    # [B, slots]: the indices of the views that are made together, on one device.
    view_indices: Any = np.arange(len(source_indices)).reshape(-1, batch_size).T
    mixing, partner_indices = inputs.mixing.reorder(view_indices[:, :supervised_slot_count].ravel())
    # To make a partner's view again is faster than to fetch it from another device.
    partner_slot_count = len(partner_indices) // batch_size if mesh.size > 1 else 0
    if partner_slot_count:
        view_indices = jnp.hstack([partner_indices.reshape(batch_size, -1), view_indices])

    def map_slots(
        function: Callable[..., jax.Array], views: jax.Array, *parameters: Any
    ) -> jax.Array:
        """Apply a batched `function` to `views` [B, slots, H, W, 3], each with its parameters."""
        view_parameters = (each[view_indices[:, : views.shape[1]].ravel()] for each in parameters)
        result = function(shard_batch(jax.lax.collapse(views, 0, 2), mesh), *view_parameters)
        return shard_batch(result.reshape(*views.shape[:2], *result.shape[1:]), mesh)

    def flatten_slots(views: jax.Array) -> Any:
        return shard_batch(jax.lax.collapse(views, 0, 2), mesh) if views.size else None

    crop_key, policy_key = jax.random.split(key)
    views = images.take(inputs.sample_indices, jnp.asarray(source_indices)[view_indices])
    # Without the barrier, each consumer of the views gathers from all images.
    views = jax.lax.optimization_barrier(shard_batch(views, mesh))
    crops = sample_crops(crop_key, len(source_indices))
    views = map_slots(partial(apply_configured_crop, config=config), views, crops)
    views, weak = jnp.split(views, [partner_slot_count + augmented_slot_count], axis=1)

    if config.augment.training == "strong" and (policy := POLICIES[config.augment.policy]):
        operations = sample_operations(policy_key, policy, augmented_slot_count * batch_size)
        views = map_slots(apply_auto_augment, views, *operations)
    views, strong = jnp.split(views, [partner_slot_count + supervised_slot_count], axis=1)

    view_count = supervised_slot_count * batch_size
    if config.augment.jitter:
        jitter = sample_jitter(jax.random.fold_in(key, 2), view_count, config.augment.jitter)
        views = map_slots(jitter_colours, views, jitter)
    if side_fraction := config.augment.cutout:
        centres = jax.random.uniform(jax.random.fold_in(key, 3), (view_count, 2))
        views = map_slots(partial(apply_cutout, side_fraction=side_fraction), views, centres)
    partners, supervised = jnp.split(views, [partner_slot_count], axis=1)

    mixed = mixing.apply(flatten_slots(supervised), flatten_slots(partners))
    return Views(mixed, mixing, flatten_slots(strong), flatten_slots(weak))


def _get_source_indices(objective: Objective) -> np.ndarray:
    """For each view, the index of its image in `StepInputs.sample_indices`."""
    batch_size, sources = objective.config.batch_size, objective.sources
    slot_sources = [sources[0]] * objective.config.augment.views
    slot_sources += [*objective.strong_views, *objective.weak_views]
    offsets = [sources.index(source) * batch_size for source in slot_sources]
    return np.concatenate([offset + np.arange(batch_size) for offset in offsets])
