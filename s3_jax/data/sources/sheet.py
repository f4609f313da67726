"""A table of text cells, which is what every table format is read into."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from s3_jax.data.sources.walk import has_image_suffix
from s3_jax.errors import UserError

MAX_ROWS = 20_000_000  # ImageNet-21k has 14 million images
# What pandas, R, Excel and databases write for an empty cell. "None" is too often a class.
MISSING_VALUES = {"", "NaN", "nan", "<NA>", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "\\N"}
MISSING_VALUES |= {"#DIV/0!", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!"}
_HEAD_ROW_COUNT = 200

type Row = tuple[int, list[str]]  # its number, from 1, and its cells
type HeaderScorer = Callable[[list[str]], int]  # the number of recognized columns
type Members = Mapping[str, Callable[[], bytes]]  # the files inside a file, by relative path


class Sheet(NamedTuple):
    file: str
    header: list[str]  # without a header line, the columns' numbers from 1
    iterate_rows: Callable[[], Iterator[Row]]  # each has one cell for each column
    header_line: int | None = None
    has_header: bool = True
    row_unit: str = "line"
    embedded_column: int | None = None  # it has the paths of `members`
    members: Members = {}
    base_directory: str | None = None  # of relative paths, if it is not the file's directory

    def read_head(self) -> list[list[str]]:
        """The cells of the first rows, by column."""
        rows = [cells for _, cells in islice(self.iterate_rows(), _HEAD_ROW_COUNT)]
        return [[cells[column] for cells in rows] for column in range(len(self.header))]

    def read_columns(self) -> tuple[list[int], list[list[str]]]:
        """The number of each row, and all cells by column."""
        numbers: list[int] = []
        columns: list[list[str]] = [[] for _ in self.header]
        for number, cells in self.iterate_rows():
            numbers.append(number)
            for column, cell in zip(columns, cells, strict=True):
                column.append(cell)
        return numbers, columns

    def locate(self, number: int | None) -> str:
        """The prefix of an error message about the row `number`."""
        return self.file if number is None else f"{self.file}, {self.row_unit} {number}"


def find_header(rows: Sequence[Row], score_header: HeaderScorer) -> tuple[Any, Row] | None:
    """The score and the row of the likeliest header among the first `rows`, if there is one."""
    candidates = []
    first_image_row = next((row for row in rows if any(map(has_image_suffix, row[1]))), None)
    for row in rows:
        number, cells = row
        if row is first_image_row:
            break
        nonempty_count, score = sum(map(bool, cells)), score_header(cells)
        # Unknown names are a header only above file names. Otherwise they may be an id and a label.
        is_above_images = first_image_row and len(cells) >= len(first_image_row[1]) > 1
        if nonempty_count > 1 and (score or is_above_images and not cells[0].startswith("#")):
            candidates.append(((score, nonempty_count, -number), row))
    return max(candidates, default=None)


def create_sheet(
    file: str, iterate_all_rows: Callable[[], Iterator[Row]], header_row: Row | None
) -> Sheet:
    """The rows below `header_row`, or without it all rows that are not comments."""
    if header_row:
        header_line, header = header_row
    else:
        widths = (len(cells) for _, cells in islice(iterate_all_rows(), _HEAD_ROW_COUNT))
        header_line, header = 0, [str(index + 1) for index in range(max(widths, default=0))]
    if not header:
        raise UserError(f"{file} is empty: it has no header and no rows.")

    def iterate_rows() -> Iterator[Row]:
        column_count = len(header)
        for line, cells in iterate_all_rows():
            if header_row and (line <= header_line or cells == header):
                continue  # concatenated files repeat the header
            if not header_row and cells[0].startswith("#") and not has_image_suffix(cells[0]):
                continue
            if any(cells[column_count:]):
                raise UserError(
                    f"{file}, line {line}: there are more cells than the {column_count} columns. "
                    "Enclose a cell that contains the separator in double quotes."
                )
            yield line, cells[:column_count] + [""] * (column_count - len(cells))

    return Sheet(file, header, iterate_rows, header_line or None, has_header=bool(header_row))


def create_sheet_from_columns(file: str, columns: Mapping[str, Iterable[Any]]) -> Sheet:
    """`columns` have values of any type, and equal lengths."""
    cells = [list(map(format_cell, values)) for values in columns.values()]

    def iterate_rows() -> Iterator[Row]:
        return enumerate(map(list, zip(*cells, strict=True)), 1)

    return Sheet(file, list(map(format_cell, columns)), iterate_rows, row_unit="row")


def format_cell(value: Any) -> str:
    """A typed value as a CSV file would have it. A list of several values becomes JSON."""
    if isinstance(value, str):
        # JSON can escape a lone surrogate, which no file name or class name can contain.
        return (value if value.isascii() else value.encode(errors="replace").decode()).strip()
    if isinstance(value, list | tuple):
        cells = list(dict.fromkeys(map(format_cell, value)))
        return json.dumps(cells, ensure_ascii=False) if len(cells) > 1 else "".join(cells)
    if isinstance(value, float) and math.isfinite(value) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def validate_row_count(file: str, row_count: int) -> None:
    if row_count > MAX_ROWS:
        raise UserError(f"{file} has more than {MAX_ROWS:,} rows. Use a subset of it.")
