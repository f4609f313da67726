"""duplicates.csv: a row for each member of a set of duplicates. The copy to keep comes first."""

import csv
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from s3_jax.errors import UserError
from s3_jax.report.report_data import ReportData
from s3_jax.storage.cells import unescape_cell
from s3_jax.storage.files import convert_read_errors
from s3_jax.storage.tables import format_csv

_COLUMNS = ("set", "split", "id", "similarity", "content_hash")


class DuplicateRow(NamedTuple):
    key: tuple[str, str]  # (split, id)
    similarity: float
    content_hash: bytes  # empty if the run did not compute it


def format_duplicates_table(data: ReportData) -> bytes:
    samples = data.samples
    rows = (
        (
            number,
            samples.splits[index],
            samples.ids[index],
            f"{1 if similarities is None else similarities[offset]:.3f}",
            samples.content_hashes[index].hex(),
        )
        for number, (indices, _, similarities) in enumerate(data.duplicate_sets, 1)
        for offset, index in enumerate(indices)
    )
    return format_csv(_COLUMNS, rows)


def read_duplicate_sets(path: Path) -> list[list[DuplicateRow]]:
    advice = "Repeat the audit, or delete report.html and repeat the training command, to write it."
    if not path.is_file():
        raise UserError(f"{path.parent} has no {path.name}. {advice}")
    with (
        convert_read_errors(path),
        path.open(newline="", encoding="utf-8", errors="surrogateescape") as file,
    ):
        try:
            return [
                [_parse_row(*cells) for _, *cells in rows]
                for _, rows in groupby(
                    map(itemgetter(*_COLUMNS), csv.DictReader(file)), itemgetter(0)
                )
            ]
        except (AttributeError, KeyError, TypeError, ValueError, csv.Error) as error:
            raise UserError(f"{path} has been changed and cannot be parsed. {advice}") from error


def _parse_row(split: str, sample_id: str, similarity: str, content_hash: str) -> DuplicateRow:
    key = unescape_cell(split), unescape_cell(sample_id)
    return DuplicateRow(key, float(similarity), bytes.fromhex(content_hash))
