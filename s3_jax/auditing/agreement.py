"""Whether the given labels agree with the predictions more often than by chance."""

import numpy as np

MIN_AGREEMENT_Z_SCORE = 3


def compute_agreement_z_score(labels: np.ndarray, predicted: np.ndarray, class_count: int) -> float:
    """The accuracy of `predicted` [N] on `labels` [N], standardized under a permutation null."""
    sample_count = len(labels)
    label_frequencies = np.bincount(labels, minlength=class_count) / sample_count
    predicted_frequencies = np.bincount(predicted, minlength=class_count) / sample_count
    chance_accuracy = label_frequencies @ predicted_frequencies
    products = label_frequencies * predicted_frequencies
    cubic_term = products @ (label_frequencies + predicted_frequencies)
    variance = (chance_accuracy + chance_accuracy**2 - cubic_term) / max(sample_count - 1, 1)
    accuracy = np.mean(labels == predicted)
    return float((accuracy - chance_accuracy) / np.sqrt(np.maximum(variance, 1e-12)))
