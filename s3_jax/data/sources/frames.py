"""A DataFrame or a Hugging Face `Dataset` as a Parquet file, which a workdir can keep."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from s3_jax.data.sources.formats.arrow import BASE_DIRECTORY_KEY
from s3_jax.data.sources.sheet import format_cell
from s3_jax.errors import UserError

if TYPE_CHECKING:
    import pyarrow as pa


def is_frame(data: Any) -> bool:
    """Whether `data` is a table, or a mapping from split names to tables."""
    if isinstance(data, Mapping):
        return bool(data) and all(map(is_frame, data.values()))
    return any(hasattr(type(data), name) for name in ("columns", "column_names"))


def encode_frame(data: Any) -> bytes:
    """The Parquet file. It records the working directory, to which paths are relative."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = _convert_frame(data)
        metadata = {BASE_DIRECTORY_KEY: os.fsencode(os.getcwd())}
        if features := (table.schema.metadata or {}).get(b"huggingface"):
            metadata[b"huggingface"] = features
        sink = pa.BufferOutputStream()
        pq.write_table(table.replace_schema_metadata(metadata), sink)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise UserError(f"The {type(data).__name__} cannot be read as a table: {error}") from error
    return sink.getvalue().to_pybytes()


def _convert_frame(data: Any) -> "pa.Table":
    import pyarrow as pa

    if isinstance(data, Mapping):
        tables = []
        for split, frame in data.items():
            table = _convert_frame(frame)
            table = table.select([name for name in table.column_names if name != "split"])
            tables.append(table.append_column("split", pa.repeat(str(split), len(table))))
        return pa.concat_tables(tables, promote_options="permissive")
    if hasattr(type(data), "with_format"):  # a Dataset, whose slice applies any shuffle or filter
        if not hasattr(type(data), "__len__"):
            raise TypeError("it is streamed. Load it without streaming=True.")
        table = data.with_format("arrow")[:]
        return table.replace_schema_metadata(data.features.arrow_schema.metadata)
    if hasattr(type(data), "iloc"):
        frame = (
            data.reset_index() if any(data.index.names) or data.index.dtype.kind == "O" else data
        )
        arrays = [_convert_series(series) for _, series in frame.items()]
        return pa.Table.from_arrays(arrays, list(map(str, frame.columns)))
    return pa.table(data)


def _convert_series(series: Any) -> "pa.Array":
    """Arrow has no type for a column of `Path`s or of mixed values, so those become text."""
    import pyarrow as pa

    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):
        return pa.array(list(map(format_cell, series.where(series.notna(), None))), pa.string())
