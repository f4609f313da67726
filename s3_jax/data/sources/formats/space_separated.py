"""Lines of a path and a label that are separated by spaces, which either may also contain."""

import re

from s3_jax.data.image_formats import IMAGE_SUFFIXES
from s3_jax.data.sources.sheet import HeaderScorer, Row, Sheet, create_sheet
from s3_jax.data.sources.walk import has_image_suffix
from s3_jax.data.split_names import parse_split_name
from s3_jax.errors import UserError

IMAGE_NAME_END = re.compile(
    rf"(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})(?=$|[\s,;|\"])", re.IGNORECASE
)
_NUMBER = re.compile(r"-?[\d.]+")
_BOX_LENGTH = 4


def parse_space_separated(file: str, lines: list[str], score_header: HeaderScorer) -> Sheet:
    rows = [
        (number, _split_line(line))
        for number, line in enumerate(map(str.strip, lines), 1)
        if line and not line.startswith("#")
    ]
    header = None
    if rows and not has_image_suffix(rows[0][1][0]) and score_header(rows[0][1][:1]):
        header, *rows = rows
    trailing_count = len(header[1]) - 2 if header else _count_trailing_columns(file, rows)
    for _, cells in rows:
        if (end := len(cells) - max(trailing_count, 0)) > 1:
            cells[1:end] = [" ".join(cells[1:end]).strip('"')]
    return create_sheet(file, rows.__iter__, header)


def _split_line(line: str) -> list[str]:
    """The path, which may contain spaces if it has a suffix, and then the other words."""
    suffix = IMAGE_NAME_END.search(line)
    end = suffix.end() if suffix else len(line.split(maxsplit=1)[0])
    end += line[end : end + 1] == '"'
    return [line[:end].strip('"'), *line[end:].split()]


def _count_trailing_columns(file: str, rows: list[Row]) -> int:
    """How many words at the end of each row are not part of its label."""
    labelled = [(number, cells) for number, cells in rows if len(cells) > 1]
    if not labelled:
        return 0
    lengths = {len(cells) for _, cells in labelled}
    if len(lengths) == 1 and all(_NUMBER.fullmatch(cells[1]) for _, cells in labelled):
        return min(lengths) - 2
    if all(_NUMBER.fullmatch(word) for _, cells in labelled for word in cells[1:]):
        number, cells = max(labelled, key=lambda row: len(row[1]))
        raise UserError(
            f"{file}, line {number}: {cells[0]} has several labels ({' '.join(cells[1:]):.200}). "
            "An image must have one."
        )
    if min(lengths) >= 2 + _BOX_LENGTH and all(
        _NUMBER.fullmatch(word) for _, cells in labelled for word in cells[-_BOX_LENGTH:]
    ):
        return _BOX_LENGTH
    return int(min(lengths) > 2 and all(parse_split_name(cells[-1]) for _, cells in labelled))
