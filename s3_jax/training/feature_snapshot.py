"""The features with which a run's labels are audited.

Features leak the labels that the network was trained on. Selection excludes most wrong labels, so
the last epoch's features can be used. Without it they are saved early, before memorization.
Fine-tuning saves those of the frozen encoder, for the held-out images too.
"""

import io

import jax
import numpy as np

from s3_jax.config.schema import validate_config
from s3_jax.errors import UserError
from s3_jax.inference.predictor import OnBatch, Predictor
from s3_jax.runtime.distributed import is_primary_process, synchronize_errors
from s3_jax.runtime.messages import create_progress_bar
from s3_jax.storage.files import replace_file
from s3_jax.storage.workdir import Workdir
from s3_jax.training.state import TrainState
from s3_jax.training.throughput import ThroughputMeter
from s3_jax.training.trainer import Trainer


def save_snapshot_if_due(
    trainer: Trainer, state: TrainState, epoch_count: int, workdir: Workdir, on_batch: OnBatch
) -> None:
    """Write the features if the selector requests them after `epoch_count`, before the last."""
    if epoch_count != _get_snapshot_epoch(trainer) or epoch_count == trainer.config.epochs:
        return
    features = _compute_features(trainer, state, on_batch)
    if is_primary_process():
        write_features(workdir, features)


def write_features(workdir: Workdir, features: np.ndarray) -> None:
    content = io.BytesIO()
    np.save(content, features)
    replace_file(workdir.features, content.getvalue())


def get_audit_features(trainer: Trainer, last_state: TrainState, workdir: Workdir) -> np.ndarray:
    """[N, D] for the training split: the saved snapshot, or those of `last_state`."""
    if _get_snapshot_epoch(trainer) < trainer.config.epochs:
        with synchronize_errors():  # only process 0 audits, and another may not see the file yet
            return _read_features(workdir) if is_primary_process() else np.empty(0)
    meter = ThroughputMeter(completed_count=0)
    with create_progress_bar(trainer.train_loader.shape[0], "auditing") as bar:

        def on_batch(image_count: int, output: jax.Array) -> None:
            meter.record_dispatch("auditing", image_count, output)
            bar.update(meter.completed_count - bar.n)

        return _compute_features(trainer, last_state, on_batch)


def _get_snapshot_epoch(trainer: Trainer) -> int:
    if trainer.config.model.head == "probe":
        return 0
    return trainer.selector.get_snapshot_epoch(trainer.epoch_size)


def _read_features(workdir: Workdir) -> np.ndarray:
    try:
        return np.load(workdir.features)
    except (OSError, ValueError, EOFError) as error:
        raise UserError(
            f"{workdir.features} cannot be read, and the last epoch's features have memorized the "
            "labels. Train again in another workdir, or run `s3-jax audit` on the images."
        ) from error


def _compute_features(trainer: Trainer, state: TrainState, on_batch: OnBatch) -> np.ndarray:
    config = validate_config(trainer.config, {"augment.test_mirror": False})  # half the passes
    predictor = Predictor(trainer.network, config, trainer.mesh)
    outputs = predictor.predict_split(state.variables, trainer.train_loader, on_batch=on_batch)
    return np.asarray(outputs.features)
