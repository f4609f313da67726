"""From the config's `noise` fields to a dataset with that noise."""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from s3_jax.config import Config
from s3_jax.data.dataset import Dataset
from s3_jax.data.noise import Noise, add_noise, read_noise, sample_noise, sample_transition_noise
from s3_jax.data.sources.cifar import load_cifar
from s3_jax.errors import UserError
from s3_jax.runtime.paths import parse_user_path
from s3_jax.storage.files import convert_read_errors
from s3_jax.storage.workdir import Workdir


def validate_noise_config(config: Config, class_names: Sequence[Any]) -> None:
    """Raise if the `noise` fields conflict with each other or with `class_names`."""
    settings = config.noise
    if settings.matrix is None:
        if settings.file is None and settings.kind == "none" and settings.open_ratio > 0:
            raise UserError("noise.open_ratio is a fraction of the noise, but noise.kind is none.")
        return
    if settings.file is not None:
        raise UserError("noise.matrix and noise.file each define the noise. Set only one of them.")
    if settings.open_ratio > 0:
        raise UserError(
            f"noise.open_ratio must be 0 if noise.matrix is set; got {settings.open_ratio:g}."
        )
    size, class_count = len(settings.matrix), len(class_names)
    if size != class_count:
        raise UserError(
            f"noise.matrix must be {class_count} x {class_count}, with a row and a column for each "
            f"class in the order {reprlib.Repr(maxlist=20).repr(list(class_names))}; got "
            f"{size} x {size}."
        )


def apply_configured_noise(config: Config, dataset: Dataset) -> tuple[Dataset, Noise | None]:
    """`noise.file` or `noise.matrix` takes precedence over `noise.kind` and `noise.rate`."""
    settings = config.noise
    if settings.file is not None:
        path = parse_user_path(settings.file)
        with convert_read_errors(path):
            noise = read_noise(Workdir(path).noise if path.is_dir() else path, dataset)
        ood_images = _load_ood_images(config, is_needed=bool(np.any(noise.outsiders >= 0)))
    elif settings.matrix is not None:
        ood_images = _load_ood_images(config, is_needed=False)
        noise = sample_transition_noise(
            dataset.train.labels, np.array(settings.matrix), config.seed
        )
    elif settings.kind != "none":
        ood_images = _load_ood_images(config, is_needed=settings.open_ratio > 0)
        noise = sample_noise(
            dataset, settings.kind, settings.rate, settings.open_ratio, len(ood_images), config.seed
        )
    else:
        return dataset, None
    return add_noise(dataset, noise, ood_images), noise


def _load_ood_images(config: Config, is_needed: bool) -> np.ndarray:
    """The out-of-distribution images of open-set noise."""
    if not is_needed:
        return np.empty(0, np.uint8)
    if config.data.source != "cifar10" or config.data.image_size is not None:
        raise UserError(
            "Open-set noise puts CIFAR-100's images into CIFAR-10, so it needs data.source=cifar10 "
            "and data.image_size unset."
        )
    return load_cifar("cifar100", config.data.path).arrays["train"]
