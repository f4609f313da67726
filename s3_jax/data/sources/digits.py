"""The 1,797 handwritten digits that ship with scikit-learn (Alpaydin and Kaynak, 1998)."""

from dataclasses import replace

import numpy as np

from s3_jax.config import Config
from s3_jax.data.sample_table import SampleTable
from s3_jax.data.sources.registry import register_source
from s3_jax.data.validation import validate_images
from s3_jax.errors import UserError

# The map in use for MNIST: 2 to 7, 3 to 8, 7 to 1, and 5 and 6 to each other.
_CONFUSIONS = np.array([0, 1, 7, 8, 4, 6, 5, 1, 8, 9])


@register_source("digits", is_benchmark=True, is_shuffled=True)
def open_digits(config: Config) -> SampleTable:
    if config.data.path is not None:
        raise UserError("digits reads no data.path. For your own images use --config=custom.")
    return load_digits()


def load_digits() -> SampleTable:
    """A fixed random fifth is the test split, whatever the run's seed."""
    from sklearn import datasets  # slow to import

    digits = datasets.load_digits()
    order = np.random.RandomState(0).permutation(len(digits.target))
    images = validate_images(np.rint(digits.images[order] * 255 / 16).astype(np.uint8))
    labels = digits.target[order].astype(np.int32)
    train_count = len(order) * 4 // 5
    splits = {
        "train": (images[:train_count], labels[:train_count]),
        "test": (images[train_count:], labels[train_count:]),
    }
    table = SampleTable.from_arrays(splits, range(10))
    return replace(table, true_labels=labels[:train_count], confusions=_CONFUSIONS)
