"""ANIMAL-10N, WebVision and Clothing1M, listed from the layouts in which they are published."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from s3_jax.config import Config
from s3_jax.data.sample_table import Sample, SampleTable
from s3_jax.data.sources.registry import register_source
from s3_jax.data.sources.walk import walk_images
from s3_jax.errors import UserError
from s3_jax.runtime.paths import parse_user_path

_ANIMAL10N_CLASS_NAMES = (
    "cat",
    "lynx",
    "wolf",
    "coyote",
    "cheetah",
    "jaguar",
    "chimpanzee",
    "orangutan",
    "hamster",
    "guinea pig",
)
_WEBVISION_CLASS_COUNT = 50  # the first of its 1,000, as in the paper

_ANIMAL10N_ADVICE = (
    "Get ANIMAL-10N's image files from https://dm.kaist.ac.kr/datasets/animal-10n, and set "
    "--config.data.path to the directory that contains training/ and testing/. Each image is "
    "directly in one of them, and its name starts with its label (0 to 9) and an underscore."
)
_WEBVISION_ADVICE = (
    "Get WebVision 1.0's resized Google and validation images and its lists from "
    "https://data.vision.ee.ethz.ch/cvl/webvision/download.html, and set --config.data.path to the "
    "directory that contains info/train_filelist_google.txt, info/val_filelist.txt, google/ and "
    "val_images_256/."
)
_ILSVRC12_ADVICE = (
    "Get ILSVRC12's validation images from https://www.image-net.org/challenges/LSVRC/2012/, "
    "sort them into a directory for each class (n01440764, n01443537, ...), and set "
    "--config.data.ilsvrc12_path to the directory that contains those, or leave it unset."
)
_CLOTHING1M_ADVICE = (
    "Request Clothing1M from its authors (https://github.com/Cysu/noisy_label), and set "
    "--config.data.path to the directory that contains images/, with its archives unpacked. That "
    "directory or its annotations/ must contain noisy_label_kv.txt, clean_label_kv.txt, "
    "noisy_train_key_list.txt, clean_val_key_list.txt, clean_test_key_list.txt and "
    "category_names_eng.txt."
)
# For each split, the file of image paths and the file of their labels.
_CLOTHING1M_FILES = {
    "train": ("noisy_train_key_list.txt", "noisy_label_kv.txt"),
    "validation": ("clean_val_key_list.txt", "clean_label_kv.txt"),
    "test": ("clean_test_key_list.txt", "clean_label_kv.txt"),
}


@register_source("animal10n", is_benchmark=True)
def list_animal10n(config: Config) -> SampleTable:
    with _open_root(config.data.path, _ANIMAL10N_ADVICE) as root:
        train = _list_animal10n_split(root, "train", "training")
        test = _list_animal10n_split(root, "test", "testing")
    return SampleTable.from_samples(train + test, _ANIMAL10N_CLASS_NAMES)


@register_source("webvision", fields=("data.path", "data.ilsvrc12_path"), is_benchmark=True)
def list_webvision(config: Config) -> SampleTable:
    with _open_root(config.data.path, _WEBVISION_ADVICE) as root:
        samples = _list_webvision_split(root, "train", "train_filelist_google.txt", "")
        samples += _list_webvision_split(root, "test", "val_filelist.txt", "val_images_256/")
    if config.data.ilsvrc12_path is not None:
        with _open_root(config.data.ilsvrc12_path, _ILSVRC12_ADVICE) as root:
            samples += _list_ilsvrc12(root)
    return SampleTable.from_samples(samples, range(_WEBVISION_CLASS_COUNT))


@register_source("clothing1m", is_benchmark=True)
def list_clothing1m(config: Config) -> SampleTable:
    with _open_root(config.data.path, _CLOTHING1M_ADVICE) as root:
        class_names_file = _find_annotation(root, "category_names_eng.txt")
        class_names = [name for _, name in _read_lines(class_names_file)]
        if len(set(class_names)) < len(class_names):
            raise UserError(f"{class_names_file} names a class twice")
        samples = []
        for split in _CLOTHING1M_FILES:
            samples += _list_clothing1m_split(root, split, class_names)
    return SampleTable.from_samples(samples, class_names)


@contextmanager
def _open_root(root: str | None, advice: str) -> Iterator[Path]:
    """Yield `root` as a path, and append `advice` to the message of any error in the block."""
    try:
        if root is None:
            raise UserError("This data set is not downloaded automatically")
        yield parse_user_path(root)
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}. {advice}") from error
    except UserError as error:
        raise UserError(f"{str(error).rstrip('.')}. {advice}") from None


def _list_animal10n_split(root: Path, split: str, subdirectory: str) -> list[Sample]:
    labels_by_prefix = {str(index): name for index, name in enumerate(_ANIMAL10N_CLASS_NAMES)}
    samples = []
    for name in _list_image_names(root / subdirectory):
        path = f"{subdirectory}/{name}"
        label = labels_by_prefix.get(name.partition("_")[0])
        if label is None:
            raise UserError(f"The name of {root / path} does not start with a label")
        samples.append(Sample(path, label, f"{root}/{path}", split))
    return samples


def _list_webvision_split(root: Path, split: str, list_name: str, prefix: str) -> list[Sample]:
    list_file = root / "info" / list_name
    samples = [
        Sample(prefix + path, label, f"{root}/{prefix}{path}", split)
        for path, label in _read_labelled_paths(list_file, class_count=1000)
        if label < _WEBVISION_CLASS_COUNT
    ]
    _validate_images_exist(samples, list_file)
    return samples


def _list_ilsvrc12(root: Path) -> list[Sample]:
    """The validation images of WebVision's classes."""
    prefix = "val/" if (root / "val").is_dir() else ""
    synsets = sorted(directory.name for directory in (root / prefix).glob("n[0-9]*/"))
    if len(synsets) < _WEBVISION_CLASS_COUNT:
        raise UserError(
            f"{root / prefix} has {len(synsets)} class directories, and {_WEBVISION_CLASS_COUNT} "
            "are needed"
        )
    samples = []
    for label, synset in enumerate(synsets[:_WEBVISION_CLASS_COUNT]):
        for name in _list_image_names(root / prefix / synset):
            path = f"{prefix}{synset}/{name}"
            samples.append(Sample(path, label, f"{root}/{path}", "ilsvrc12"))
    return samples


def _list_clothing1m_split(root: Path, split: str, class_names: list[str]) -> list[Sample]:
    list_file, labels_file = (_find_annotation(root, name) for name in _CLOTHING1M_FILES[split])
    labels_by_path = dict(_read_labelled_paths(labels_file, len(class_names)))
    prefix = f"{root}/"
    try:
        samples = [
            Sample(path, class_names[labels_by_path[path]], prefix + path, split)
            for _, path in _read_lines(list_file)
        ]
    except KeyError as error:
        raise UserError(f"{list_file} lists {error}, which has no label in {labels_file}") from None
    _validate_images_exist(samples, list_file)
    return samples


def _find_annotation(root: Path, name: str) -> Path:
    nested = root / "annotations" / name
    return nested if nested.is_file() else root / name


def _read_labelled_paths(file: Path, class_count: int) -> Iterator[tuple[str, int]]:
    labels = {str(label): label for label in range(class_count)}
    for line_number, line in _read_lines(file):
        fields = line.rsplit(maxsplit=1)
        if len(fields) != 2 or fields[1] not in labels:
            raise UserError(
                f"Line {line_number} of {file} is not a path and a label under {class_count}"
            )
        yield fields[0], labels[fields[1]]


def _read_lines(file: Path) -> Iterator[tuple[int, str]]:
    """(line number, stripped text) for each line that is not blank."""
    try:
        with file.open(encoding="utf-8-sig") as lines:
            for line_number, line in enumerate(lines, start=1):
                if text := line.strip():
                    yield line_number, text
    except UnicodeDecodeError:
        raise UserError(f"{file} is not UTF-8 text") from None


def _validate_images_exist(samples: list[Sample], list_file: Path) -> None:
    """It checks 20 files only: a million `stat` calls are slow, and decoding skips missing ones."""
    if not samples:
        raise UserError(f"{list_file} lists no images to use")
    paths = [str(sample.file) for sample in samples[:: len(samples) // 20 + 1]]
    if not any(map(os.path.isfile, paths)):
        raise UserError(f"The images that {list_file} lists are missing, such as {paths[0]}")


def _list_image_names(directory: Path) -> list[str]:
    tree, _ = walk_images(directory)
    return sorted(tree.iterate_image_paths())
