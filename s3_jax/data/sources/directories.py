"""Class directories, with or without split directories above them."""

import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from s3_jax.data.sample_table import Sample, SampleTable
from s3_jax.data.sources.class_contents import iterate_class_images
from s3_jax.data.sources.class_names import create_table_from_typed_labels, get_class_key
from s3_jax.data.sources.file_system import FileSystem
from s3_jax.data.sources.walk import Directory, Skipped, build_tree, is_legacy_run, walk_images
from s3_jax.data.split_names import find_splits_in_name, infer_split, parse_split_name
from s3_jax.errors import UserError
from s3_jax.runtime.messages import logger
from s3_jax.runtime.paths import parse_user_path

_NO_CLASS_REASON = "not in a class directory"


def list_class_directories(root: Path) -> SampleTable:
    """An image's label is the name of its class directory, at whatever depth the image is."""
    root = parse_user_path(root).absolute()
    return create_table_from_typed_labels(*read_class_directories(str(root), FileSystem()))


def read_class_directories(root: str, file_system: FileSystem) -> tuple[list[Sample], Skipped]:
    """The samples under the absolute path `root`. Raises unless they are of two classes or more."""
    listing = file_system.list_files(root)
    tree, skipped = build_tree(root, listing), list(listing.skipped)
    prefix = os.path.join(root, "")
    samples: list[Sample] = []

    def skip_images(paths: Iterable[str], reason: str) -> None:
        skipped.extend((path, reason) for path in paths)

    def unwrap_directory(directory: Directory, stop_keys: Collection[str]) -> Directory:
        """Descend through only children, such as unzipping creates, but not into `stop_keys`."""
        while len(directory.children) == 1:
            [(name, child)] = directory.children.items()
            if not child.children or get_class_key(name) in stop_keys:
                break
            skip_images(directory.image_paths, _NO_CLASS_REASON)
            directory = child
        skip_images(directory.image_paths, _NO_CLASS_REASON)
        return directory

    def add_samples(split: str | None, directory: Directory) -> None:
        samples.extend(
            Sample(path, label, file_system.get_source(prefix + path), sample_split)
            for path, label, sample_split in iterate_class_images(directory, split, skipped)
        )

    top = unwrap_directory(tree, stop_keys=["train"])
    if splits := _find_split_directories(root, top):
        train_class_keys: set[str] = set()
        for name in sorted(top.children, key=lambda name: splits[name] != "train"):
            split, directory = splits[name], top.children[name]
            if split is None:
                reason = "not in a train, validation or test directory"
                skip_images(directory.iterate_image_paths(), reason)
                continue
            directory = unwrap_directory(directory, stop_keys=train_class_keys)
            class_keys = set(map(get_class_key, directory.children))
            if split == "train":
                train_class_keys |= class_keys
            if class_keys & train_class_keys:
                add_samples(split, directory)
            else:  # such as test/images/ or test/unknown/
                reason = f"no directory in {name} has the name of a training class"
                for child in directory.children.values():
                    skip_images(child.iterate_image_paths(), reason)
    else:
        add_samples(None, top)

    _validate_class_count(root, samples)
    return samples, skipped


def find_image_files(paths: Sequence[str]) -> list[str]:
    """The files in `paths` and the images under its directories, once each, in the given order."""
    files = []
    for path in map(os.path.expanduser, paths):
        if os.path.isdir(path):
            tree, skipped = walk_images(Path(path))
            for relative_path, reason in skipped:
                logger.warning(f"Skipped {os.path.join(path, relative_path)!r}: {reason}.")
            relative_paths = sorted(tree.iterate_image_paths())
            files += [os.path.join(path, relative_path) for relative_path in relative_paths]
        elif os.path.lexists(path):
            files.append(path)
        else:
            raise UserError(f"There is no file or directory {path}.")
    return list(dict.fromkeys(files))


def _validate_class_count(root: str, samples: list[Sample]) -> None:
    labels = {sample.label for sample in samples if sample.split == "train"}
    if len(set(map(get_class_key, labels))) >= 2:
        return
    reason = f"only one class directory, {min(labels)!r}" if labels else "no class directories"
    raise UserError(
        f"{root} has {reason}. Put the images in one directory for each class, as in cat/1.jpg or "
        "train/cat/1.jpg, or pass a CSV table of paths and labels instead. For labels in file "
        "names, set --config.data.label_pattern."
    )


def _find_split_directories(root: str, top: Directory) -> dict[str, str | None]:
    """The split of each child of `top`, or {} if they are classes: "train" may be a class."""
    exact_splits = set(map(parse_split_name, top.children))
    splits_by_name = {name: find_splits_in_name(name) for name in top.children}
    if not is_legacy_run():  # compounds such as trainset
        splits_by_name |= {name: {split} for name in top.children if (split := infer_split(name))}
    split_like = [child for name, child in top.children.items() if splits_by_name[name]]
    others = [child for name, child in top.children.items() if not splits_by_name[name]]

    are_all_splits = not others and len(set().union(*splits_by_name.values())) > 1
    has_test_split = bool(exact_splits & {"validation", "test"})
    if "train" in exact_splits and (are_all_splits or len(top.children) == 1 or has_test_split):
        return {name: parse_split_name(name) for name in top.children}
    are_classes_nested = len(others) > len(split_like) and all(child.children for child in others)
    may_be_splits = are_all_splits or any(map(_has_class_directories, split_like))
    if are_classes_nested or not may_be_splits:
        return {}
    inferred = {name: infer_split(name) for name in top.children}
    if _are_distinct_splits(top, inferred):
        return inferred
    names = ", ".join(list(top.children)[:10])
    raise UserError(
        f"Cannot determine whether the directories in {root} ({names}) are splits or classes. If "
        "they are splits, name them train, val and test, or pass the path of the one to train on. "
        "If they are classes, move them all into a directory named train."
    )


def _are_distinct_splits(top: Directory, splits: dict[str, str | None]) -> bool:
    """Whether children such as seg_train and seg_test are one for each split, with classes."""
    named = {split: top.children[name] for name, split in splits.items() if split}
    is_one_each = len(named) == sum(map(bool, splits.values())) > 1
    has_other_classes = any(
        _has_class_directories(top.children[name]) for name, split in splits.items() if not split
    )
    return (
        is_one_each
        and not has_other_classes
        and "train" in named
        and _has_class_directories(named["train"])
    )


def _has_class_directories(directory: Directory) -> bool:
    if 2 * len(directory.image_paths) >= directory.image_count:
        return False
    children = directory.children.values()
    return len(children) > 1 or any(map(_has_class_directories, children))
