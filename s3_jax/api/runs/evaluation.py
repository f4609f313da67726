"""The labelled images that `Run.evaluate` scores."""

import math
import os
import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from s3_jax.config import Config
from s3_jax.config.record import Record
from s3_jax.config.schema import validate_config
from s3_jax.data.dataset import HELD_OUT, Dataset, Split, compute_digest
from s3_jax.data.duplicates import describe_excluded
from s3_jax.data.fingerprints import FINGERPRINT, HASH_ONLY
from s3_jax.data.loading import open_run_table, split_table
from s3_jax.data.sample_table import SampleTable
from s3_jax.data.sources import has_official_splits
from s3_jax.data.sources.arrays import Pair, load_test_arrays
from s3_jax.data.sources.file_system import is_in_container
from s3_jax.data.training_images import TrainingImages
from s3_jax.data.unlabelled import drop_unlabelled
from s3_jax.data.validation import encode_labels
from s3_jax.errors import UserError
from s3_jax.runtime.messages import logger
from s3_jax.storage.tables import describe_skipped
from s3_jax.storage.workdir import Workdir

_MAX_RESIDENT_BYTES = 2**30  # a larger split is decoded again, and not held in memory
_NOT_TRAINED_ON = "not trained on"
_MAX_CONFUSION_CLASS_COUNT = 1_000  # 3 MB of JSON


class EvaluationSplit(NamedTuple):
    split: Split  # at the run's image size, with its class indices
    duplicate_count: int  # further images, which were left out as duplicates of training images


def get_evaluation_splits(
    workdir: Workdir,
    record: Record,
    data: Pair | str | os.PathLike[str] | None,
    array_table: SampleTable | None,
) -> dict[str, EvaluationSplit]:
    """By name, with the main split first.

    `data` is the argument of `Run.evaluate`, and `array_table` the arrays that a run was given.
    """
    loader, config = _SplitLoader(workdir, record), record.config
    if data is None:
        return loader.load_own(array_table or _open_own_table(record))
    if not isinstance(data, str | os.PathLike):
        table = drop_unlabelled(load_test_arrays(data), record.class_names)
        return loader.load(table, {"given": Split.from_table(table, table.find_split("test"))})
    if _is_moved_benchmark(config, data):
        moved = validate_config(config, {"data.path": data})
        return loader.load_own(open_run_table(record, moved))
    changes = {"data.path": data, "data.source": "custom", "data.tfds": None}
    dataset = Dataset.from_table(open_run_table(record, validate_config(config, changes)))
    return loader.load(
        dataset.table, _list_test_splits(dataset) or {_NOT_TRAINED_ON: dataset.train}
    )


def compute_confusion_matrix(
    probabilities: np.ndarray, labels: np.ndarray
) -> list[list[int]] | None:
    """The counts [label][predicted class] for `probabilities` [N, K]. None if K is too large."""
    class_count = probabilities.shape[1]
    if class_count > _MAX_CONFUSION_CLASS_COUNT:
        return None
    cells = labels * class_count + probabilities.argmax(axis=1)
    return np.bincount(cells, minlength=class_count**2).reshape(class_count, -1).tolist()


def _open_own_table(record: Record) -> SampleTable:
    data = record.config.data
    if data.source == "arrays":
        raise UserError(
            "This run was trained on arrays, which its workdir does not keep. Give it test data: "
            "--data=DIRECTORY, or from Python run.evaluate((images, labels))."
        )
    if data.path and not (os.path.exists(data.path) or is_in_container(data.path)):
        raise UserError(f"{data.path} is gone. Give the data's new path with --data.")
    return open_run_table(record)


def _is_moved_benchmark(config: Config, path: str | os.PathLike[str]) -> bool:
    """Whether `path` holds the run's published data set. It never starts a download."""
    if config.data.tfds:
        name = re.split("[/:]", config.data.tfds)[0]
        return any(Path(path).expanduser().glob(f"{name}/**/dataset_info.json"))
    return has_official_splits(config) and config.data.source != "digits"


def _list_test_splits(dataset: Dataset) -> dict[str, Split]:
    table = dataset.table
    splits = {dataset.test_name: dataset.test} if dataset.test else {}
    for name in table.split_names:
        if name not in ("train", dataset.test_name):
            splits[name] = Split.from_table(table, table.find_split(name))
    return splits


class _SplitLoader:
    def __init__(self, workdir: Workdir, record: Record) -> None:
        self._workdir, self._record = workdir, record

    def load_own(self, table: SampleTable) -> dict[str, EvaluationSplit]:
        """The test splits of the data that the run was trained on."""
        dataset = split_table(self._record.config, table)
        if not (splits := _list_test_splits(dataset)):
            raise UserError("This run has no test split. Give it data, as with --data=DIRECTORY.")
        if dataset.test_name == HELD_OUT:
            return self._load_holdout(table, splits[HELD_OUT])
        if not has_official_splits(self._record.config):
            return self.load(table, splits)
        return {
            name: EvaluationSplit(self._decode(table, split, HASH_ONLY), 0)
            for name, split in splits.items()
        }

    def load(self, table: SampleTable, splits: dict[str, Split]) -> dict[str, EvaluationSplit]:
        """`splits` of `table`, without the duplicates of training images."""
        dtype = self._training_images.fingerprints.dtype
        decoded = {name: self._decode(table, split, dtype) for name, split in splits.items()}
        return self._exclude_duplicates(decoded)

    def _load_holdout(self, table: SampleTable, default: Split) -> dict[str, EvaluationSplit]:
        training, indices = self._training_images, self._training_images.holdout_indices
        is_stored = len(indices) and indices.max() < len(table)
        split = Split.from_table(table, indices) if is_stored else default
        split = self._decode(table, split, training.fingerprints.dtype)
        new_hashes = split.pixel_hashes[~np.isin(split.pixel_hashes, training.fingerprints["hash"])]
        if compute_digest(new_hashes) != self._record.data["test_images_digest"]:
            logger.warning(
                "The files have changed since training, so the hold-out is replaced by every image "
                "that the run was not trained on."
            )
            return self.load(table, {_NOT_TRAINED_ON: Dataset.from_table(table).train})
        logger.info("The held-out labels are as noisy as the rest, so this understates accuracy.")
        return self._exclude_duplicates({HELD_OUT: split})

    def _exclude_duplicates(self, splits: dict[str, Split]) -> dict[str, EvaluationSplit]:
        result = {}
        for name, split in splits.items():
            is_duplicate = self._training_images.find_duplicates(split.fingerprints)
            if count := int(is_duplicate.sum()):
                logger.warning(describe_excluded(count, len(split), name))
            if count < len(split):
                result[name] = EvaluationSplit(split.take(np.flatnonzero(~is_duplicate)), count)
        if not result:
            raise UserError(
                "The run was trained on all of these images, or on duplicates of them, so none "
                "can be scored. Pass other images with --data."
            )
        return result

    def _decode(self, table: SampleTable, split: Split, dtype: np.dtype) -> Split:
        # Directory names are strings, whereas the run's classes may be integers.
        names = (str(table.class_names[label]) for label in split.labels)
        labels = encode_labels(names, [str(name) for name in self._record.class_names])
        height, width, _ = self._record.data["image_shape"]
        split = replace(split, labels=labels).resize((height, width))
        split, skipped = split.decode(dtype, math.prod(split.images.shape) < _MAX_RESIDENT_BYTES)
        if skipped:
            logger.warning(describe_skipped(skipped))
        if not split:
            raise UserError("None of the test images can be read.")
        return split

    @cached_property
    def _training_images(self) -> TrainingImages:
        stored = TrainingImages.read(self._workdir)
        if self._workdir.spectra.is_file() or has_official_splits(self._record.config):
            return stored
        try:
            return self._recompute_spectra(stored)
        except UserError as error:
            logger.warning(
                f"Only exact copies of training images are left out, since {self._workdir.spectra} "
                f"is missing and cannot be computed again. {error}"
            )
            return stored

    def _recompute_spectra(self, stored: TrainingImages) -> TrainingImages:
        table = _open_own_table(self._record)
        split = self._decode(table, Dataset.from_table(table).train, FINGERPRINT)
        split = split.take(np.flatnonzero(np.isin(split.pixel_hashes, stored.fingerprints["hash"])))
        if not np.isin(stored.fingerprints["hash"], split.pixel_hashes).all():
            raise UserError("Some training images are gone.")
        return stored._replace(fingerprints=split.fingerprints, labels=split.labels)
