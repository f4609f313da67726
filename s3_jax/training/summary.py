"""The log messages before and after training."""

import numpy as np

from s3_jax.config import Config
from s3_jax.data.dataset import HELD_OUT, OUT_OF_DISTRIBUTION, Dataset
from s3_jax.data.duplicates import describe_excluded
from s3_jax.inference.views import uses_cached_activations
from s3_jax.runtime.devices import describe_devices
from s3_jax.runtime.messages import logger
from s3_jax.storage.tables import describe_skipped
from s3_jax.storage.workdir import Workdir
from s3_jax.training.flops import count_epoch_flops, format_flops
from s3_jax.training.neighbour_count import warn_if_k_is_large
from s3_jax.training.progress import format_duration
from s3_jax.training.scores import Metrics
from s3_jax.training.trainer import Trainer

_MIN_COUNTED_SECONDS = 600  # counting FLOPs takes seconds, which would slow a shorter run


def log_configuration(trainer: Trainer, workdir: Workdir, auto_fields: list[str]) -> None:
    config, dataset = trainer.config, trainer.dataset
    _log_dataset(config, dataset, workdir)
    if auto_fields:
        values = ", ".join(f"{name}={config[name]}" for name in auto_fields)
        logger.info(f"Chosen for this data: {values}")
    placement = "images streamed" if trainer.train_loader.is_streamed else "images in device memory"
    if uses_cached_activations(config):
        placement = "activations cached"
    dtype_name = np.dtype(trainer.network.dtype).name
    logger.info(f"Devices: {describe_devices(trainer.mesh)}, {dtype_name}, {placement}")
    logger.info(f"Workdir: {workdir.path}")
    if "select.k" in trainer.selector.fields:
        warn_if_k_is_large(config.select.k, dataset.train.labels)
    has_ramp = "select.ramp_epochs" in trainer.selector.fields
    if has_ramp and config.select.ramp_epochs >= config.epochs:
        logger.warning(
            f"select.ramp_epochs is {config.select.ramp_epochs}, so in {config.epochs} epochs "
            "selection never becomes strict. For a short run, set it to a quarter of them."
        )


def log_summary(trainer: Trainer, metrics: list[Metrics]) -> None:
    seconds, config = sum(row["seconds"] for row in metrics), trainer.config
    message = f"Training took {format_duration(seconds)}"
    if seconds >= _MIN_COUNTED_SECONDS:
        flops = count_epoch_flops(config, trainer.network, trainer.image_shape, trainer.epoch_size)
        message += f", {format_flops(flops * len(metrics))}" if flops else ""
    logger.info(message)


def _log_dataset(config: Config, dataset: Dataset, workdir: Workdir) -> None:
    test_size = f"{len(dataset.test):,} {dataset.test_name}" if dataset.test else "no test"
    logger.info(
        f"Data: {config.data.source}, {len(dataset.class_names)} classes, "
        f"{len(dataset.train):,} training and {test_size} images"
    )
    if dataset.unlabelled:
        logger.info(f"{len(dataset.unlabelled):,} unlabelled images join through pseudo-labels.")
    if skipped := dataset.table.skipped:
        logger.warning(f"{describe_skipped(skipped)} All are listed in {workdir.skipped}")
    if dataset.duplicates and (excluded_count := dataset.duplicates.excluded_count):
        test_count = len(dataset.duplicates.indices) - len(dataset.train)
        logger.warning(describe_excluded(excluded_count, test_count, dataset.test_name))
    if dataset.test and dataset.test_name == HELD_OUT:
        logger.info(
            "There is no test split, so a fraction of each class is held out. Its labels are as "
            "noisy as the rest, so the accuracy on it understates the true one."
        )
    if dataset.true_labels is not None:
        logger.info(_describe_noise(config, dataset.train.labels, dataset.true_labels))


def _describe_noise(config: Config, labels: np.ndarray, true_labels: np.ndarray) -> str:
    noise = config.noise
    if noise.file or noise.matrix:
        origin = f"from {noise.file or 'noise.matrix'}"
    else:
        origin = "none" if noise.kind == "none" else f"{noise.kind}, rate {noise.rate:g}"
    is_wrong = labels != true_labels
    counts = f"{is_wrong.sum():,}"
    if ood_count := np.count_nonzero(true_labels == OUT_OF_DISTRIBUTION):
        counts += f", of which {ood_count:,} are on images from outside the classes"
    return f"Noise added: {origin}. {is_wrong.mean():.1%} of labels are wrong ({counts})"
