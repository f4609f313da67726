"""What only fine-tuning reads: unlabelled images, and a validation split beside a test split."""

from collections import Counter
from dataclasses import replace

import numpy as np

from s3_jax.config import Config
from s3_jax.data.dataset import Dataset, Split
from s3_jax.data.duplicates import find_duplicate_sets, find_training_duplicates
from s3_jax.data.sample_table import SampleTable

_MAX_VALIDATION_COUNT = 2000  # enough to detect a loss of about one point


def add_extra_splits(config: Config, dataset: Dataset) -> Dataset:
    """`dataset` with `validation` and `unlabelled`, at the size of its training images."""
    table, size = dataset.table, dataset.train.images.shape[1:3]

    def create_split(source: SampleTable, name: str, max_count: int | None) -> Split | None:
        indices = np.sort(np.random.RandomState(0).permutation(source.find_split(name))[:max_count])
        return Split.from_table(source, indices).resize((size[0], size[1])) or None

    if dataset.test_name == "test":
        max_count = min(config.data.limit or _MAX_VALIDATION_COUNT, _MAX_VALIDATION_COUNT)
        dataset = replace(dataset, validation=create_split(table, "validation", max_count))
    if table.unlabelled and config.select.method == "probe":
        source = replace(table.unlabelled, decoding=table.decoding)
        skipped = Counter(table.skipped) - Counter(source.skipped)
        dataset = replace(
            dataset,
            table=replace(table, skipped=tuple(skipped.elements())),
            unlabelled=create_split(source, "train", config.data.limit),
        )
    return dataset


def decode_extra_splits(dataset: Dataset, keep_pixels: bool) -> Dataset:
    """The training split must be decoded. Its duplicates are left out of `validation`."""
    train, skipped = dataset.train, list(dataset.table.skipped)

    def decode_split(split: Split | None) -> Split | None:
        if split is None:
            return None
        decoded, failures = split.decode(train.fingerprints.dtype, keep_pixels)
        skipped.extend(failures)
        return decoded or None

    validation, unlabelled = decode_split(dataset.validation), decode_split(dataset.unlabelled)
    if validation:
        fingerprints = np.concatenate([train.fingerprints, validation.fingerprints])
        set_ids = find_duplicate_sets(fingerprints, train.labels)
        is_duplicate = find_training_duplicates(set_ids, len(train))
        validation = validation.take(np.flatnonzero(~is_duplicate)) or None
    table = replace(dataset.table, skipped=tuple(skipped))
    return replace(dataset, table=table, validation=validation, unlabelled=unlabelled)
