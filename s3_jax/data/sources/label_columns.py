"""The label of each row of a table: from one column, or from one-hot columns."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import NoReturn

from s3_jax.data.sources.boolean_columns import is_boolean_column, read_booleans
from s3_jax.data.sources.class_names import normalize_spaces
from s3_jax.data.sources.columns import (
    Columns,
    match_columns,
    normalize_header,
    normalize_number,
    select_column,
)
from s3_jax.data.sources.sheet import MISSING_VALUES, Sheet
from s3_jax.data.sources.walk import is_legacy_run
from s3_jax.errors import UserError
from s3_jax.storage.cells import unescape_cell

# A list of two or more values, as JSON, pandas or Label Studio writes it.
_LIST = re.compile(r"""(\{"choices": ?)?\[(["'][^"']*["']|\d+), ?["'\d].*\]\}?""", re.DOTALL)
_MEASUREMENT_HEADERS = ("width", "height", "size", "caption", "text", "fold", "age", "date")

type Labels = list[str | None]


def find_label_column(sheet: Sheet, columns: Columns, requested: str | None) -> int | None:
    """The column that a header identifies, if any."""
    # Label Studio's annotations take precedence over any label that was imported with the task.
    annotations = [c for c, name in enumerate(sheet.header) if name.startswith("annotation.")]
    matches = match_columns(sheet.header, "label", requested)
    if not requested:
        matches = annotations or matches
        names = [column for column in matches if not all(map(str.isdecimal, columns[column]))]
        if len(matches) == 2 and len(names) == 1:  # such as label beside label_name
            pairs = set(zip(*(columns[column] for column in matches), strict=True))
            if all(len(set(columns[column])) == len(pairs) for column in matches):
                matches = names
    return select_column(sheet, "label", matches, requested) if matches or requested else None


def read_label_column(
    sheet: Sheet, numbers: list[int], ids: Sequence[str], cells: Sequence[str], header: str
) -> Labels:
    """None stands for an empty cell. Raises if a cell has several labels."""
    labels = {cell: _parse_label(cell) for cell in dict.fromkeys(cells)}
    # A space separates labels only under a plural header, since "orange juice" can be a class.
    is_plural = normalize_header(header) in ("labels", "tags")
    separator = re.compile(r"[|;,\s]+" if is_plural else r"\s*[|;,]\s*")
    known = set(labels.values())
    for cell, label in labels.items():
        parts = set(separator.split(label or ""))
        is_combination = len(parts) > 1 and parts <= known and not re.fullmatch(r"\d+,\d+", cell)
        if (is_combination or _LIST.fullmatch(cell)) and not is_legacy_run():
            index = cells.index(cell)
            _raise_several_labels(sheet, numbers[index], ids[index], cell)
    return [labels[cell] for cell in cells]


def read_one_hot_labels(
    sheet: Sheet, numbers: list[int], ids: Sequence[str], columns: Columns, unused: list[int]
) -> Labels | None:
    """None unless the `unused` columns are one-hot. If most rows are all 0, a class is omitted."""
    booleans = [column for column in unused if is_boolean_column(columns[column])]
    if len(booleans) < 2 or (2 if sheet.has_header else 1) * len(booleans) < len(unused):
        return None
    class_names = [sheet.header[column] for column in booleans]
    flags = [read_booleans(sheet, numbers, columns[c], sheet.header[c]) for c in booleans]
    # Roboflow has a column for the images without a label.
    labels_by_name = {name: _parse_label(name) for name in class_names if name != "Unlabeled"}
    labels: Labels = []
    for index, row in enumerate(zip(*flags, strict=True)):
        names = list(compress(class_names, row))
        if len(names) > 1:
            _raise_several_labels(sheet, numbers[index], ids[index], ", ".join(names))
        labels.append(labels_by_name.get(names[0]) if names else None)
    return labels if 2 * sum(map(any, zip(*flags, strict=True))) > len(labels) else None


def guess_label_column(sheet: Sheet, columns: Columns, path_column: int, unused: list[int]) -> int:
    """Without a header, the one after the paths. Otherwise the only one left, if it repeats."""
    if not sheet.has_header and unused and unused[-1] > path_column:
        return min(column for column in unused if column > path_column)
    is_only_column = len(unused) == 1 and (
        normalize_header(sheet.header[unused[0]]) not in _MEASUREMENT_HEADERS
    )
    has_repeats = is_only_column and 2 * len(set(columns[unused[0]])) <= len(columns[path_column])
    return select_column(sheet, "label", unused if has_repeats else [], None)


def _parse_label(cell: str) -> str | None:
    label = unescape_cell(cell)
    visible = normalize_spaces(label)
    if visible in MISSING_VALUES:
        return None
    number = normalize_number(visible)
    return label if number == visible else number


def _raise_several_labels(sheet: Sheet, number: int, sample_id: str, labels: str) -> NoReturn:
    raise UserError(
        f"{sheet.locate(number)}: {sample_id} has several labels ({labels:.200}). An image must "
        "have one: correct or remove such rows, or choose a column with --config.data.label_column."
    )
