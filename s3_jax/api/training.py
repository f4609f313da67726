"""`train`: from a config to a finished workdir."""

import os
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import jax
from ml_collections import ConfigDict

from s3_jax.api.call_scope import call_scope
from s3_jax.api.delivery import deliver_model
from s3_jax.api.fine_tuning import prepare_fine_tuning
from s3_jax.api.runs.run import Run
from s3_jax.api.runs.trained_run import TrainedRun
from s3_jax.api.stored_frames import store_frame
from s3_jax.api.training_results import hash_samples, write_training_results
from s3_jax.config import Config, default_config, override
from s3_jax.config.changed_fields import find_changed_fields
from s3_jax.config.loading import normalize_config
from s3_jax.config.record import (
    Record,
    claim_workdir,
    merge_stored_config,
    read_record,
    validate_same_run,
)
from s3_jax.config.schema import flatten_config, validate_config
from s3_jax.data.dataset import Dataset
from s3_jax.data.holdout import StoredSplit
from s3_jax.data.loading import load_dataset, open_dataset
from s3_jax.data.noise import Noise, encode_noise
from s3_jax.data.sources.arrays import Arrays
from s3_jax.data.sources.frames import is_frame
from s3_jax.data.training_images import TrainingImages, read_pixel_hashes
from s3_jax.errors import UserError
from s3_jax.models.checkpoints.pinning import pin_encoder, record_encoder
from s3_jax.models.factory import build_network
from s3_jax.runtime.allocator import retain_freed_memory
from s3_jax.runtime.devices import create_global_mesh, is_single_cpu
from s3_jax.runtime.distributed import (
    is_primary_process,
    mute_secondary_processes,
    revalidate_directory,
    synchronize_errors,
    wait_until_visible,
)
from s3_jax.runtime.messages import logger
from s3_jax.storage.files import replace_or_remove
from s3_jax.storage.tables import format_skipped_table
from s3_jax.storage.workdir import Workdir
from s3_jax.training.auto_fields import list_auto_fields
from s3_jax.training.feature_snapshot import get_audit_features
from s3_jax.training.loop import OnEpoch, train_to_end
from s3_jax.training.summary import log_configuration, log_summary
from s3_jax.training.trainer import Trainer
from s3_jax.training.validation import resolve_config, validate_part_names

_MEMORY_ADVICE = (
    "Lower --config.batch_size or --config.data.image_size, or leave the images on disk with "
    "--config.data.placement=stream."
)


def train(
    config: ConfigDict,
    workdir: str | os.PathLike[str],
    data: Arrays | Any = None,
    on_epoch: OnEpoch | None = None,
) -> Run:
    """Train a classifier, or resume the run that the same call started.

    Args:
        config: from `get_config`.
        workdir: the directory for checkpoints, metrics, labels.csv and report.html.
        data: (images, labels), or {"train": (images, labels), "test": (images, labels)}, in
            place of the config's source. The config's synthetic noise, if any, is still added.
            Or a DataFrame or a Hugging Face `Dataset`, which is read as a table.
        on_epoch: called with each epoch's metrics. If it raises, the run is saved and stops.
    """
    if on_epoch is not None and not callable(on_epoch):
        raise UserError(f"on_epoch must be a function, not {on_epoch!r}.")
    output = Workdir(workdir)
    if not is_frame(data):
        return run_training(config, output, data, on_epoch)
    with store_frame(data, output) as file:
        fields = flatten_config(normalize_config(config))
        fields |= {"data.source": "custom", "data.path": str(file), "data.tfds": None}
        return run_training(override(default_config(), fields), output, None, on_epoch)


@call_scope(_MEMORY_ADVICE, collective=True)
def run_training(
    config: ConfigDict,
    workdir: Workdir,
    arrays: Arrays | None = None,
    on_epoch: OnEpoch | None = None,
    shared_fields: Collection[str] = (),
) -> Run:
    """`train`. The run's selector and objective need not use the `shared_fields` of `config`."""
    requested = normalize_config(config, from_arrays=arrays is not None)
    with mute_secondary_processes(), ExitStack() as lock:
        revalidate_directory(workdir.path)
        with synchronize_errors():
            merged = merge_stored_config(workdir, pin_encoder(requested, workdir))
            # A run that has started keeps its stored config, even one with unused fields.
            is_new = not workdir.has_results()
            changed_fields = find_changed_fields(validate_config(config)) if is_new else {}
            trainer, record, noise = prepare_training(
                merged, arrays, changed_fields, shared_fields, None if is_new else workdir
            )
        dataset = trainer.dataset
        with synchronize_errors():
            if is_primary_process():
                lock.enter_context(claim_workdir(workdir, record))
                _write_data_files(workdir, dataset, noise)
                record_encoder(workdir, record.config.model.encoder, record.config.model.pretrained)
        with synchronize_errors():
            if not wait_until_visible(workdir.config):
                raise UserError(f"{workdir.path} must be one directory that all processes share.")
            validate_same_run(workdir, record)
            needs_audit = not (workdir.labels.exists() and workdir.report.exists())
            if needs_audit and is_primary_process():
                dataset = replace(dataset, table=hash_samples(dataset, trainer.config))

        log_configuration(trainer, workdir, list_auto_fields(requested))
        with retain_freed_memory(is_single_cpu(trainer.mesh)):
            prepare_fine_tuning(trainer, workdir)
            state, metrics = train_to_end(trainer, workdir, on_epoch)
            if needs_audit:
                log_summary(trainer, metrics)
            variables = state.variables
            if trainer.config.model.head == "probe":
                variables = deliver_model(trainer, workdir, variables, metrics[-1])
        if needs_audit:
            logger.info("Auditing the given labels")
            features = get_audit_features(trainer, state, workdir)
            predictions = trainer.classify_unlabelled(variables)
            with synchronize_errors():
                if is_primary_process():
                    write_training_results(
                        workdir, trainer.config, dataset, features, metrics, predictions
                    )
    wait_until_visible(workdir.checkpoints)
    array_table = None if arrays is None else dataset.table
    return TrainedRun(workdir.path, array_table, (jax.device_get(variables), metrics))


def prepare_training(
    config: Config,
    arrays: Arrays | None = None,
    changed_fields: Mapping[str, Any] = {},
    shared_fields: Collection[str] = (),
    resumed_workdir: Workdir | None = None,
) -> tuple[Trainer, Record, Noise | None]:
    """Load the data, resolve the config and build the trainer. It writes nothing.

    Args:
        changed_fields, shared_fields: as `resolve_config` takes them.
        resumed_workdir: that of a run that has started, whose classes and hold-out are kept.
    """
    validate_part_names(config)
    mesh = create_global_mesh()
    stored = stored_split = None
    if resumed_workdir is not None:
        stored = read_record(resumed_workdir)
        digest = stored.data["train_images_digest"]
        stored_split = StoredSplit(digest, read_pixel_hashes(resumed_workdir))
    dataset = open_dataset(config, arrays, stored)
    config = resolve_config(config, dataset, mesh, changed_fields, shared_fields)
    dataset, noise = load_dataset(config, dataset, mesh, stored_split)
    record = Record(config, dataset.class_names, dataset.compute_summary())
    return Trainer(config, dataset, build_network(record, mesh), mesh), record, noise


def _write_data_files(workdir: Workdir, dataset: Dataset, noise: Noise | None) -> None:
    replace_or_remove(workdir.noise, noise and encode_noise(noise))
    replace_or_remove(workdir.skipped, format_skipped_table(dataset.table.skipped))
    TrainingImages.from_dataset(dataset).write(workdir)
