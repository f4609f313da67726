"""`resolve_config`: the checks of a training config, before and after `auto` is resolved."""

from collections.abc import Collection, Mapping
from typing import Any

from jax.sharding import Mesh

from s3_jax.config import Config
from s3_jax.data.dataset import Dataset
from s3_jax.errors import UserError
from s3_jax.fields import AUTO
from s3_jax.models.encoders.registry import ENCODERS, find_pretrained
from s3_jax.models.factory import uses_blocks
from s3_jax.training.auto_fields import resolve_auto_fields
from s3_jax.training.objectives.base import OBJECTIVES, create_objective
from s3_jax.training.part_fields import list_unused_fields
from s3_jax.training.selectors.base import SELECTORS, create_selector

# At 0, each of these says that a feature is off, which is true of an objective that lacks it.
_FEATURE_SWITCHES = ("mixup.alpha", "consistency.weight", "label_smoothing")


def validate_part_names(config: Config) -> None:
    """Raise if the encoder, the selector or the objective is not registered. It reads no data."""
    OBJECTIVES[config.objective]
    if config.model.encoder != AUTO:
        ENCODERS[config.model.encoder]
    if config.select.method != AUTO:
        SELECTORS[config.select.method]


def resolve_config(
    config: Config,
    dataset: Dataset,
    mesh: Mesh,
    changed_fields: Mapping[str, Any],
    shared_fields: Collection[str] = (),
) -> Config:
    """`config` with its auto fields resolved for `dataset`. Raises if it cannot be trained with.

    Args:
        changed_fields: from `find_changed_fields`. Each must apply to the selector or objective.
        shared_fields: the names of those that need not, since other runs share them.
    """
    config = resolve_auto_fields(config, dataset, mesh, changed_fields)
    class_count = len(dataset.class_names)
    _validate_fine_tuning(config)
    create_selector(config, class_count, mesh).validate(create_objective(config, class_count))
    _validate_fields_are_used(
        config, {name: value for name, value in changed_fields.items() if name not in shared_fields}
    )
    if config.model.pretrained:
        find_pretrained(config.model.encoder, config.model.width)
    return config


def _validate_fine_tuning(config: Config) -> None:
    model, blocks = config.model, ENCODERS[config.model.encoder].blocks
    if config.data.audit_path and model.head != "probe":
        raise UserError(f"data.audit_path needs model.head=probe; got {model.head}.")
    if not uses_blocks(config):
        return
    if blocks is None or not model.pretrained:
        raise UserError(
            "model.head=probe, model.frozen_blocks and augment.patch_fraction need a pretrained "
            f"transformer, such as dinov2_small; got model.encoder={model.encoder} and "
            f"model.pretrained={model.pretrained}."
        )
    if model.frozen_blocks >= blocks.block_count:
        raise UserError(
            f"model.frozen_blocks must be less than the {blocks.block_count} blocks of "
            f"{model.encoder}; got {model.frozen_blocks}."
        )


def _validate_fields_are_used(config: Config, changed_fields: Mapping[str, Any]) -> None:
    accepted = {name for name in _FEATURE_SWITCHES if config[name] == 0}
    if config.select.threshold == 0:
        # Selection is switched off, as in a baseline that shares its settings with S3.
        accepted |= {"select.method", *SELECTORS[config.select.method].fields}
    unused = list_unused_fields(config)
    names = [name for name in unused if name in changed_fields and name not in accepted]
    if not names:
        return
    settings = ", ".join(f"{name}={config[name]}" for name in names)
    shipped_settings = ", ".join(f"{name}={changed_fields[name]}" for name in names)
    raise UserError(
        f"objective={config.objective} with select.method={config.select.method} does not use "
        f"{settings}. Leave {shipped_settings}, or "
        f"choose a selector or an objective that uses "
        f"{'it' if len(names) == 1 else 'them'}."
    )
