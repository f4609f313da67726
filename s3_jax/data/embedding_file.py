"""A model's features for a set of images: the arrays `ids` and `features` of an .npz file."""

import io
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from s3_jax.data.validation import convert_to_array
from s3_jax.errors import UserError
from s3_jax.runtime.paths import parse_user_path
from s3_jax.storage.files import convert_read_errors, replace_file

_NAMES = ("ids", "features")
_EXAMPLE = "np.savez(file, ids=np.array(paths, dtype=str), features=np.float32(features))"


class GivenFeatures(NamedTuple):
    source: str  # the file's path, for messages
    ids: list[str] | list[int]  # [N]
    features: np.ndarray  # [N, D] of any numeric type


def read_given_features(embeddings: Any) -> GivenFeatures:
    """From the path of an .npz file, or from a mapping of its arrays. Nothing is unpickled."""
    if isinstance(embeddings, Mapping):
        return _validate_arrays("the embeddings argument", embeddings)
    if not isinstance(embeddings, str | os.PathLike):
        raise UserError(
            "embeddings must be the path of an .npz file, or a dict with ids and features; got a "
            f"{type(embeddings).__name__}."
        )
    path = parse_user_path(embeddings)
    try:
        with convert_read_errors(path), path.open("rb") as file:
            return _validate_arrays(str(path), np.lib.npyio.NpzFile(file, allow_pickle=False))
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise UserError(f"{path} is not an intact .npz file. Write it with {_EXAMPLE}.") from error


def write_embedding_file(path: Path, arrays: Mapping[str, Any]) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    replace_file(path, buffer.getvalue())


def _validate_arrays(source: str, arrays: Mapping[str, Any]) -> GivenFeatures:
    if not set(_NAMES) <= set(arrays):
        raise UserError(
            f"{source} must have the arrays ids and features; got {list(arrays)[:10]}. Write it "
            f"with {_EXAMPLE}."
        )
    ids, features = (_read_array(source, arrays, name) for name in _NAMES)
    if sum(size > 1 for size in features.shape[1:]) == 1:  # pooling leaves [N, D, 1, 1]
        features = features.reshape(len(features), max(features.shape[1:]))
    if features.ndim != 2 or 0 in features.shape or not np.can_cast(features.dtype, np.longdouble):
        raise UserError(
            f"features in {source} must be real numbers of the shape [N, D]; got {features.dtype} "
            f"{list(features.shape)}."
        )
    if ids.shape not in ((len(features),), (len(features), 1)):
        raise UserError(
            f"ids in {source} must have one entry for each of the {len(features):,} rows of "
            f"features; got the shape {list(ids.shape)}."
        )
    values = ids.ravel().tolist()
    if all(isinstance(value, str | bytes | os.PathLike) for value in values):
        return GivenFeatures(source, list(map(os.fsdecode, values)), features)
    if all(type(value) is int for value in values):
        return GivenFeatures(source, values, features)
    raise UserError(f"ids in {source} must be strings, bytes or integers; got {ids.dtype}.")


def _read_array(source: str, arrays: Mapping[str, Any], name: str) -> np.ndarray:
    try:
        values = arrays[name]
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise UserError(f"{name} in {source} is corrupt: {error}.") from error
        raise UserError(
            f"{name} in {source} is an array of Python objects, which is stored as a pickle and "
            f"so is never loaded. Write the file with {_EXAMPLE}."
        ) from error
    return convert_to_array(values, name)
