"""A config's accuracy on the true labels of a held-out tenth of its training split, for tuning.

python -m benchmarks.held_out --config=cifar10:cpu [--config.FIELD=VALUE ...]

The test split is not used.
"""

import argparse
import sys
import tempfile

import numpy as np

import s3_jax
from s3_jax.cli.flags import extract_overrides
from s3_jax.config.loading import normalize_config
from s3_jax.data.loading import load_dataset, open_dataset
from s3_jax.runtime.devices import create_local_mesh


def main(arguments: list[str]) -> float:
    arguments, overrides = extract_overrides(arguments)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", required=True)
    config = s3_jax.get_config(parser.parse_args(arguments).config, overrides)
    normalized = normalize_config(config)
    dataset, _ = load_dataset(normalized, open_dataset(normalized), create_local_mesh())
    if dataset.true_labels is None:
        parser.error("this data's true labels are not known")

    images, labels = np.asarray(dataset.train.images), dataset.train.labels
    training_count = len(labels) * 9 // 10
    train = images[:training_count], labels[:training_count]
    test = images[training_count:], dataset.true_labels[training_count:]
    # `load_dataset` has already applied both.
    config.noise.kind = "none"
    config.data.limit = None
    with tempfile.TemporaryDirectory() as workdir:
        run = s3_jax.train(config, workdir, {"train": train, "test": test})
    return run.metrics[-1]["test_accuracy"]


if __name__ == "__main__":
    print(f"{main(sys.argv[1:]):.2%}")
