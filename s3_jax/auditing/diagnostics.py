"""Caveats on the reliability of an audit's verdicts."""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from s3_jax.auditing.agreement import MIN_AGREEMENT_Z_SCORE
from s3_jax.auditing.result import AuditResult
from s3_jax.runtime.messages import logger

_MIN_MEDIAN_GROUP_COUNT = 5
_MIN_MEAN_CONFIDENCE = 0.8
_MAX_UNSUPPORTED_RATE = 0.02
_RARE_CLASS_FRACTION = 0.25  # of the median sample's class size


def list_caveats(result: AuditResult, class_names: Sequence[Any]) -> list[str]:
    caveats = (
        _describe_singleton_classes(result, class_names),
        _describe_zero_features(result),
        _describe_weak_features(result) or _describe_error_rate_range(result),
        _describe_flagged_rare_classes(result, class_names),
    )
    return [caveat for caveat in caveats if caveat]


def log_absent_classes(training_result: AuditResult, class_names: Sequence[Any]) -> None:
    absent_classes = np.flatnonzero(training_result.label_counts == 0)
    if len(absent_classes):
        names = _format_class_names(absent_classes, class_names)
        logger.warning(f"No training image has the labels {names}, so they are never predicted.")


def get_error_rate_range(result: AuditResult) -> tuple[float, float]:
    """`result.error_rate_range`, extended to include the estimated error rate."""
    rates = *result.error_rate_range, float(result.verdicts.error_probability.mean())
    return min(rates), max(rates)


def _describe_singleton_classes(result: AuditResult, class_names: Sequence[Any]) -> str | None:
    labels = result.labels[result.is_singleton_class & ~result.has_zero_features]
    if len(labels) == 0:
        return None
    return (
        f"Not audited, and marked ok: {len(labels):,} in the classes "
        f"{_format_class_names(np.unique(labels), class_names)}. Each class has a single sample "
        "or a single group, so it cannot be cross-validated."
    )


def _describe_zero_features(result: AuditResult) -> str | None:
    sample_count = result.has_zero_features.sum()
    if sample_count == 0:
        return None
    return f"Not audited, and marked ok: {sample_count:,} whose features are all zero."


def _describe_weak_features(result: AuditResult) -> str | None:
    """The most severe of three conditions that make the flags unreliable."""
    if result.agreement_z_score < MIN_AGREEMENT_Z_SCORE:
        return (
            "These features cannot identify wrong labels: they predict the labels no better "
            "than chance. The labels are random, the features do not separate the classes, or the "
            "samples are too few. Only duplicates with conflicting labels are flagged."
        )
    if not result.verdicts.flagged.any() or _is_rate_uncertain(result):
        return None
    if result.median_group_count < _MIN_MEDIAN_GROUP_COUNT:
        return (
            f"The median class has only {result.median_group_count + 1:.0f} independent samples, "
            "so many of the flagged labels may be correct."
        )
    if result.mean_confidence < _MIN_MEAN_CONFIDENCE:
        return (
            "Predictions from these features have a mean confidence of only "
            f"{result.mean_confidence:.0%}, so many of the flagged labels may be correct. Those "
            "with the highest error probability are the most reliable."
        )
    return None


def _is_rate_uncertain(result: AuditResult) -> bool:
    unsupported_rate = result.error_rate_range[1] - result.verdicts.error_probability.mean()
    return bool(unsupported_rate > _MAX_UNSUPPORTED_RATE)


def _describe_error_rate_range(result: AuditResult) -> str | None:
    if not _is_rate_uncertain(result):
        return None
    low, high = get_error_rate_range(result)
    return (
        "These features cannot distinguish every wrong label from a prediction error: the error "
        f"rate is between {low:.1%} and {high:.1%}. Only what the evidence supports is flagged."
    )


def _describe_flagged_rare_classes(result: AuditResult, class_names: Sequence[Any]) -> str | None:
    labels, class_sizes = result.labels, np.bincount(result.labels)
    flagged_counts = np.bincount(labels[result.verdicts.flagged], minlength=len(class_sizes))
    is_rare = class_sizes < _RARE_CLASS_FRACTION * np.median(class_sizes[labels])
    classes = np.flatnonzero(is_rare & (2 * flagged_counts > class_sizes))
    if len(classes) == 0:
        return None
    return (
        f"Most labels of the rare classes {_format_class_names(classes, class_names)} are "
        "flagged. That also happens to correct labels if a larger class has similar features."
    )


def _format_class_names(classes: np.ndarray, class_names: Sequence[Any]) -> str:
    return reprlib.repr([class_names[index] for index in classes])[1:-1]
