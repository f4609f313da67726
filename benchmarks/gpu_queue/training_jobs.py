"""Training runs on CIFAR, through `s3_jax.train`."""

import shutil
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

import s3_jax
from benchmarks.gpu_queue.job import Measure, Result, Settings
from benchmarks.gpu_queue.sizes import get_job_config
from benchmarks.gpu_queue.timing_jobs import describe_platform
from benchmarks.kills import read_metrics
from benchmarks.stages import time_stages
from s3_jax.api.training import prepare_training as create_trainer
from s3_jax.config.schema import validate_config
from s3_jax.storage.workdir import Workdir
from s3_jax.training.checkpoints import MODEL, read_checkpoint
from s3_jax.training.scores import Metrics

_SHORT_RUN_EPOCH_COUNT = 3
_CHECKPOINT_SECONDS = 5


class _StopTraining(Exception):
    pass


def prepare_training(
    settings: Settings,
    config_name: str,
    overrides: dict[str, Any] | None = None,
    short: bool = False,
) -> Measure:
    """A run that resumes where the last deadline stopped it, or if `short` its first epochs."""
    config = get_job_config(settings, config_name, overrides)
    workdir = Path(settings.directory, "workdir")
    if short:
        shutil.rmtree(workdir, ignore_errors=True)
    compile_programs(config)
    return lambda deadline: train_until(
        config, workdir, deadline, _SHORT_RUN_EPOCH_COUNT if short else None
    )


def prepare_resumption(settings: Settings) -> Measure:
    """A run that is stopped after one epoch and resumed, compared with an uninterrupted run."""
    config = get_job_config(settings, "cifar100")
    root = Path(settings.directory, "workdirs")
    shutil.rmtree(root, ignore_errors=True)
    compile_programs(config)

    def measure(deadline: float) -> Result:
        workdirs = root / "uninterrupted", root / "resumed"
        train_until(config, workdirs[1], deadline, last_epoch=1)
        runs = [train_until(config, path, deadline, _SHORT_RUN_EPOCH_COUNT) for path in workdirs]
        variables = (jax.tree.leaves(read_checkpoint(Workdir(path), MODEL)[0]) for path in workdirs)
        return {
            **describe_platform(),
            "complete": runs[0].pop("complete") & runs[1].pop("complete"),
            "uninterrupted": runs[0],
            "resumed": runs[1],
            "identical_weights": all(map(np.array_equal, *variables)),
        }

    return measure


def compile_programs(config: ConfigDict) -> None:
    """Fill the compilation cache, from which `s3_jax.train` then loads."""
    time_stages(create_trainer(validate_config(config))[0], 0, 0)


def train_until(
    config: ConfigDict, workdir: Path, deadline: float, last_epoch: int | None = None
) -> Result:
    """`wall_seconds` is of this call. `training_seconds` is of all epochs in `workdir`."""
    new_rows: list[Metrics] = []

    def stop_at_limit(row: Metrics) -> None:
        new_rows.append(row)
        if (
            row["epoch"] == last_epoch
            or time.time() + row["seconds"] + _CHECKPOINT_SECONDS > deadline
        ):
            raise _StopTraining

    start = time.perf_counter()
    finished = False
    with suppress(_StopTraining):
        finished = bool(s3_jax.train(config, workdir, on_epoch=stop_at_limit))
    wall_seconds = time.perf_counter() - start
    rows = read_metrics(workdir)
    return {
        **describe_platform(),
        "complete": finished or len(rows) == last_epoch,
        "resumed_after_epoch": len(rows) - len(new_rows),
        "wall_seconds": round(wall_seconds, 1),
        "training_seconds": round(sum(row["seconds"] for row in rows), 1),
        "median_epoch_seconds": round(median(row["seconds"] for row in rows[1:] or rows), 3),
        "last_epoch": rows[-1],
    }
