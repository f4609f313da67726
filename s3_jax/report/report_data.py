"""The input of report.html, and of the CSV tables beside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from s3_jax.auditing.copies import MIN_COPY_SIMILARITY
from s3_jax.data.sample_table import SampleTable

VERDICTS = ("ok", "mislabelled", "out_of_set")
UNLABELLED_VERDICT = "unlabelled"
QUALITY_ISSUES = ("blurred", "dark", "overexposed", "blank", "odd_size", "odd_shape")


class DuplicateSet(NamedTuple):
    """Two or more samples, audited or not, that show the same image.

    "Keep one" keeps the first, and drops each other whose similarity is at least the threshold. The
    first keeps its own label or suggestion. The sets are disjoint.
    """

    indices: np.ndarray  # [n]
    is_exact: bool  # whether all have the same pixels
    similarities: np.ndarray | None = None  # [n] to the first, in steps of 0.001; None means all 1


class QualityIssue(NamedTuple):
    index: int  # type: ignore[assignment]  # a row of `samples`, which may have several issues
    issue: str  # one of QUALITY_ISSUES
    score: float  # from 0 to 1; higher is worse


@dataclass(frozen=True)
class ReportData:
    title: str  # the name of the dataset
    samples: SampleTable  # all M rows of the source, of which the first N were audited
    verdicts: np.ndarray  # [N] indices into VERDICTS
    suggested_labels: np.ndarray  # [N] the given label, unless the sample is mislabelled
    error_probability: np.ndarray  # [N]
    noise_matrix: np.ndarray  # [K, K] P(given label = column | true class = row)
    neighbour_indices: np.ndarray  # [N, up to 8] nearest first, padded with -1
    duplicate_sets: Sequence[DuplicateSet]
    metrics: Sequence[dict[str, Any]] = ()  # a training run's rows of metrics.jsonl
    unchecked_indices: Sequence[int] = ()  # marked ok only because they could not be audited
    caveats: Sequence[str] = ()  # warnings about the reliability of the verdicts
    unlabelled_suggestions: Sequence[tuple[Any, int]] = ()  # (id, class index), for labels.csv
    quality_issues: Sequence[QualityIssue] = ()  # worst first
    image_sizes: np.ndarray | None = None  # [M, 2] original (width, height); 0 or None if unknown
    duplicate_threshold: float = MIN_COPY_SIMILARITY  # the default minimum similarity
