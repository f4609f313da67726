"""Unlabelled samples: those with no label, or with -1 among integers, as in scikit-learn."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from s3_jax.data.sample_table import UNLABELLED, SampleTable
from s3_jax.errors import UserError


def find_unlabelled(labels: np.ndarray) -> np.ndarray:
    """A mask [N] of integer or string `labels`. Raises if -1 could also be a class."""
    if labels.dtype.kind != "i":
        return np.zeros(len(labels), bool)
    _validate_unambiguous(np.unique(labels).tolist(), "pass the labels as strings")
    return labels == UNLABELLED


def drop_unlabelled(table: SampleTable, run_class_names: Collection[Any] | None) -> SampleTable:
    """`table`, with its unlabelled rows in `skipped`, and those for training in `unlabelled` too.

    `run_class_names` are those of an existing run on this data. They decide whether -1 is a class.
    """
    reasons = np.where(table.labels == UNLABELLED, "no label", "").astype(object)
    if (label := _find_unlabelled_class(table, run_class_names)) is not None:
        reasons[table.labels == label] = f"its label is {UNLABELLED}, which means unlabelled"
        labels = np.where(table.labels == label, UNLABELLED, table.labels - (table.labels > label))
        class_names = table.class_names[:label] + table.class_names[label + 1 :]
        table = replace(table, labels=labels, class_names=class_names)
    is_unlabelled = table.labels == UNLABELLED
    if not is_unlabelled.any():
        return table

    def list_skipped(mask: np.ndarray) -> tuple[tuple[str, str], ...]:
        return tuple(zip(map(str, table.ids[mask]), reasons[mask], strict=True))

    is_usable = is_unlabelled & (table.splits == "train") & ~table.reviewed
    return replace(
        table.take(np.flatnonzero(~is_unlabelled)),
        skipped=table.skipped + list_skipped(is_unlabelled),
        unlabelled=replace(table.take(np.flatnonzero(is_usable)), skipped=list_skipped(is_usable)),
    )


def _find_unlabelled_class(
    table: SampleTable, run_class_names: Collection[Any] | None
) -> int | None:
    """The index of -1 in `table.class_names`, if it is there and is not a class."""
    names = table.class_names
    # In an array a string is deliberate, whereas in a file every label is a string.
    is_integer = [
        isinstance(name, int) or not table.arrays and re.fullmatch(r"-?\d{1,99}", name)
        for name in names
    ]
    if not all(is_integer) or UNLABELLED not in (values := [int(name) for name in names]):
        return None
    if run_class_names is None:
        advice = "pass the labels as strings" if table.arrays else "rename it, such as to minus1"
        _validate_unambiguous(values, advice)
    elif str(UNLABELLED) in map(str, run_class_names):
        return None
    return values.index(UNLABELLED)


def _validate_unambiguous(values: list[int], advice: str) -> None:
    """-1 is a usual class among signs, and on a scale that has other negative values."""
    if UNLABELLED in values and (min(values) < UNLABELLED or max(values) <= 1):
        raise UserError(
            f"The labels run from {min(values)} to {max(values)}, so -1 could be a class or could "
            f"mean unlabelled. If it is a class, {advice}. Otherwise leave those samples out."
        )
