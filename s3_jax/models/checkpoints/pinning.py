"""From a hub id or a directory to an encoder named SOURCE@REVISION, which a workdir can restore.

That name is the config's `model.encoder` and keys the embedding cache, so two revisions never meet.
"""

import json
import os
import re
from typing import Any

from s3_jax.config import Config
from s3_jax.config.schema import validate_config
from s3_jax.errors import UserError
from s3_jax.fields import AUTO
from s3_jax.models.checkpoints.description import Description, UnsupportedArchitectureError
from s3_jax.models.checkpoints.files import CONFIG_FILE, CheckpointFiles, open_checkpoint
from s3_jax.models.checkpoints.timm_configs import describe_timm_checkpoint
from s3_jax.models.checkpoints.transformers_configs import describe_transformers_checkpoint
from s3_jax.models.encoders.registry import ENCODERS
from s3_jax.runtime.paths import parse_user_path
from s3_jax.storage.files import convert_read_errors, replace_file
from s3_jax.storage.workdir import Workdir

_HUB_ID = re.compile(r"[A-Za-z0-9][\w.-]*/\w[\w.-]*", re.ASCII)
_ENTRIES: dict[str, dict[str, Any]] = {}  # of encoders.json, for each checkpoint in `ENCODERS`
_SUPPORTED = "ViT, DINOv2, CLIP, SigLIP and ResNet, and timm's plain ViTs and ResNets"


def pin_encoder(config: Config, workdir: Workdir) -> Config:
    """`config`, with a hub id or a directory in `model.encoder` resolved to SOURCE@REVISION.

    A revision that `workdir` has recorded is kept, unless the directory now has other content.
    """
    if config.model.encoder in (AUTO, *ENCODERS):
        return config
    recorded = restore_encoders(workdir)
    if not (location := _parse_name(config.model.encoder, recorded)):
        return config  # the lookup of the unknown name raises
    source, revision = location
    matches = [
        name
        for name, entry in recorded.items()
        if entry["source"] == source
        and revision in (None, entry["revision"], entry["requested_revision"])
        and name in _ENTRIES
    ]
    is_current_requested = revision is None and os.path.isabs(source) and os.path.isdir(source)
    name = matches[-1] if matches and not is_current_requested else _add_encoder(source, revision)
    return validate_config(config, {"model.encoder": name})


def record_encoder(workdir: Workdir, name: str, is_pretrained: bool = True) -> None:
    """Add the source and revision of the encoder's weights to encoders.json. Hold the lock."""
    pretrained = ENCODERS[name].pretrained
    if pretrained is None or not (is_pretrained or name in _ENTRIES):
        return
    recorded = restore_encoders(workdir)
    if list(recorded)[-1:] != [name]:
        entry = _ENTRIES.get(name) or _create_entry(pretrained.repository, pretrained.revision)
        recorded.pop(name, None)  # the last entry is the one that was used last
        text = json.dumps(recorded | {name: entry}, indent=2)
        replace_file(workdir.encoders, f"{text}\n".encode())


def restore_encoders(workdir: Workdir) -> dict[str, dict[str, Any]]:
    """Make the checkpoints in encoders.json available in `ENCODERS`. Returns the file's entries."""
    with convert_read_errors(workdir.encoders):
        if not workdir.encoders.exists():
            return {}
        content = workdir.encoders.read_bytes()
    try:
        recorded = json.loads(content)
        for name, entry in recorded.items():
            if not _create_entry("", None).keys() <= entry.keys():
                raise ValueError(f"The entry {name} is incomplete.")
            if "@" in name:
                _add_entry(name, entry)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise UserError(f"{workdir.encoders} is corrupt, or was not written by s3-jax.") from error
    return recorded


def _create_entry(
    source: str, revision: str | None, requested_revision: str | None = None
) -> dict[str, Any]:
    return {"source": source, "revision": revision, "requested_revision": requested_revision}


def _add_entry(name: str, entry: dict[str, Any]) -> None:
    spec = Description.from_json(entry).create_spec(entry["source"], entry["revision"])
    ENCODERS.add_unlisted(name, spec)
    _ENTRIES[name] = entry


def _parse_name(name: str, recorded: dict[str, dict[str, Any]]) -> tuple[str, str | None] | None:
    """A directory's absolute path or a hub id, and any revision. None for any other bare name."""
    # A flag's value is lower-cased if it has no slash and its directory is gone.
    recorded_sources = {entry["source"].lower(): entry["source"] for entry in recorded.values()}
    source, _, revision = name.rpartition("@")
    candidates = [(name, None), *([(source, revision)] if source and revision else [])]
    for text, requested in candidates:
        path = os.path.abspath(parse_user_path(text))
        if text and os.path.isdir(path):
            return path, requested
        if path.lower() in recorded_sources:
            return recorded_sources[path.lower()], requested
    if _HUB_ID.fullmatch(candidates[-1][0]):
        return candidates[-1]
    if "/" not in name:
        return None
    raise UserError(
        f"The encoder {name} is neither a directory nor a Hugging Face id, such as "
        "facebook/dinov2-base."
    )


def _add_encoder(source: str, requested_revision: str | None) -> str:
    files = open_checkpoint(source, requested_revision)
    # A commit is fixed before any file is read. A directory is hashed only once it is accepted.
    commit = None if os.path.isabs(source) else files.resolve_revision()
    description = _describe_checkpoint(files)
    revision = commit or files.resolve_revision()
    name = f"{source}@{revision}"
    _add_entry(name, _create_entry(source, revision, requested_revision) | description.to_json())
    return name


def _describe_checkpoint(files: CheckpointFiles) -> Description:
    config = files.read_json(CONFIG_FILE)
    is_timm = "architecture" in config and config.get("model_type") in (None, "timm_wrapper")
    try:
        if "auto_map" in config:
            raise UnsupportedArchitectureError(
                f"model_type={config.get('model_type')} with remote code (auto_map)"
            )
        describe = describe_timm_checkpoint if is_timm else describe_transformers_checkpoint
        return describe(files, config)
    except UnsupportedArchitectureError as error:
        raise UserError(
            f"The architecture of {files.source} is not supported: {error}. The supported ones are "
            f"{_SUPPORTED}. For any other model, compute the features yourself and pass them to "
            "`s3-jax audit --embeddings=FILE.npz`."
        ) from error
    except (KeyError, IndexError, TypeError, AttributeError, ValueError) as error:
        reason = f"it has no {error}." if isinstance(error, KeyError) else str(error)
        raise UserError(f"The checkpoint {files.source} cannot be used: {reason}") from error
