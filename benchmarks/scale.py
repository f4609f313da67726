"""The peak memory of `s3_jax.select` on many samples, including its input and its imports.

python -m benchmarks.scale --rows=500000 --width=128
"""

import argparse
import json
from collections.abc import Sequence

import numpy as np

import s3_jax
from benchmarks.memory import get_peak_memory

_NOISE_RATE = 0.3


def main(arguments: Sequence[str] | None = None) -> dict[str, float | None]:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"rows": 500_000, "width": 128, "classes": 1000, "k": 200}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    flags = parser.parse_args(arguments)

    random = np.random.default_rng(0)
    true_labels, random_labels = random.integers(flags.classes, size=(2, flags.rows))
    labels = np.where(random.random(flags.rows) < _NOISE_RATE, random_labels, true_labels)
    features = random.standard_normal((flags.classes, flags.width), np.float32)[true_labels]
    features += random.standard_normal(features.shape, np.float32)

    is_clean = s3_jax.select(features, labels, flags.k)
    accuracy = np.mean(is_clean == (labels == true_labels))
    return {**vars(flags), "selection_accuracy": accuracy, **get_peak_memory()}


if __name__ == "__main__":
    print(json.dumps(main(), indent=2))
