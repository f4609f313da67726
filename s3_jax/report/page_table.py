"""The CSV from which the page knows every sample. assets/samples.js parses it.

A row has the result columns of `PageTable`, and then the columns of corrected.csv.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from s3_jax.data.sources.file_system import EmbeddedFile
from s3_jax.report.base_table import create_sample_columns, list_label_cells
from s3_jax.report.duplicate_order import list_similarities, sort_duplicate_sets
from s3_jax.report.report_data import VERDICTS, ReportData
from s3_jax.report.script_data import format_name
from s3_jax.storage.tables import format_csv

_MAX_NEIGHBOUR_COUNT = 6
# Neighbours double the compressed size of a row, so only the most suspect samples have them.
_MAX_SAMPLES_WITH_NEIGHBOURS = 100_000
# A hash is only compared with earlier ones of the same sample, so 32 bits suffice.
_SHORT_HASH_BYTES = 4
_UNCHECKED_CODE = len(VERDICTS)


class PageTable:
    def __init__(self, data: ReportData) -> None:
        samples = data.samples
        self._columns: dict[str, Any] = {
            "content_hash": [value[:_SHORT_HASH_BYTES].hex() for value in samples.content_hashes],
            "name": list(map(format_name, samples.ids)),
            "is_in_archive": [int(isinstance(file, EmbeddedFile)) for file in samples.files],
            "size": _list_size_cells(data),
            "result": _list_result_cells(data),
            "neighbours": _list_neighbour_cells(data),
            "duplicate": _list_duplicate_cells(data),
            "quality": _list_quality_cells(data),
            **create_sample_columns(samples, list_label_cells(samples)),
        }

    def format_all_rows(self) -> bytes:
        """Without a header, so that a row's number is its sample index."""
        return self._format_rows(zip(*self._columns.values(), strict=True))

    def format_row(self, index: int) -> bytes:
        return self._format_rows([[column[index] for column in self._columns.values()]])

    @staticmethod
    def _format_rows(rows: Iterable[Sequence[Any]]) -> bytes:
        return format_csv((), rows).removeprefix(b"\r\n")

    def get_corrected_header(self) -> list[str]:
        """The column names of corrected.csv."""
        names = list(self._columns)
        return names[names.index("quality") + 1 :]


def rank_samples(data: ReportData) -> np.ndarray:
    """[N] indices of the flagged and then the other samples, by descending error probability."""
    probabilities = data.error_probability.round(4)  # the page's precision, and so its order
    return np.lexsort((-probabilities, data.verdicts == VERDICTS.index("ok")))


def list_neighbours(data: ReportData, index: int) -> list[int]:
    neighbours = [other for other in data.neighbour_indices[index].tolist() if other >= 0]
    return neighbours[:_MAX_NEIGHBOUR_COUNT]


def _list_size_cells(data: ReportData) -> list[str]:
    """`width height`, or empty if unknown."""
    if data.image_sizes is None:
        return [""] * len(data.samples)
    return [f"{width} {height}" if width else "" for width, height in data.image_sizes.tolist()]


def _list_result_cells(data: ReportData) -> list[str]:
    """`verdict suggested_label error_probability`, or empty for a sample that was not audited."""
    codes = data.verdicts.copy()
    codes[list(data.unchecked_indices)] = _UNCHECKED_CODE
    columns = codes.tolist(), data.suggested_labels.tolist(), data.error_probability.tolist()
    # The precision is that of labels.csv, so a minimum probability selects the same samples.
    cells = [
        f"{code} {label} {probability:.4f}"
        for code, label, probability in zip(*columns, strict=True)
    ]
    return cells + [""] * (len(data.samples) - len(cells))


def _list_neighbour_cells(data: ReportData) -> list[str]:
    cells = [""] * len(data.samples)
    for index in rank_samples(data)[:_MAX_SAMPLES_WITH_NEIGHBOURS].tolist():
        cells[index] = " ".join(map(str, list_neighbours(data, index)))
    return cells


def _list_duplicate_cells(data: ReportData) -> list[str]:
    """`set_index member_index similarity is_exact`, or empty for a sample in no set."""
    cells = [""] * len(data.samples)
    for set_index, duplicate_set in enumerate(sort_duplicate_sets(data)):
        members = zip(duplicate_set.indices.tolist(), list_similarities(duplicate_set), strict=True)
        for member_index, (index, similarity) in enumerate(members):
            cells[index] = f"{set_index} {member_index} {similarity} {int(duplicate_set.is_exact)}"
    return cells


def _list_quality_cells(data: ReportData) -> list[str]:
    """`issue:score` for each of a sample's issues."""
    cells = [""] * len(data.samples)
    for index, issue, score in data.quality_issues:
        cells[index] = f"{cells[index]} {issue}:{score:.4f}".lstrip()
    return cells
