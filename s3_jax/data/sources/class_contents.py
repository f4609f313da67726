"""What lies inside or beside class directories and is not a sample: splits, masks and copies."""

from collections.abc import Iterator

from s3_jax.data.sources.directory_names import are_images_and_structure, holds_masks
from s3_jax.data.sources.walk import Directory, Skipped, is_legacy_run
from s3_jax.data.split_names import parse_split_name
from s3_jax.runtime.messages import logger


def iterate_class_images(
    directory: Directory, split: str | None, skipped: Skipped
) -> Iterator[tuple[str, str, str]]:
    """(path, label, split) under the class directories in `directory`. Appends to `skipped`.

    `split` is None if no directory above the classes names one.
    """
    classes, is_current = dict(directory.children), not is_legacy_run()
    for name, child in directory.children.items():
        other_names = classes.keys() - {name}
        if is_current and len(other_names) >= 2 and other_names == child.children.keys():
            reason = f"{name} repeats the class directories"
            skipped.extend((path, reason) for path in classes.pop(name).iterate_image_paths())
    has_inner_splits = is_current and split is None and all(map(_holds_splits, classes.values()))
    if split is None and not has_inner_splits:
        _warn_if_subdirectories_repeat(classes)
    for label, child in classes.items():
        has_masks = is_current and are_images_and_structure(child.children)
        yield from ((path, label, split or "train") for path in child.image_paths)
        for name, inner in child.children.items():
            paths = inner.iterate_image_paths()
            if has_masks and holds_masks(name):
                skipped.extend((path, "a mask or an annotation") for path in paths)
            else:
                inner_split = parse_split_name(name) if has_inner_splits else split
                yield from ((path, label, inner_split or "train") for path in paths)


def _holds_splits(directory: Directory) -> bool:
    splits = set(map(parse_split_name, directory.children))
    return not directory.image_paths and "train" in splits and None not in splits


def _warn_if_subdirectories_repeat(classes: dict[str, Directory]) -> None:
    """Splits with unknown names look the same as classes that are divided by camera or season."""
    name_sets = {frozenset(child.children) for child in classes.values()}
    if 2 <= len(classes) <= 3 and len(name_sets) == 1:
        names = sorted(*name_sets)
        if len(names) >= 2 and not are_images_and_structure(names):
            logger.warning(
                f"The classes are {', '.join(classes)}, and each has the directories "
                f"{', '.join(names[:5])}. If those are the classes, rename the outer ones to "
                "train, val and test."
            )
