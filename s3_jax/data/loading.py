"""From a config to the dataset that it trains on."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from jax.sharding import Mesh

from s3_jax.config import Config
from s3_jax.config.record import Record
from s3_jax.data.dataset import HELD_OUT, Dataset, Duplicates
from s3_jax.data.decoding_settings import DecodingSettings
from s3_jax.data.duplicates import find_duplicate_sets, find_training_duplicates
from s3_jax.data.extra_splits import add_extra_splits, decode_extra_splits
from s3_jax.data.fingerprints import FINGERPRINT, HASH_ONLY
from s3_jax.data.holdout import StoredSplit, adjust_holdout, split_holdout
from s3_jax.data.images import LazyImages
from s3_jax.data.intensity_range import choose_decoding_settings
from s3_jax.data.loader import should_stream
from s3_jax.data.noise import Noise
from s3_jax.data.noise_config import apply_configured_noise, validate_noise_config
from s3_jax.data.sample_table import SampleTable
from s3_jax.data.sources import SOURCES, has_official_splits, open_source
from s3_jax.data.sources.arrays import Arrays, load_arrays
from s3_jax.data.sources.walk import select_listed_formats
from s3_jax.data.subsets import apply_limit
from s3_jax.data.unlabelled import drop_unlabelled
from s3_jax.errors import UserError


def open_table(
    config: Config, arrays: Arrays | None = None, run_class_names: Collection[Any] | None = None
) -> SampleTable:
    """All labelled samples of `arrays`, or else of the config's source.

    `run_class_names` are those of an existing run on this data.
    """
    table = open_source(config) if arrays is None else load_arrays(arrays)
    return drop_unlabelled(table, run_class_names)


def open_run_table(
    record: Record, config: Config | None = None, arrays: Arrays | None = None
) -> SampleTable:
    """`open_table` as the run of `record` lists and decodes images. `config` replaces its own."""
    decoding = DecodingSettings.from_record_data(record.data)
    with select_listed_formats(decoding):
        table = open_table(config or record.config, arrays, record.class_names)
    return replace(table, decoding=decoding)


def open_dataset(
    config: Config, arrays: Arrays | None = None, resumed: Record | None = None
) -> Dataset:
    """The splits, with the decoding settings of `resumed`, or else those that suit the images."""
    if resumed is not None:
        return split_table(config, open_run_table(resumed, config, arrays))
    return choose_decoding(config, split_table(config, open_table(config, arrays)))


def choose_decoding(config: Config, dataset: Dataset) -> Dataset:
    """`dataset` with the decoding settings that suit a sample of its training images."""
    if isinstance(images := dataset.train.images, LazyImages):
        decoding = choose_decoding_settings(images.sources)
        if decoding != dataset.table.decoding:
            return split_table(config, replace(dataset.table, decoding=decoding))
    return dataset


def split_table(config: Config, table: SampleTable) -> Dataset:
    """The training and test splits that `config` asks for. No image file is opened."""
    data, dataset = config.data, Dataset.from_table(table)
    if not dataset.train:
        raise UserError(f"{data.path or data.tfds or data.source} has no training split.")
    if dataset.test is None:
        dataset = split_holdout(dataset, data.validation_share)
    if data.limit is None:
        return dataset
    return apply_limit(dataset, data.limit, SOURCES[data.source].is_shuffled)


def load_dataset(
    config: Config, dataset: Dataset, mesh: Mesh, stored_split: StoredSplit | None = None
) -> tuple[Dataset, Noise | None]:
    """`dataset` decoded, with no duplicate of a training image to score, and with its noise.

    `stored_split` is that of a run that is resuming.
    """
    validate_noise_config(config, dataset.class_names)
    dataset = _resize(config, dataset)
    if config.model.head == "probe":
        dataset = add_extra_splits(config, dataset)
    is_official = has_official_splits(config) and dataset.test_name != HELD_OUT
    keep_pixels = not should_stream(config, dataset, mesh)
    dataset = _decode(dataset, HASH_ONLY if is_official else FINGERPRINT, keep_pixels)
    dataset = decode_extra_splits(dataset, keep_pixels)

    duplicates = _find_duplicates(dataset)
    if dataset.test and dataset.test_name == HELD_OUT:
        adjusted = adjust_holdout(dataset, duplicates.set_ids, stored_split)
        if adjusted is not dataset:
            dataset, duplicates = adjusted, _find_duplicates(adjusted)
    if dataset.test and not is_official:
        is_excluded = find_training_duplicates(duplicates.set_ids, len(dataset.train))
        duplicates = duplicates._replace(excluded_count=int(is_excluded.sum()))
        dataset = replace(dataset, test=dataset.test.take(np.flatnonzero(~is_excluded)) or None)

    table, true_labels = dataset.table, None
    if table.true_labels is not None:
        true_labels = table.true_labels[table.ids[dataset.train.indices].astype(int)]
    dataset, noise = apply_configured_noise(config, replace(dataset, true_labels=true_labels))
    if noise and np.any(noise.outsiders >= 0):  # it has replaced images
        duplicates = _find_duplicates(dataset)
    return replace(dataset, duplicates=duplicates), noise


def _resize(config: Config, dataset: Dataset) -> Dataset:
    if config.data.image_size is None:
        if isinstance(dataset.train.images, LazyImages) or config.data.margin:
            raise UserError("Set data.image_size: image files, and data.margin, need one.")
        return dataset
    length = config.data.image_size + 2 * config.data.margin
    test = dataset.test and dataset.test.resize((length, length))
    return replace(dataset, train=dataset.train.resize((length, length)), test=test)


def _decode(dataset: Dataset, dtype: np.dtype, keep_pixels: bool) -> Dataset:
    """Unreadable images move to the table's `skipped`."""
    table = dataset.table
    train, skipped = dataset.train.decode(dtype, keep_pixels)
    if not train:
        (sample_id, reason), file = skipped[0], table.files[dataset.train.indices[0]]
        raise UserError(
            "No training image can be read. The first is "
            f"{file if isinstance(file, str) else sample_id}: {reason}. "
            "A table's paths are relative to the table's directory."
        )
    if len(np.unique(train.labels)) < 2:
        example = " Skipped as unreadable: {}: {}.".format(*skipped[0]) if skipped else ""
        raise UserError(f"The training images are of fewer than two classes.{example}")
    test, skipped_tests = dataset.test.decode(dtype, keep_pixels) if dataset.test else (None, [])
    table = replace(table, skipped=(*table.skipped, *skipped, *skipped_tests))
    return replace(dataset, table=table, train=train, test=test or None)


def _find_duplicates(dataset: Dataset) -> Duplicates:
    splits = [split for split in (dataset.train, dataset.test) if split]
    fingerprints = np.concatenate([split.fingerprints for split in splits])
    return Duplicates(
        indices=np.concatenate([split.indices for split in splits]),
        set_ids=find_duplicate_sets(fingerprints, dataset.train.labels),
        fingerprints=fingerprints,
        excluded_count=0,
    )
