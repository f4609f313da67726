"""Margins, class priors and Bayes' rule, which the audit and the label posterior share."""

import numpy as np


def compute_top_classes_and_margins(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each row of float `scores` [N, K]: the argmax, and the maximum minus the next highest."""
    remaining = np.array(scores)
    indices, top_classes = np.arange(len(remaining)), remaining.argmax(axis=1)
    top_scores = remaining[indices, top_classes]
    remaining[indices, top_classes] = -np.inf
    return top_classes, top_scores - remaining.max(axis=1)


def compute_smoothed_frequencies(
    labels: np.ndarray, class_count: int, pseudocount: float
) -> np.ndarray:
    """[K] the frequencies of `labels` [N], with `pseudocount` added to each class's count."""
    label_counts = np.bincount(labels, minlength=class_count)
    return (label_counts + pseudocount) / (len(labels) + pseudocount * class_count)


def compute_softmax(logits: np.ndarray) -> np.ndarray:
    """Of each row of `logits` [N, K]. Exponents are clipped at -40, as subnormals are slow."""
    probabilities = logits - logits.max(axis=1, keepdims=True)
    np.maximum(probabilities, -40, out=probabilities)
    np.exp(probabilities, out=probabilities)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities


def compute_joint_and_marginal(
    prior: np.ndarray, likelihoods: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The numerator [N, K] and the denominator [N] of Bayes' rule.

    `prior` [N, K] is P(class | image), and `likelihoods` [N, K] is P(given label | class).
    """
    joint = prior * likelihoods
    return joint, joint.sum(axis=1)
