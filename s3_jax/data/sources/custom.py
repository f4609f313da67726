"""The source `custom`: a directory, an archive, a table of paths and labels, or a TFDS data set."""

import os

from s3_jax.config import Config
from s3_jax.data.sample_table import SampleTable
from s3_jax.data.sources.class_names import create_table_from_typed_labels
from s3_jax.data.sources.columns import TableOptions
from s3_jax.data.sources.file_system import FileSystem
from s3_jax.data.sources.formats import ARROW_SUFFIXES
from s3_jax.data.sources.layouts import read_directory
from s3_jax.data.sources.registry import register_source
from s3_jax.data.sources.table import create_images_not_found_error, read_table
from s3_jax.data.sources.table_discovery import has_existing_image
from s3_jax.data.sources.tfds import list_tfds
from s3_jax.errors import UserError
from s3_jax.runtime.paths import parse_user_path

LAYOUT_FIELDS = tuple(f"data.{name}" for name in TableOptions._fields)


@register_source("custom", fields=("data.path", "data.tfds", *LAYOUT_FIELDS))
def list_custom(config: Config) -> SampleTable:
    data = config.data
    if data.tfds is not None:
        return list_tfds(data.tfds, data.path)
    if not data.path:
        raise UserError(
            "Specify the images with --config.data.path (a directory, an archive, or a table of "
            "paths and labels) or with --config.data.tfds."
        )
    file_system = FileSystem()
    options = TableOptions(*(config[name] for name in LAYOUT_FIELDS))
    if options.image_root:
        image_root = _get_absolute_path(options.image_root)
        if not file_system.is_directory(image_root):
            raise UserError(f"data.image_root {image_root} is not a directory or an archive.")
        options = options._replace(image_root=image_root)

    path = _get_absolute_path(data.path)
    is_arrow_file = path.lower().endswith(ARROW_SUFFIXES) and file_system.is_file(path)
    if not is_arrow_file and file_system.is_directory(path):
        return create_table_from_typed_labels(*read_directory(path, options, file_system))
    if not os.path.exists(path) and not file_system.is_file(path):
        raise UserError(f"data.path {path} does not exist.")
    table = read_table(path, options, file_system)
    if not has_existing_image(table, file_system):
        raise create_images_not_found_error(table)
    return create_table_from_typed_labels(table.samples, table.skipped)


def _get_absolute_path(text: str) -> str:
    path = parse_user_path(text).absolute()
    # Ids are computed by removing this prefix, so it must have no `..` components.
    return os.path.realpath(path) if ".." in path.parts else str(path)
