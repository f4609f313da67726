"""The format version of a workdir, and config.json, which records it. Migrations belong here."""

import glob
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from s3_jax.errors import UserError
from s3_jax.storage.checksums import compute_checksum
from s3_jax.storage.files import convert_read_errors, replace_file
from s3_jax.storage.workdir import Workdir

FORMAT_VERSION = 1
_KEYS = ("config", "class_names", "data", "kind")


def _describe_invalid_workdir(path: Path) -> str:
    cause = "it has no config.json." if path.exists() else "it does not exist."
    # A default workdir's name is the config's, followed by the data's and the changed fields.
    similar = sorted(path.parent.glob(f"{glob.escape(path.name)}-*/config.json"))
    hint = f" Did you mean {similar[0].parent}?" if similar else ""
    return f"{path} is not a workdir: {cause}{hint}"


def read_config_json(workdir: Workdir) -> dict[str, Any]:
    """The values of `_KEYS`, in the current format."""
    with convert_read_errors(workdir.config):
        if not workdir.config.is_file():
            raise UserError(_describe_invalid_workdir(workdir.path))
        content = workdir.config.read_bytes()
    try:
        stored = json.loads(content)
        version = int(stored["format_version"])
        checksum = _compute_record_checksum(stored) if version <= FORMAT_VERSION else None
    except Exception as error:  # JSON of another shape can raise almost any exception
        raise UserError(f"{workdir.config} is corrupt, or was not written by s3-jax.") from error
    if checksum is None:
        raise UserError(f"{workdir.path} has format version {version}. Upgrade s3-jax to open it.")
    if stored.get("checksum", checksum) != checksum:
        raise UserError(
            f"{workdir.config} has been changed: its checksum does not match. Revert the change. "
            "Only fields whose names end in 'path' may be edited."
        )
    return {key: stored[key] for key in _KEYS}


def write_config_json(workdir: Workdir, values: Mapping[str, Any]) -> None:
    checksum = _compute_record_checksum(values)
    text = json.dumps({"format_version": FORMAT_VERSION, **values, "checksum": checksum}, indent=2)
    replace_file(workdir.config, f"{text}\n".encode())


def flatten_items(nested: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """(dotted name, value) for each leaf of nested dicts or ConfigDicts."""
    for name, value in nested.items():
        if hasattr(value, "items"):
            yield from flatten_items(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _compute_record_checksum(values: Mapping[str, Any]) -> int:
    """The checksum of `values`, without the config's path fields, which a user may edit."""
    config, *other_values = (values[key] for key in _KEYS)
    fields = {name: value for name, value in flatten_items(config) if not name.endswith("path")}
    return compute_checksum([json.dumps([fields, *other_values], sort_keys=True).encode()])
