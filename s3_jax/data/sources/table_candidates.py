"""The files in a directory that may be its label tables."""

import os
import posixpath
import re
from collections import Counter

from s3_jax.data.sources.columns import TableOptions
from s3_jax.data.sources.directory_names import infer_directory_split, is_structural
from s3_jax.data.sources.file_name_labels import get_common_directory
from s3_jax.data.sources.file_system import FileSystem
from s3_jax.data.sources.formats import ARROW_SUFFIXES, TABLE_SUFFIXES
from s3_jax.data.sources.path_index import remove_suffix
from s3_jax.data.sources.sheet import Sheet, create_sheet_from_columns
from s3_jax.data.sources.walk import Listing
from s3_jax.data.split_names import infer_split

_MAX_TEXT_TABLES_PER_DIRECTORY = 40  # more are one file for each image or class
_NOT_LABELS = re.compile(
    r"submission|predict|readme|licen[cs]e|requirements|box(es)?\b|^~\$|^cache-|^(classes|words|wnids)\.txt"
    r"|^(dataset_(infos?|dict)|state|config|package(-lock)?|dataset-metadata)\.json",
    re.IGNORECASE,
)
# CUB-200 joins these on an image number.
_NUMBERED_PATHS, _NUMBERED_SPLITS = "images.txt", "train_test_split.txt"


def list_table_candidates(listing: Listing) -> dict[str, str | None]:
    """The files that may be label tables, each with the split that its path names."""
    workdirs = {
        posixpath.dirname(path)
        for path in listing.other_paths
        if path.endswith(("/fingerprints.bin", "/cache.sqlite"))
    }
    paths = [
        path
        for path in sorted(listing.other_paths)
        if path.lower().endswith(TABLE_SUFFIXES)
        and posixpath.dirname(path) not in workdirs
        and not _NOT_LABELS.search(posixpath.basename(path))
    ]
    if not paths:
        return {}
    wrapper = get_common_directory(listing.image_paths or paths)
    image_stems = {remove_suffix(posixpath.basename(path)) for path in listing.image_paths}
    counts = Counter(map(posixpath.dirname, paths))
    candidates: dict[str, str | None] = {}
    nested: dict[str, str | None] = {}
    for path in paths:
        directory, name = posixpath.split(path)
        stem = name.rpartition(".")[0]
        inner = path[len(get_common_directory([path, wrapper])) :].split("/")[:-1]
        is_sidecar = name.lower().endswith((".txt", ".json")) and stem in image_stems
        is_numerous = counts[directory] > _MAX_TEXT_TABLES_PER_DIRECTORY
        if is_sidecar or any(map(_NOT_LABELS.search, inner)):
            continue
        if name.lower().endswith(ARROW_SUFFIXES) or not is_numerous:
            group = candidates if all(map(is_structural, inner)) else nested
            group[path] = infer_split(stem) or infer_directory_split("/".join(inner))
    # Tables in several other directories describe one class each.
    if not candidates and len(set(map(posixpath.dirname, nested))) == 1:
        candidates = nested
    for path in [path for path in candidates if posixpath.basename(path) == _NUMBERED_SPLITS]:
        if posixpath.join(posixpath.dirname(path), _NUMBERED_PATHS) in candidates:
            return {path: None}
    return candidates


def read_candidate(file: str, options: TableOptions, file_system: FileSystem) -> Sheet:
    sheet = file_system.read_sheet(file, options.score_header)
    paths_file = os.path.join(os.path.dirname(file), _NUMBERED_PATHS)
    if os.path.basename(file) != _NUMBERED_SPLITS or not file_system.is_file(paths_file):
        return sheet
    flags = {cells[0]: cells[-1] for _, cells in sheet.iterate_rows()}
    lines = file_system.read_sheet(paths_file, options.score_header).iterate_rows()
    pairs = [cells[0].partition(" ") for _, cells in lines]
    columns: dict[str, list[str | None]] = {
        "path": [path for _, _, path in pairs],
        "is_train": [flags.get(number) for number, _, _ in pairs],
    }
    return create_sheet_from_columns(file, columns)
