"""What a report shows of the images themselves: their duplicates, sizes and quality issues."""

from dataclasses import replace

import numpy as np

from s3_jax.api.results import list_duplicate_sets
from s3_jax.auditing.copies import rank_duplicates
from s3_jax.auditing.quality import score_quality
from s3_jax.data.fingerprints import FINGERPRINT
from s3_jax.data.sample_table import SampleTable
from s3_jax.method.groups import factorize, merge_groups
from s3_jax.report.report_data import DuplicateSet, QualityIssue, ReportData


def add_quality_issues(
    data: ReportData, indices: np.ndarray, fingerprints: np.ndarray
) -> ReportData:
    """`fingerprints` [n] belong to the rows `indices` [n]. HASH_ONLY ones add nothing."""
    samples = data.samples
    if fingerprints.dtype != FINGERPRINT:
        return data
    image_sizes = np.zeros((len(samples), 2), int)
    image_sizes[indices] = fingerprints["size"]
    issues = [
        QualityIssue(int(indices[offset]), issue, round(float(scores[offset]), 4))
        for issue, scores in score_quality(fingerprints, samples.labels[indices]).items()
        for offset in np.flatnonzero(scores)
    ]
    issues.sort(key=lambda issue: (-issue.score, issue.index))
    return replace(data, image_sizes=image_sizes, quality_issues=issues)


def rank_duplicate_sets(
    samples: SampleTable,
    indices: np.ndarray,
    fingerprints: np.ndarray,
    set_ids: np.ndarray,
    error_probability: np.ndarray,
) -> list[DuplicateSet]:
    """The sets with their similarities, each starting with the copy to keep.

    Args:
        samples: M rows.
        indices: [n] the rows that were decoded.
        fingerprints: [n].
        set_ids: [n] equal for the duplicates that the run has found.
        error_probability: of the first rows, which were audited.
    """
    records = np.zeros(len(samples), FINGERPRINT)
    quality_scores = np.zeros(len(samples))
    if fingerprints.dtype == FINGERPRINT:
        records[indices] = fingerprints
        quality_scores[indices] = sum(score_quality(fingerprints, samples.labels[indices]).values())
    # Images that were not decoded are compared by their content hashes.
    image_ids = merge_groups(
        expand_ids(fingerprints["hash"], indices, len(samples)),
        factorize(value or "" for value in samples.content_hashes),
    )
    areas = records["size"].astype(np.int64).prod(axis=1)
    # Keeping the test copy removes the leakage and leaves the test split as it is.
    split_ranks = np.select([samples.splits == "train", samples.splits == "validation"], [2, 1])
    error_probability = np.pad(error_probability, (0, len(samples) - len(error_probability)))
    order = np.lexsort((error_probability, ~samples.reviewed, quality_scores, -areas, split_ranks))
    first_indices, similarities = rank_duplicates(
        records["signature"],
        image_ids,
        expand_ids(set_ids, indices, len(samples)),
        samples.labels,
        order,
    )
    return [
        DuplicateSet(order[ranks], is_exact, similarities[order[ranks]])
        for ranks, is_exact, _ in list_duplicate_sets(first_indices[order], image_ids[order])
    ]


def expand_ids(values: np.ndarray, indices: np.ndarray, row_count: int) -> np.ndarray:
    """[`row_count`] ids from 0, equal where the `values` at `indices` are. Others are unique."""
    ids = np.arange(row_count) + len(indices)
    ids[indices] = np.unique(values, return_inverse=True)[1]
    return np.unique(ids, return_inverse=True)[1]
