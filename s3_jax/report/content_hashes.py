"""content_hashes.csv: the hash of the image that each row of labels.csv was computed from."""

import csv
from pathlib import Path

from s3_jax.report.report_data import ReportData
from s3_jax.storage.cells import unescape_cell
from s3_jax.storage.files import convert_read_errors, replace_file
from s3_jax.storage.tables import format_csv

_COLUMNS = ("split", "id", "content_hash")


def write_content_hashes(path: Path, data: ReportData) -> None:
    samples = data.samples
    rows = (
        (samples.splits[index], samples.ids[index], samples.content_hashes[index].hex())
        for index in range(len(data.verdicts))
    )
    replace_file(path, format_csv(_COLUMNS, rows))


def read_content_hashes(path: Path) -> dict[tuple[str, str], bytes]:
    """The hashes by (split, id). Empty if the file is missing or cannot be parsed."""
    if not path.is_file():
        return {}
    with (
        convert_read_errors(path),
        path.open(newline="", encoding="utf-8", errors="surrogateescape") as file,
    ):
        rows = csv.reader(file)
        try:
            next(rows, None)
            return {
                (unescape_cell(split), unescape_cell(sample_id)): bytes.fromhex(content_hash)
                for split, sample_id, content_hash in rows
            }
        except (ValueError, csv.Error):
            return {}
