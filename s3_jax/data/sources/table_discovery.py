"""The label tables that a directory holds: one for all images, or one for each split."""

import os
import posixpath
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from s3_jax.data.sample_table import Sample
from s3_jax.data.sources.class_names import get_class_key
from s3_jax.data.sources.columns import TableOptions, match_columns
from s3_jax.data.sources.file_system import FileSystem, get_path
from s3_jax.data.sources.formats import ARROW_SUFFIXES
from s3_jax.data.sources.sheet import Sheet
from s3_jax.data.sources.table import (
    TableSamples,
    create_images_not_found_error,
    read_sheet_samples,
)
from s3_jax.data.sources.table_candidates import list_table_candidates, read_candidate
from s3_jax.data.sources.walk import Skipped
from s3_jax.data.split_names import parse_split_name
from s3_jax.errors import UserError
from s3_jax.storage.cells import decode_table_path

_SAMPLED_ROW_COUNT = 200

type Splits = dict[str, str | None]  # by table, the split that its path names


class DirectoryTables(NamedTuple):
    names: list[str]  # of the tables that were used
    samples: list[Sample]
    skipped: Skipped
    rules: list[str]
    errors: dict[str, UserError]  # by name, why each other candidate is unusable
    fatal_error: UserError | None  # of a table with labels, without which the others are partial
    rejected_cells: set[str]  # the class keys of the first cells of such tables
    are_labels_guessed: bool = True


def read_directory_tables(
    root: str, options: TableOptions, file_system: FileSystem
) -> DirectoryTables:
    """Raises if the tables contradict each other."""
    tables: dict[str, TableSamples] = {}
    errors, fatal_error, rejected_cells = {}, None, set()
    splits = list_table_candidates(file_system.list_files(root))
    for name, split in splits.items():
        is_required = name.lower().endswith(ARROW_SUFFIXES)
        sheet = None
        try:
            sheet = read_candidate(os.path.join(root, name), options, file_system)
            if _is_corrected_table(sheet):
                continue
            is_required = _has_label_header(sheet, options)
            table = read_sheet_samples(sheet, options, file_system, root, split)
            is_required = False
            _validate_usable(table, file_system)
            tables[name] = table
        except UserError as error:
            errors[name] = error
            fatal_error = fatal_error or (error if is_required else None)
            if sheet and is_required:
                rejected_cells |= _read_first_cells(sheet)

    tables = _select_tables(tables, splits)
    return DirectoryTables(
        list(tables),
        _merge_samples(root, tables, splits),
        [entry for table in tables.values() for entry in table.skipped],
        [table.rule for table in tables.values() if table.rule],
        errors,
        fatal_error or _find_split_error(list(tables), errors, splits),
        rejected_cells,
        all(table.is_label_guessed for table in tables.values()),
    )


def has_existing_image(table: TableSamples, file_system: FileSystem) -> bool:
    return any(file_system.is_file(get_path(sample.file)) for sample in table.samples)


def _select_tables(tables: dict[str, TableSamples], splits: Splits) -> dict[str, TableSamples]:
    """Without those that describe the same images again."""
    explicit_splits = {splits[name] for name in tables if not tables[name].is_label_guessed}
    names = [
        name
        for name, table in tables.items()
        if not table.is_label_guessed or splits[name] not in explicit_splits
    ]
    training_names = [name for name in names if splits[name] == "train"]
    if any("trainval" not in name.lower() for name in training_names):
        names = [name for name in names if "trainval" not in name.lower()]
    return {name: tables[name] for name in names if splits[name] or not training_names}


def _merge_samples(root: str, tables: dict[str, TableSamples], splits: Splits) -> list[Sample]:
    """A table without splits adds the images that no table with splits lists."""
    has_splits = {name: bool(splits[name]) or tables[name].has_split_column for name in tables}
    samples_by_id: dict[str, tuple[str, Sample]] = {}
    for name in sorted(tables, key=lambda name: not has_splits[name]):
        for sample in tables[name].samples:
            if not has_splits[name]:
                sample = sample._replace(split=_get_directory_split(sample.id))
            first_name, first = samples_by_id.setdefault(sample.id, (name, sample))
            is_same_split = first.split == sample.split or not has_splits[name]
            if first is not sample and not (is_same_split and _has_same_label(first, sample)):
                raise UserError(
                    f"{root} has tables that disagree: {sample.id} is {first.label!r} "
                    f"({first.split}) in {first_name} and {sample.label!r} ({sample.split}) in "
                    f"{name}. Pass the path of one table."
                )
    return [sample for _, sample in samples_by_id.values()]


def _read_first_cells(sheet: Sheet) -> set[str]:
    cells = set(sheet.header)
    with suppress(UserError):
        for _, row in islice(sheet.iterate_rows(), _SAMPLED_ROW_COUNT):
            cells.update(row)
    return set(map(get_class_key, cells))


def _has_label_header(sheet: Sheet, options: TableOptions) -> bool:
    requested = {"path": options.path_column, "label": options.label_column}
    return all(match_columns(sheet.header, *item) for item in requested.items())


def _find_split_error(
    used_names: list[str], errors: dict[str, UserError], splits: Splits
) -> UserError | None:
    """That of a split's only table. A competition's test table has no labels, which is no error."""
    suffixes = {posixpath.splitext(name)[1] for name in used_names}
    missing_splits = {"train", "validation"} - {splits[name] or "train" for name in used_names}
    for name, error in errors.items():
        if splits[name] in missing_splits and posixpath.splitext(name)[1] in suffixes:
            return error
    return None


def _is_corrected_table(sheet: Sheet) -> bool:
    """Saving one among the images must not change the data set that it was made from."""
    if sheet.header[:4] != ["path", "label", "split", "reviewed"]:
        return False
    return all(os.path.isabs(decode_table_path(cell)) for cell in sheet.read_head()[0])


def _validate_usable(table: TableSamples, file_system: FileSystem) -> None:
    if table.tried_path and not has_existing_image(table, file_system):
        raise create_images_not_found_error(table)
    if all(sample.label is None for sample in table.samples):
        raise UserError(f"{table.file} has no labels.")


def _get_directory_split(path: str) -> str:
    """Only an exact name counts: a class directory may be named blood_test."""
    directories = [] if os.path.isabs(path) else path.split("/")[:-1]
    return next(filter(None, map(parse_split_name, directories)), "train")


def _has_same_label(first: Sample, second: Sample) -> bool:
    return get_class_key(first.label or "") == get_class_key(second.label or "")
