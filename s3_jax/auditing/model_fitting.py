"""Alternates between estimating the noise matrices and fitting the parameters of Bayes' rule."""

from typing import NamedTuple

import numpy as np

from s3_jax.auditing.base_classifiers import BaseClassifiers
from s3_jax.auditing.bayes import (
    WEIGHT_PRIOR_MEAN,
    Model,
    Observations,
    apply_bayes_rule,
    fit_parameters,
)
from s3_jax.auditing.noise_floor import compute_balanced_moments
from s3_jax.auditing.numerics import encode_one_hot, split_into_chunks
from s3_jax.auditing.strata import Stratum, estimate_stratum_noise
from s3_jax.method.calibration import compute_top_classes_and_margins
from s3_jax.method.noise_matrix import NoiseMatrix

_ROUND_COUNT = 3
_DEFAULT_OOD_THRESHOLD = 0.27
_DISABLED_OOD_THRESHOLD = -2.0
_RAISED_INITIAL_OOD_THRESHOLD = 0.55  # the gradient vanishes at lower values
_SMOOTHING_NEIGHBOUR_COUNT = 5
_PSEUDOCOUNT_PER_CLASS = 5
_GAUSSIAN_SCALE_FRACTION = 0.75
_MAX_SHARPENING = 4


class FitInputs(NamedTuple):
    classifiers: BaseClassifiers
    score_scales: np.ndarray  # [3, 1, 1] each base classifier's standard deviation over the classes
    labels: np.ndarray  # [N]
    label_frequencies: np.ndarray  # [K]
    is_trusted: np.ndarray  # bool [N]
    strata: list[Stratum]
    neighbours: np.ndarray  # [N, k] including those in the sample's own group
    reliability: float  # of the predictions, from 0 to 1; low if classes have few samples
    independent_fraction: float  # the number of leave-out groups over the number of samples
    is_clustered: bool  # if not, neither class sizes nor OOD samples are identifiable

    def compute_scores(self, indices: np.ndarray) -> np.ndarray:
        """[3, n, K] the base classifiers' standardized scores."""
        return self.classifiers.compute_scores(indices) / self.score_scales

    def split_indices(self) -> list[np.ndarray]:
        """All sample indices, in chunks whose scores have a bounded size."""
        indices = np.arange(len(self.labels))
        chunks = split_into_chunks(len(indices), 4 * len(self.label_frequencies))
        return [indices[chunk] for chunk in chunks]


class NoiseEstimate(NamedTuple):
    predicted: np.ndarray  # [N] the top classes
    in_distribution_scores: np.ndarray  # [N]
    matrices: list[NoiseMatrix]  # one for each stratum


class ModelFit(NamedTuple):
    model: Model
    noise: NoiseEstimate
    mean_confidence: float  # the mean probability of the top class, without the given label
    is_ood_threshold_raised: bool


def fit_model(inputs: FitInputs, indices: np.ndarray, sample_weights: np.ndarray) -> ModelFit:
    """The noise is estimated on all samples, and the parameters on those at `indices` [n]."""
    is_multiclass = len(inputs.label_frequencies) > 2
    # With two classes, an OOD sample is indistinguishable from one on the decision boundary.
    detects_ood = is_multiclass and inputs.is_clustered
    threshold = _DEFAULT_OOD_THRESHOLD if detects_ood else _DISABLED_OOD_THRESHOLD
    initial_weights = np.full(len(inputs.score_scales), WEIGHT_PRIOR_MEAN / 2)
    model = Model(initial_weights, np.log(inputs.label_frequencies), threshold)
    for _ in range(_ROUND_COUNT):
        noise = _estimate_noise(inputs, model)
        observations = create_observations(inputs, noise, indices)
        model, log_likelihood = fit_parameters(
            model, observations, sample_weights, (threshold, threshold)
        )
        if inputs.is_clustered:
            model = _select_ood_threshold(
                model, log_likelihood, observations, sample_weights, inputs
            )
            model = model._replace(log_prior=_estimate_log_prior(inputs, model, observations))

    sharpening = _estimate_sharpening(model.compute_logits(observations.scores))
    model = model._replace(weights=(1 + inputs.reliability * (sharpening - 1)) * model.weights)
    class_prior = apply_bayes_rule(observations, model).class_prior
    return ModelFit(
        model,
        noise,
        mean_confidence=float(class_prior.max(axis=1).mean()),
        is_ood_threshold_raised=is_multiclass and model.ood_threshold > threshold + 0.01,
    )


def create_observations(
    inputs: FitInputs, noise: NoiseEstimate, indices: np.ndarray
) -> Observations:
    """The class scores and label likelihoods at `indices` [n]. A trusted label has no noise."""
    labels = inputs.labels[indices]
    likelihoods = encode_one_hot(labels, len(inputs.label_frequencies))
    for stratum, matrix in zip(inputs.strata, noise.matrices, strict=True):
        offsets = stratum.offsets[indices]
        is_in_stratum = offsets >= 0
        likelihoods[is_in_stratum] = matrix.compute_likelihoods(
            labels[is_in_stratum], offsets[is_in_stratum]
        )
    ood_likelihood = inputs.label_frequencies[labels] * ~inputs.is_trusted[indices]
    return Observations(
        inputs.compute_scores(indices),
        likelihoods,
        ood_likelihood.astype(np.float32),
        noise.in_distribution_scores[indices],
    )


def _estimate_noise(inputs: FitInputs, model: Model) -> NoiseEstimate:
    def summarize_logits(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        logits = model.compute_logits(inputs.compute_scores(indices))
        top_classes, margins = compute_top_classes_and_margins(logits)
        top_logits = logits[np.arange(len(logits)), top_classes]
        return top_classes, margins, top_logits - logits.mean(axis=1)

    summaries = map(summarize_logits, inputs.split_indices())
    predicted, margins, centred_top_logits = map(np.concatenate, zip(*summaries, strict=True))
    matrices = [
        estimate_stratum_noise(
            inputs.labels[indices],
            predicted[indices],
            margins[indices],
            inputs.label_frequencies,
            inputs.reliability,
        )
        for indices, _ in inputs.strata
    ]
    scores = _compute_in_distribution_scores(centred_top_logits, inputs.neighbours)
    return NoiseEstimate(predicted, scores, matrices)


def _compute_in_distribution_scores(top_logits: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """`top_logits` [N], smoothed over `neighbours` [N, k] and divided by their median.

    A difficult sample has confident neighbours, whereas those of an OOD sample are OOD too.
    """
    scores, nearest = top_logits, neighbours[:, :_SMOOTHING_NEIGHBOUR_COUNT]
    for _ in range(2):
        scores = (scores + scores[nearest].mean(axis=1)) / 2
    return scores / max(np.median(scores), 1e-6)


def _select_ood_threshold(
    model: Model,
    log_likelihood: float,
    observations: Observations,
    sample_weights: np.ndarray,
    inputs: FitInputs,
) -> Model:
    """`model` refitted with a higher OOD threshold, if that significantly beats `log_likelihood`.

    The required gain is log n for n independent groups. It is larger at a low reliability, since
    difficult samples then resemble OOD ones.
    """
    initial_model = model._replace(ood_threshold=_RAISED_INITIAL_OOD_THRESHOLD)
    raised_model, raised_log_likelihood = fit_parameters(
        initial_model, observations, sample_weights, (model.ood_threshold, 1.0)
    )
    gain = inputs.independent_fraction * (raised_log_likelihood - log_likelihood)
    group_count = inputs.independent_fraction * len(sample_weights)
    is_significant = gain > np.log(1 + group_count) / inputs.reliability**2
    return raised_model if is_significant else model


def _estimate_log_prior(inputs: FitInputs, model: Model, observations: Observations) -> np.ndarray:
    """[K] from the expected class sizes, shrunk towards the label frequencies."""
    frequencies = inputs.label_frequencies
    posterior = apply_bayes_rule(observations, model).posterior
    pseudocounts = _PSEUDOCOUNT_PER_CLASS * len(frequencies) * frequencies
    sizes = posterior.class_probabilities.sum(axis=0) + pseudocounts
    # A rare class's estimate would shrink with each round, since its samples have low scores.
    exponents = np.minimum(2 * frequencies / np.median(frequencies[inputs.labels]), 1) ** 2
    sizes = frequencies * (sizes / sizes.sum() / frequencies) ** exponents
    return np.log(sizes / sizes.sum())


def _estimate_sharpening(logits: np.ndarray) -> float:
    """An inverse temperature of at least 1 for `logits` [n, K], from the margins' distribution.

    Annotators err near a decision boundary, so a fit to their labels is underconfident. For
    Gaussian margins, the log-odds are 2 · mean / variance times the margin. Real tails are heavier,
    so only `_GAUSSIAN_SCALE_FRACTION` of that factor is used.
    """
    predicted, margins = compute_top_classes_and_margins(logits)
    mean, variance = compute_balanced_moments(margins, predicted)
    return float(np.clip(_GAUSSIAN_SCALE_FRACTION * 2 * mean / variance, 1, _MAX_SHARPENING))
