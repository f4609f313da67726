"""Validates that a dataset can be audited."""

import numpy as np

from s3_jax.auditing.rare_classes import count_other_groups
from s3_jax.errors import UserError

_MAX_FEATURE_COUNT = 8192
_MAX_CLASS_COUNT = 10_000
# Samples times classes, of 8 bytes each. ImageNet has 1.3 billion.
_MAX_ELEMENT_COUNT = 2_000_000_000


def validate_audit_size(sample_count: int, class_count: int, feature_count: int = 0) -> None:
    if class_count < 2:
        raise UserError(f"labels must contain at least 2 classes; got {class_count}.")
    if class_count > _MAX_CLASS_COUNT:
        raise UserError(f"An audit takes up to {_MAX_CLASS_COUNT:,} classes, not {class_count:,}.")
    if sample_count * class_count > _MAX_ELEMENT_COUNT:
        raise UserError(
            f"{sample_count:,} samples times {class_count:,} classes exceeds an audit's limit of "
            f"{_MAX_ELEMENT_COUNT:,}. Audit subsets of the samples separately."
        )
    if feature_count > _MAX_FEATURE_COUNT:
        raise UserError(
            f"An audit takes up to {_MAX_FEATURE_COUNT:,} features a sample, not {feature_count:,}."
        )


def validate_groups_per_class(labels: np.ndarray, group_ids: np.ndarray, class_count: int) -> None:
    """At most half of `labels` [N] may belong to classes with a single one of `group_ids` [N]."""
    is_singleton_class = count_other_groups(labels, group_ids, class_count)[labels] == 0
    if np.mean(is_singleton_class) > 0.5:
        raise UserError(
            f"{is_singleton_class.sum():,} of {len(labels):,} labels belong to classes with a "
            "single sample or a single group, so they cannot be cross-validated. A group is for "
            "samples that are not independent, such as frames of a video; a class needs several."
        )
