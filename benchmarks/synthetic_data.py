"""Random data with CIFAR's shapes. No timing depends on the pixel values."""

import numpy as np

type ImagesAndLabels = tuple[np.ndarray, np.ndarray]


def create_random_cifar(class_count: int, sample_count: int = 50_000) -> dict[str, ImagesAndLabels]:
    """A training split of `sample_count` images, and a test split a fifth of that size."""
    random = np.random.default_rng(0)
    splits = {}
    for name, split_size in (("train", sample_count), ("test", sample_count // 5)):
        images = random.integers(256, size=(split_size, 32, 32, 3), dtype=np.uint8)
        splits[name] = images, np.arange(split_size) % class_count
    return splits
