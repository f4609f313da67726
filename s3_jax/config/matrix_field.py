"""A config field that holds a transition matrix, given as numbers, as JSON or as a file."""

import json
import os
import re
import reprlib
from pathlib import Path
from typing import Any, override

import numpy as np

from s3_jax.errors import UserError
from s3_jax.fields import Field
from s3_jax.runtime.paths import parse_user_path

_ROW_SUM_TOLERANCE = 0.02  # for rounded entries, such as 0.33 three times


class MatrixField(Field):
    """A file is read at once, so that a stored config does not depend on it."""

    @override
    def validate(self, name: str, value: Any) -> tuple[tuple[float, ...], ...] | None:
        if value is None or isinstance(value, str) and not value:
            return None
        try:
            matrix = _convert_to_matrix(value)
        except (OSError, EOFError, ValueError, TypeError, OverflowError, RecursionError) as error:
            is_path = isinstance(value, str | os.PathLike)
            shown = f"{os.fspath(value)!r:.200}" if is_path else reprlib.repr(value)
            reason = getattr(error, "strerror", None) or f"{error!s:.200}".rstrip(".")
            raise UserError(
                f"{name} must be {self.describe_allowed_values()}; got {shown}: {reason}."
            ) from error
        _validate_probabilities(name, matrix)
        return tuple(map(tuple, matrix.tolist()))

    @override
    def parse(self, name: str, text: str) -> Any:
        return None if text.strip().lower() in ("", "none") else self.validate(name, text)

    @override
    def describe_allowed_values(self) -> str:
        return (
            "a K x K matrix such as [[0.8,0.2],[0,1]], or the path of a .npy file or of a CSV "
            "file without a header"
        )


def _convert_to_matrix(value: Any) -> np.ndarray:
    """float64 [K, K]."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = json.loads(value)
    elif isinstance(value, str | os.PathLike):
        value = _read_matrix(parse_user_path(value))
    if isinstance(value, list | tuple) and len(set(map(np.shape, value))) > 1:
        raise ValueError("its rows differ in length")
    matrix = np.asarray(value)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.size == 0:
        raise ValueError(f"its shape is {list(matrix.shape)}")
    if matrix.dtype.kind not in "iufO":
        raise ValueError("its entries are not all real numbers")
    return matrix.astype(np.float64)


def _read_matrix(path: Path) -> np.ndarray | list[list[float]]:
    if path.suffix.lower() == ".npy":
        with path.open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    # Spaces separate too, as `np.savetxt` writes by default.
    rows = (re.findall(r'[^,;"\s]+', line) for line in path.read_text("utf-8-sig").splitlines())
    return [[float(cell) for cell in row] for row in rows if row]


def _validate_probabilities(name: str, matrix: np.ndarray) -> None:
    for row, column in np.argwhere(~((matrix >= 0) & (matrix <= 1 + _ROW_SUM_TOLERANCE))):
        raise UserError(
            f"{name} must contain probabilities from 0 to 1; got {matrix[row, column]:g} at "
            f"[{row}, {column}]."
        )
    row_sums = matrix.sum(axis=1)
    for row in np.flatnonzero(np.abs(row_sums - 1) > _ROW_SUM_TOLERANCE):
        is_transposed = np.allclose(matrix.sum(axis=0), 1, atol=_ROW_SUM_TOLERANCE)
        advice = " Its columns sum to 1, so transpose it." if is_transposed else ""
        raise UserError(
            f"{name} must have rows that sum to 1, each P(given = column | true = row); the row "
            f"at index {row} sums to {row_sums[row]:g}.{advice}"
        )
