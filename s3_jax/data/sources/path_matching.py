"""Matching of a table's paths against an index, such that a missing file matches no other."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from s3_jax.data.sources.directory_names import holds_masks, infer_directory_split
from s3_jax.data.sources.path_index import PathIndex, fold_path, remove_suffix
from s3_jax.errors import UserError


class References(NamedTuple):
    """Columns with one element for each row of the table `file`."""

    file: str
    cells: Sequence[str]
    labels: Sequence[str | None]
    splits: Sequence[str | None]  # None where neither a column nor the table's name gives one


def match_references(references: References, index: PathIndex) -> list[str | None]:
    """The indexed path for each cell, or None. Raises if a cell matches two files."""
    get_prefix = cache(_get_unmatched_prefix)
    candidates = [index.find_files(cell) for cell in references.cells]
    prefixes = [
        get_prefix(_get_directory(cell), _get_directory(files[0])) if files else None
        for cell, files in zip(references.cells, candidates, strict=True)
    ]
    # If /srv/cat/1.jpg matches without /srv, /srv/dog/1.jpg must not match without /srv/dog.
    distinct = {prefix for prefix in set(prefixes) if prefix is not None}
    shortest = {
        prefix
        for prefix in distinct
        if not any(prefix[:length] in distinct for length in range(len(prefix)))
    }
    excluded: dict[str | None, set[str]] = defaultdict(set)
    matches: list[str | None] = []
    for row, (files, prefix) in enumerate(zip(candidates, prefixes, strict=True)):
        if prefix not in shortest:
            matches.append(None)
        elif len(files) == 1:
            matches.append(files[0])
        else:
            matches.append(_choose_file(references, row, files, index, excluded))
    # An image that is missing must not be replaced by its mask, or by its namesake in test/.
    if _are_all_substitutes(references, matches):
        return [None] * len(matches)
    return [
        None if path and excluded and _get_directory(path) in excluded[split] else path
        for path, split in zip(matches, references.splits, strict=True)
    ]


def _are_all_substitutes(references: References, matches: Sequence[str | None]) -> bool:
    """Whether every match of a training row is a mask or a test image, unlike its cell."""
    rows = zip(references.cells, matches, references.splits, strict=True)
    directories = {
        (_get_directory(cell), _get_directory(path), split) for cell, path, split in rows if path
    }
    are_substitutes = [
        (holds_masks(found) and not holds_masks(written))
        or ((split or infer_directory_split(written)) and infer_directory_split(found) == "test")
        and infer_directory_split(written) != "test"
        for written, found, split in directories
        if split in ("train", None)
    ]
    return bool(are_substitutes) and all(are_substitutes)


def _choose_file(
    references: References,
    row: int,
    files: Sequence[str],
    index: PathIndex,
    excluded: dict[str | None, set[str]],
) -> str:
    """The one of `files` that fits the row. Adds the directories that do not to `excluded`."""
    cell, label, split = references.cells[row], references.labels[row], references.splits[row]
    if label and "/" not in cell:
        files = index.find_files(f"{label}/{cell}") or files
    directory_filters: list[Callable[[str], bool]] = [lambda directory: not holds_masks(directory)]
    if split:
        directory_filters.append(lambda directory: infer_directory_split(directory) == split)
    if split == "validation":  # such rows are often drawn from the training directory
        directory_filters.append(lambda directory: infer_directory_split(directory) == "train")
    for is_accepted in directory_filters:
        if accepted := [path for path in files if is_accepted(_get_directory(path))]:
            excluded[split].update(map(_get_directory, set(files) - set(accepted)))
            files = accepted
    name = cell.rpartition("/")[2]
    names = [path.rpartition("/")[2] for path in files]
    if len({fold_path(_get_directory(path)) for path in files}) == 1:
        # Some downloads repeat a directory in lower case.
        exact = {own for own in names if name in (own, remove_suffix(own))} or set(names)
        if len(exact) == 1:
            return min(path for path, own in zip(files, names, strict=True) if own in exact)
    first, second, *_ = sorted(files)
    raise UserError(
        f"{references.file}: {cell!r} matches both {first} and {second}. Choose a directory with "
        "--config.data.image_root, or write more of each path in the table."
    )


def _get_directory(path: str) -> str:
    return path.rpartition("/")[0]


def _get_unmatched_prefix(cell_directory: str, file_directory: str) -> tuple[str, ...]:
    """The components of `cell_directory` before those that `file_directory` also ends in."""
    prefix, components = (
        fold_path(directory).split("/") if directory else []
        for directory in (cell_directory, file_directory)
    )
    while prefix and components and prefix[-1] == components.pop():
        prefix.pop()
    return tuple(prefix)
