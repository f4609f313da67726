"""From a table's path cells to files, by one rule for the whole table."""

import math
import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple
from unicodedata import normalize
from urllib.parse import unquote

from s3_jax.data.sources.archives import ARCHIVE_SUFFIXES
from s3_jax.data.sources.columns import normalize_number
from s3_jax.data.sources.directory_names import is_structural
from s3_jax.data.sources.file_system import FileSystem
from s3_jax.data.sources.path_index import PathIndex, remove_suffix
from s3_jax.data.sources.path_matching import References, match_references
from s3_jax.data.sources.walk import TooManyFilesError, has_image_suffix, is_legacy_run
from s3_jax.storage.cells import decode_table_path

_PROBE_COUNT = 200
# A table in a home directory must not start a search of the whole disk.
_BASE_ENTRY_LIMIT, _ENTRY_LIMIT_PER_ROW = 300_000, 10
_URL = re.compile(r"(?:[a-z][a-z\d+]+://|/data/local-files/\?d=)([^?]*)", re.IGNORECASE)
_UPLOAD_PREFIX = re.compile(r"(?<![^/])[\da-f]{8}-(?=[^/]*$)")  # Label Studio adds it to a name
_REWRITES: dict[str, Callable[[str], str]] = {
    "": str,
    ", without the upload prefix": lambda reference: _UPLOAD_PREFIX.sub("", unquote(reference)),
    ", with another suffix": remove_suffix,
}


class Resolution(NamedTuple):
    paths: Sequence[str | None]  # None where no file was found
    rule: str | None  # a description, unless the cells are the paths of the files


def resolve_paths(
    references: References,
    base_directory: str,
    search_roots: Sequence[str],
    file_system: FileSystem,
    is_search_limited: bool,
) -> Resolution:
    """Cells are relative to `base_directory`, unless most of them are only found by a search."""
    cells = references.cells
    paths = [os.path.join(base_directory, decode_table_path(cell)) for cell in cells]
    probes = paths[:: len(paths) // _PROBE_COUNT + 1]
    hit_count = sum(map(file_system.is_file, probes))
    if 2 * hit_count <= len(probes) and not (hit_count and is_legacy_run()):
        limit = _BASE_ENTRY_LIMIT + _ENTRY_LIMIT_PER_ROW * len(cells)
        for root in search_roots:
            images = _list_images(root, limit if is_search_limited else math.inf, file_system)
            resolution = _search(references, root, PathIndex(images))
            found_count = len(cells) - resolution.paths.count(None)
            if found_count and (
                not hit_count or found_count > sum(map(file_system.is_file, paths))
            ):
                return resolution
    resolved = paths if is_legacy_run() else _match_accents(paths, file_system)
    return Resolution(
        [
            path if has_image_suffix(path) or file_system.is_file(path) else None
            for path in resolved
        ],
        None,
    )


def _match_accents(paths: list[str], file_system: FileSystem) -> list[str]:
    """Replace each missing path with the file that differs from it only in its Unicode form."""

    def match_path(path: str) -> str:
        directory, name = os.path.split(path)
        candidates = (
            os.path.join(parent, normalize(form, name))
            for parent in (directory, normalize("NFC", directory), normalize("NFD", directory))
            for form in ("NFC", "NFD")
        )
        return (
            path
            if file_system.is_file(path)
            else next(filter(file_system.is_file, candidates), path)
        )

    return [path if path.isascii() else match_path(path) for path in paths]


def _search(references: References, root: str, index: PathIndex) -> Resolution:
    parsed = list(map(_parse_reference, references.cells))
    matches: Sequence[str | None] = [None] * len(parsed)
    description = ""
    for name, rewrite in _REWRITES.items():
        attempt = match_references(references._replace(cells=list(map(rewrite, parsed))), index)
        if attempt.count(None) < matches.count(None):
            matches, description = attempt, name
        if 2 * matches.count(None) < len(matches):
            break
    directories = Counter(path.rpartition("/")[0] or "." for path in matches if path)
    if not directories:
        return Resolution(matches, None)
    names = ", ".join(f"{name}/" for name, _ in directories.most_common(3))
    cell, example = next(pair for pair in zip(references.cells, matches, strict=True) if pair[1])
    rule = (
        f"{directories.total():,} of {len(matches):,} paths in {references.file} match files by "
        f"name{description}, in {names}{', ...' * (len(directories) > 3)} under {root}: {cell!r} "
        f"is {example}"
    )
    prefix = os.path.join(root, "")
    return Resolution([path and prefix + path for path in matches], rule)


def _list_images(root: str, max_entry_count: float, file_system: FileSystem) -> list[str]:
    """The images under `root`, or if there are none, those in the archives directly in it."""
    if not file_system.is_directory(root):
        return []
    try:
        listing = file_system.list_names(root, max_entry_count)
    except TooManyFilesError:
        return []
    return listing.image_paths or [
        f"{archive}/{path}"
        for archive in sorted(listing.other_paths)
        if "/" not in archive
        and archive.lower().endswith(ARCHIVE_SUFFIXES)
        and is_structural(archive.partition(".")[0])
        for path in file_system.list_names(os.path.join(root, archive)).image_paths
    ]


def _parse_reference(cell: str) -> str:
    """A path with forward slashes, from a path, a URL or a numeric id."""
    if url := _URL.match(cell):
        return unquote(url[1]).replace("\\", "/")
    path = normalize_number(cell).replace("\\", "/")
    return posixpath.normpath(path) if "/" in path else path
