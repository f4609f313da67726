"""SHA-256 digests that identify the inputs of a cached computation, and the code that ran it."""

import dataclasses
import hashlib
import json
import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import PIL
import scipy

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_LIBRARIES = (np, scipy, PIL)  # they compute the verdicts and the thumbnails


def digest_values(*values: Any) -> bytes:
    """Of JSON values, bytes, paths, arrays, dataclasses and configs, nested in any way.

    All functions are equal, so the content of an image source must be among `values` too.
    """
    return hashlib.sha256(json.dumps(values, default=_convert_to_json).encode()).digest()


def digest_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@cache
def digest_code() -> bytes:
    """Of the package's files, since a checkout changes within a version, and of its libraries."""
    paths = sorted(path for path in _PACKAGE_DIRECTORY.rglob("*") if path.is_file())
    return digest_values(
        [digest_file(path) for path in paths if "__pycache__" not in path.parts],
        [library.__version__ for library in _LIBRARIES],
    )


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype == object:
            return value.tolist()
        content = np.ascontiguousarray(value).view(np.uint8)
        return [str(value.dtype), value.shape, hashlib.sha256(content.data).hexdigest()]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if callable(value):
        return None
    if hasattr(value, "to_dict"):
        return value.to_dict()
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
