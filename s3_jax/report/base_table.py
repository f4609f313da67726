"""The CSV table of all samples, to which decisions and suggestions are applied."""

import gzip
from collections.abc import Sequence
from typing import Any

import numpy as np

from s3_jax.data.sample_table import UNLABELLED, SampleTable
from s3_jax.storage.tables import format_csv


def compress_base_table(samples: SampleTable) -> bytes:
    """The gzipped CSV of `samples` with their given labels."""
    return compress_table(format_sample_table(samples, list_label_cells(samples)))


def compress_table(table: bytes) -> bytes:
    """The output is deterministic."""
    return gzip.compress(table, compresslevel=6, mtime=0)


def list_label_cells(samples: SampleTable) -> list[Any]:
    """The class name of each row, or "" if it is unlabelled."""
    labels = samples.labels.tolist()
    return ["" if label == UNLABELLED else samples.class_names[label] for label in labels]


def format_sample_table(samples: SampleTable, labels: Sequence[Any]) -> bytes:
    columns = create_sample_columns(samples, labels)
    return format_csv(list(columns), zip(*columns.values(), strict=True))


def create_sample_columns(samples: SampleTable, labels: Sequence[Any]) -> dict[str, Any]:
    """The columns of corrected.csv by name. There is a `group` only if some sample has one.

    Args:
        samples: M rows. If they have no paths, the first column is `id` instead of `path`.
        labels: [M] class names, with "" for a sample that is left out.
    """
    columns: dict[str, Any] = {}
    if samples.paths is None:
        columns["id"] = samples.ids
    else:
        columns["path"] = samples.paths
    columns["label"] = labels
    columns["split"] = samples.splits
    columns["reviewed"] = np.where(samples.reviewed, "yes", "no").tolist()
    if any(samples.groups):
        columns["group"] = samples.groups
    return columns
