"""The user's labels with the suggestions accepted, and optionally without duplicates."""

from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from s3_jax.api.provenance import find_unchanged
from s3_jax.auditing.copies import MIN_COPY_SIMILARITY
from s3_jax.config.record import read_record
from s3_jax.data.content_hashes import hash_contents
from s3_jax.data.loading import open_run_table
from s3_jax.data.sample_table import SampleTable
from s3_jax.errors import UserError
from s3_jax.report.base_table import format_sample_table, list_label_cells
from s3_jax.report.duplicates_table import read_duplicate_sets
from s3_jax.report.labels import read_labels
from s3_jax.runtime.messages import logger
from s3_jax.runtime.paths import validate_output_file
from s3_jax.storage.files import replace_file
from s3_jax.storage.workdir import Workdir

_DROPPED = ""  # the label cell of an image that is left out


@dataclass(frozen=True)
class CorrectionOptions:
    min_probability: float = 0.0
    keep_out_of_set: bool = False
    keep_one_duplicate: bool = False
    min_similarity: float | None = None  # MIN_COPY_SIMILARITY by default

    def __post_init__(self) -> None:
        _validate_fraction("min_probability", self.min_probability)
        if self.min_similarity is not None:
            _validate_fraction("min_similarity", self.min_similarity)
            if not self.keep_one_duplicate:
                raise UserError("min_similarity has no effect without keep_one_duplicate.")


def create_corrected_table(workdir: Workdir, options: CorrectionOptions | None = None) -> bytes:
    """A sample keeps its label if that label, or its file, has changed since labels.csv."""
    options = options or CorrectionOptions()
    record = read_record(workdir)
    verdicts = read_labels(workdir.labels, record.class_names)
    if record.config.data.source != "custom" or record.config.data.tfds:
        raise UserError("A corrected table is for image files of your own. Use run.labels.")
    table = open_run_table(record)
    given_labels = np.array(list_label_cells(table), object)
    labels = _accept_suggestions(workdir, table, given_labels, verdicts, options)
    out_of_set_count = np.count_nonzero(labels == _DROPPED)
    if options.keep_one_duplicate:
        similarity = options.min_similarity
        _drop_duplicates(
            workdir, table, labels, MIN_COPY_SIMILARITY if similarity is None else similarity
        )
    dropped_count = np.count_nonzero(labels == _DROPPED)
    logger.info(
        f"Labels changed: {np.count_nonzero(labels != given_labels) - dropped_count:,}. "
        f"Images dropped: {dropped_count:,} ({out_of_set_count:,} as out of set, "
        f"{dropped_count - out_of_set_count:,} as duplicates)."
    )
    return format_sample_table(table, labels.tolist())


def write_corrected_table(workdir: Workdir, path: Path, options: CorrectionOptions) -> None:
    """Raises if `path` is a file of the data set or of the workdir."""
    validate_output_file(path, "--out", ".csv")
    target, data_path = path.resolve(), read_record(workdir).config.data.path
    results = (workdir.labels, workdir.skipped, workdir.content_hashes)
    image_results = (workdir.duplicates, workdir.quality)
    is_input = data_path and target.exists() and target.is_relative_to(Path(data_path).resolve())
    if is_input or target in map(Path.resolve, (*results, *image_results)):
        raise UserError(
            f"--out={path} would replace a file of the data or the run. Choose another."
        )
    replace_file(path, create_corrected_table(workdir, options))


def _validate_fraction(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise UserError(f"{name} must be from 0 to 1; got {value!r}.")


def _accept_suggestions(
    workdir: Workdir,
    table: SampleTable,
    given_labels: np.ndarray,
    verdicts: list[dict[str, Any]],
    options: CorrectionOptions,
) -> np.ndarray:
    accepted = ("mislabelled",) if options.keep_out_of_set else ("mislabelled", "out_of_set")
    suggestions = {
        (row["split"], str(row["id"]), row["given_label"]): (
            row["suggested_label"] if row["verdict"] == "mislabelled" else _DROPPED
        )
        for row in verdicts
        if row["verdict"] in accepted and row["error_probability"] >= options.min_probability
    }
    keys = list(zip(table.splits, table.ids, given_labels, strict=True))
    flagged = np.flatnonzero([key in suggestions for key in keys])
    is_unchanged = find_unchanged(workdir, table.take(flagged))
    if stale_count := np.count_nonzero(~is_unchanged):
        logger.warning(
            f"Skipped the suggestions for {stale_count:,} files whose content does not match the "
            f"records in {workdir.path}. Audit them again."
        )
    labels = given_labels.copy()
    for index in flagged[is_unchanged & ~table.reviewed[flagged]]:
        labels[index] = suggestions[keys[index]]
    return labels


def _drop_duplicates(
    workdir: Workdir, table: SampleTable, labels: np.ndarray, min_similarity: float
) -> None:
    """Modifies `labels`. A copy is dropped only if it and the kept file are both unchanged."""
    indices_by_key = {key: i for i, key in enumerate(zip(table.splits, table.ids, strict=True))}
    sets = read_duplicate_sets(workdir.duplicates)
    rows = [row for members in sets for row in members if row.key in indices_by_key]
    content_hashes = hash_contents([table.files[indices_by_key[row.key]] for row in rows])
    unchanged = {
        row.key: indices_by_key[row.key]
        for row, value in zip(rows, content_hashes, strict=True)
        if value and row.content_hash in (value, b"")
    }
    skipped_count = conflict_count = 0
    for first, *others in sets:
        keys = [row.key for row in others if row.similarity >= min_similarity]
        copies = [unchanged[key] for key in keys if key in unchanged and first.key in unchanged]
        skipped_count += sum(key in indices_by_key for key in keys) - len(copies)
        if not copies:
            continue
        kept = unchanged[first.key]
        conflict_count += bool(set(labels[copies]) - {labels[kept], _DROPPED})
        # As on the page, which has one decision for all rows of a path.
        for index in copies:
            if table.paths is None or table.paths[index] != table.paths[kept]:
                labels[index] = _DROPPED
    if skipped_count:
        logger.warning(
            f"Kept {skipped_count:,} duplicates, because they or the copies to keep have been "
            "changed or removed. Audit them again."
        )
    if conflict_count:
        logger.warning(
            f"Sets of duplicates whose labels still conflict: {conflict_count:,}. Each kept copy "
            f"has its own label. Review them in {workdir.report}"
        )
