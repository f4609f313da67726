"""labels.csv: every audited sample, by descending error probability."""

import csv
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from s3_jax.errors import UserError
from s3_jax.report.report_data import UNLABELLED_VERDICT, VERDICTS, ReportData
from s3_jax.storage.cells import escape_cell, unescape_cell
from s3_jax.storage.files import replace_file
from s3_jax.storage.tables import format_csv

COLUMNS = ("id", "split", "given_label", "suggested_label", "verdict", "error_probability")


def write_labels(path: Path, data: ReportData) -> None:
    samples = data.samples
    rows = (
        (
            samples.ids[index],
            samples.splits[index],
            samples.class_names[samples.labels[index]],
            samples.class_names[data.suggested_labels[index]],
            VERDICTS[data.verdicts[index]],
            f"{data.error_probability[index]:.4f}",
        )
        for index in np.argsort(-data.error_probability, kind="stable")
    )
    unlabelled_rows = (
        (sample_id, "train", "", samples.class_names[label], UNLABELLED_VERDICT, "0.0000")
        for sample_id, label in data.unlabelled_suggestions
    )
    replace_file(path, format_csv(COLUMNS, chain(rows, unlabelled_rows)))


def read_labels(path: Path, class_names: Sequence[Any]) -> list[dict[str, Any]]:
    """The rows by column name. Labels are in `class_names` or None, and a decimal id is an int."""
    if not path.is_file():
        raise UserError(f"{path.parent} has no {path.name}. It is written when training ends.")
    class_names_by_cell = {"": None} | {escape_cell(name): name for name in class_names}
    with path.open(newline="", encoding="utf-8", errors="surrogateescape") as file:
        try:
            return [
                {
                    **row,
                    "id": _parse_id(row["id"]),
                    "given_label": class_names_by_cell[row["given_label"]],
                    "suggested_label": class_names_by_cell[row["suggested_label"]],
                    "error_probability": float(row["error_probability"]),
                }
                for row in csv.DictReader(file)
            ]
        except (KeyError, TypeError, ValueError, csv.Error) as error:
            raise UserError(
                f"{path} has been changed and cannot be parsed. Move it out of the workdir, and "
                "repeat the command that wrote it."
            ) from error


def _parse_id(cell: str) -> int | str:
    is_integer = cell.isdecimal() and cell == str(int(cell))  # "007" stays a string
    return int(cell) if is_integer else unescape_cell(cell)
