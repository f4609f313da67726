"""Excel workbooks. Formulas are not evaluated: their stored values are read."""

import os
import warnings
import zipfile
from itertools import islice
from typing import Any, BinaryIO

from s3_jax.data.sources.sheet import (
    HeaderScorer,
    Row,
    Sheet,
    create_sheet,
    find_header,
    format_cell,
)
from s3_jax.data.sources.size_limits import validate_unpacked_size
from s3_jax.data.split_names import parse_split_name
from s3_jax.errors import UserError

_HEADER_SEARCH_ROW_COUNT = 50
_MAX_WORKSHEET_ROW_COUNT = 2**20  # Excel's


def parse_workbook(file: str, stream: BinaryIO, score_header: HeaderScorer) -> Sheet:
    """The visible worksheet with the most recognized columns, or one worksheet for each split."""
    sheets = {}
    for title, rows in _read_worksheets(file, stream).items():
        header = find_header(rows[:_HEADER_SEARCH_ROW_COUNT], score_header)
        sheet = create_sheet(file, rows.__iter__, header[1] if header else None)
        sheets[title] = sheet._replace(row_unit="row")
    if not sheets:
        raise UserError(f"{file} is empty: it has no header and no rows.")
    best_score = max(score_header(sheet.header) for sheet in sheets.values())
    best = {
        name: sheet for name, sheet in sheets.items() if score_header(sheet.header) == best_score
    }
    first, *others = best.values()
    if not others:
        return first
    if not all(map(parse_split_name, best)) or any(
        sheet.header != first.header for sheet in others
    ):
        raise UserError(
            f"{file}: the worksheets {', '.join(map(repr, best))} could each be the table. Keep "
            "one, or name them train, val and test and give them the same columns."
        )
    rows = [
        (number, [*cells, title])
        for title, sheet in best.items()
        for number, cells in sheet.iterate_rows()
    ]
    return first._replace(header=[*first.header, "worksheet"], iterate_rows=rows.__iter__)


def _read_worksheets(file: str, stream: BinaryIO) -> dict[str, list[Row]]:
    """The nonempty rows of each visible worksheet that has any."""
    import openpyxl

    try:
        unpacked_size = sum(entry.file_size for entry in zipfile.ZipFile(stream).infolist())
        validate_unpacked_size(file, unpacked_size, stream.seek(0, os.SEEK_END))
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            return {
                worksheet.title: rows
                for worksheet in workbook.worksheets
                if worksheet.sheet_state == "visible" and (rows := _read_rows(worksheet))
            }
    except (UserError, ImportError, MemoryError):
        raise
    except Exception as error:  # on a corrupt file the reader can raise nearly any type
        reason = str(error).partition("\n")[0].rstrip(".")
        raise UserError(f"{file} cannot be read as an xlsx workbook: {reason}.") from error


def _read_rows(worksheet: Any) -> list[Row]:
    worksheet.reset_dimensions()  # some programs declare the size A1:A1
    rows = []
    for number, cells in enumerate(islice(worksheet.iter_rows(), _MAX_WORKSHEET_ROW_COUNT), 1):
        texts = ["" if cell.data_type == "e" else format_cell(cell.value) for cell in cells]
        while texts and not texts[-1]:
            texts.pop()
        if texts:
            rows.append((number, texts))
    return rows
