"""An audit covers every split, but only the training split trains its classifier."""

from typing import NamedTuple

import numpy as np

from s3_jax.api.results import audit_samples
from s3_jax.auditing.result import AuditResult
from s3_jax.auditing.splits import merge_training_result
from s3_jax.data.duplicates import find_duplicate_sets
from s3_jax.data.holdout import keep_duplicates_together
from s3_jax.data.sample_table import SampleTable
from s3_jax.errors import UserError
from s3_jax.method.groups import merge_groups


class SplitAudit(NamedTuple):
    result: AuditResult  # of all N samples
    training_result: AuditResult  # of `training_indices`, on which no other label has an effect
    training_indices: np.ndarray
    is_held_out: np.ndarray  # bool [N]
    duplicate_ids: np.ndarray  # [N] equal for duplicates, by their pixels or their embeddings


def audit_splits(
    features: np.ndarray, fingerprints: np.ndarray, samples: SampleTable, is_held_out: np.ndarray
) -> SplitAudit:
    """Each argument has N rows. The hold-out is changed if it divides a set of duplicates."""
    is_training = samples.splits == "train"
    class_count = len(np.unique(samples.labels[is_training & ~is_held_out]))
    if class_count < 2:
        raise UserError(
            f"The readable training images must contain at least 2 classes; got {class_count}. "
            "A table's paths are relative to the table's directory."
        )
    order = np.argsort(~is_training, kind="stable")  # training images first
    pixel_ids = np.empty(len(samples), int)
    pixel_ids[order] = find_duplicate_sets(fingerprints[order], samples.labels[is_training])
    result = audit_samples(features, samples, pixel_ids, fingerprints["hash"])
    duplicate_ids = merge_groups(pixel_ids, result.duplicate_ids)
    is_held_out = keep_duplicates_together(
        is_held_out, samples.labels, samples.groups, duplicate_ids
    )

    indices = np.flatnonzero(is_training & ~is_held_out)
    training_result = result
    if len(indices) < len(samples):
        training_result = audit_samples(
            features[indices],
            samples.take(indices),
            pixel_ids[indices],
            fingerprints["hash"][indices],
        )
    if not is_training.all():
        result = merge_training_result(result, training_result, indices, samples.reviewed)
    return SplitAudit(result, training_result, indices, is_held_out, duplicate_ids)
