"""The audit and `custom`, on part of CIFAR-10 written as PNG files with some wrong labels."""

import csv
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import s3_jax
from benchmarks.gpu_queue.job import Measure, Result, Settings
from benchmarks.gpu_queue.sizes import REHEARSAL_IMAGE_COUNT
from benchmarks.gpu_queue.timing_jobs import describe_platform
from benchmarks.gpu_queue.training_jobs import compile_programs
from s3_jax.data.dataset import Dataset
from s3_jax.data.sources.cifar import load_cifar

_IMAGE_COUNT = 10_000  # for training; a fifth as many are for testing
_NOISE_RATE = 0.2
_WARM_UP_IMAGE_COUNT = 1000


def prepare_audit(settings: Settings) -> Measure:
    size = 28 if settings.rehearsal else 224
    images, mislabelled_ids = _write_images(settings, "images", _get_training_count(settings))
    warm_up_images, _ = _write_images(
        settings, "warm-up", min(_get_training_count(settings), _WARM_UP_IMAGE_COUNT)
    )
    s3_jax.audit_images(warm_up_images, _clear_directory(settings, "warm-up-workdir"), size=size)
    workdir = _clear_directory(settings, "workdir")
    return lambda _: _measure_run(
        lambda: s3_jax.audit_images(images, workdir, size=size), workdir, mislabelled_ids
    )


def prepare_custom(settings: Settings) -> Measure:
    images, mislabelled_ids = _write_images(settings, "images", _get_training_count(settings))
    overrides: dict[str, Any] = {"epochs": 1, "data.image_size": 28} if settings.rehearsal else {}
    config = s3_jax.get_config("custom", {"data.path": str(images), **overrides})
    compile_programs(config)
    workdir = _clear_directory(settings, "workdir")
    return lambda _: _measure_run(lambda: s3_jax.train(config, workdir), workdir, mislabelled_ids)


def _measure_run(
    create_run: Callable[[], s3_jax.Run], workdir: Path, mislabelled_ids: set[str]
) -> Result:
    start = time.perf_counter()
    run = create_run()
    wall_seconds = time.perf_counter() - start
    with (workdir / "labels.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train"]
    flagged_ids = {row["id"] for row in rows if row["verdict"] != "ok"}
    return {
        **describe_platform(),
        "image_count": len(rows),
        "wall_seconds": round(wall_seconds, 1),
        "test_accuracy": run.evaluate()["test_accuracy"],
        "flag_f1": 2
        * len(flagged_ids & mislabelled_ids)
        / (len(flagged_ids) + len(mislabelled_ids)),
    }


def _get_training_count(settings: Settings) -> int:
    return REHEARSAL_IMAGE_COUNT if settings.rehearsal else _IMAGE_COUNT


def _clear_directory(settings: Settings, name: str) -> Path:
    path = Path(settings.directory, name)
    shutil.rmtree(path, ignore_errors=True)
    return path


def _write_images(settings: Settings, name: str, training_count: int) -> tuple[Path, set[str]]:
    """Returns the root of the class directories, and the ids of the mislabelled files."""
    dataset = Dataset.from_table(load_cifar("cifar10", settings.data_path))
    root = _clear_directory(settings, name)
    assert dataset.test is not None
    random = np.random.default_rng(0)
    class_count = len(dataset.class_names)
    mislabelled_ids = set()
    splits = {
        "train": (dataset.train, training_count, _NOISE_RATE),
        "test": (dataset.test, training_count // 5, 0),
    }
    for split_name, (split, image_count, noise_rate) in splits.items():
        for index, image in enumerate(np.asarray(split.images)[:image_count]):
            shift = random.integers(1, class_count) if random.random() < noise_rate else 0
            class_name = dataset.class_names[(split.labels[index] + shift) % class_count]
            path = root / split_name / class_name / f"{index}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(path)
            if shift:
                mislabelled_ids.add(path.relative_to(root).as_posix())
    return root, mislabelled_ids
