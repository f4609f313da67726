"""The arguments of `audit_images`, validated and in the form that config.json stores."""

import os
from collections.abc import Mapping
from typing import Any

from s3_jax.config import Config, default_config, override
from s3_jax.config.loading import normalize_config
from s3_jax.config.schema import validate_config
from s3_jax.data.sources.custom import LAYOUT_FIELDS
from s3_jax.data.sources.file_system import is_in_container
from s3_jax.errors import UserError, create_unknown_name_error
from s3_jax.models.checkpoints.pinning import pin_encoder
from s3_jax.models.encoders.registry import ENCODERS, list_pretrained_encoders
from s3_jax.storage.workdir import Workdir

_MIN_SIZE = 28  # two of DINOv2's patches
_AUDIT_FIELDS = (*LAYOUT_FIELDS, "data.tfds", "data.validation_share", "precision")


def create_audit_config(
    path: Any, encoder: str | os.PathLike[str], size: int | None, overrides: Mapping[str, Any]
) -> Config:
    """It locates the data for `evaluate`. The fields of training keep their defaults."""
    if not isinstance(path, str | os.PathLike):
        raise UserError(
            "path must be that of a directory, an archive or a table, or be a DataFrame or a "
            f"Dataset; got a {type(path).__name__}. For features, call s3_jax.audit."
        )
    encoder, names = str(encoder), list_pretrained_encoders()
    is_checkpoint = encoder not in list(ENCODERS) and ("/" in encoder or os.path.isdir(encoder))
    if encoder not in names and not is_checkpoint:
        raise UserError(
            f"{create_unknown_name_error('pretrained encoder', encoder, names)} A checkpoint is "
            "named OWNER/NAME on the Hugging Face hub, or ./NAME in this directory."
        )
    if size is not None and (not isinstance(size, int) or not _MIN_SIZE <= size <= 1024):
        raise UserError(f"size must be from {_MIN_SIZE} to 1,024 pixels; got {size!r}.")
    for name in overrides.keys() - set(_AUDIT_FIELDS):
        raise UserError(f"An audit does not use {name}. It uses {', '.join(_AUDIT_FIELDS)}.")
    if not (os.path.exists(os.path.expanduser(path)) or is_in_container(os.fspath(path))):
        raise UserError(f"{path} does not exist.")
    values = {
        "data.source": "custom",
        "data.path": path,
        "data.image_size": size,
        "model.encoder": encoder,
        "model.pretrained": True,
    }
    return normalize_config(override(default_config(), {**values, **overrides}))


def resolve_audit_encoder(config: Config, workdir: Workdir) -> Config:
    """`config` with its encoder's revision and, unless one was given, its encoder's image size."""
    config = pin_encoder(config, workdir)
    size = config.data.image_size or ENCODERS[config.model.encoder].preprocessing.image_size
    return validate_config(config, {"data.image_size": size})
