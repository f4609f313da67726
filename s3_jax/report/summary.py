"""The statistics at the top of the page. They cover all audited samples."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from s3_jax.report.duplicate_order import list_members
from s3_jax.report.report_data import VERDICTS, ReportData
from s3_jax.report.script_data import format_byte_cell, format_name

_MAX_MATRIX_CLASS_COUNT = 20
_MAX_MATRIX_ERROR_COUNT = 20_000
_MIN_MATRIX_FRACTION = 0.001
_MAX_CURVE_POINT_COUNT = 500


def create_summary(data: ReportData) -> dict[str, Any]:
    class_names = data.samples.class_names
    return {
        "title": format_name(data.title),
        "sampleCount": len(data.samples),
        "auditedCount": len(data.verdicts),
        "uncheckedCount": len(data.unchecked_indices),
        "caveats": [format_name(caveat) for caveat in data.caveats],
        "errorRate": float(data.error_probability.mean()),
        "classNames": [format_name(name) for name in class_names],
        "classCells": [format_byte_cell(name) for name in class_names],
        "classCounts": _count_classes_by_verdict(data),
        "splits": _summarize_splits(data),
        "duplicateSetCount": sum(
            len(list_members(duplicate_set, data.duplicate_threshold)) > 1
            for duplicate_set in data.duplicate_sets
        ),
        "duplicateThreshold": float(data.duplicate_threshold),
        "isQualityMeasured": data.image_sizes is not None,
        "qualitySampleCount": len({issue.index for issue in data.quality_issues}),
        "noiseMatrix": _summarize_noise_matrix(data),
        "curves": _subsample_curves(data.metrics),
    }


def _count_classes_by_verdict(data: ReportData) -> dict[str, list[int]]:
    """For each verdict, the number of samples [K] with each given label."""
    labels = data.samples.labels[: len(data.verdicts)]
    class_count = len(data.samples.class_names)
    return {
        verdict: np.bincount(labels[data.verdicts == code], minlength=class_count).tolist()
        for code, verdict in enumerate(VERDICTS)
    }


def _summarize_splits(data: ReportData) -> list[dict[str, Any]]:
    splits = data.samples.splits[: len(data.verdicts)]
    flagged_counts = Counter(splits[data.verdicts != VERDICTS.index("ok")])
    return [
        {
            "cell": format_byte_cell(split),
            "auditedCount": count,
            "flaggedCount": flagged_counts[split],
        }
        for split, count in Counter(splits).items()
    ]


def _summarize_noise_matrix(data: ReportData) -> dict[str, Any]:
    """The noise matrix as sparse `entries` (true class, given label, fraction).

    Those up to `minFraction` are omitted. `labels` are the classes that the page shows at first.
    """
    matrix = np.nan_to_num(data.noise_matrix)
    labels = np.arange(len(matrix))
    if len(matrix) > _MAX_MATRIX_CLASS_COUNT:
        class_sizes = np.bincount(data.suggested_labels, minlength=len(matrix))
        labels = _find_most_confused_classes(matrix, class_sizes)
    min_fraction = _MIN_MATRIX_FRACTION
    fractions = matrix[matrix >= min_fraction]
    if (omitted_count := len(fractions) - len(matrix) - _MAX_MATRIX_ERROR_COUNT) > 0:
        min_fraction = float(np.partition(fractions, omitted_count)[omitted_count])
    rows, columns = np.nonzero(matrix > min_fraction)
    values = matrix[rows, columns].astype(float).round(4)
    return {
        "labels": labels.tolist(),
        "entries": list(zip(rows.tolist(), columns.tolist(), values.tolist(), strict=True)),
        "minFraction": min_fraction,
    }


def _find_most_confused_classes(noise_matrix: np.ndarray, class_sizes: np.ndarray) -> np.ndarray:
    """Up to 20 class indices, each true class followed by its most frequent wrong label.

    `noise_matrix` is [K, K], and `class_sizes` [K] counts the samples of each true class.
    """
    error_counts = noise_matrix * class_sizes[:, None]
    np.fill_diagonal(error_counts, -1)
    true_classes = np.argsort(-error_counts.max(axis=1), kind="stable")[:_MAX_MATRIX_CLASS_COUNT]
    pairs = np.column_stack([true_classes, error_counts[true_classes].argmax(axis=1)])
    unique_classes = list(dict.fromkeys(pairs.ravel().tolist()))
    return np.array(unique_classes[:_MAX_MATRIX_CLASS_COUNT])


def _subsample_curves(metrics: Sequence[dict[str, Any]]) -> dict[str, list[tuple[int, float]]]:
    """Up to 500 finite (epoch, value) points by metric name."""
    stride = max(1, math.ceil(len(metrics) / _MAX_CURVE_POINT_COUNT))
    curves: dict[str, list[tuple[int, float]]] = {}
    for row in reversed(metrics[::-stride]):  # from the end, so that the last epoch is included
        for name, value in row.items():
            if name != "epoch" and isinstance(value, int | float) and math.isfinite(value):
                curves.setdefault(name, []).append((row["epoch"], round(value, 5)))
    return curves
