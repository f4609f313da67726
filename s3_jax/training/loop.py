"""The epoch loop: select, train, test, and save."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial

import jax

from s3_jax.runtime.distributed import is_primary_process, synchronize_errors
from s3_jax.runtime.interrupts import DeferredSignals, Interrupted
from s3_jax.runtime.messages import logger
from s3_jax.storage.workdir import Workdir
from s3_jax.training.checkpoints import (
    MODEL,
    TRAINING,
    CheckpointWriter,
    Position,
    create_divergence_error,
    read_checkpoint,
    restore_state,
)
from s3_jax.training.feature_snapshot import save_snapshot_if_due
from s3_jax.training.logs import MetricsLog, write_metrics
from s3_jax.training.progress import Progress
from s3_jax.training.schedule import is_tested_after
from s3_jax.training.scores import EpochResults, Metrics, score_epoch
from s3_jax.training.state import TrainState, create_empty_losses
from s3_jax.training.trainer import Trainer

type OnEpoch = Callable[[Metrics], object]


def train_to_end(
    trainer: Trainer, workdir: Workdir, on_epoch: OnEpoch | None
) -> tuple[TrainState, list[Metrics]]:
    """Train from the newest checkpoint, or from scratch. Returns the last state and the metrics."""
    with DeferredSignals() as interrupts, ExitStack() as stack:
        with synchronize_errors():
            state, position = _restore_or_initialize(trainer, workdir)
        if len(position.rows) == trainer.config.epochs:
            logger.info(f"All {trainer.config.epochs} epochs are done already.")
            if is_primary_process():
                write_metrics(workdir, position.rows)
            return state, position.rows
        if position != Position():
            logger.info(f"Resuming at {_format_position(position)}.")
        checkpoints = log = None
        if is_primary_process():
            checkpoints = stack.enter_context(closing(CheckpointWriter(workdir)))
            log = stack.enter_context(closing(MetricsLog(workdir, position.rows)))
        progress = stack.enter_context(closing(Progress(trainer, position)))
        loop = _Loop(trainer, workdir, state, position, checkpoints, progress, interrupts)
        loop.run(log, on_epoch)
        return loop.state, position.rows


def _restore_or_initialize(trainer: Trainer, workdir: Workdir) -> tuple[TrainState, Position]:
    if not workdir.checkpoint_numbers:
        return trainer.replicate(trainer.create_initial_state()), Position()
    fields, position = read_checkpoint(workdir, MODEL, TRAINING)
    state = restore_state(trainer.create_initial_state(to_restore=True), fields)
    return trainer.replicate(state), position


def _format_position(position: Position) -> str:
    return f"epoch {len(position.rows) + 1}, step {position.steps + 1}"


@dataclass
class _Loop:
    trainer: Trainer
    workdir: Workdir
    state: TrainState
    position: Position
    checkpoints: CheckpointWriter | None  # only the primary process writes
    progress: Progress
    interrupts: DeferredSignals

    def __post_init__(self) -> None:
        self._saved_position = (len(self.position.rows), self.position.steps)
        self._saved_time = self._timer_start = time.monotonic()

    def run(self, log: MetricsLog | None, on_epoch: OnEpoch | None) -> None:
        rows, epochs = self.position.rows, self.trainer.config.epochs
        try:
            while len(rows) < epochs:
                metrics = self._run_epoch(len(rows))
                if log is not None:
                    log.add_row(metrics)
                self.progress.log_epoch(metrics)
                if len(rows) in (1, epochs) or self._is_checkpoint_due(since=self._saved_time):
                    self._save_checkpoint()
                if on_epoch is not None:
                    self._run_callback(on_epoch, metrics)
                self._timer_start = time.monotonic()
        except Interrupted:
            self._save_checkpoint()
            position = _format_position(self.position)
            logger.warning(f"Stopped before {position}. The same command resumes from there.")
            raise

    def _run_epoch(self, epoch: int) -> Metrics:
        trainer, position = self.trainer, self.position
        start_time = time.monotonic()
        if position.steps == 0:
            on_batch = partial(self._record_dispatch, "selecting")
            infer = partial(trainer.run_inference, self.state, epoch, on_batch)
            self.state = trainer.select(self.state, epoch, infer)

        schedule = trainer.create_schedule(self.state, epoch)
        batches = trainer.train_loader.iterate_batches(
            schedule.sample_indices, start=position.steps
        )
        with closing(batches):
            for images in batches:
                self.state, loss = trainer.train_step(self.state, schedule, images)
                position.steps += 1
                self._record_dispatch("training", 1, loss)
                # Saving waits for the device, so only a long epoch is saved part-way.
                if self._is_checkpoint_due(since=max(start_time, self._saved_time)):
                    self._save_checkpoint()

        state, probabilities = self.state, None
        if is_tested_after(trainer.config, epoch + 1):
            on_batch = partial(self._record_dispatch, "testing")
            probabilities = trainer.predict_test_split(state, on_batch)
        results = EpochResults(state.losses, state.labels, state.clean, probabilities)
        # The epoch's one wait for the device.
        scores = score_epoch(results, trainer.dataset, trainer.get_epoch_indices(epoch))
        if not math.isfinite(scores["loss"]):
            raise create_divergence_error(epoch + 1)
        save_snapshot_if_due(
            trainer, state, epoch + 1, self.workdir, self._record_snapshot_dispatch
        )

        self._add_elapsed_time()
        position.rows.append({"epoch": epoch + 1, "seconds": round(position.seconds, 3), **scores})
        position.steps, position.seconds = 0, 0.0
        self.state = self.state.replace(losses=trainer.replicate(create_empty_losses()))
        return position.rows[-1]

    def _record_dispatch(self, stage: str, count: int, output: jax.Array) -> None:
        self.progress.record_dispatch(stage, count, output)
        self.interrupts.raise_if_interrupted()

    def _record_snapshot_dispatch(self, _: int, output: jax.Array) -> None:
        self._record_dispatch("testing", 0, output)

    def _run_callback(self, on_epoch: OnEpoch, metrics: Metrics) -> None:
        try:
            on_epoch(dict(metrics))
        except BaseException:
            self._save_checkpoint()
            raise

    def _is_checkpoint_due(self, since: float) -> bool:
        return time.monotonic() - since >= self.trainer.config.checkpoint_seconds

    def _add_elapsed_time(self) -> None:
        now = time.monotonic()
        self.position.seconds += now - self._timer_start
        self._timer_start = now

    def _save_checkpoint(self) -> None:
        current_position = (len(self.position.rows), self.position.steps)
        if self.checkpoints is not None and current_position != self._saved_position:
            if self.position.steps:
                self._add_elapsed_time()
            self.checkpoints.save(self.state, self.position)
            self._saved_position, self._saved_time = current_position, time.monotonic()
