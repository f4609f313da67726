"""The audit's steps in order."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from s3_jax.auditing.base_classifiers import fit_base_classifiers
from s3_jax.auditing.basis import Projection, centre_features, fit_projection
from s3_jax.auditing.duplicates import find_duplicates, select_representatives
from s3_jax.auditing.limits import validate_audit_size
from s3_jax.auditing.numerics import sum_by_label
from s3_jax.auditing.posterior import estimate_posterior
from s3_jax.auditing.rare_classes import correct_rare_classes, count_other_groups
from s3_jax.auditing.result import AuditResult
from s3_jax.auditing.separation import has_class_clusters
from s3_jax.auditing.strata import TRUSTED_STRATUM_ID
from s3_jax.auditing.verdicts import Verdicts, compute_verdicts, pool_duplicate_posteriors
from s3_jax.method.groups import factorize, merge_groups
from s3_jax.neighbours.approximate import search_approximately

# With fewer features, unrelated samples are often as close as near-duplicates.
_MIN_NEAR_DUPLICATE_FEATURE_COUNT = 10


class _FeatureAnalysis(NamedTuple):
    projection: Projection
    neighbours: np.ndarray  # [N, k] sample indices, nearest first
    duplicate_ids: np.ndarray  # [N] by the features alone
    has_zero_features: np.ndarray  # bool [N]
    is_clustered: bool


class _Annotations(NamedTuple):
    """The arguments of `audit_labels` that have one entry for each sample."""

    labels: np.ndarray
    group_ids: np.ndarray
    stratum_ids: np.ndarray
    is_reviewed: np.ndarray
    duplicate_ids: np.ndarray


def audit_labels(
    features: np.ndarray,
    labels: np.ndarray,
    class_count: int,
    *,
    group_ids: np.ndarray | None = None,
    stratum_ids: np.ndarray | None = None,
    is_reviewed: np.ndarray | None = None,
    duplicate_ids: np.ndarray | None = None,
    are_features_trained: bool = False,
) -> AuditResult:
    """Audit `labels` [N], from 0 to `class_count` - 1, with float32 `features` [N, D].

    Args:
        group_ids: [N] from 0. Samples that share one are left out together.
        stratum_ids: [N] from 0, such as one for each split. Each has its own noise matrix.
        is_reviewed: bool [N], the labels that are known to be correct.
        duplicate_ids: [N] from 0, equal for samples that are known to be duplicates.
        are_features_trained: training maps different images as close together as duplicates. Such
            samples then only count as a group.
    """
    sample_count, feature_count = features.shape
    validate_audit_size(sample_count, len(np.unique(labels)), feature_count)
    group_ids = np.arange(sample_count) if group_ids is None else group_ids
    stratum_ids = np.zeros_like(labels) if stratum_ids is None else stratum_ids
    is_reviewed = np.zeros(sample_count, bool) if is_reviewed is None else is_reviewed
    duplicate_ids = np.arange(sample_count) if duplicate_ids is None else duplicate_ids

    analysis = _analyze_features(features, labels)
    has_few_features = feature_count < _MIN_NEAR_DUPLICATE_FEATURE_COUNT
    if has_few_features:
        exact_ids = np.unique(features, axis=0, return_inverse=True)[1]
        duplicate_ids = merge_groups(exact_ids, duplicate_ids)
    detects_duplicates = not are_features_trained and not has_few_features
    if detects_duplicates:
        duplicate_ids = merge_groups(analysis.duplicate_ids, duplicate_ids)
    else:
        group_ids = merge_groups(analysis.duplicate_ids, group_ids)
    annotations = _Annotations(labels, group_ids, stratum_ids, is_reviewed, duplicate_ids)

    representatives = select_representatives(duplicate_ids, labels, stratum_ids, is_reviewed)
    if np.array_equal(representatives, np.arange(sample_count)):
        return _compute_result(analysis, annotations, class_count)
    del analysis  # frees its memory for the second one
    return _audit_representatives(
        features, annotations, class_count, representatives, detects_duplicates
    )


def _analyze_features(features: np.ndarray, labels: np.ndarray) -> _FeatureAnalysis:
    directions, centre = centre_features(features)
    projection = fit_projection(directions, centre)
    neighbourhoods = search_approximately(directions, projection.coordinates)
    return _FeatureAnalysis(
        projection=projection,
        neighbours=neighbourhoods.indices,
        duplicate_ids=find_duplicates(directions, neighbourhoods, labels),
        has_zero_features=np.logical_not(features.any(axis=1)),
        is_clustered=has_class_clusters(directions, labels),
    )


def _audit_representatives(
    features: np.ndarray,
    annotations: _Annotations,
    class_count: int,
    representatives: np.ndarray,
    detects_duplicates: bool,
) -> AuditResult:
    """Audit the distinct `representatives` [N], and give each sample the result of its own."""
    indices, inverse = np.unique(representatives, return_inverse=True)
    analysis = _analyze_features(features[indices], annotations.labels[indices])
    duplicate_ids = factorize(annotations.duplicate_ids[indices].tolist())
    if detects_duplicates:
        duplicate_ids = merge_groups(analysis.duplicate_ids, duplicate_ids)
    subset = _Annotations(
        labels=annotations.labels[indices],
        group_ids=merge_groups(annotations.duplicate_ids, annotations.group_ids)[indices],
        stratum_ids=annotations.stratum_ids[indices],
        is_reviewed=annotations.is_reviewed[indices],
        duplicate_ids=duplicate_ids,
    )
    result = _compute_result(analysis, subset, class_count)
    return replace(
        result,
        verdicts=Verdicts(*(column[inverse] for column in result.verdicts)),
        neighbours=np.where(result.neighbours < 0, -1, indices[result.neighbours])[inverse],
        duplicate_ids=merge_groups(annotations.duplicate_ids, duplicate_ids[inverse]),
        labels=result.labels[inverse],
        posterior_indices=inverse,
        is_singleton_class=result.is_singleton_class[inverse],
        has_zero_features=result.has_zero_features[inverse],
    )


def _compute_result(
    analysis: _FeatureAnalysis, annotations: _Annotations, class_count: int
) -> AuditResult:
    labels, duplicate_ids = annotations.labels, annotations.duplicate_ids
    group_ids = merge_groups(duplicate_ids, annotations.group_ids)
    is_same_group = group_ids[analysis.neighbours] == group_ids[:, None]
    neighbours = np.where(is_same_group, -1, analysis.neighbours)

    other_group_counts = count_other_groups(labels, group_ids, class_count)
    median_group_count = max(float(np.median(other_group_counts[labels])), 1)
    is_singleton_class = other_group_counts[labels] == 0
    is_trusted = is_singleton_class | analysis.has_zero_features | annotations.is_reviewed

    distinct_count = duplicate_ids.max() + 1
    classifiers = fit_base_classifiers(
        analysis.projection, labels, class_count, group_ids, neighbours, distinct_count
    )
    estimate = estimate_posterior(
        classifiers,
        labels,
        stratum_ids=np.where(is_trusted, TRUSTED_STRATUM_ID, annotations.stratum_ids),
        group_ids=group_ids,
        duplicate_ids=duplicate_ids,
        neighbours=analysis.neighbours,
        median_group_count=median_group_count,
        is_clustered=analysis.is_clustered,
    )
    posterior = estimate.posterior
    correct_rare_classes(posterior, labels, other_group_counts, is_trusted)
    pool_duplicate_posteriors(posterior, duplicate_ids, is_trusted)
    return AuditResult(
        verdicts=compute_verdicts(posterior, labels, duplicate_ids, is_trusted),
        noise_matrix=_compute_expected_noise_matrix(posterior.class_probabilities, labels),
        neighbours=neighbours,
        duplicate_ids=duplicate_ids,
        labels=labels,
        is_singleton_class=is_singleton_class,
        has_zero_features=analysis.has_zero_features,
        median_group_count=median_group_count,
        agreement_z_score=estimate.agreement_z_score,
        mean_confidence=estimate.mean_confidence,
        error_rate_range=estimate.error_rate_range,
        posterior_indices=np.arange(len(labels)),
        label_counts=np.bincount(labels, minlength=class_count),
        projection=analysis.projection,
        posterior=posterior,
    )


def _compute_expected_noise_matrix(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[K true, K given] from posterior `probabilities` [N, K]. An empty class keeps its label."""
    class_count = probabilities.shape[1]
    counts = sum_by_label(probabilities, labels, class_count).T + 1e-3 * np.eye(class_count)
    return counts / counts.sum(axis=1, keepdims=True)
