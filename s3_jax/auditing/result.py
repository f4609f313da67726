"""The result of an audit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from s3_jax.auditing.basis import Projection
from s3_jax.auditing.bayes import Posterior
from s3_jax.auditing.classifier import Classifier, fit_classifier
from s3_jax.auditing.verdicts import Verdicts


@dataclass(frozen=True)
class AuditResult:
    verdicts: Verdicts
    noise_matrix: np.ndarray  # [K, K] P(given = column | true = row)
    neighbours: np.ndarray  # [N, k] nearest first; -1 for one in the same leave-out group
    duplicate_ids: np.ndarray  # [N] equal for duplicates
    labels: np.ndarray  # [N] as given
    is_singleton_class: np.ndarray  # bool [N] not audited: its class has one leave-out group
    has_zero_features: np.ndarray  # bool [N] not audited either
    median_group_count: float  # the median number of other groups that have a sample's label
    agreement_z_score: float  # of the given labels with the predictions, relative to chance
    mean_confidence: float  # the mean probability of the top class, without the given label
    error_rate_range: tuple[float, float]  # without and with what may be prediction errors
    posterior_indices: np.ndarray  # [N] each sample's row of `posterior`
    # In the following, one representative replaces each large cluster of duplicates.
    label_counts: np.ndarray  # [K]
    projection: Projection
    posterior: Posterior

    @cached_property
    def classifier(self) -> Classifier:
        targets = self.posterior.class_probabilities
        return fit_classifier(self.projection, targets, self.label_counts)
