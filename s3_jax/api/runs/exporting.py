"""A run's classifier as files that do not need this package."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from s3_jax.api.runs import jax_export, onnx_export, transformers_export
from s3_jax.api.runs.exportable import WRITER, ExportableClassifier, describe_interface
from s3_jax.errors import UserError, create_unknown_name_error
from s3_jax.storage.files import (
    convert_read_errors,
    convert_write_errors,
    replace_file,
    replace_or_remove,
)

_DESCRIPTION = "classifier.json"


class ExportFormat(NamedTuple):
    file_names: tuple[str, ...]  # beside classifier.json
    serialize: Callable[[ExportableClassifier], tuple[bytes | None, ...]]  # by file; None omits it
    details: dict[str, Any]  # further entries of classifier.json


_FORMATS = {
    "jax": ExportFormat(jax_export.FILE_NAMES, jax_export.serialize_jax, jax_export.DETAILS),
    "onnx": ExportFormat(onnx_export.FILE_NAMES, onnx_export.serialize_onnx, {}),
    "transformers": ExportFormat(
        transformers_export.FILE_NAMES,
        transformers_export.serialize_transformers,
        transformers_export.DETAILS,
    ),
}


def write_export(directory: Path, classifier: ExportableClassifier, format_name: str) -> None:
    """An earlier export in another format is kept if classifier.json still describes it."""
    if format_name not in _FORMATS:
        raise create_unknown_name_error("export format", str(format_name), _FORMATS)
    file_names, serialize, details = _FORMATS[format_name]
    previous = _read_previous_description(directory, file_names)
    contents = serialize(classifier)
    description = describe_interface(classifier.record)
    obsolete_names = list(file_names)
    if previous and not description.items() <= previous.items():
        obsolete_names = _list_exported_files(previous)
        previous = {}
    # The models are deleted first and written last, so they never meet other class names.
    with convert_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        for name in obsolete_names:
            (directory / name).unlink(missing_ok=True)
    text = json.dumps(previous | description | details, indent=2)
    replace_file(directory / _DESCRIPTION, f"{text}\n".encode())
    for name, content in zip(file_names, contents, strict=True):
        replace_or_remove(directory / name, content)


def _read_previous_description(directory: Path, file_names: tuple[str, ...]) -> dict[str, Any]:
    """Empty without an earlier export. Raises if this one would overwrite any other file."""
    if directory.exists() and not directory.is_dir():
        raise UserError(f"{directory} is a file, and an export is a directory.")
    path, previous = directory / _DESCRIPTION, {}
    if path.is_file() and f'"written_by": "{WRITER}"'.encode() in path.read_bytes():
        with convert_read_errors(path):
            previous = json.loads(path.read_bytes())
    exported_names = [*_list_exported_files(previous), _DESCRIPTION] if previous else []
    for name in (*file_names, _DESCRIPTION):
        if name not in exported_names and (directory / name).exists():
            raise UserError(f"{directory / name} already exists. Export to another directory.")
    return previous


def _list_exported_files(description: dict[str, Any]) -> list[str]:
    """Those of the formats whose details `description` has. A config.json may be anyone's."""
    formats = (each for each in _FORMATS.values() if each.details.keys() <= description.keys())
    return [name for each in formats for name in each.file_names]
