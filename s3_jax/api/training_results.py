"""The audit of the given labels that a training run ends with."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from s3_jax.api.image_checks import add_quality_issues, expand_ids, rank_duplicate_sets
from s3_jax.api.results import (
    audit_samples,
    create_report_data,
    get_data_title,
    write_results,
)
from s3_jax.auditing.diagnostics import log_absent_classes
from s3_jax.config import Config
from s3_jax.data.content_hashes import hash_contents
from s3_jax.data.dataset import HELD_OUT, Dataset, Duplicates, Split
from s3_jax.data.decoding import read_thumbnail, read_thumbnail_or_placeholder
from s3_jax.data.duplicates import find_duplicate_sets
from s3_jax.data.images import read_batches
from s3_jax.data.sample_table import SampleTable
from s3_jax.data.sources import has_official_splits
from s3_jax.method.groups import factorize, merge_groups
from s3_jax.runtime.prefetch import split_into_tasks
from s3_jax.storage.workdir import Workdir
from s3_jax.training.scores import Metrics


def hash_samples(dataset: Dataset, config: Config) -> SampleTable:
    """The dataset's table with its content hashes.

    Call it before training, so that a file that is replaced meanwhile inherits no verdict.
    """
    table, content_hashes = dataset.table, dataset.table.content_hashes.copy()
    if table.arrays:
        assert dataset.duplicates is not None
        indices, hashes = (
            dataset.duplicates.indices,
            [value.tobytes() for value in dataset.duplicates.pixel_hashes],
        )
    else:
        is_partial = _is_partial(config)
        indices = dataset.train.indices if is_partial else np.arange(len(table))
        if is_partial and dataset.test and dataset.test_name == HELD_OUT:
            indices = np.concatenate([indices, dataset.test.indices])
        hashes = hash_contents(table.files[indices])
    content_hashes[indices] = np.array(hashes, object)
    return replace(table, content_hashes=content_hashes)


def write_training_results(
    workdir: Workdir,
    config: Config,
    dataset: Dataset,
    features: np.ndarray,
    metrics: Sequence[Metrics],
    unlabelled_predictions: np.ndarray,
) -> None:
    """`dataset.table` must have its hashes.

    Args:
        features: [N, D] of the training split. A frozen encoder's include any hold-out after it.
        unlabelled_predictions: a class index for each sample of `dataset.unlabelled`.
    """
    train, duplicates = dataset.train, dataset.duplicates
    assert duplicates is not None
    splits = [train, dataset.test] if dataset.test and len(features) > len(train) else [train]
    indices = np.concatenate([split.indices for split in splits])
    order = dataset.table.get_order_starting_with(indices)
    samples = dataset.table.take(order)
    samples.labels[: len(train)] = train.labels  # with any synthetic noise
    set_ids, pixel_ids = (
        expand_ids(values, duplicates.indices, len(samples))[order]
        for values in (duplicates.set_ids, duplicates.pixel_hashes)
    )
    result = audit_samples(
        features,
        samples.take(np.arange(len(indices))),
        factorize(set_ids[: len(indices)].tolist()),
        pixel_ids[: len(indices)],
        are_features_trained=config.model.head != "probe",
    )

    def read_thumbnails(indices: np.ndarray, size: int) -> Iterator[np.ndarray]:
        is_training = indices < len(train)
        batches = read_batches(train.images, split_into_tasks(indices[is_training]))
        training_images = (image for batch in batches for image in batch)
        for index in indices.tolist():
            if index < len(train):
                yield read_thumbnail(next(training_images).view, size)
            else:
                yield read_thumbnail_or_placeholder(
                    samples.get_source(index), size, samples.decoding
                )

    log_absent_classes(result, samples.class_names)
    if not _is_partial(config):
        duplicates = _add_other_splits(dataset, duplicates)
    # A frozen encoder's features show further duplicates, as in an audit.
    set_ids = merge_groups(
        expand_ids(duplicates.set_ids, duplicates.indices, len(samples)),
        expand_ids(result.duplicate_ids, indices, len(samples)),
    )[duplicates.indices]
    decoded_indices = np.argsort(order)[duplicates.indices]
    duplicate_sets = rank_duplicate_sets(
        samples,
        decoded_indices,
        duplicates.fingerprints,
        set_ids,
        result.verdicts.error_probability,
    )
    title = get_data_title(config, samples)
    data = create_report_data(result, samples, duplicate_sets, title, metrics)
    data = add_quality_issues(data, decoded_indices, duplicates.fingerprints)
    if dataset.unlabelled and dataset.table.unlabelled:
        ids = dataset.table.unlabelled.ids[dataset.unlabelled.indices]
        suggestions = list(zip(ids, unlabelled_predictions.tolist(), strict=True))
        data = replace(data, unlabelled_suggestions=suggestions)
    write_results(workdir, data, read_thumbnails)


def _is_partial(config: Config) -> bool:
    """A published or limited set can be far larger than the part in use. The rest is not read."""
    return has_official_splits(config) or config.data.limit is not None


def _add_other_splits(dataset: Dataset, duplicates: Duplicates) -> Duplicates:
    """`duplicates`, extended to the splits that the run neither trains on nor scores."""
    table, (_, height, width, _) = dataset.table, dataset.train.images.shape
    decoded_names = set(table.splits[duplicates.indices])
    splits = [
        Split.from_table(table, table.find_split(name))
        .resize((height, width))
        .decode(duplicates.fingerprints.dtype, keep_pixels=False)[0]
        for name in table.split_names
        if name not in decoded_names
    ]
    if not splits:
        return duplicates
    indices = np.concatenate([part.indices for part in (duplicates, *splits)])
    fingerprints = np.concatenate([part.fingerprints for part in (duplicates, *splits)])
    set_ids = merge_groups(
        find_duplicate_sets(fingerprints, table.labels[dataset.train.indices]),
        expand_ids(duplicates.set_ids, np.arange(len(duplicates.indices)), len(indices)),
    )
    return duplicates._replace(indices=indices, set_ids=set_ids, fingerprints=fingerprints)
