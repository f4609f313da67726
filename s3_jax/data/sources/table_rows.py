"""The values of a table's rows, by role."""

import posixpath
from functools import cache
from itertools import compress
from typing import NamedTuple

from s3_jax.data.sources.boolean_columns import read_booleans
from s3_jax.data.sources.class_names import get_class_key
from s3_jax.data.sources.columns import (
    TableOptions,
    find_optional_column,
    find_path_column,
    format_advice,
    normalize_header,
    normalize_number,
)
from s3_jax.data.sources.label_columns import (
    Labels,
    find_label_column,
    guess_label_column,
    read_label_column,
    read_one_hot_labels,
)
from s3_jax.data.sources.sheet import MISSING_VALUES, Sheet
from s3_jax.data.sources.split_columns import read_splits
from s3_jax.data.sources.walk import Skipped, is_legacy_run
from s3_jax.errors import UserError
from s3_jax.storage.cells import unescape_cell

_TOTALS = {"Total", "TOTAL", "total", "Totals", "Grand Total", "Sum"}
_DIRECTORY_HEADERS = ("folder", "subfolder", "directory", "subdirectory", "dir")
_NOT_PATHS = MISSING_VALUES | _TOTALS


class Rows(NamedTuple):
    """Columns of equal length, for the rows that have a path."""

    numbers: list[int]
    ids: list[str]
    labels: Labels | None  # None if the paths contain the labels
    splits: list[str] | None  # as written, with "" for a missing value
    groups: list[str]
    reviewed: list[bool]
    is_label_guessed: bool  # no header identifies the column of labels


def read_rows(sheet: Sheet, options: TableOptions) -> tuple[Rows, Skipped]:
    path_column = find_path_column(sheet, options.path_column)
    numbers, columns = sheet.read_columns()
    has_path = [cell not in _NOT_PATHS for cell in columns[path_column]]
    skipped = [
        (cell, "no such file") if cell in _TOTALS else (f"{sheet.row_unit} {number}", "no path")
        for number, cell, is_kept in zip(numbers, columns[path_column], has_path, strict=True)
        if not is_kept
    ]
    numbers = list(compress(numbers, has_path))
    columns = [list(compress(cells, has_path)) for cells in columns]
    ids = list(map(unescape_cell, columns[path_column]))
    if len(set(ids)) < len(ids) and not is_legacy_run():
        ids = _prefix_directories(sheet, columns, ids)

    uses_pattern = options.label_pattern and not options.label_column
    label_column = None if uses_pattern else find_label_column(sheet, columns, options.label_column)
    if label_column == path_column:
        raise UserError(
            f"{sheet.file}: paths and labels need a column each. {format_advice(sheet)}"
        )
    used = [path_column] if label_column is None else [path_column, label_column]
    split_cells, split_columns = read_splits(sheet, numbers, columns, options.split_column, used)
    used += split_columns
    group_column = find_optional_column(sheet, "group", options.group_column, used)
    reviewed_column = find_optional_column(sheet, "reviewed", None, used)
    used += [column for column in (group_column, reviewed_column) if column is not None]

    labels, is_label_guessed = None, False
    if label_column is None and not uses_pattern and len(columns) > 1 + len(split_columns):
        unused = [
            column
            for column, name in enumerate(sheet.header)
            if column not in used and name and any(columns[column])
        ]
        labels = read_one_hot_labels(sheet, numbers, ids, columns, unused)
        if is_label_guessed := labels is None:
            label_column = guess_label_column(sheet, columns, path_column, unused)
    if label_column is not None:
        header = sheet.header[label_column]
        labels = read_label_column(sheet, numbers, ids, columns[label_column], header)
    splits = None
    if split_cells is not None:
        splits = ["" if cell in MISSING_VALUES else cell for cell in split_cells]
    groups, reviewed = [""] * len(ids), [False] * len(ids)
    if group_column is not None:
        groups = list(map(cache(_parse_group), columns[group_column]))
    if reviewed_column is not None:
        reviewed = read_booleans(sheet, numbers, columns[reviewed_column], "reviewed")
        if labels is not None:  # in a corrected table, an empty label is a decision to leave out
            reviewed = [flag or label is None for flag, label in zip(reviewed, labels, strict=True)]
    return Rows(numbers, ids, labels, splits, groups, reviewed, is_label_guessed), skipped


def _prefix_directories(sheet: Sheet, columns: list[list[str]], names: list[str]) -> list[str]:
    """Bare file `names` that repeat are told apart by a column of directories, if there is one."""
    for header, cells in zip(sheet.header, columns, strict=False):
        if normalize_header(header) in _DIRECTORY_HEADERS and not any("/" in n for n in names):
            return list(map(posixpath.join, cells, names))
    return names


def _parse_group(cell: str) -> str:
    return "" if cell in MISSING_VALUES else get_class_key(normalize_number(unescape_cell(cell)))
