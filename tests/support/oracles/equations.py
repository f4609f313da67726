"""The paper's equations in plain NumPy and exact fractions, one sample at a time."""

from fractions import Fraction

import numpy as np


def compute_cosine_similarities(features):
    normalized = features.astype(np.float64)
    normalized = normalized / np.maximum(np.linalg.norm(normalized, axis=1, keepdims=True), 1e-300)
    return normalized @ normalized.T


def find_neighbours(features, k):
    similarity = compute_cosine_similarities(features)
    np.fill_diagonal(similarity, np.inf)
    return np.argsort(-similarity, axis=1, kind="stable")[:, :k]


def compute_balanced_votes(neighbour_indices, labels, class_count):
    """Eq. 1, before it is normalized."""
    class_sizes = np.bincount(labels, minlength=class_count)
    return [
        [
            Fraction(int(np.sum(labels[indices] == c)), max(int(class_sizes[c]), 1))
            for c in range(class_count)
        ]
        for indices in neighbour_indices
    ]


def compute_clean_mask(neighbour_indices, labels, class_count, threshold):
    """Eq. 2."""
    votes = compute_balanced_votes(neighbour_indices, labels, class_count)
    ratios = [vote[label] / max(vote) for vote, label in zip(votes, labels, strict=True)]
    return np.array([ratio >= Fraction(str(threshold)) for ratio in ratios])


def compute_working_labels(predictions, history_length, given_labels, threshold):
    """Eq. 3 and 4, from the list of every epoch's predictions so far."""
    mean = np.mean(predictions[-history_length:], axis=0, dtype=np.float64)
    return np.where(mean.max(axis=1) > threshold, mean.argmax(axis=1), given_labels)


def compute_cross_entropy(logits, targets):
    """Eq. 6."""
    softmax = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    return -np.mean(np.sum(targets * np.log(softmax), axis=1))


def compute_consistency_loss(predictions, projections):
    """Eq. 7."""
    pairs = zip(predictions, projections, strict=True)
    return -np.mean([q @ p / np.linalg.norm(q) / np.linalg.norm(p) for q, p in pairs])
