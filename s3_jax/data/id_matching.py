"""Matches the ids that another program has saved to the rows of a sample table.

One naming convention must hold for all ids. Matching each id to its most similar path would give
train/cat/1.jpg the features of test/cat/1.jpg.
"""

import operator
import os
import posixpath
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from s3_jax.data.sample_table import SampleTable
from s3_jax.errors import UserError
from s3_jax.runtime.messages import logger

UNMATCHED = -1


def list_unique_ids(table: SampleTable) -> list[str]:
    """The table's ids, each after its split's name if two splits share one."""
    ids = list(map(str, table.ids))
    if len(set(ids)) == len(ids):
        return ids
    return [f"{split}/{value}" for split, value in zip(table.splits, ids, strict=True)]


def match_ids(ids: Sequence[Any], features: np.ndarray, table: SampleTable) -> np.ndarray:
    """For each row of `table`, an index into `ids` and `features`, or UNMATCHED."""
    names = [_normalize_name(value) for value in ids]
    index_by_name: dict[str | None, int] = {name: index for index, name in enumerate(names)}
    best = np.full(len(table), UNMATCHED)
    # Integers may be row numbers in an unknown order, so they are not compared with file names.
    for keys in _generate_conventions(table, names, uses_paths=isinstance(ids[0], str)):
        indices = np.array([index_by_name.get(key, UNMATCHED) for key in keys])
        if np.sum(indices != UNMATCHED) > np.sum(best != UNMATCHED):
            best = indices
        if UNMATCHED not in best:
            break

    used_indices = set(best.tolist())
    for index, name in enumerate(names):
        last_index = index_by_name[name]
        is_repeated = index != last_index and last_index in used_indices
        if is_repeated and not np.allclose(features[index], features[last_index], 1e-3, 1e-4):
            raise UserError(
                f"The id {ids[index]!r} is at the indices {index} and {last_index} of the "
                "embeddings, with different features. Save each image's path as its id."
            )
    return best


def _generate_conventions(
    table: SampleTable, names: list[str], uses_paths: bool
) -> Iterator[list[str | None]]:
    """Each gives the name of every row, or None where that name is also another image's."""
    paths = [
        _normalize_name(os.path.abspath(file)) if isinstance(file, str | os.PathLike) else None
        for file in table.files
    ]
    unique_ids = list_unique_ids(table)
    identities = [path or name for path, name in zip(paths, unique_ids, strict=True)]

    def drop_ambiguous(values: Any) -> list[str | None]:
        keys = list(map(_normalize_name, values))
        counts = Counter(key for key, _ in set(zip(keys, identities, strict=True)))
        return [key if counts[key] == 1 else None for key in keys]

    yield drop_ambiguous(unique_ids)
    yield drop_ambiguous(table.ids)
    if not uses_paths or None in paths:
        return
    yield paths
    yield drop_ambiguous(_replace_root(identities, names))
    for depth in (2, 1):  # class/file.jpg within each split, or file.jpg
        yield drop_ambiguous("/".join(path.split("/")[-depth:]) for path in identities)
    yield drop_ambiguous(posixpath.splitext(posixpath.basename(path))[0] for path in identities)
    yield drop_ambiguous(posixpath.splitext(str(value))[0] for value in table.ids)
    yield [_normalize_name(os.path.realpath(file)) for file in table.files]


def _replace_root(paths: list[str], names: list[str]) -> list[str]:
    """`paths`, with their common directory replaced by the one that it has in `names`."""
    root = posixpath.commonpath(set(map(posixpath.dirname, paths))).rstrip("/").split("/")
    suffixes = ["/".join(path.split("/")[len(root) :]) for path in paths]
    suffix_set, depths = set(suffixes), {suffix.count("/") + 1 for suffix in suffixes}
    counts = Counter(
        tuple(parts[:-depth])
        for parts in (name.split("/") for name in set(names))
        for depth in depths
        if "/".join(parts[-depth:]) in suffix_set
    )
    min_count = max(counts.values(), default=0) / 2
    ranking = sorted(
        (
            (_count_shared_suffix(prefix, root), count, prefix)
            for prefix, count in counts.items()
            if count >= min_count
        ),
        reverse=True,
    )
    if not ranking:
        return paths
    shared_count, count, prefix = ranking[0]
    if len(ranking) > 1 and ranking[1][:2] == (shared_count, count) and 2 * count > len(suffix_set):
        first, second = ("/".join(entry[2]) for entry in ranking[:2])
        raise UserError(
            f"The ids under {first!r} and those under {second!r} both match the images in "
            f"{'/'.join(root)}. Save absolute paths as ids, or only those of these images."
        )
    if prefix and not shared_count and 2 * count > len(suffix_set):
        logger.warning(f"Matching the ids under {'/'.join(prefix)!r} to {'/'.join(root)}.")
    return ["/".join((*prefix, suffix)) for suffix in suffixes]


def _count_shared_suffix(first: Sequence[str], second: Sequence[str]) -> int:
    return sum(takewhile(bool, map(operator.eq, reversed(first), reversed(second))))


def _normalize_name(value: Any) -> str:
    """Windows has other separators, and macOS decomposes accents."""
    return posixpath.normpath(unicodedata.normalize("NFC", str(value)).replace("\\", "/"))
