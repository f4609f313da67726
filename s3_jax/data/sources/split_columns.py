"""The split of each row of a table: from a column of names, or from columns of booleans."""

import re
from collections.abc import Collection, Sequence

from s3_jax.data.sources.boolean_columns import is_boolean_column, read_booleans
from s3_jax.data.sources.columns import (
    Columns,
    format_advice,
    match_columns,
    normalize_header,
    select_column,
)
from s3_jax.data.sources.sheet import MISSING_VALUES, Sheet
from s3_jax.data.sources.walk import is_legacy_run
from s3_jax.data.split_names import infer_split, parse_split_name
from s3_jax.errors import UserError

_FLAG_HEADER = re.compile(
    r"(?:is|in|for)?(?P<split>train|training|val|valid|validation|test|testing|holdout)"
    r"(?:set|split|image|img|data)?"
)


def read_splits(
    sheet: Sheet,
    numbers: list[int],
    columns: Columns,
    requested: str | None,
    used_columns: Collection[int],
) -> tuple[Sequence[str] | None, list[int]]:
    """The cell that names each row's split, if the table has splits, and the columns used."""
    matches = match_columns(sheet.header, "split", requested)
    others = [column for column in range(len(columns)) if column not in used_columns]
    if requested:
        column = select_column(sheet, "split", matches, requested)
        if column in used_columns:
            raise UserError(
                f"{sheet.file}: paths, labels and splits need a column each. {format_advice(sheet)}"
            )
        return _read_flags(sheet, numbers, columns, [column], True)[0] or columns[column], [column]

    # A column named "dataset" or "stage" may have another meaning.
    matches = [
        column
        for column in matches
        if column in others
        and (
            normalize_header(sheet.header[column]) == "split"
            or any(map(parse_split_name, set(columns[column])))
        )
    ]
    if is_legacy_run():
        others = []
    matches = matches or [column for column in others if _has_split_names(sheet, columns, column)]
    if matches:
        column = select_column(sheet, "split", matches, None)
        return columns[column], [column]
    if len(used_columns) == 1:  # in a one-hot table, a bare name such as "train" is a class
        others = [c for c in others if normalize_header(sheet.header[c]).startswith("is")]
    return _read_flags(sheet, numbers, columns, others, False)


def parse_split_cell(cell: str) -> str | None:
    """Also accepts names such as train_set and PublicTest."""
    return parse_split_name(cell) or infer_split(cell)


def _has_split_names(sheet: Sheet, columns: Columns, column: int) -> bool:
    values = set(columns[column]) - MISSING_VALUES
    if values and normalize_header(sheet.header[column]).endswith("split"):
        return not _FLAG_HEADER.fullmatch(normalize_header(sheet.header[column]))
    splits = set(map(parse_split_name, values)) if len(values) < 20 else set()
    return None not in splits and "train" in splits and len(splits) > 1


def _read_flags(
    sheet: Sheet, numbers: list[int], columns: Columns, candidates: list[int], is_requested: bool
) -> tuple[list[str] | None, list[int]]:
    """From columns such as is_valid."""
    flags: dict[str, list[bool]] = {}
    used_columns = []
    for column in candidates:
        match = _FLAG_HEADER.fullmatch(normalize_header(sheet.header[column]))
        if not match or not is_boolean_column(columns[column]):
            continue
        values = read_booleans(sheet, numbers, columns[column], sheet.header[column])
        # If every row has is_valid, it marks valid records and not a split.
        if len(set(values)) > 1 or is_requested:
            flags[parse_split_name(match["split"]) or "test"] = values
            used_columns.append(column)
    if not flags:
        return None, []
    default = "train" if "train" not in flags else "test" if "test" not in flags else ""
    # A row with several flags gets a cell that names no single split, which is then reported.
    cells = [
        " and ".join(split for split, is_set in zip(flags, row, strict=True) if is_set) or default
        for row in zip(*flags.values(), strict=True)
    ]
    return cells, used_columns
