"""CIFAR-10 and CIFAR-100 (Krizhevsky, 2009), from their binary archives."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from s3_jax.config import Config
from s3_jax.data.download import Source, create_tar_source, ensure_downloaded
from s3_jax.data.sample_table import SampleTable
from s3_jax.data.sources.cifar_mirror import MIRRORS, create_mirror_source
from s3_jax.data.sources.registry import register_source
from s3_jax.errors import UserError
from s3_jax.runtime.paths import parse_user_path


class Archive(NamedTuple):
    url: str
    sha256: str
    directory: str
    train_files: tuple[str, ...]
    test_file: str
    names_file: str
    label_ranges: tuple[int, ...]  # a record starts with one byte for each; the last is the class


ARCHIVES = {
    "cifar10": Archive(
        "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
        "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
        "cifar-10-batches-bin",
        tuple(f"data_batch_{number}.bin" for number in range(1, 6)),
        "test_batch.bin",
        "batches.meta.txt",
        (10,),
    ),
    "cifar100": Archive(
        "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz",
        "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
        "cifar-100-binary",
        ("train.bin",),
        "test.bin",
        "fine_label_names.txt",
        (20, 100),
    ),
}

# Truck to automobile, bird to airplane, deer to horse, and cat and dog to each other.
_CIFAR10_CONFUSIONS = np.array([0, 1, 0, 5, 7, 3, 6, 7, 8, 1])


@register_source("cifar10", is_benchmark=True, is_shuffled=True)
@register_source("cifar100", is_benchmark=True, is_shuffled=True)
def open_cifar(config: Config) -> SampleTable:
    return load_cifar(config.data.source, config.data.path)


def load_cifar(name: str, path: str | None) -> SampleTable:
    """`path` contains the unpacked archive. If it is None, the archive is downloaded."""
    archive = ARCHIVES[name]
    directory = _download_cifar(name) if path is None else _find_archive_directory(archive, path)
    train = np.concatenate(
        [_read_records(archive, directory / file) for file in archive.train_files]
    )
    test = _read_records(archive, directory / archive.test_file)

    class_count = archive.label_ranges[-1]
    names_file = _require_file(archive, directory / archive.names_file)
    names = names_file.read_text("utf-8-sig", errors="replace").split()
    if not len(names) == len(set(names)) == class_count:
        raise _create_corruption_error(
            archive, names_file, f"it should name {class_count} classes, once each"
        )
    splits = {"train": _decode_records(archive, train), "test": _decode_records(archive, test)}
    if name == "cifar10":
        confusions = _CIFAR10_CONFUSIONS
    else:
        confusions = _cycle_within_superclasses(train, class_count)
    table = SampleTable.from_arrays(splits, names)
    return replace(table, true_labels=splits["train"][1], confusions=confusions)


def _download_cifar(name: str) -> Path:
    archive = ARCHIVES[name]
    file_names = (*archive.train_files, archive.test_file, archive.names_file)
    paths = [Path(archive.directory, file_name) for file_name in file_names]

    def create_sources() -> list[Source]:
        # The mirror is first because the official host is often slow.
        return [
            create_mirror_source(MIRRORS[name], Path(archive.directory, archive.names_file)),
            create_tar_source(archive.url, archive.sha256),
        ]

    advice = (
        f"download and unpack {archive.url} yourself and set --config.data.path to the directory "
        f"that contains {archive.directory}"
    )
    return ensure_downloaded(paths, create_sources, advice) / archive.directory


def _find_archive_directory(archive: Archive, path: str) -> Path:
    root = parse_user_path(path)
    if (root / archive.test_file).is_file():
        return root
    # Open-set noise reads one archive beside the other, whichever of the two directories is `path`.
    is_archive_directory = root.name in (known.directory for known in ARCHIVES.values())
    directory = (root.parent if is_archive_directory else root) / archive.directory
    if not directory.is_dir():
        reason = f"has no {archive.directory} in it" if root.is_dir() else "is not a directory"
        raise UserError(
            f"data.path {root} {reason}. Unpack {archive.url} there (the binary version, not the "
            "Python one), or leave data.path unset to download it."
        )
    return directory


def _read_records(archive: Archive, file: Path) -> np.ndarray:
    """uint8 [N, record size]: the label bytes, then the red, green and blue planes."""
    label_bytes = len(archive.label_ranges)
    record_size = label_bytes + 3 * 32 * 32
    content = np.fromfile(_require_file(archive, file), np.uint8)
    if content.size == 0 or content.size % record_size:
        raise _create_corruption_error(
            archive, file, f"its length is not a multiple of {record_size} bytes"
        )
    records = content.reshape(-1, record_size)
    if np.any(records[:, :label_bytes] >= archive.label_ranges):
        raise _create_corruption_error(archive, file, "a label is out of range")
    return records


def _decode_records(archive: Archive, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    label_bytes = len(archive.label_ranges)
    planes = records[:, label_bytes:].reshape(-1, 3, 32, 32)
    images = np.stack([planes[:, channel] for channel in range(3)], axis=-1)
    return images, records[:, label_bytes - 1].astype(np.int32)


def _cycle_within_superclasses(records: np.ndarray, class_count: int) -> np.ndarray:
    """Each class becomes the next one of its superclass, and the last becomes the first."""
    confusions = np.arange(class_count)
    for superclass in np.unique(records[:, 0]):
        labels = np.unique(records[records[:, 0] == superclass, 1])
        confusions[labels] = np.roll(labels, -1)
    return confusions


def _require_file(archive: Archive, file: Path) -> Path:
    if not file.is_file():
        raise UserError(f"{file} is missing. Unpack {archive.url} again.")
    return file


def _create_corruption_error(archive: Archive, file: Path, reason: str) -> UserError:
    return UserError(f"{file} is corrupt: {reason}. Unpack {archive.url} again.")
