"""Images whose quality is low both in absolute terms and for their data set."""

from typing import NamedTuple

import numpy as np


class _Limit(NamedTuple):
    """A measure is low if it is below both `value` and `ratio` times the data set's `quantile`."""

    value: float
    ratio: float
    quantile: float


# In order of precedence: a blank image is not also dark, nor a dark one blurred.
_PIXEL_LIMITS = {
    "blank": ("contrast", _Limit(value=10, ratio=0.25, quantile=0.75)),
    "dark": ("highlight", _Limit(value=100, ratio=0.5, quantile=0.25)),
    "overexposed": ("unclipped_fraction", _Limit(value=0.5, ratio=0.65, quantile=0.25)),
    "blurred": ("sharpness", _Limit(value=0.25, ratio=0.55, quantile=0.25)),
}
# These measures are the ratio to the median, or its inverse, whichever is at most 1.
_SIZE_LIMIT = _Limit(value=1, ratio=0.55, quantile=0.1)
_SHAPE_LIMIT = _Limit(value=0.55, ratio=0.7, quantile=0.1)
_MIN_NORMAL_COUNT = 5  # fewer images than this do not make a property normal, in a set or a class


def score_quality(fingerprints: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """By issue, a score [N] for each image: 0 without it, 0.5 at its limit, and 1 at worst.

    Args:
        fingerprints: [N] of FINGERPRINT.
        labels: [N]. A property of most images of a class is normal for that class.
    """
    measures, scores = fingerprints["quality"], {}
    is_candidate = np.ones(len(fingerprints), bool)
    for issue, (name, limit) in _PIXEL_LIMITS.items():
        scores[issue] = _score_measure(measures[name], limit, is_candidate, labels)
        if issue == "overexposed":
            scores[issue][measures["has_white_background"]] = 0
        is_candidate &= scores[issue] == 0

    log_widths, log_heights = np.log(fingerprints["size"].T.astype(float))
    log_ratios = np.abs(log_widths - log_heights)  # portrait and landscape are the same shape
    is_candidate = np.ones(len(fingerprints), bool)
    for issue, logarithms, limit in (
        ("odd_shape", log_ratios, _SHAPE_LIMIT),
        ("odd_size", (log_widths + log_heights) / 2, _SIZE_LIMIT),
    ):
        median = np.quantile(logarithms, 0.5, method="lower")
        ratios = np.exp(-np.abs(logarithms - median))
        scores[issue] = _score_measure(ratios, limit, is_candidate, labels)
        is_candidate &= scores[issue] == 0
    return scores


def _score_measure(
    values: np.ndarray, limit: _Limit, is_candidate: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    ordered = np.sort(values[is_candidate])  # the highest value is never low, so there is one
    min_rank = min(_MIN_NORMAL_COUNT - 1, len(ordered) // 2)
    reference = ordered[max(int(limit.quantile * len(ordered)), min_rank)]
    threshold = min(limit.value, limit.ratio * reference)
    is_low = is_candidate & (values < threshold)
    low_counts = np.bincount(labels, is_low)
    is_normal = (2 * low_counts > np.bincount(labels)) & (low_counts >= _MIN_NORMAL_COUNT)
    is_low &= ~is_normal[labels]
    scores = np.zeros(len(values))
    scores[is_low] = 1 - values[is_low] / (2 * threshold)
    return scores
