"""The choice among a directory's sources of labels: class directories, tables and file names."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress

from s3_jax.data.sample_table import Sample
from s3_jax.data.sources.class_names import get_class_key
from s3_jax.data.sources.columns import TableOptions
from s3_jax.data.sources.directories import read_class_directories
from s3_jax.data.sources.directory_names import are_images_and_structure, are_shards, is_structural
from s3_jax.data.sources.file_name_labels import infer_file_name_label, read_file_name_labels
from s3_jax.data.sources.file_system import FileSystem
from s3_jax.data.sources.table_discovery import DirectoryTables, read_directory_tables
from s3_jax.data.sources.walk import Skipped, is_legacy_run
from s3_jax.errors import UserError
from s3_jax.runtime.messages import logger

_MIN_PURITY = 0.9
_LABEL_TABLE_NAME = re.compile(r"(label|class|annot|truth|train|data|split)[^/]*$", re.IGNORECASE)

type Samples = tuple[list[Sample], Skipped]


def read_directory(root: str, options: TableOptions, file_system: FileSystem) -> Samples:
    """The samples of the directory or archive at the absolute path `root`."""
    if is_legacy_run():
        with suppress(UserError):  # `evaluate` may give it data of another layout
            return read_class_directories(root, file_system)
    if options.label_pattern and (
        result := read_file_name_labels(root, file_system, options.label_pattern)
    ):
        return result
    try:
        tables = read_directory_tables(root, options, file_system)
    except UserError as error:
        tables = DirectoryTables([], [], [], [], {"": error}, error, set())
    table_error = _choose_error(tables)
    try:
        directories = read_class_directories(root, file_system)
        _validate_class_names(root, directories[0], tables)
    except UserError as error:
        if any(sample.split == "train" for sample in tables.samples):
            return _use_tables(root, tables, file_system)
        if not (any(options) or tables.fatal_error) and (
            result := read_file_name_labels(root, file_system, None)
        ):
            _warn_unused(table_error)
            return result
        if table_error:
            raise UserError(f"{table_error} Without a table: {error}") from error
        if tables.samples:  # a test split alone, which can be evaluated
            return _use_tables(root, tables, file_system)
        raise
    if not tables.samples:
        if table_error and any(options):
            raise table_error from None
        if options.group_column or options.image_root:
            raise UserError(
                f"data.group_column and data.image_root are for a table; {root} has none."
            )
        _warn_unused(table_error)
        return directories
    if any(options) or _overrides_directories(tables, directories[0]):
        return _add_splits(_use_tables(root, tables, file_system), directories[0])
    combined = _add_splits(directories, tables.samples)
    names = ", ".join(tables.names)
    if len(combined[0]) > len(directories[0]):
        logger.info(f"The labels are from the class directories, and for other splits from {names}")
    else:
        logger.warning(
            f"The labels are from the class directories, not from {names}. To use a table's "
            "labels, pass its path."
        )
    return combined


def _choose_error(tables: DirectoryTables) -> UserError | None:
    """That of the file that is most likely to have been meant as the table."""
    names = sorted(
        tables.errors,
        key=lambda name: (name.endswith(".txt"), "test" in name.lower(), name.count("/")),
    )
    return tables.fatal_error or (tables.errors[names[0]] if names else None)


def _warn_unused(table_error: UserError | None) -> None:
    if table_error:
        logger.warning(f"A table is not used. {table_error}")


def _validate_class_names(root: str, samples: list[Sample], tables: DirectoryTables) -> None:
    names = sorted({sample.label for sample in samples if sample.split == "train"})
    has_table = tables.names or tables.errors
    has_other_labels = tables.rejected_cells and tables.rejected_cells.isdisjoint(
        map(get_class_key, names)
    )
    if are_images_and_structure(names) or has_table and are_shards(names) or has_other_labels:
        raise UserError(
            f"The directories in {root} ({', '.join(names[:10])}) are not classes. Pass the table "
            "that has the labels, or the directory that has the class directories. If they are "
            "classes, pass --config.data.label_pattern='([^/]+)/[^/]+$'."
        )


def _overrides_directories(tables: DirectoryTables, directory_samples: list[Sample]) -> bool:
    """Whether `tables` cover most images, and give them other classes or further splits."""
    by_id = {sample.id: sample for sample in directory_samples}
    pairs = [(by_id[sample.id], sample) for sample in tables.samples if sample.id in by_id]
    if 2 * len(pairs) < len(by_id):
        return False
    if not _follow_directories(Counter((own.label, row.label) for own, row in pairs)):
        # A guessed column may hold sizes or authors, so it needs directories that separate nothing.
        names = sorted({own.label for own, _ in pairs})
        if len(names) > 1 and not tables.are_labels_guessed:
            _validate_not_classes(names, tables)
        return not tables.are_labels_guessed or len(names) == 1
    return len({row.split for _, row in pairs}) > len({own.split for own in directory_samples})


def _validate_not_classes(names: list[str], tables: DirectoryTables) -> None:
    """Numbered directories are taken for patients, cameras or batches."""
    is_label_table = any(map(_LABEL_TABLE_NAME.search, tables.names))
    if not is_label_table and not any(is_structural(n) or re.search(r"\d", n) for n in names):
        raise UserError(
            f"The labels in {', '.join(tables.names[:5])} contradict the directories "
            f"{', '.join(names[:10])}. Pass the table's path to use its labels, or "
            "--config.data.label_pattern='([^/]+)/[^/]+$' to use the directories."
        )


def _follow_directories(counts: Counter[tuple[str, str | None]]) -> bool:
    """Whether labels repeat or rename the directories, given `counts` by (directory, label)."""
    labels_by_directory: dict[str, Counter[str]] = defaultdict(Counter)
    for (name, label), count in counts.items():
        labels_by_directory[get_class_key(name)][get_class_key(label or "")] += count
    if 2 * sum(labels[name] for name, labels in labels_by_directory.items()) >= counts.total():
        return True
    modes = [labels.most_common(1)[0] for labels in labels_by_directory.values()]
    is_pure = sum(count for _, count in modes) >= _MIN_PURITY * counts.total()
    return is_pure and len({label for label, _ in modes}) > 1


def _use_tables(root: str, tables: DirectoryTables, file_system: FileSystem) -> Samples:
    if tables.fatal_error:
        raise tables.fatal_error
    _warn_unused(_choose_error(tables))
    names = ", ".join(tables.names[:5]) + ", ..." * (len(tables.names) > 5)
    logger.info(f"The labels are from {names} in {root}")
    for rule in tables.rules:
        logger.info(rule)
    listed = {sample.id for sample in tables.samples} | {name for name, _ in tables.skipped}
    image_paths = file_system.list_files(root).image_paths
    unlisted = [(path, "in no table") for path in image_paths if path not in listed]
    return _name_classes(tables.samples), tables.skipped + unlisted


def _name_classes(samples: list[Sample]) -> list[Sample]:
    """Replace class indices with the directory or file names that correspond to them one to one."""
    labels = {sample.label for sample in samples}
    if not all(label and label.isdecimal() for label in labels):
        return samples
    get_names: list[Callable[[str], str | None]] = [
        lambda path: os.path.basename(os.path.dirname(path)),
        infer_file_name_label,
    ]
    for get_name in get_names:
        pairs = {(sample.label, get_name(sample.id)) for sample in samples}
        names = {name for _, name in pairs if name}
        if len(pairs) == len(labels) == len(names) and not are_shards(names):
            names_by_label = dict(pairs)
            return [sample._replace(label=names_by_label[sample.label]) for sample in samples]
    return samples


def _add_splits(primary: Samples, others: list[Sample]) -> Samples:
    """`primary`, with those of `others` that are in a split that it lacks and use its classes."""
    samples, skipped = primary
    splits, ids = {sample.split for sample in samples}, {sample.id for sample in samples}
    added = [sample for sample in others if sample.split not in splits and sample.id not in ids]
    class_keys, added_keys = (
        set(map(get_class_key, {sample.label for sample in group} - {None}))
        for group in (samples, added)
    )
    if "train" in splits and class_keys.isdisjoint(added_keys):
        return primary
    added_ids = {sample.id for sample in added}
    return samples + added, [entry for entry in skipped if entry[0] not in added_ids]
