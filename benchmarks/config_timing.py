"""An epoch of one config, stage by stage, and then a short run of it."""

import math
import tempfile
import time
from contextlib import suppress
from typing import Any

import jax
import numpy as np

import s3_jax
from benchmarks.memory import get_peak_memory
from benchmarks.stages import time_stages
from benchmarks.synthetic_data import create_random_cifar
from s3_jax.api.training import prepare_training
from s3_jax.config import Config
from s3_jax.config.schema import validate_config
from s3_jax.data.sources.arrays import Arrays
from s3_jax.data.sources.cifar import ARCHIVES
from s3_jax.errors import UserError
from s3_jax.runtime.devices import describe_devices
from s3_jax.training.scores import Metrics

WHOLE_RUN_EPOCHS = 4
WHOLE_RUN_SECONDS = 60  # the time budget of those epochs


class _TimeBudgetExceeded(Exception):
    pass


def time_config(
    name: str, overrides: dict[str, Any], stage_seconds: float, train_seconds: float | None
) -> dict[str, Any]:
    config = validate_config(s3_jax.get_config(name, overrides))
    uses_random_data = config.data.source in ARCHIVES and config.data.path is None
    if uses_random_data and train_seconds:
        raise UserError("--train-seconds needs real images: set --config.data.path.")
    arrays = None
    if uses_random_data:
        arrays = create_random_cifar(ARCHIVES[config.data.source].label_ranges[-1])

    report: dict[str, Any] = {
        "config": name,
        "overrides": overrides,
        "random_data": uses_random_data,
    }
    config, timings = _time_epoch(config, arrays, stage_seconds)
    report |= timings
    epoch_seconds = report["seconds_an_epoch"]
    if train_seconds:
        report["training"] = _train_within_budget(train_seconds, epoch_seconds, config)
    elif WHOLE_RUN_EPOCHS * epoch_seconds < WHOLE_RUN_SECONDS:
        # Timing the stages separately omits the overhead of the training loop.
        short_config = validate_config(config, {"epochs": WHOLE_RUN_EPOCHS})
        rows, seconds = _run_training(short_config, arrays, WHOLE_RUN_SECONDS)
        report["whole_run"] = {
            "seconds": seconds,
            "epoch_seconds": [row["seconds"] for row in rows],
        }
    return report | get_peak_memory()


def _time_epoch(
    config: Config, arrays: Arrays | None, stage_seconds: float
) -> tuple[Config, dict[str, Any]]:
    """The config with its "auto" fields resolved, and the timings."""
    trainer, _, _ = prepare_training(config, arrays)
    stages = time_stages(trainer, stage_seconds, stage_seconds)
    return trainer.config, {
        "devices": describe_devices(trainer.mesh),
        "precision": np.dtype(trainer.network.dtype).name,
        "jax": jax.__version__,
        "stages": stages,
        **{
            key: round(sum(stage[key] for stage in stages.values()), 4)
            for key in ("compile_seconds", "seconds_an_epoch")
        },
    }


def _train_within_budget(seconds: float, epoch_seconds: float, config: Config) -> dict[str, Any]:
    """Train for the epochs that fit in `seconds`, with a complete learning-rate schedule."""
    # A tenth of `seconds` is reserved for checkpoints.
    epoch_count = min(int(0.9 * seconds / epoch_seconds), config.epochs)
    if epoch_count < 1:
        return {"error": f"One epoch takes {epoch_seconds:.0f} s here."}
    ramp_epochs = math.ceil(config.select.ramp_epochs * epoch_count / config.epochs)
    short_config = validate_config(
        config, {"epochs": epoch_count, "select.ramp_epochs": ramp_epochs}
    )
    rows, wall_seconds = _run_training(short_config, None, seconds)
    return {
        "test_accuracy": rows[-1]["test_accuracy"],
        "epochs_planned": epoch_count,
        "ramp_epochs": ramp_epochs,
        "seconds": wall_seconds,
        "last_epoch": rows[-1],
    }


def _run_training(
    config: Config, arrays: Arrays | None, seconds: float
) -> tuple[list[Metrics], float]:
    """Stops early if the epochs after the first, which compiles, take more than `seconds`."""
    rows: list[Metrics] = []

    def on_epoch(row: Metrics) -> None:
        rows.append(row)
        if sum(epoch_row["seconds"] for epoch_row in rows[1:]) > seconds:
            raise _TimeBudgetExceeded

    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as workdir, suppress(_TimeBudgetExceeded):
        s3_jax.train(config, workdir, arrays, on_epoch)
    return rows, round(time.perf_counter() - start, 1)
