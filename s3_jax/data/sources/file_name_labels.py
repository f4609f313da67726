"""Labels that are part of the images' file names, as in leaf_spring_12.jpg."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Sequence

from s3_jax.data.sample_table import Sample
from s3_jax.data.sources.directory_names import holds_masks, infer_directory_split, is_structural
from s3_jax.data.sources.file_system import FileSystem
from s3_jax.data.sources.path_index import remove_suffix
from s3_jax.data.sources.walk import Skipped
from s3_jax.data.split_names import infer_split
from s3_jax.errors import UserError
from s3_jax.runtime.messages import logger

_ROBOFLOW_ENDING = re.compile(r"_[a-zA-Z]{3,4}\.rf\.[\da-f]+$")
_LABEL_THEN_NUMBER = re.compile(r"(.*[^\W\d_])[ _.-]*\(?\d[\d _.-]*\)?")
_NUMBER_THEN_LABEL = re.compile(r"\d+[ _.-]+([^\W\d_]\D*)")
# What cameras, phones and scripts name files.
_GENERIC_NAME = re.compile(
    r"(img|image|dsc[a-z]?|dcim|pxl|p|gopr|dji|mvimg|vid|photo|pic|picture|frame|scan|file|sample"
    r"|screen ?shot|whatsapp image|download|untitled)s?(?![a-z]).*|.*\d{4}.*",
    re.IGNORECASE,
)
_MIN_MATCH_FRACTION = 0.9
_MIN_MEAN_CLASS_SIZE = 3


def extract_labels(paths: Sequence[str], pattern: str) -> list[str | None]:
    """The first group of `pattern` in each file name, or if it contains a slash, in each path."""
    try:
        expression = re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise UserError(
            f"data.label_pattern={pattern} is not a regular expression: {error}."
        ) from error
    group = expression.groupindex.get("label", min(expression.groups, 1))
    is_for_paths = "/" in pattern.replace("[^/]", "")
    matches = (
        expression.search(path if is_for_paths else path.rpartition("/")[2]) for path in paths
    )
    labels = [match and match[group] or None for match in matches]
    if paths and len(set(labels) - {None}) < 2:
        raise UserError(
            f"data.label_pattern={pattern} must find at least 2 classes. In {paths[0]} it finds "
            f"{labels[0]!r}."
        )
    return labels


def infer_file_name_label(path: str) -> str | None:
    """The text before a file name's trailing number, or else after its leading number."""
    stem = _ROBOFLOW_ENDING.sub("", remove_suffix(path.rpartition("/")[2]))
    match = _LABEL_THEN_NUMBER.fullmatch(stem) or _NUMBER_THEN_LABEL.fullmatch(stem)
    return match[1] if match and not _GENERIC_NAME.fullmatch(match[1]) else None


def read_path_labels(paths: Sequence[str], pattern: str | None) -> Sequence[str | None]:
    """For a list of paths alone: from `pattern`, their directories, or else their file names."""
    if pattern:
        return extract_labels(paths, pattern)
    directories = [os.path.basename(os.path.dirname(path)) for path in paths]
    names = {name for name in set(directories) if name and not is_structural(name)}
    if len(names) < 2 and _are_classes(labels := list(map(infer_file_name_label, paths))):
        return labels
    return [name if names and name else None for name in directories]


def read_file_name_labels(
    root: str, file_system: FileSystem, pattern: str | None
) -> tuple[list[Sample], Skipped] | None:
    """Without a `pattern`, None unless nearly all training images have a label in their name."""
    listing = file_system.list_files(root)
    wrapper = get_common_directory(listing.image_paths)
    directories = {path: path[len(wrapper) :].rpartition("/")[0] for path in listing.image_paths}
    mask_directories = {name for name in set(directories.values()) if holds_masks(name)}
    if pattern and "/" in pattern:
        mask_directories.clear()
    paths = sorted(path for path, name in directories.items() if name not in mask_directories)
    splits = [infer_directory_split(directories[path]) or "train" for path in paths]
    if pattern:
        labels = extract_labels(paths, pattern)
    else:
        labels = list(map(infer_file_name_label, paths))
        names = {name for path in paths for name in directories[path].split("/") if name}
        training_labels = [
            label for label, split in zip(labels, splits, strict=True) if split == "train"
        ]
        if not all(map(is_structural, names)) or not _are_classes(training_labels):
            return None

    samples, skipped = [], list(listing.skipped)
    skipped += [(path, "a mask or an annotation") for path in directories.keys() - set(paths)]
    training_classes = {
        label for label, split in zip(labels, splits, strict=True) if split == "train"
    }
    for path, label, split in zip(paths, labels, splits, strict=True):
        if label is None or not pattern and label not in training_classes:
            skipped.append((path, "no label in its name"))
        else:
            samples.append(
                Sample(path, label, file_system.get_source(os.path.join(root, path)), split)
            )
    if not samples:
        return None
    logger.info(
        f"The labels are in the file names: {samples[0].id} is {samples[0].label!r}. "
        "--config.data.label_pattern changes the rule."
    )
    return samples, skipped


def get_common_directory(paths: Sequence[str]) -> str:
    """The deepest directory that contains all relative `paths`, with its trailing slash."""
    common = posixpath.commonpath({posixpath.dirname(path) for path in paths} or [""])
    return f"{common}/" if common else ""


def _are_classes(labels: list[str | None]) -> bool:
    counts = Counter(filter(None, labels))
    return (
        len(counts) >= 2
        and counts.total()
        >= max(_MIN_MATCH_FRACTION * len(labels), _MIN_MEAN_CLASS_SIZE * len(counts))
        and not all(map(infer_split, counts))
    )
