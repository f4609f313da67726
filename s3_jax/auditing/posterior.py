"""The posterior of each sample's true class, from the base classifiers and the given labels."""

from typing import NamedTuple

import numpy as np

from s3_jax.auditing.agreement import MIN_AGREEMENT_Z_SCORE, compute_agreement_z_score
from s3_jax.auditing.base_classifiers import BaseClassifiers
from s3_jax.auditing.bayes import Posterior, apply_bayes_rule
from s3_jax.auditing.error_limit import Predictions, keep_given_labels, limit_expected_errors
from s3_jax.auditing.model_fitting import FitInputs, ModelFit, create_observations, fit_model
from s3_jax.auditing.noise_floor import estimate_noise_floor
from s3_jax.auditing.strata import TRUSTED_STRATUM_ID, split_strata
from s3_jax.method.calibration import compute_smoothed_frequencies

_MIN_FIT_SAMPLE_COUNT, _MAX_FIT_SAMPLE_COUNT = 2000, 10_000
_FIT_ELEMENT_COUNT = 400_000  # samples times classes
_MIN_FLOOR_SAMPLE_COUNT = 4000
_HALF_RELIABILITY_GROUP_COUNT = 10


class PosteriorEstimate(NamedTuple):
    posterior: Posterior
    agreement_z_score: float  # of the given labels with the predictions, relative to chance
    mean_confidence: float  # the mean probability of the top class, without the given label
    error_rate_range: tuple[float, float]  # the noise floor, and the rate before it is applied


def estimate_posterior(
    classifiers: BaseClassifiers,
    labels: np.ndarray,
    *,
    stratum_ids: np.ndarray,
    group_ids: np.ndarray,
    duplicate_ids: np.ndarray,
    neighbours: np.ndarray,
    median_group_count: float,
    is_clustered: bool,
) -> PosteriorEstimate:
    """Fit the model, apply Bayes' rule, and limit the errors to what the noise floor supports.

    Args:
        stratum_ids: [N]. Each stratum has its own noise matrix and noise floor.
        group_ids: [N] the leave-out groups.
        duplicate_ids: [N] from 0.
        neighbours: [N, k] sample indices, nearest first.
        median_group_count: the median number of other groups that have a sample's label.
        is_clustered: the result of `has_class_clusters`.
    """
    sample_count, class_count = classifiers.ridge_scores.shape
    indices = np.random.default_rng(0).permutation(sample_count)[: _get_fit_size(class_count)]
    score_scales = classifiers.compute_scores(indices).std(axis=2).mean(axis=1)
    inputs = FitInputs(
        classifiers=classifiers,
        score_scales=np.maximum(score_scales, 1e-6)[:, None, None],
        labels=labels,
        label_frequencies=compute_smoothed_frequencies(labels, class_count, pseudocount=0.1),
        is_trusted=stratum_ids == TRUSTED_STRATUM_ID,
        strata=split_strata(stratum_ids, labels, duplicate_ids),
        neighbours=neighbours,
        # Predictions from a few samples per class are often wrong, and would be counted as noise.
        reliability=median_group_count / (median_group_count + _HALF_RELIABILITY_GROUP_COUNT),
        independent_fraction=(group_ids.max() + 1) / sample_count,
        is_clustered=is_clustered,
    )
    # Each group has the same total weight, or many mislabelled duplicates would flatten the fit.
    weights = 1 / np.bincount(group_ids)[group_ids[indices]]
    fit = fit_model(inputs, indices, (weights / weights.mean()).astype(np.float32))
    posterior = _compute_posterior(inputs, fit)

    distinct = np.unique(duplicate_ids, return_index=True)[1]
    z_score = compute_agreement_z_score(
        labels[distinct], fit.noise.predicted[distinct], class_count
    )
    if z_score < MIN_AGREEMENT_Z_SCORE:
        keep_given_labels(posterior, labels)
        return PosteriorEstimate(posterior, z_score, fit.mean_confidence, (0, 1))

    label_probabilities = posterior.class_probabilities[np.arange(sample_count), labels]
    max_error_rate = float(1 - label_probabilities.mean())
    min_error_rate = _apply_noise_floors(posterior, inputs, fit)
    return PosteriorEstimate(
        posterior, z_score, fit.mean_confidence, (min_error_rate, max_error_rate)
    )


def _get_fit_size(class_count: int) -> int:
    """The maximum number of samples that the parameters are fitted on."""
    return min(_MAX_FIT_SAMPLE_COUNT, max(_FIT_ELEMENT_COUNT // class_count, _MIN_FIT_SAMPLE_COUNT))


def _compute_posterior(inputs: FitInputs, fit: ModelFit) -> Posterior:
    shape = inputs.classifiers.ridge_scores.shape
    posterior = Posterior(np.empty(shape, np.float32), np.empty(shape[0], np.float32))
    for indices in inputs.split_indices():
        observations = create_observations(inputs, fit.noise, indices)
        chunk = apply_bayes_rule(observations, fit.model).posterior
        posterior.class_probabilities[indices] = chunk.class_probabilities
        posterior.ood_probability[indices] = chunk.ood_probability
    return posterior


def _apply_noise_floors(posterior: Posterior, inputs: FitInputs, fit: ModelFit) -> float:
    """Limit each stratum's errors in `posterior`, in place. Returns the overall noise floor."""
    labels, class_count = inputs.labels, len(inputs.label_frequencies)
    # Temperature scaling must not scale the prior.
    model_without_prior = fit.model._replace(log_prior=np.zeros(class_count))

    def compute_logits(indices: np.ndarray) -> np.ndarray:
        return model_without_prior.compute_logits(inputs.compute_scores(indices))

    predictions = Predictions(
        fit.noise.predicted, compute_logits, inputs.reliability, inputs.is_clustered
    )
    subset_size = max(_get_fit_size(class_count), _MIN_FLOOR_SAMPLE_COUNT)
    min_error_count = 0.0
    for stratum in inputs.strata:
        subset = np.random.default_rng(0).permutation(stratum.counted_indices)[:subset_size]
        floor = estimate_noise_floor(
            compute_logits(subset), labels[subset], fit.model.log_prior, inputs.is_clustered
        )
        min_error_count += floor * np.count_nonzero(stratum.offsets >= 0)
        # The small margins of many OOD samples hide the floor. Those have passed their own test.
        if not fit.is_ood_threshold_raised:
            limit_expected_errors(posterior, labels, predictions, stratum, floor)
    return min_error_count / len(labels)
