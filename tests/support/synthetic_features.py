"""Synthetic features for tests of the audit."""

import numpy as np


def create_overlapping_classes(seed, class_sizes, spread):
    """Features [N, 32] and true labels [N] of unit Gaussians, whose centres have std `spread`."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(class_sizes)), class_sizes)
    centres = spread * rng.normal(size=(len(class_sizes), 32))
    return centres[labels] + rng.normal(size=(len(labels), 32)), labels
