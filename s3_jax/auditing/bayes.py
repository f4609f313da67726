"""Bayes' rule over the K classes and OOD, and the maximum a posteriori fit of its parameters."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from s3_jax.auditing.numerics import minimize_with_lbfgs
from s3_jax.method.calibration import compute_joint_and_marginal, compute_softmax

# The weights have a unit Gaussian prior, so that a few wrong labels do not flatten the softmax.
WEIGHT_PRIOR_MEAN = 2.0
_OOD_SLOPE = 20.0


class Posterior(NamedTuple):
    class_probabilities: np.ndarray  # [N, K]
    ood_probability: np.ndarray  # [N] which sums to 1 with a row of `class_probabilities`


class Model(NamedTuple):
    weights: np.ndarray  # [3] of the base classifiers; their scale is the inverse temperature
    log_prior: np.ndarray  # [K]
    ood_threshold: float  # the in-distribution score at which P(OOD) is 0.5

    def compute_logits(self, scores: np.ndarray) -> np.ndarray:
        """[n, K] from the base classifiers' `scores` [3, n, K]."""
        weighted_scores = np.tensordot(self.weights.astype(np.float32), scores, 1)
        return weighted_scores + self.log_prior.astype(np.float32)[None]


class Observations(NamedTuple):
    scores: np.ndarray  # [3, n, K] of the base classifiers
    likelihoods: np.ndarray  # [n, K] P(given label | true class)
    ood_likelihood: np.ndarray  # [n] P(given label | OOD)
    in_distribution_scores: np.ndarray  # [n] whose median over all samples is 1


class BayesResult(NamedTuple):
    class_prior: np.ndarray  # [n, K] P(class | features, not OOD)
    ood_prior: np.ndarray  # [n] P(OOD | features)
    posterior: Posterior
    marginal_likelihood: np.ndarray  # [n] P(given label | features)


def apply_bayes_rule(observations: Observations, model: Model) -> BayesResult:
    class_prior = compute_softmax(model.compute_logits(observations.scores))
    score_deficits = np.float32(model.ood_threshold) - observations.in_distribution_scores
    ood_prior = expit(_OOD_SLOPE * score_deficits)
    class_joint, class_marginal = compute_joint_and_marginal(class_prior, observations.likelihoods)
    ood_joint = ood_prior * observations.ood_likelihood
    marginal_likelihood = (1 - ood_prior) * class_marginal + ood_joint + 1e-30
    class_joint *= ((1 - ood_prior) / marginal_likelihood)[:, None]
    posterior = Posterior(class_joint, ood_joint / marginal_likelihood)
    return BayesResult(class_prior, ood_prior, posterior, marginal_likelihood)


def fit_parameters(
    model: Model,
    observations: Observations,
    sample_weights: np.ndarray,
    threshold_bounds: tuple[float, float],
) -> tuple[Model, float]:
    """`model` with fitted `weights` and `ood_threshold`, and its penalized log-likelihood.

    `sample_weights` [n] weight the log-likelihood, and `threshold_bounds` are (lower, upper).
    """
    sample_count = len(sample_weights)

    def unpack_model(values: np.ndarray) -> Model:
        return Model(values[:-1], model.log_prior, values[-1] / _OOD_SLOPE)

    def compute_loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        result = apply_bayes_rule(observations, unpack_model(values))
        class_probabilities, ood_probability = result.posterior
        deviations = values[:-1] - WEIGHT_PRIOR_MEAN
        log_likelihoods = sample_weights * np.log(result.marginal_likelihood)
        loss = deviations @ deviations / 2 - np.sum(log_likelihoods, dtype=np.float64)

        residuals = result.class_prior * (1 - ood_probability)[:, None] - class_probabilities
        weight_gradient = np.tensordot(observations.scores, residuals * sample_weights[:, None], 2)
        threshold_gradient = sample_weights @ (result.ood_prior - ood_probability)
        gradient = np.append(weight_gradient + deviations, threshold_gradient)
        return loss / sample_count, gradient / sample_count

    lower, upper = (_OOD_SLOPE * bound for bound in threshold_bounds)
    initial_threshold = np.clip(_OOD_SLOPE * model.ood_threshold, lower, upper)
    optimum = minimize_with_lbfgs(
        compute_loss_and_gradient,
        np.append(model.weights, initial_threshold),
        options={"maxfun": 20, "ftol": 1e-5},
        bounds=[(0.0, np.inf)] * len(model.weights) + [(lower, upper)],
    )
    return unpack_model(optimum.x), -optimum.fun * sample_count
