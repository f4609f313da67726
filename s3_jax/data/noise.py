"""Synthetic label noise (Section 4.1), and its file."""

import io
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from s3_jax.data.dataset import OUT_OF_DISTRIBUTION, Dataset
from s3_jax.data.fingerprints import compute_fingerprints
from s3_jax.data.images import read_batches
from s3_jax.errors import UserError

_INSTANCE_IMAGE_SIZE = 32  # instance-dependent noise subsamples larger images to at most this
_BATCH_SIZE = 256


class Noise(NamedTuple):
    """The field names are the keys of noise.npz."""

    original_labels: np.ndarray  # [N], so that the noise is never applied to other data
    noisy_labels: np.ndarray  # [N]
    outsiders: np.ndarray  # [N] index of the out-of-distribution image that replaces it, or -1


def sample_noise(
    dataset: Dataset, kind: str, rate: float, open_ratio: float, ood_image_count: int, seed: int
) -> Noise:
    """Noise on ⌊`rate` · N⌋ random training samples.

    The first ⌊`open_ratio` · that⌋ get one of `ood_image_count` out-of-distribution images. The
    rest get a label according to `kind`: "symmetric", "asymmetric" or "instance".
    """
    # NumPy keeps the stream of RandomState fixed across versions, unlike that of Generator.
    random = np.random.RandomState(seed)
    labels = dataset.train.labels
    selected = random.permutation(len(labels))[: _floor_product(rate, len(labels))]
    replaced, relabelled = np.split(selected, [_floor_product(open_ratio, len(selected))])

    noisy_labels = labels.copy()
    if kind == "symmetric":
        noisy_labels[relabelled] = random.randint(len(dataset.class_names), size=len(relabelled))
    elif kind == "instance":
        noisy_labels[relabelled] = _sample_instance_dependent_labels(dataset, relabelled, random)
    elif dataset.table.confusions is None:
        raise UserError(
            "noise.kind=asymmetric is defined for cifar10, cifar100 and digits only. For other "
            "data, set noise.matrix."
        )
    else:
        noisy_labels[relabelled] = dataset.table.confusions[labels[relabelled]]

    if len(replaced) > ood_image_count:
        raise UserError(
            f"Open-set noise needs {len(replaced):,} images, but has {ood_image_count:,}."
        )
    ood_indices = np.full(len(labels), -1, np.int32)
    ood_indices[replaced] = random.permutation(ood_image_count)[: len(replaced)]
    return Noise(labels, noisy_labels, ood_indices)


def sample_transition_noise(labels: np.ndarray, matrix: np.ndarray, seed: int) -> Noise:
    """Draw each of `labels` [N] independently from its row of `matrix` [K, K], once normalized."""
    random = np.random.RandomState(seed)
    noisy_labels = labels.copy()
    for label, row in enumerate(matrix):
        indices = np.flatnonzero(labels == label)
        noisy_labels[indices] = random.choice(len(row), len(indices), p=row / row.sum())
    return Noise(labels, noisy_labels, np.full(len(labels), -1, np.int32))


def _sample_instance_dependent_labels(
    dataset: Dataset, indices: np.ndarray, random: np.random.RandomState
) -> np.ndarray:
    """A wrong label for each training sample in `indices`, after Xia et al. (2020).

    Each class has a random linear map from pixels to logits, whose softmax gives the new label.
    """
    images = dataset.train.images
    class_count = len(dataset.class_names)
    stride = -(-max(images.shape[1:3]) // _INSTANCE_IMAGE_SIZE)
    labels = dataset.train.labels[indices]
    new_labels = labels.copy()
    for label in np.unique(labels):
        offsets = np.flatnonzero(labels == label)
        batch_count = -(-len(offsets) // _BATCH_SIZE)
        batches = read_batches(images, np.array_split(indices[offsets], batch_count))
        pixels = np.concatenate(
            [batch[:, ::stride, ::stride].reshape(len(batch), -1) for batch in batches]
        )
        logits = pixels / 255 @ random.normal(size=(pixels.shape[1], class_count))
        logits[:, label] = -np.inf
        new_labels[offsets] = np.argmax(logits + random.gumbel(size=logits.shape), axis=1)
    return new_labels


def _floor_product(fraction: float, count: int) -> int:
    # In floats 0.29 * 100 is 28.999..., which would round down to 28.
    return int(Fraction(str(fraction)) * count)


def add_noise(dataset: Dataset, noise: Noise, ood_images: np.ndarray) -> Dataset:
    """`dataset` with the labels of `noise`, and those of `ood_images` that it indexes."""
    train = replace(dataset.train, labels=noise.noisy_labels)
    is_replaced = noise.outsiders >= 0
    if is_replaced.any():
        if noise.outsiders.max() >= len(ood_images):
            raise UserError("The open-set noise refers to an image that CIFAR-100 does not have.")
        images, fingerprints = np.array(train.images), train.fingerprints.copy()
        images[is_replaced] = ood_images[noise.outsiders[is_replaced]]
        fingerprints[is_replaced] = compute_fingerprints(images[is_replaced], fingerprints.dtype)
        train = replace(train, images=images, fingerprints=fingerprints)
    true_labels = noise.original_labels if dataset.true_labels is None else dataset.true_labels
    true_labels = np.where(is_replaced, OUT_OF_DISTRIBUTION, true_labels)
    return replace(dataset, train=train, true_labels=true_labels)


def encode_noise(noise: Noise) -> bytes:
    file = io.BytesIO()
    np.savez_compressed(file, **noise._asdict())
    return file.getvalue()


def _decode_noise(stream: BinaryIO) -> Noise:
    with np.load(stream, allow_pickle=False) as file:
        stored = [file[name] for name in Noise._fields]
    noise = Noise(*(array.astype(np.int32, casting="same_kind") for array in stored))
    if not all(map(np.array_equal, noise, stored)) or np.any(noise.outsiders < -1):
        raise ValueError("A value is out of range.")
    return noise


def read_noise(path: Path, dataset: Dataset) -> Noise:
    """Raises unless `path` is a noise.npz for the training labels of `dataset`."""
    if not path.is_file():
        raise UserError(f"There is no noise file {path}.")
    with path.open("rb") as stream:
        try:
            noise = _decode_noise(stream)
        except Exception as error:  # a corrupt zip file can raise nearly any type
            raise UserError(f"noise.file {path} is not the noise.npz of a run.") from error
    labels = dataset.train.labels
    if not np.array_equal(noise.original_labels, labels):
        raise UserError(f"noise.file {path} was made for other data, or another data.limit.")
    is_in_range = np.isin(noise.noisy_labels, range(len(dataset.class_names))).all()
    if not is_in_range or any(array.shape != labels.shape for array in noise):
        raise UserError(f"noise.file {path} does not give each sample one of the classes.")
    return noise
