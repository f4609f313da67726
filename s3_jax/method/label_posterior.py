"""In place of Eq. 1 to 4, for short runs: each sample's true class by Bayes' rule."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from s3_jax.method.calibration import (
    compute_joint_and_marginal,
    compute_smoothed_frequencies,
    compute_softmax,
    compute_top_classes_and_margins,
)
from s3_jax.method.noise_matrix import (
    CONFIDENT_FRACTION,
    estimate_noise_matrix,
    select_most_confident,
)

# Temperature scaling: a network trained on noisy labels is underconfident by an unknown exponent.
_INVERSE_TEMPERATURES = np.geomspace(0.5, 8, 17, dtype=np.float32)
_CALIBRATION_ELEMENT_COUNT = 200_000
_LOG_LIKELIHOOD_TOLERANCE = 3
_SIGNIFICANCE_Z_SCORE = 3
_MAX_NOISE_SCALE = 0.9
_MIN_RETAINED_FRACTION = 0.1  # of a probability, so that none becomes zero


class LabelInference(NamedTuple):
    prior: np.ndarray  # [N, K] P(true class | prediction), calibrated
    posterior: np.ndarray  # [N, K] P(true class | prediction, given label)


def get_noise_scale(progress: float) -> float:
    """It rises with `progress` (0 to 1): early prediction errors would be estimated as noise."""
    return min(progress, _MAX_NOISE_SCALE)


def infer_label_posterior(
    probabilities: np.ndarray,
    given_labels: np.ndarray,
    progress: float,
    confident_fraction: float = CONFIDENT_FRACTION,
) -> LabelInference:
    """From the `probabilities` [N, K] of a network that is `progress` (0 to 1) through its run."""
    corrected = correct_asymmetric_confusion(probabilities, given_labels)
    noise_scale = get_noise_scale(progress)
    return compute_label_posterior(corrected, given_labels, noise_scale, confident_fraction)


def compute_label_posterior(
    probabilities: np.ndarray,
    given_labels: np.ndarray,
    noise_scale: float,
    confident_fraction: float = CONFIDENT_FRACTION,
) -> LabelInference:
    """Bayes' rule on `probabilities` [N, K] and `given_labels` [N].

    `noise_scale` interpolates between the identity (0) and the estimated transition matrix (1).
    """
    sample_count, class_count = probabilities.shape
    label_frequencies = compute_smoothed_frequencies(given_labels, class_count, pseudocount=1)
    top_classes, margins = compute_top_classes_and_margins(probabilities)
    noise_matrix = estimate_noise_matrix(
        given_labels, top_classes, margins, label_frequencies, confident_fraction
    )
    likelihoods = noise_matrix.compute_likelihoods(given_labels, np.s_[:])
    logits = np.log(probabilities + 1e-6)

    inverse_temperature = _fit_inverse_temperature(logits, likelihoods)
    likelihoods *= noise_scale
    likelihoods[np.arange(sample_count), given_labels] += 1 - noise_scale
    prior = compute_softmax(inverse_temperature * logits)
    joint, marginal = compute_joint_and_marginal(prior, likelihoods)
    return LabelInference(prior, (joint / marginal[:, None]).astype(np.float32))


def compute_over_relaxation(inference: LabelInference, given_labels: np.ndarray) -> np.ndarray:
    """[N, K]: the step from the prior to the posterior, times the estimated error rate.

    Training on the posterior is an EM iteration, which converges more slowly the more labels are
    wrong. The step's mean is zero where the prior and the likelihoods are correct.
    """
    prior, posterior = inference
    error_rate = 1 - posterior[np.arange(len(posterior)), given_labels].mean()
    return error_rate * (posterior - prior)


def _fit_inverse_temperature(logits: np.ndarray, likelihoods: np.ndarray) -> np.float32:
    """The lowest one under which the given labels have nearly their maximum likelihood."""
    stride = -(-logits.size // _CALIBRATION_ELEMENT_COUNT)
    logits, likelihoods = logits[::stride], likelihoods[::stride]
    priors = (compute_softmax(candidate * logits) for candidate in _INVERSE_TEMPERATURES)
    marginals = [compute_joint_and_marginal(prior, likelihoods)[1] for prior in priors]
    log_likelihoods = np.log(marginals).sum(axis=1)
    # Uninformative predictions fit equally well at any temperature, and must not be sharpened.
    is_near_maximum = log_likelihoods > log_likelihoods.max() - _LOG_LIKELIHOOD_TOLERANCE
    return _INVERSE_TEMPERATURES[np.argmax(is_near_maximum)]


def correct_asymmetric_confusion(probabilities: np.ndarray, given_labels: np.ndarray) -> np.ndarray:
    """`probabilities` [N, K], without the mass that one-way label noise moved to another class.

    If many deer are labelled horse, the network predicts horse for part of each deer. Symmetric
    confusion is class similarity, and stays. So does confusion that `given_labels` do not confirm.
    """
    top_classes, margins = compute_top_classes_and_margins(probabilities)
    is_confident = select_most_confident(top_classes, margins)
    predicted_counts = np.eye(probabilities.shape[1], dtype=np.float32)  # [K top class, K]
    label_counts = predicted_counts.copy()
    np.add.at(predicted_counts, top_classes[is_confident], probabilities[is_confident])
    np.add.at(label_counts, (top_classes[is_confident], given_labels[is_confident]), 1)
    confusion = np.minimum(
        _compute_asymmetry(predicted_counts, 0),
        _compute_asymmetry(label_counts, _SIGNIFICANCE_Z_SCORE),
    )
    retained = np.maximum(
        probabilities - probabilities @ confusion, _MIN_RETAINED_FRACTION * probabilities
    )
    corrected = retained * (1 + confusion.sum(axis=1))
    return corrected / corrected.sum(axis=1, keepdims=True)


def _compute_asymmetry(counts: np.ndarray, z_score: float) -> np.ndarray:
    """[K, K]: rate(i → j) - rate(j → i) - `z_score` standard errors, relative to rate(i → i)."""
    totals = counts.sum(axis=1, keepdims=True)
    rates, variances = counts / totals, (counts + 1) / totals**2
    rates = np.maximum(rates - np.median(rates, axis=1, keepdims=True), 0)
    excess = rates - rates.T - z_score * np.sqrt(variances + variances.T)
    return np.maximum(excess, 0) / np.maximum(rates.diagonal(), 1e-6)[:, None]


def compute_label_informativeness(posterior: jax.Array, given_labels: jax.Array) -> jax.Array:
    """[N] from 0 to 1: how informative each given label is about the class, under `posterior`.

    A correct label scores 1, and a uniformly random one 0. A frequent confusion, such as horse for
    deer, is in between, because it still excludes the other classes.
    """
    class_count = posterior.shape[1]
    # A matrix product, because a GPU's scatter-add is not deterministic.
    counts = jax.nn.one_hot(given_labels, class_count).T @ posterior  # [K given, K true]
    above_chance = jnp.maximum(counts - jnp.median(counts, axis=0)[None], 0)
    scores = jnp.sqrt(above_chance / jnp.maximum(above_chance.max(axis=0)[None], 1e-6))
    return jnp.sum(posterior * jnp.fill_diagonal(scores, 1, inplace=False)[given_labels], axis=1)
