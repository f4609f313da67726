"""A run's progress bar with the time left, and a log line for each epoch."""

import sys
import time

import jax

from s3_jax.runtime.devices import describe_devices
from s3_jax.runtime.messages import ProgressBar, logger, should_show_progress
from s3_jax.training.checkpoints import Position
from s3_jax.training.objectives.base import Objective
from s3_jax.training.schedule import is_tested_after
from s3_jax.training.scores import Metrics
from s3_jax.training.throughput import ThroughputMeter
from s3_jax.training.trainer import Trainer

_PASSES_WITH_GRADIENT = 3  # a backward pass costs two forward passes
_SECONDS_PER_DAY = 24 * 3600
_SECONDS_BEFORE_WARNING = 20  # of measurement, so that the estimate is reliable
_SECONDS_BETWEEN_LINES = 60  # where there is no terminal to draw a bar on


class Progress:
    def __init__(self, trainer: Trainer, position: Position) -> None:
        config, dataset = trainer.config, trainer.dataset
        self._trainer = trainer
        step_cost = _estimate_step_cost(trainer.objective)
        test_image_cost = 1 + config.augment.test_mirror
        self._unit_costs = {"training": step_cost, "testing": test_image_cost}
        selection_cost = trainer.selector.inference_pass_count * trainer.epoch_size
        test_cost = len(dataset.test or ()) * test_image_cost
        epoch_costs = [
            selection_cost
            + trainer.steps_per_epoch * step_cost
            + is_tested_after(config, epoch + 1) * test_cost
            for epoch in range(config.epochs)
        ]

        self._epoch = len(position.rows) + 1
        self._total: float = sum(epoch_costs)
        completed_count = sum(epoch_costs[: len(position.rows)])
        if position.steps:
            completed_count += selection_cost + position.steps * step_cost
        self._meter = ThroughputMeter(completed_count)
        self._has_warned = False
        self._last_log_time = time.monotonic()
        self._bar = ProgressBar(
            total=self._total,
            initial=self._meter.completed_count,
            desc="compiling",
            bar_format="{percentage:3.0f}%|{bar}| {desc}",
            file=sys.stderr,
            disable=not should_show_progress(),
            leave=False,
            miniters=0,
            dynamic_ncols=True,
        )

    def record_dispatch(self, stage: str, count: int, output: jax.Array) -> None:
        """`count` is of steps if `stage` is "training", and otherwise of images."""
        cost = count * self._unit_costs.get(stage, 1)
        self._meter.record_dispatch(stage, cost, output)
        epochs = self._trainer.config.epochs
        status = f"epoch {self._epoch}/{epochs}, {stage}{self._format_time_left()}"
        if not self._bar.disable:
            self._bar.set_description_str(status, refresh=False)
            self._bar.update(self._meter.completed_count - self._bar.n)
        elif time.monotonic() - self._last_log_time > _SECONDS_BETWEEN_LINES:
            self._log(f"{self._meter.completed_count / self._total:.1%} done: {status}")
        if not self._has_warned and self._meter.measured_seconds > _SECONDS_BEFORE_WARNING:
            self._warn_if_long()

    def log_epoch(self, metrics: Metrics) -> None:
        self._meter.poll_outputs()
        epochs = self._trainer.config.epochs
        parts = [f"loss {metrics['loss']:.3f}", *self._trainer.selector.format_metrics(metrics)]
        if "test_accuracy" in metrics:
            parts.append(
                f"{self._trainer.dataset.test_name} accuracy {metrics['test_accuracy']:.2%}"
            )
        time_left = self._format_time_left() if metrics["epoch"] < epochs else ""
        timing = f"{metrics['seconds']:.1f} s{time_left}"
        self._log(f"epoch {metrics['epoch']}/{epochs}: {', '.join(parts)} ({timing})")
        self._epoch = metrics["epoch"] + 1

    def close(self) -> None:
        self._bar.close()

    def _log(self, message: str) -> None:
        logger.info(message)
        self._last_log_time = time.monotonic()

    def _estimate_seconds_left(self) -> float:
        remaining_count = max(self._total - self._meter.completed_count, 0)
        return remaining_count / self._meter.rate if self._meter.rate else 0.0

    def _format_time_left(self) -> str:
        return (
            f", {format_duration(self._estimate_seconds_left())} left" if self._meter.rate else ""
        )

    def _warn_if_long(self) -> None:
        if self._estimate_seconds_left() > _SECONDS_PER_DAY:
            self._has_warned = True
            self._log(
                f"This run would take about {format_duration(self._estimate_seconds_left())} on "
                f"{describe_devices(self._trainer.mesh)}. It continues, and Ctrl-C saves it. "
                + _describe_shorter_runs(self._trainer)
            )


def _estimate_step_cost(objective: Objective) -> float:
    """In forward passes of one image. To count FLOPs instead would delay the start by seconds."""
    settings = objective.config.augment
    trained_view_count = settings.views + len(objective.strong_views)
    pass_count = _PASSES_WITH_GRADIENT * trained_view_count + len(objective.weak_views)
    return objective.config.batch_size * settings.patch_fraction * pass_count


def _describe_shorter_runs(trainer: Trainer) -> str:
    config = trainer.config
    name = "custom" if config.data.source == "arrays" else config.data.source
    size_flags = (
        "--config.data.image_size=64 --config.data.limit=5000"
        if config.model.pretrained
        else "--config.model.width=8"
    )
    ramp = " --config.select.ramp_epochs=3" * ("select.ramp_epochs" in trainer.selector.fields)
    return (
        f"Shorter runs: --config={name}:cpu (under an hour on two cores), --config={name}:fast "
        f"(for a GPU or TPU), or this config reduced with {size_flags} --config.epochs=10{ramp}."
    )


def format_duration(seconds: float) -> str:
    for unit, unit_seconds in (("days", _SECONDS_PER_DAY), ("hours", 3600), ("min", 60)):
        if seconds >= 1.5 * unit_seconds:
            return f"{seconds / unit_seconds:,.0f} {unit}"
    return f"{seconds:.0f} s"
