"""Combines the audit of all splits with the audit of the training split alone."""

from dataclasses import replace

import numpy as np

from s3_jax.auditing.result import AuditResult


def merge_training_result(
    result: AuditResult,
    training_result: AuditResult,
    training_indices: np.ndarray,
    is_reviewed: np.ndarray,
) -> AuditResult:
    """`result`, with `training_result` at `training_indices`. Modifies the arrays of `result`.

    Test labels must not leak into a later training run through corrections of training labels.
    """
    for column, training_column in zip(result.verdicts, training_result.verdicts, strict=True):
        column[training_indices] = training_column
    _propagate_to_duplicates(result, training_indices, is_reviewed)
    result.is_singleton_class[training_indices] = training_result.is_singleton_class
    return replace(result, noise_matrix=training_result.noise_matrix)


def _propagate_to_duplicates(
    result: AuditResult, training_indices: np.ndarray, is_reviewed: np.ndarray
) -> None:
    """Give each unreviewed duplicate of a training image that image's suggestion, in place."""
    verdicts, labels, duplicate_ids = result.verdicts, result.labels, result.duplicate_ids
    source_by_id = np.full(duplicate_ids.max() + 1, -1)
    source_by_id[duplicate_ids[training_indices]] = training_indices
    is_target = (source_by_id[duplicate_ids] >= 0) & ~is_reviewed
    is_target[training_indices] = False
    targets = np.flatnonzero(is_target)
    sources = source_by_id[duplicate_ids[targets]]

    out_of_set = verdicts.out_of_set[sources]
    suggested = np.where(out_of_set, labels[targets], verdicts.suggested[sources])
    flagged = out_of_set | (suggested != labels[targets])
    source_error = verdicts.error_probability[sources]
    # Of two different labels for one image, at most one is correct.
    conflict_error = np.where(flagged, np.maximum(source_error, 1 - source_error), 1 - source_error)
    has_same_label = labels[targets] == labels[sources]

    verdicts.out_of_set[targets] = out_of_set
    verdicts.suggested[targets] = suggested
    verdicts.flagged[targets] = flagged
    verdicts.error_probability[targets] = np.where(has_same_label, source_error, conflict_error)
