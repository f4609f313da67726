"""From features to a workdir's labels.csv and report.html, for audits and training runs alike."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from s3_jax.auditing.diagnostics import list_caveats
from s3_jax.auditing.pipeline import audit_labels
from s3_jax.auditing.result import AuditResult
from s3_jax.config import Config
from s3_jax.data.duplicates import dissolve_dominant_sets
from s3_jax.data.sample_table import SampleTable
from s3_jax.data.split_names import parse_split_name
from s3_jax.errors import UserError
from s3_jax.method.groups import factorize, group_indices_by_size, merge_groups
from s3_jax.report.content_hashes import write_content_hashes
from s3_jax.report.duplicates_table import format_duplicates_table
from s3_jax.report.gallery import ReadThumbnails
from s3_jax.report.labels import write_labels
from s3_jax.report.page import write_report
from s3_jax.report.quality_table import format_quality_table
from s3_jax.report.report_data import DuplicateSet, ReportData
from s3_jax.runtime.messages import logger
from s3_jax.storage.files import replace_file, replace_or_remove
from s3_jax.storage.workdir import Workdir

_SHOWN_NEIGHBOUR_COUNT = 8


def get_data_title(config: Config, table: SampleTable) -> str:
    """The name of the directory that holds the images, which is the same for a table of them."""
    if config.data.source != "custom" or config.data.tfds:
        return config.data.tfds or config.data.source
    directories = set(map(os.path.dirname, table.files))
    root = os.path.commonpath([os.path.abspath(directory) for directory in directories])
    if parse_split_name(os.path.basename(root)):
        root = os.path.dirname(root)
    return os.path.basename(root) or "pictures"  # a part of the key of stored decisions


def get_default_audit_path(title: str) -> Path:
    return Path("runs", re.sub(r"[^\w.-]+", "_", f"audit-{title}"))


def audit_samples(
    features: np.ndarray,
    samples: SampleTable,
    duplicate_ids: np.ndarray,
    pixel_hashes: np.ndarray,
    are_features_trained: bool = False,
) -> AuditResult:
    """Audit the labels of `samples`.

    Args:
        features: [N, D].
        samples: N rows.
        duplicate_ids: [N] equal for near-duplicates, from `find_duplicate_sets`.
        pixel_hashes: [N].
        are_features_trained: whether the encoder was trained on these labels.
    """
    if not (is_finite := np.isfinite(features.sum(axis=1))).all():
        raise UserError(
            f"The features of image {samples.ids[is_finite.argmin()]} are not finite, so no "
            "label can be audited. Try --config.precision=float32, in another workdir."
        )
    duplicate_ids = dissolve_dominant_sets(duplicate_ids, samples.labels)
    # Near-duplicates can differ in class, as by a mirror or a small defect. Those under different
    # labels are left out together, but do not share a verdict.
    same_label_ids = factorize(zip(duplicate_ids.tolist(), samples.labels.tolist(), strict=True))
    return audit_labels(
        features,
        samples.labels,
        len(samples.class_names),
        group_ids=merge_groups(factorize(samples.groups), duplicate_ids),
        stratum_ids=factorize(samples.splits),
        is_reviewed=samples.reviewed,
        duplicate_ids=merge_groups(factorize(pixel_hashes.tolist()), same_label_ids),
        are_features_trained=are_features_trained,
    )


def list_duplicate_sets(set_ids: np.ndarray, image_ids: np.ndarray) -> list[DuplicateSet]:
    """`image_ids` [M] are equal for identical images, and `set_ids` [M] for all duplicates."""
    return [
        DuplicateSet(indices, is_exact=len(set(image_ids[indices])) == 1)
        for sets in group_indices_by_size(set_ids)
        for indices in sets
    ]


def create_report_data(
    result: AuditResult,
    samples: SampleTable,
    duplicate_sets: Sequence[DuplicateSet],
    title: str,
    metrics: Sequence[dict[str, Any]] = (),
) -> ReportData:
    """`result` covers the first rows of `samples`."""
    verdicts = result.verdicts
    neighbour_order = np.argsort(result.neighbours < 0, axis=1, kind="stable")
    neighbours = np.take_along_axis(
        result.neighbours, neighbour_order[:, :_SHOWN_NEIGHBOUR_COUNT], 1
    )
    is_unaudited = result.is_singleton_class | result.has_zero_features
    return ReportData(
        title=title,
        samples=samples,
        verdicts=verdicts.codes,
        suggested_labels=verdicts.suggested,
        error_probability=verdicts.error_probability,
        noise_matrix=result.noise_matrix,
        neighbour_indices=neighbours,
        duplicate_sets=duplicate_sets,
        metrics=metrics,
        unchecked_indices=np.flatnonzero(is_unaudited & ~verdicts.flagged).tolist(),
        caveats=list_caveats(result, samples.class_names),
    )


def write_results(workdir: Workdir, data: ReportData, read_thumbnails: ReadThumbnails) -> None:
    for caveat in data.caveats:
        logger.warning(caveat)
    write_labels(workdir.labels, data)
    # After labels.csv, so that an interruption never pairs old verdicts with new content.
    write_content_hashes(workdir.content_hashes, data)
    replace_file(workdir.duplicates, format_duplicates_table(data))
    replace_or_remove(workdir.quality, format_quality_table(data))
    write_report(workdir.report, data, read_thumbnails)
    _log_counts(data)
    _log_quality_issues(workdir, data)
    logger.info(f"Review them in {workdir.report}, or read {workdir.labels}")


def _log_counts(data: ReportData) -> None:
    _, mislabelled_count, out_of_set_count = np.bincount(data.verdicts, minlength=3)
    detail = f", {out_of_set_count:,} of them on images of none of the classes"
    logger.info(
        f"{mislabelled_count + out_of_set_count:,} of {len(data.verdicts):,} labels look wrong"
        f"{detail if out_of_set_count else ''}."
    )
    if data.unlabelled_suggestions:
        logger.info(f"{len(data.unlabelled_suggestions):,} unlabelled images have a suggestion.")
    if sets := [duplicate_set.indices for duplicate_set in data.duplicate_sets]:
        conflict_count = sum(len(set(data.samples.labels[indices])) > 1 for indices in sets)
        leak_count = sum(len(set(data.samples.splits[indices])) > 1 for indices in sets)
        logger.info(
            f"Sets of duplicates: {len(sets):,}, with {conflict_count:,} under conflicting labels "
            f"and {leak_count:,} in more than one split."
        )
        hidden_count = sum(
            similarities is not None and similarities[1:].max() < data.duplicate_threshold
            for _, _, similarities in data.duplicate_sets
        )
        if hidden_count:
            logger.info(
                f"To see {hidden_count:,} of those sets, lower the report's minimum similarity "
                f"from {data.duplicate_threshold}."
            )


def _log_quality_issues(workdir: Workdir, data: ReportData) -> None:
    if counts := Counter(issue for _, issue, _ in data.quality_issues):
        cells = (f"{count:,} {issue.replace('_', ' ')}" for issue, count in counts.most_common())
        logger.info(f"Image quality: {', '.join(cells)}. They are listed in {workdir.quality}")
