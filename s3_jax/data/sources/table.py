"""A table of paths and labels, with optional columns for the split, a group and a review."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from s3_jax.data.sample_table import Sample, SampleTable
from s3_jax.data.sources.class_names import create_table_from_typed_labels, get_class_key
from s3_jax.data.sources.columns import TableOptions
from s3_jax.data.sources.directory_names import is_metadata_directory
from s3_jax.data.sources.file_name_labels import read_path_labels
from s3_jax.data.sources.file_system import FileSystem, get_path
from s3_jax.data.sources.path_matching import References
from s3_jax.data.sources.path_resolution import resolve_paths
from s3_jax.data.sources.sheet import Sheet
from s3_jax.data.sources.split_columns import parse_split_cell
from s3_jax.data.sources.table_rows import read_rows
from s3_jax.data.sources.walk import Skipped
from s3_jax.data.split_names import infer_split
from s3_jax.errors import UserError
from s3_jax.runtime.messages import logger
from s3_jax.runtime.paths import parse_user_path
from s3_jax.storage.cells import decode_table_path


class TableSamples(NamedTuple):
    file: str
    samples: list[Sample]
    skipped: Skipped
    has_split_column: bool
    is_label_guessed: bool
    rule: str | None  # how the paths were resolved, unless they are as written
    tried_path: str | None  # that of the first row, as written


def list_table(file: Path, **options: str | None) -> SampleTable:
    """With no split column, all rows are training. `options` are those of `TableOptions`."""
    path = str(parse_user_path(file).absolute())
    table = read_table(path, TableOptions(**options), FileSystem())
    return create_table_from_typed_labels(table.samples, table.skipped)


def read_table(file: str, options: TableOptions, file_system: FileSystem) -> TableSamples:
    """The samples of a table that is the whole data set. Raises if none is for training."""
    table = read_sheet_samples(
        file_system.read_sheet(file, options.score_header), options, file_system
    )
    if not any(sample.split == "train" and sample.label is not None for sample in table.samples):
        if not table.samples and {reason for _, reason in table.skipped} >= {"no such file"}:
            raise create_images_not_found_error(table)
        example = " Skipped {}: {}.".format(*table.skipped[0]) if table.skipped else ""
        raise UserError(
            f"{file} has no row to train on.{example} A row needs an image's path or name; a "
            "label; and, if there is a split column, the value train."
        )
    if table.rule:
        logger.info(table.rule)
    return table


def create_images_not_found_error(table: TableSamples) -> UserError:
    return UserError(
        f"The images that {table.file} lists cannot be found. For example, there is no file "
        f"{table.tried_path}, and a search by name found none. Pass their directory with "
        "--config.data.image_root, or choose another column with --config.data.path_column."
    )


def read_sheet_samples(
    sheet: Sheet,
    options: TableOptions,
    file_system: FileSystem,
    root: str | None = None,
    table_split: str | None = None,
) -> TableSamples:
    """The usable rows of `sheet`.

    Args:
        root: the directory that was passed as the data set, to which ids are then relative.
        table_split: the split of all rows, if `sheet` has no split column.
    """
    rows, skipped = read_rows(sheet, options)
    directory = os.path.dirname(sheet.file)
    base = options.image_root or sheet.base_directory or directory
    search_roots = [base] if base != directory else _list_search_roots(directory, root)
    parse_split = cache(parse_split_cell)
    if rows.splits is None:
        hints = [table_split or infer_split(Path(sheet.file).stem)] * len(rows.ids)
    else:
        hints = list(map(parse_split, rows.splits))
    references = References(sheet.file, rows.ids, rows.labels or [None] * len(rows.ids), hints)
    paths, rule = resolve_paths(
        references, base, search_roots, file_system, is_search_limited=not options.image_root
    )

    ids = rows.ids
    if root or rule or sheet.members:
        prefix = os.path.join(root or (directory if sheet.members else search_roots[-1]), "")
        ids = [
            os.path.normpath(path).removeprefix(prefix) if path else cell
            for cell, path in zip(rows.ids, paths, strict=True)
        ]
    labels = rows.labels or read_path_labels(ids, options.label_pattern)
    numbered = []
    for index, (number, path) in enumerate(zip(rows.numbers, paths, strict=True)):
        sample_id, label = ids[index], labels[index]
        split = table_split or "train" if rows.splits is None else hints[index]
        if path is None:
            skipped.append((sample_id, "no such file"))
        elif split:
            source = file_system.get_source(path)
            sample = Sample(
                sample_id, label, source, split, rows.groups[index], rows.reviewed[index]
            )
            numbered.append((number, sample))
        elif label is None or not (rows.splits and rows.splits[index]):
            skipped.append((sample_id, "no label" if label is None else "no split"))
        else:
            raise UserError(
                f"{sheet.locate(number)}: the split {rows.splits[index]!r} is not train, val or "
                "test. Correct it, or choose another column with --config.data.split_column."
            )
    samples = _drop_repeated_paths(sheet, numbered, skipped)
    tried_path = os.path.join(base, decode_table_path(rows.ids[0])) if rows.ids else None
    return TableSamples(
        sheet.file,
        samples,
        skipped,
        rows.splits is not None,
        rows.is_label_guessed,
        rule,
        tried_path,
    )


def _list_search_roots(directory: str, root: str | None) -> list[str]:
    """Innermost first. A directory such as annotations/ lists the images of its siblings."""
    if is_metadata_directory(os.path.basename(directory)):
        directory = os.path.dirname(directory)
    return [directory, root] if root and len(root) < len(directory) else [directory]


def _drop_repeated_paths(
    sheet: Sheet, rows: Iterable[tuple[int, Sample]], skipped: Skipped
) -> list[Sample]:
    """The first row of each path, unless its rows have different labels. Appends to `skipped`."""
    first_rows: dict[str, tuple[int, Sample]] = {}
    conflicting_paths, unit = set(), sheet.row_unit
    for row in sorted(rows, key=lambda row: row[1].label is None):
        number, sample = row
        path = os.path.normpath(get_path(sample.file))
        first_number, first = first_rows.setdefault(path, row)
        if first is sample:
            continue
        if sample.label is None:
            skipped.append((sample.id, "no label"))
        elif first.split != sample.split:
            raise UserError(
                f"{sheet.file}: {sample.id} is in {first.split} on {unit} {first_number} and in "
                f"{sample.split} on {unit} {number}, which would inflate the score. Remove one of "
                "them."
            )
        elif get_class_key(first.label) == get_class_key(sample.label):
            skipped.append((sample.id, f"{unit} {number} repeats {unit} {first_number}"))
        else:
            skipped.append(
                (sample.id, f"{unit}s {first_number} and {number} give different labels")
            )
            conflicting_paths.add(path)
    return [sample for path, (_, sample) in first_rows.items() if path not in conflicting_paths]
