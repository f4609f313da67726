"""Limits the posterior's expected number of wrong labels to what the noise floor supports."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from s3_jax.auditing.bayes import Posterior
from s3_jax.auditing.noise_floor import MIN_LOG_LIKELIHOOD_RATIO, estimate_pair_floors
from s3_jax.auditing.numerics import split_into_chunks, sum_by_label
from s3_jax.auditing.strata import Stratum

# People mislabel difficult images more often than clear ones. On CIFAR-N the overall rate is up
# to three times the floor.
_MAX_FLOOR_MULTIPLE = 3
_MIN_EXPECTED_ERRORS = 0.3  # keeps the ranking of the samples, and is too few to flag one
_MIN_PAIR_ERRORS = 5
_MISSED_PAIR_FRACTION = 0.5  # where some pairs are noisy, the test misses the most similar ones
_MIN_LOG_FACTOR = -70.0
_EPSILON = 1e-20


class Predictions(NamedTuple):
    top_classes: np.ndarray  # [N]
    compute_logits: Callable[[np.ndarray], np.ndarray]  # sample indices [n] -> [n, K]
    reliability: float  # from 0 to 1; errors beyond the floor are allowed in proportion to it
    is_clustered: bool


def keep_given_labels(posterior: Posterior, labels: np.ndarray) -> None:
    """Scale the expected number of wrong labels down to `_MIN_EXPECTED_ERRORS`, in place."""
    indices = np.arange(len(labels))
    error_count = np.sum(1 - posterior.class_probabilities[indices, labels])
    factor = _MIN_EXPECTED_ERRORS / max(error_count, 1)
    for probabilities in posterior:
        probabilities *= factor
    posterior.class_probabilities[indices, labels] += 1 - factor


def limit_expected_errors(
    posterior: Posterior,
    labels: np.ndarray,
    predictions: Predictions,
    stratum: Stratum,
    floor: float,
) -> None:
    """Lower the odds of the errors in `stratum` to a multiple of the rate `floor`, in place.

    Errors between a pair of classes that has a floor of its own are exempt.
    """
    probabilities, indices = posterior.class_probabilities, stratum.counted_indices
    class_count, given_labels = probabilities.shape[1], labels[indices]
    multiple = 1 + (_MAX_FLOOR_MULTIPLE - 1) * predictions.reliability * predictions.is_clustered
    max_error_count = max(multiple * floor * len(indices), _MIN_EXPECTED_ERRORS)

    chunks = split_into_chunks(len(indices), class_count)
    error_counts = np.zeros((class_count, class_count))  # [given, true]
    for chunk in chunks:
        error_counts += sum_by_label(
            probabilities[indices[chunk]], given_labels[chunk], class_count
        )
    np.fill_diagonal(error_counts, 0)
    # With two classes, an OOD sample is indistinguishable from a misclassified one.
    includes_ood = class_count == 2
    limited_mass = posterior.ood_probability[indices].astype(np.float64) * includes_ood
    if error_counts.sum() + limited_mass.sum() <= max_error_count:
        return

    is_exempt = _find_noisy_pairs(error_counts, labels, predictions, indices)
    max_error_count += _MISSED_PAIR_FRACTION * error_counts[is_exempt].sum()
    for chunk in chunks:
        is_limited = ~is_exempt[given_labels[chunk]]
        limited_mass[chunk] += probabilities[indices[chunk]].sum(axis=1, where=is_limited)
    label_mass = probabilities[indices, given_labels].astype(np.float64) + _EPSILON

    def count_excess_errors(log_factor: float) -> float:
        scaled_mass = np.exp(log_factor) * limited_mass
        errors = (limited_mass + label_mass) * scaled_mass / (scaled_mass + label_mass)
        return np.sum(errors) - max_error_count

    if count_excess_errors(0) <= 0:
        return
    factor = np.exp(brentq(count_excess_errors, _MIN_LOG_FACTOR, 0, xtol=1e-3))
    all_indices = np.flatnonzero(stratum.offsets >= 0)
    for chunk in split_into_chunks(len(all_indices), class_count):
        _scale_error_odds(posterior, labels, all_indices[chunk], factor, is_exempt, includes_ood)


def _scale_error_odds(
    posterior: Posterior,
    labels: np.ndarray,
    indices: np.ndarray,
    factor: float,
    is_exempt: np.ndarray,
    includes_ood: bool,
) -> None:
    """Multiply by `factor` except where `is_exempt` [K given, K true], and normalize, in place."""
    class_probabilities, ood_probability = posterior
    scaled = class_probabilities[indices] * np.where(is_exempt[labels[indices]], 1, factor)
    scaled[np.arange(len(indices)), labels[indices]] += _EPSILON
    totals = scaled.sum(axis=1)
    if includes_ood:
        scaled_ood = factor * ood_probability[indices]
        ood_probability[indices] = scaled_ood / (scaled_ood + totals)
    class_probabilities[indices] = scaled * ((1 - ood_probability[indices]) / totals)[:, None]


def _find_noisy_pairs(
    error_counts: np.ndarray, labels: np.ndarray, predictions: Predictions, indices: np.ndarray
) -> np.ndarray:
    """bool [K given, K true]: the diagonal, and the pairs of classes with a floor of their own.

    Only the 2K pairs with the highest `error_counts` [K, K] are tested, on the samples `indices`.
    """
    class_count, given_labels = len(error_counts), labels[indices]
    pair_totals = np.triu(error_counts + error_counts.T)
    pairs = np.argwhere(pair_totals >= _MIN_PAIR_ERRORS)
    pairs = pairs[np.argsort(-pair_totals[*pairs.T])[: 2 * class_count]]
    log_ratios, floors = np.zeros(len(pairs)), np.zeros((len(pairs), 2))
    for pair_index, pair in enumerate(pairs):
        subset = indices[(given_labels == pair[0]) | (given_labels == pair[1])]
        subset = subset[np.isin(predictions.top_classes[subset], pair)]
        if len(subset):
            margins = np.diff(predictions.compute_logits(subset)[:, pair])[:, 0]
            floors[pair_index], log_ratios[pair_index] = estimate_pair_floors(
                margins, labels[subset] == pair[1], predictions.is_clustered
            )

    accepted = _select_significant_pairs(log_ratios, class_count, predictions.is_clustered)
    is_noisy = np.eye(class_count, dtype=bool)
    is_noisy[pairs[accepted, ::-1], pairs[accepted]] = floors[accepted] > 0
    return is_noisy


def _select_significant_pairs(
    log_ratios: np.ndarray, class_count: int, is_clustered: bool
) -> np.ndarray:
    """Indices into the log-likelihood ratios, by a step-up procedure like Benjamini-Hochberg."""
    order = np.argsort(-log_ratios)
    prior_odds = class_count * (class_count - 1) / 2 / np.arange(1, len(log_ratios) + 1)
    # Without clusters, a pair's margins are unreliable, so the correction is stricter.
    corrections = np.log(prior_odds) * (0.5 if is_clustered else 1.5)
    is_significant = log_ratios[order] > MIN_LOG_LIKELIHOOD_RATIO + corrections
    return order[: np.flatnonzero(is_significant).max(initial=-1) + 1]
