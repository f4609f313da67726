"""The time of each stage of an epoch, on the programs that training itself runs."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

import jax
import numpy as np

from benchmarks.entry_point import use_command_line_settings
from benchmarks.timing import time_stage
from s3_jax.inference.predictor import OnBatch, Outputs
from s3_jax.runtime.allocator import retain_freed_memory
from s3_jax.runtime.devices import is_single_cpu
from s3_jax.training.trainer import Trainer


@use_command_line_settings()
def time_stages(
    trainer: Trainer, stage_seconds: float, step_seconds: float
) -> dict[str, dict[str, Any]]:
    """`time_stage` by stage name. The steps get `step_seconds`, the others `stage_seconds` each."""
    state = trainer.replicate(trainer.create_initial_state())
    stages = {}

    def measure_stage(
        name: str, units_per_epoch: int, run_stage: Callable[[OnBatch], object]
    ) -> None:
        seconds = step_seconds if name == "steps" else stage_seconds
        with retain_freed_memory(is_single_cpu(trainer.mesh)):
            stages[name] = time_stage(name, units_per_epoch, run_stage, seconds)

    def run_selection(on_dispatch: OnBatch) -> None:
        nonlocal state
        state = trainer.select(state, trainer.config.select.ramp_epochs, lambda: outputs)
        on_dispatch(1, state.clean)

    def run_inference(on_dispatch: OnBatch) -> None:
        trainer.run_inference(state, 0, on_dispatch)

    def create_schedule(on_dispatch: OnBatch) -> None:
        on_dispatch(1, trainer.create_schedule(state, 0).sample_indices)

    def predict_test_split(on_dispatch: OnBatch) -> None:
        trainer.predict_test_split(state, on_dispatch)

    def run_steps(on_dispatch: OnBatch) -> None:
        nonlocal state
        with closing(trainer.train_loader.iterate_batches(schedule.sample_indices)) as batches:
            for pixels in batches:
                state, loss = trainer.train_step(state, schedule, pixels)
                on_dispatch(1, loss)

    if trainer.selector.inference_pass_count:
        measure_stage("sweep", trainer.epoch_size, run_inference)
        outputs = _create_random_outputs(trainer, state.variables)
        measure_stage("select", 1, run_selection)
    measure_stage("plan", 1, create_schedule)
    schedule = trainer.create_schedule(state, 0)
    measure_stage("steps", trainer.steps_per_epoch, run_steps)
    if test_split := trainer.dataset.test:
        measure_stage("test", len(test_split.labels), predict_test_split)
    return stages


def _create_random_outputs(trainer: Trainer, variables: Any) -> Outputs:
    """Replaces a full inference pass, which takes many minutes on a slow device."""
    images = jax.ShapeDtypeStruct((trainer.epoch_size, *trainer.train_loader.shape[1:]), np.uint8)
    shapes = jax.eval_shape(lambda x: trainer.network.apply(variables, x, train=False), images)
    random = np.random.default_rng(0)
    features, scores = (random.random(shape.shape, np.float32) for shape in shapes)
    return trainer.replicate(Outputs(features, scores / scores.sum(axis=1, keepdims=True)))
