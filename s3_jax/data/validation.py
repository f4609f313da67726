"""Validation of the images, features and labels that are passed from Python."""

import math
import reprlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from s3_jax.errors import UserError


def validate_images(images: ArrayLike) -> np.ndarray:
    """uint8 [N, H, W, 3], from RGB or greyscale images with values from 0 to 255."""
    array = convert_to_array(images, "images")
    if array.ndim == 3:
        array = array[..., None]
    if array.ndim != 4 or array.shape[-1] not in (1, 3) or 0 in array.shape[1:]:
        raise UserError(
            "Images must have the shape [N, height, width, 3], or [N, height, width] if greyscale, "
            f"not {list(np.shape(images))}."
        )
    # The range of float images is ambiguous: [0, 1], [0, 255] or standardized.
    if array.dtype.kind not in "iu":
        raise UserError(
            f"Images must be integers from 0 to 255, not {array.dtype}. "
            'For values from 0 to 1, pass (images * 255).round().astype("uint8").'
        )
    if array.dtype != np.uint8 and array.size and not 0 <= array.min() <= array.max() <= 255:
        raise UserError(f"Pixels must lie from 0 to 255, not {array.min()} to {array.max()}.")
    return np.ascontiguousarray(np.broadcast_to(array, (*array.shape[:3], 3)), np.uint8)


def validate_features(features: ArrayLike) -> np.ndarray:
    """float32 [N, D]. Each row is rescaled, which preserves cosine similarities."""
    array = convert_to_array(features, "features")
    if array.dtype == object:  # pandas' nullable types convert to this
        with suppress(TypeError, ValueError):
            array = array.astype(float)
    if array.ndim != 2 or array.shape[1] == 0 or not np.can_cast(array.dtype, np.longdouble):
        raise UserError(
            f"Features must be numbers of the shape [N, D], not {array.dtype} {list(array.shape)}."
        )
    array = array.astype(np.promote_types(array.dtype, np.float32), copy=False)
    max_magnitudes = np.maximum(array.max(axis=1), -array.min(axis=1))[:, None]
    if not np.isfinite(max_magnitudes).all():
        index = np.argmin(np.isfinite(max_magnitudes))
        raise UserError(f"The features at index {index} are not finite.")
    # A power of two changes no cosine, and keeps the squares of any input within float32.
    return np.ldexp(array, -np.frexp(max_magnitudes)[1]).astype(np.float32, copy=False)


def validate_labels(labels: ArrayLike, sample_count: int) -> np.ndarray:
    """[`sample_count`] of int64 or of strings."""
    array = np.asarray(labels, object)  # or a NaN among strings would become the class "nan"
    if array.shape not in ((sample_count,), (sample_count, 1)):
        raise UserError(
            f"{sample_count} samples need {sample_count} labels, not the shape {list(array.shape)}."
        )
    values = [_convert_scalar(value) for value in array.ravel()]
    is_string = sample_count > 0 and isinstance(values[0], str)
    for index, value in enumerate(values):
        if is_missing(value):
            raise UserError(f"The label at index {index} is missing ({value!r}). Omit that sample.")
        is_integer = isinstance(value, int | float) and abs(value) < 2**63 and value % 1 == 0
        if not (isinstance(value, str) if is_string else is_integer):
            raise UserError(
                f"Labels must be all integers or all strings, but index {index} has {value!r}."
            )
    return np.array(values, str if is_string else np.int64)


def _convert_scalar(value: Any) -> Any:
    """A NumPy, JAX or PyTorch scalar as a built-in Python type. Other values are unchanged."""
    return value.item() if hasattr(value, "item") and math.prod(np.shape(value)) == 1 else value


def is_missing(value: Any) -> bool:
    """None, an empty string, NaN, or pandas' NA."""
    return value == "" if isinstance(value, str) else str(value) in ("None", "nan", "<NA>")


def convert_to_array(values: ArrayLike, name: str) -> np.ndarray:
    try:
        return np.asarray(values)
    except ValueError as error:
        raise UserError(f"The {name} are not all of one shape.") from error


def encode_labels(labels: Iterable[Any], class_names: Sequence[Any]) -> np.ndarray:
    """int32 [N] indices into `class_names`."""
    indices_by_name = {name: index for index, name in enumerate(class_names)}
    try:
        return np.array([indices_by_name[label] for label in labels], np.int32)
    except KeyError as error:
        raise UserError(
            f"The label {error} is not one of the run's classes, {reprlib.repr(list(class_names))}."
        ) from None
