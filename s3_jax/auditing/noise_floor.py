"""The rate of wrong labels that prediction errors cannot explain.

Prediction errors vanish as the margin grows, and label noise does not. So the given labels are
fitted as a mixture of a temperature-scaled softmax and a constant floor, and a likelihood-ratio
test compares that fit with the best one without a floor.
"""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import expit

from s3_jax.method.calibration import compute_softmax, compute_top_classes_and_margins

MIN_LOG_LIKELIHOOD_RATIO = 2.5
_UNCLUSTERED_LOG_RATIO_PENALTY = 2  # without clusters, the labels are the only evidence
# The grid of temperatures, as the mean margin in logits that each one results in.
_MEAN_MARGINS = np.geomspace(0.25, 40, 16)
# On the grid above, weak features would need a floor to fit even correct labels.
_UNCLUSTERED_MEAN_MARGINS = np.append([0.005, 0.025, 0.09], np.geomspace(0.25, 40, 13))
_FINE_GRID_SIZE = 500
_FLOORS = np.append(0, np.geomspace(1e-4, 0.98, 48))
_PAIR_FLOORS = np.array([0, 0.03, 0.08, 0.15, 0.25, 0.35, 0.45])
_MAX_PAIR_BIAS = 3
_PAIR_BIN_COUNT = 24
# mean² / variance of the margins where a boundary cuts through one Gaussian: 2 / (π - 2).
_NULL_SEPARATION = 2 / (np.pi - 2)
_NULL_PAIR_SEPARATION = 6  # higher, since a pair's uncertain samples are predicted as other classes
# Annotators' errors grow towards a boundary, so a softmax at the plain bound can fit 40% of them.
# Correct labels fit a mean margin of over twice a low bound, so such a bound can be raised.
_LOW_BOUND_FACTOR, _MAX_RAISED_BOUND = 1.5, 3.0


def estimate_noise_floor(
    logits: np.ndarray, labels: np.ndarray, log_prior: np.ndarray, is_clustered: bool
) -> float:
    """The fraction of `labels` [N] that are wrong whatever the margin of `logits` [N, K].

    `log_prior` [K] is added after the temperature has scaled `logits`.
    The maximum-likelihood estimate is weighted by the probability that there is a floor at all.
    """
    frequencies = np.bincount(labels, minlength=logits.shape[1]) / len(labels)
    log_prior = log_prior.astype(np.float32)[None]
    indices = np.arange(len(labels))
    floors = _FLOORS.astype(np.float32)[:, None]
    noise_likelihoods = floors * frequencies.astype(np.float32)[labels][None] + 1e-30

    def compute_log_likelihoods(inverse_temperature: np.float32) -> np.ndarray:
        """One for each of `_FLOORS`."""
        probabilities = compute_softmax(inverse_temperature * logits + log_prior)
        # One step of Sinkhorn scaling fits the intercepts, or a floor would compensate for them.
        factors = np.exp(log_prior[0]) / probabilities.mean(axis=0)
        calibrated = probabilities[indices, labels] * factors[labels] / (probabilities @ factors)
        likelihoods = (1 - floors) * calibrated[None] + noise_likelihoods
        return np.log(likelihoods).sum(axis=1, dtype=np.float64)

    predicted, margins = compute_top_classes_and_margins(logits)
    if is_clustered:
        coarse_grid = _MEAN_MARGINS
        bound = _compute_min_mean_margin(margins, predicted, _NULL_SEPARATION)
        min_mean_margin = max(bound, min(_LOW_BOUND_FACTOR * bound, _MAX_RAISED_BOUND))
    else:
        coarse_grid = _UNCLUSTERED_MEAN_MARGINS
        min_mean_margin = float(coarse_grid[0])
    inverse_temperatures = (coarse_grid / (margins.mean() + 1e-6)).astype(np.float32)
    # Without interpolation, a floor would compensate for a temperature that is slightly wrong.
    spline = CubicSpline(
        np.log(coarse_grid), [compute_log_likelihoods(value) for value in inverse_temperatures]
    )
    fine_grid = np.geomspace(min_mean_margin, coarse_grid[-1], _FINE_GRID_SIZE)
    log_likelihoods = spline(np.log(fine_grid)).max(axis=0)

    error_rate = _FLOORS[log_likelihoods.argmax()] * (1 - frequencies @ frequencies)
    penalty = 0 if is_clustered else _UNCLUSTERED_LOG_RATIO_PENALTY
    log_ratio = log_likelihoods.max() - log_likelihoods[0] - penalty
    return float(error_rate * expit(2 * (log_ratio - MIN_LOG_LIKELIHOOD_RATIO)))


def estimate_pair_floors(
    margins: np.ndarray, is_second: np.ndarray, is_clustered: bool
) -> tuple[np.ndarray, float]:
    """The floors [2] of a pair of classes, and their log-likelihood ratio against no floor.

    The floors are the fraction of the first class that is labelled as the second, and the reverse.
    `margins` [N] are the second class's logit minus the first's, and `is_second` [N] the labels.
    """
    label_counts = np.bincount(is_second, minlength=2)
    log_odds = np.log((label_counts[1] + 1) / (label_counts[0] + 1))
    centres, second_counts, bin_sizes = _bin_margins(margins, is_second, label_counts)
    centres /= np.abs(margins).mean() + 1e-6
    if is_clustered:
        min_scale = _compute_min_mean_margin(np.abs(margins), margins > 0, _NULL_PAIR_SEPARATION)
    else:
        min_scale = _UNCLUSTERED_MEAN_MARGINS[1]

    def compute_log_likelihoods(grid_size: int, floors: np.ndarray) -> np.ndarray:
        """[F, F] for each pair of `floors` [F], at its best temperature and bias."""
        scales = np.geomspace(min_scale, _MEAN_MARGINS[-1], grid_size)
        biases = log_odds + np.linspace(-_MAX_PAIR_BIAS, _MAX_PAIR_BIAS, grid_size)
        scale, bias, first, second, centre = np.ix_(scales, biases, floors, floors, centres)
        probabilities = first + (1 - first - second) * expit(scale * centre + bias)
        probabilities = probabilities.clip(1e-9, 1 - 1e-9)
        second_terms = np.log(probabilities) @ second_counts
        first_terms = np.log1p(-probabilities) @ (bin_sizes - second_counts)
        return (second_terms + first_terms).max(axis=(0, 1))

    log_likelihoods = compute_log_likelihoods(13, _PAIR_FLOORS)
    null_log_likelihood = compute_log_likelihoods(61, np.zeros(1)).item()
    best = np.unravel_index(log_likelihoods.argmax(), log_likelihoods.shape)
    return _PAIR_FLOORS[list(best)], log_likelihoods.max() - null_log_likelihood


def compute_balanced_moments(margins: np.ndarray, predicted: np.ndarray) -> tuple[float, float]:
    """The mean and variance of `margins` [N], with less weight on large `predicted` classes.

    Most samples of a large class are far from a rare one, even if the two overlap. Equal weights
    would let a class of two samples dominate, so each class weighs the square root of its size.
    """
    weights = np.bincount(predicted)[predicted.astype(int)] ** -0.5
    mean = np.average(margins, weights=weights)
    return float(mean), float(np.average((margins - mean) ** 2, weights=weights)) + 1e-6


def _bin_margins(
    margins: np.ndarray, is_second: np.ndarray, label_counts: np.ndarray
) -> np.ndarray:
    """[3, bin_count]: each quantile bin's mean margin, count of `is_second`, and size."""
    order = np.argsort(margins)
    # Both labels have the same total weight, or a rare class would fall into a single bin.
    cumulative_weights = np.cumsum(1 / label_counts[is_second[order].astype(int)])
    quantiles = np.linspace(0, cumulative_weights[-1], _PAIR_BIN_COUNT, endpoint=False)
    edges = np.searchsorted(cumulative_weights, quantiles)
    bins = np.split(order, np.unique(edges[edges > 0]))
    return np.array(
        [(margins[indices].mean(), is_second[indices].sum(), len(indices)) for indices in bins]
    ).T


def _compute_min_mean_margin(
    margins: np.ndarray, predicted: np.ndarray, null_separation: float
) -> float:
    """A lower bound in calibrated logits, from non-negative `margins` [N] on any scale.

    If all margins are similar, labels cannot distinguish noise from uncertainty. But then few
    samples lie near a boundary, and for Gaussian classes the mean margin is 2 · mean² / variance.
    Real tails are heavier, so the bound is mean² / variance - `null_separation`.
    """
    mean, variance = compute_balanced_moments(margins, predicted)
    separation = mean**2 / variance
    return float(np.clip(separation - null_separation, _MEAN_MARGINS[0], _MEAN_MARGINS[-1] / 4))
