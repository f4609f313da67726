"""Parquet and Arrow tables, with images and class names as Hugging Face stores them."""

import json
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, BinaryIO

from s3_jax.data.sources.sheet import Sheet, create_sheet_from_columns, validate_row_count
from s3_jax.data.sources.size_limits import MemoryBudget, validate_unpacked_size
from s3_jax.errors import UserError
from s3_jax.storage.cells import encode_table_path

if TYPE_CHECKING:
    import pyarrow as pa

BASE_DIRECTORY_KEY = b"s3_jax.base_directory"
_IMAGE_COLUMN_NAMES = ("image", "img", "jpg", "png")


def parse_arrow(file: str, stream: BinaryIO, budget: MemoryBudget) -> Sheet:
    import pyarrow as pa

    try:
        return _create_sheet(file, _read_table(file, stream, budget))
    except UserError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        reason = " ".join(str(error).split()).rstrip(".")
        raise UserError(f"{file} cannot be read as Parquet or Arrow: {reason}.") from error


def _read_table(file: str, stream: BinaryIO, budget: MemoryBudget) -> "pa.Table":
    import pyarrow as pa
    import pyarrow.parquet as pq

    packed_size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    if file.lower().endswith(".arrow"):
        budget.reserve(file, packed_size)
        table = pa.ipc.open_stream(stream.read()).read_all()
        validate_row_count(file, table.num_rows)
    else:
        parquet = pq.ParquetFile(stream, pre_buffer=False)
        groups = [parquet.metadata.row_group(index) for index in range(parquet.num_row_groups)]
        validate_row_count(file, sum(group.num_rows for group in groups))
        unpacked_size = sum(group.total_byte_size for group in groups)
        validate_unpacked_size(file, unpacked_size, packed_size)
        budget.reserve(file, unpacked_size)
        table = parquet.read(use_threads=False)
    table.validate(full=True)
    return table


def _create_sheet(file: str, table: "pa.Table") -> Sheet:
    metadata = table.schema.metadata or {}
    image_names = [field.name for field in table.schema if _is_image_type(field.type)]
    image_name = min(image_names, key=lambda name: name not in _IMAGE_COLUMN_NAMES, default=None)
    columns: dict[str, list[Any]] = {}
    members: dict[str, Callable[[], bytes]] = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name == image_name:
            columns[name] = [_add_image(file, *item, members) for item in enumerate(column)]
        elif name not in image_names:
            columns[name] = _decode_labels(file, column.to_pylist(), _get_names(metadata, name))
    return create_sheet_from_columns(file, columns)._replace(
        embedded_column=None if image_name is None else list(columns).index(image_name),
        members=members,
        base_directory=os.fsdecode(metadata.get(BASE_DIRECTORY_KEY, b"")) or None,
    )


def _is_image_type(data_type: "pa.DataType") -> bool:
    import pyarrow as pa

    if pa.types.is_struct(data_type) and (index := data_type.get_field_index("bytes")) >= 0:
        data_type = data_type.field(index).type
        if pa.types.is_null(data_type):
            return True
    return data_type in (pa.binary(), pa.large_binary(), pa.binary_view())


def _add_image(
    file: str, index: int, value: "pa.Scalar", members: dict[str, Callable[[], bytes]]
) -> str:
    """The path cell for the image in row `index`. If it is embedded, it is added to `members`."""
    path = ""
    if value.is_valid and value.type.num_fields:
        path = str(value["path"].as_py() or "") if "path" in value else ""
        value = value["bytes"]
    if not value.is_valid:
        return path
    base_name = path.replace("\\", "/").rpartition("/")[2].strip(". ")
    name = f"{index}/{base_name}" if base_name and base_name.isprintable() else str(index)
    members[name] = value.as_py
    return encode_table_path(os.path.join(file, name))


def _get_names(metadata: dict[bytes, bytes], column_name: str) -> list[Any] | None:
    """The names of a ClassLabel column, or of a column of lists of them."""
    try:
        feature = json.loads(metadata[b"huggingface"])["info"]["features"][column_name]
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        return list(feature["names"])
    except (LookupError, TypeError, AttributeError):
        return None


def _decode_labels(file: str, values: list[Any], names: list[Any] | None) -> list[Any]:
    """Replace each class index with its name. -1 means unlabelled."""
    if names is None:
        return values

    def decode(number: int, value: Any) -> Any:
        if isinstance(value, list):
            return [decode(number, item) for item in value]
        if not isinstance(value, int):
            return value
        if not -1 <= value < len(names):
            raise UserError(f"{file}, row {number}: class {value} is not among {len(names)} names.")
        return None if value == -1 else names[value]

    return [decode(*item) for item in enumerate(values, 1)]
