"""Parsing of a CSV or TSV table whose separator and header are not known."""

import csv
import io
from collections.abc import Iterator
from functools import partial
from itertools import islice

from s3_jax.data.sources.formats.space_separated import IMAGE_NAME_END, parse_space_separated
from s3_jax.data.sources.sheet import HeaderScorer, Row, Sheet, create_sheet, find_header
from s3_jax.data.sources.walk import has_image_suffix
from s3_jax.errors import UserError

_SEPARATORS = ",\t;|"
_SAMPLED_ROW_COUNT = 50


def parse_delimited(file: str, text: str, score_header: HeaderScorer) -> Sheet:
    """Choose the separator and the header row that maximize `score_header(cells)`."""
    first_lines = _split_lines(text[: csv.field_size_limit()])
    samples = {
        separator: [
            (line, cells)
            for line, _, cells in islice(_parse_rows(first_lines, separator), _SAMPLED_ROW_COUNT)
            if any(cells)
        ]
        for separator in _SEPARATORS
    }
    headers = [
        (*header, separator)
        for separator, rows in samples.items()
        if (header := find_header(rows, score_header))
    ]
    if headers:
        _, header_row, separator = max(headers, key=lambda header: header[0])
        return create_sheet(
            file, partial(_iterate_nonempty_rows, file, text, separator), header_row
        )

    has_names = bool(IMAGE_NAME_END.search("".join(first_lines)))
    for separator, rows in samples.items():
        data_rows = [cells for _, cells in rows if not cells[0].startswith("#")]
        is_split = [
            len(cells) > 1 and (not has_names or any(map(has_image_suffix, cells)))
            for cells in data_rows
        ]
        if 2 * sum(is_split) > len(data_rows):
            return create_sheet(file, partial(_iterate_nonempty_rows, file, text, separator), None)
    return parse_space_separated(file, _split_lines(text), score_header)


def _split_lines(text: str) -> list[str]:
    return io.StringIO(text, newline=None).readlines()


def _parse_rows(
    lines: list[str], separator: str, strict: bool = False
) -> Iterator[tuple[int, int, list[str]]]:
    """(first line number, last line number, stripped cells) for each row."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    first_line = 1
    for cells in reader:
        yield first_line, reader.line_num, [cell.strip() for cell in cells]
        first_line = reader.line_num + 1


def _iterate_nonempty_rows(file: str, text: str, separator: str) -> Iterator[Row]:
    lines = _split_lines(text)
    parsed_count = 0
    try:
        for first_line, last_line, cells in _parse_rows(lines, separator):
            if last_line > first_line:
                _validate_multiline_row(lines[parsed_count:last_line], separator)
            if any(cells):
                yield first_line, cells
            parsed_count = last_line
    except csv.Error as error:
        raise UserError(
            f"{file}, line {parsed_count + 1}: a double quote is not closed."
        ) from error


def _validate_multiline_row(lines: list[str], separator: str) -> None:
    """Raise csv.Error if the quoting is malformed, or a cell contains another image's row."""
    *_, cells = next(_parse_rows(lines, separator, strict=True))
    for cell in cells:
        continuation = cell.partition("\n")[2]
        parts = continuation.replace("\n", separator).split(separator)
        if any(has_image_suffix(part.strip('" ')) for part in parts):
            raise csv.Error
