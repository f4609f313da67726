"""CIFAR-N (Wei et al., 2022): labels that Mechanical Turk workers gave to CIFAR's images."""

import io
import pickle
import pickletools
import re
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from s3_jax.config import Config
from s3_jax.data.download import create_file_source, ensure_downloaded
from s3_jax.data.sample_table import SampleTable
from s3_jax.data.sources.cifar import ARCHIVES, load_cifar
from s3_jax.data.sources.registry import register_source
from s3_jax.errors import UserError, create_unknown_name_error
from s3_jax.runtime.paths import get_download_directory, parse_user_path


class LabelFile(NamedTuple):
    name: str
    sha256: str
    # A fixed commit, so that the checksum stays right.
    directory_url: str = (
        "https://raw.githubusercontent.com/UCSC-REAL/cifar-10-100n/"
        "49df7d8a69e355470c77c1c2f2424916325a394b/data"
    )

    @property
    def url(self) -> str:
        return f"{self.directory_url}/{self.name}"


LABEL_FILES = {
    "cifar10": LabelFile(
        "CIFAR-10_human.pt", "873e69c39cb9b5e97fb6bae2d60bb59b38a5cbc31d2b868f7903dcb2b9dd2310"
    ),
    "cifar100": LabelFile(
        "CIFAR-100_human.pt", "bd2d80409754d420292d622e15e25248ba21e37d27429efac49c8da723f44394"
    ),
}

# The first of each is the default.
LABEL_SETS = {
    "cifar10": (
        "worse_label",
        "aggre_label",
        "random_label1",
        "random_label2",
        "random_label3",
        "clean_label",
    ),
    "cifar100": ("noisy_label", "clean_label"),
}

_ALLOWED_PICKLE_GLOBALS = {
    "numpy.core.multiarray._reconstruct",
    "numpy._core.multiarray._reconstruct",
    "numpy.ndarray",
    "numpy.dtype",
    "_codecs.encode",
}


_FIELDS = ("data.path", "data.label_set")


@register_source("cifar10n", fields=_FIELDS, is_benchmark=True, is_shuffled=True)
@register_source("cifar100n", fields=_FIELDS, is_benchmark=True, is_shuffled=True)
def open_cifar_n(config: Config) -> SampleTable:
    name, path = config.data.source.removesuffix("n"), config.data.path
    table = load_cifar(name, path)
    labels, indices = table.labels.copy(), table.find_split("train")
    labels[indices] = load_human_labels(name, config.data.label_set, path, labels[indices])
    return replace(table, labels=labels)


def load_human_labels(
    name: str, label_set: str | None, path: str | None, official_labels: np.ndarray
) -> np.ndarray:
    """int32 [N] from `label_set`. `official_labels` [N] are CIFAR's, for the whole split."""
    label_set = LABEL_SETS[name][0] if label_set is None else label_set
    if label_set not in LABEL_SETS[name]:
        raise create_unknown_name_error(
            f"--config.data.label_set for {name} called", label_set, LABEL_SETS[name]
        )
    file = _find_label_file(name, path)
    try:
        arrays = _read_arrays(file)
        clean_labels, labels = arrays["clean_label"], arrays[label_set]
        class_count = ARCHIVES[name].label_ranges[-1]
        if labels.shape != clean_labels.shape or np.any((labels < 0) | (labels >= class_count)):
            raise ValueError(f"{label_set} does not give each image one of {class_count} classes")
    except Exception as error:  # a corrupt zip or pickle can raise nearly any type
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise UserError(
            f"{file} cannot be read as CIFAR-N: {reason}. Download {LABEL_FILES[name].url} again."
        ) from error

    if not np.array_equal(clean_labels, official_labels):
        reason = (
            f"differs from CIFAR's label on {np.sum(clean_labels != official_labels):,} images"
            if clean_labels.shape == official_labels.shape
            else f"covers {len(clean_labels):,} images, and CIFAR has {len(official_labels):,}"
        )
        raise UserError(
            f"{file} is misaligned with {name}: its clean_label {reason}. CIFAR-N needs every "
            f"training image, in the order of {ARCHIVES[name].url}."
        )
    return labels.astype(np.int32)


def _find_label_file(name: str, path: str | None) -> Path:
    label_file = LABEL_FILES[name]
    if path is None:
        file = get_download_directory() / label_file.name
        ensure_downloaded(
            [Path(label_file.name)],
            lambda: [create_file_source(label_file.url, label_file.sha256, label_file.name)],
            f"download it yourself and save it as {file}",
        )
        return file
    root = parse_user_path(path)
    subdirectory = ARCHIVES[name].directory
    alternative = root.parent if root.name == subdirectory else root / subdirectory
    for directory in (root, alternative):
        if (directory / label_file.name).is_file():
            return directory / label_file.name
    raise UserError(
        f"data.path {root} has no {label_file.name} in it. Save {label_file.url} there, or leave "
        "data.path unset to download it."
    )


class _RecordedCall:
    """A call that a pickle requests. It is recorded and never executed."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _RecordingUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED_PICKLE_GLOBALS:
            raise ValueError(f"it refers to {module}.{name}, and only integer arrays are read")
        return lambda *arguments: _RecordedCall(
            *arguments
        )  # not the class, which a pickle could alter


def _read_arrays(file: Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(file) as archive:
        members = {Path(member).name: member for member in archive.namelist()}
        pickled = archive.read(members["data.pkl"])  # whole, so that its CRC is checked first
    # The unpickler allocates for any length or memo index that it reads, even gigabytes.
    for code, argument, _ in pickletools.genops(pickled):
        if code.name.endswith("PUT") and (argument or 0) > len(pickled):
            raise ValueError("its pickle is corrupt")
    content = _RecordingUnpickler(io.BytesIO(pickled)).load()
    if not isinstance(content, dict):
        raise ValueError("it holds no dictionary of integer arrays")
    return {key: _convert_to_integers(key, value) for key, value in content.items()}


def _convert_to_integers(key: str, value: Any) -> np.ndarray:
    match value:
        case list() if all(isinstance(item, int) for item in value):  # CIFAR-100's coarse labels
            return np.array(value)
        case _RecordedCall(
            state=(
                _,
                (_,),
                _RecordedCall(arguments=(code, *_), state=(_, order, *_)),
                _,
                _RecordedCall() as data,
            )
        ) if re.fullmatch("[<>|][iu][1248]", order + code):
            return np.frombuffer(data.arguments[0].encode("latin-1"), order + code)
    raise ValueError(f"{key} is not a vector of labels, and only integer arrays are read")
