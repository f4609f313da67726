"""The speed of cifar100's epoch and of its step, on random pixels."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from benchmarks.gpu_queue.job import Measure, Result, Settings
from benchmarks.gpu_queue.sizes import get_image_count, get_job_config, get_timing_seconds
from benchmarks.kernel_profile import profile_kernels
from benchmarks.memory import get_peak_memory
from benchmarks.stages import time_stages
from benchmarks.synthetic_data import create_random_cifar
from benchmarks.timing import time_stage
from s3_jax.api.training import prepare_training
from s3_jax.config.schema import validate_config
from s3_jax.runtime.devices import create_local_mesh, describe_devices
from s3_jax.training.trainer import Trainer

_PROFILED_STEP_COUNT = 20


def describe_platform() -> Result:
    return {"devices": describe_devices(create_local_mesh()), "library": f"JAX {jax.__version__}"}


def prepare_epoch(settings: Settings) -> Measure:
    trainer = _create_trainer(settings)
    first_calls = time_stages(trainer, 0, 0)
    run_step = _create_step_runner(trainer, steps_per_call=1)

    def measure(_: float) -> Result:
        stages = time_stages(trainer, *get_timing_seconds(settings))
        for name, stage in stages.items():
            stage["compile_seconds"] = first_calls[name]["compile_seconds"]
        step_seconds = stages["steps"]["seconds_an_epoch"] / trainer.steps_per_epoch
        profile = profile_kernels(
            run_step, _PROFILED_STEP_COUNT, step_seconds, Path(settings.directory, "profile")
        )
        return {**describe_platform(), "stages": stages, "profile": profile, **get_peak_memory()}

    return measure


def prepare_step(settings: Settings, steps_per_call: int = 1) -> Measure:
    trainer = _create_trainer(settings)
    run_steps = _create_step_runner(trainer, steps_per_call)
    run_steps().block_until_ready()

    def measure(_: float) -> Result:
        steps = time_stage(
            "steps",
            trainer.steps_per_epoch,
            lambda on_dispatch: on_dispatch(steps_per_call, run_steps()),
            get_timing_seconds(settings)[1],
        )
        return {**describe_platform(), "stages": {"steps": steps}}

    return measure


def _create_trainer(settings: Settings) -> Trainer:
    config = validate_config(get_job_config(settings, "cifar100"))
    return prepare_training(config, create_random_cifar(100, get_image_count(settings)))[0]


def _create_step_runner(trainer: Trainer, steps_per_call: int) -> Callable[[], jax.Array]:
    """A function that dispatches `steps_per_call` steps, and returns their losses."""
    state = trainer.replicate(trainer.create_initial_state())
    schedule = trainer.create_schedule(state, 0)
    pixels = next(trainer.train_loader.iterate_batches(schedule.sample_indices))

    def scan_steps(state: Any, *inputs: Any) -> Any:
        return jax.lax.scan(
            lambda carry, _: trainer.programs.train_step(carry, *inputs),
            state,
            None,
            steps_per_call,
        )

    program = trainer.train_step if steps_per_call == 1 else jax.jit(scan_steps, donate_argnums=0)

    def run_steps() -> jax.Array:
        nonlocal state
        state, losses = program(state, schedule, pixels)
        return losses

    return run_steps
