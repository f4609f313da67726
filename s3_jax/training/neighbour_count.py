"""The choice of `select.k`."""

import numpy as np

from s3_jax.runtime.messages import logger


def suggest_k(labels: np.ndarray) -> int:
    """A third of the median class, so that a sample's neighbours can all be of its own class."""
    class_sizes = np.bincount(labels)
    return int(np.clip(np.median(class_sizes[class_sizes > 0]) // 3, 3, 200))


def warn_if_k_is_large(k: int, labels: np.ndarray) -> None:
    class_size = len(labels) / len(np.unique(labels))
    if k > max(class_size, 3):
        logger.warning(
            f"k is {k}, but a class has about {class_size:.0f} samples. Selection is better with "
            f"a smaller k, such as {suggest_k(labels)}."
        )
