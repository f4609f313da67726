"""JSON and JSON Lines tables."""

import json
import re
from collections.abc import Iterator
from typing import Any

from s3_jax.data.sources.formats.annotation_exports import (
    Record,
    convert_coco,
    convert_label_studio_task,
    is_coco,
    is_label_studio_task,
)
from s3_jax.data.sources.sheet import (
    HeaderScorer,
    Sheet,
    create_sheet_from_columns,
    validate_row_count,
)
from s3_jax.data.sources.walk import has_image_suffix
from s3_jax.data.split_names import parse_split_name
from s3_jax.errors import UserError

MAX_KEY_COUNT = 1000
_VALUE_START = re.compile(r"[^\s,\ufeff]")


def parse_json(file: str, text: str, score_header: HeaderScorer) -> Sheet:
    """One document, or a sequence of documents that are one row each."""
    try:
        documents = list(_iterate_documents(text))
        is_row = len(documents) == 1 and _is_row(documents[0], score_header)
        content = documents[0] if len(documents) == 1 and not is_row else documents
        records = [_flatten(record) for record in _list_records(content, score_header)]
        validate_row_count(file, len(records))
        keys = dict.fromkeys(key for record in records for key in record)
        if not 0 < len(keys) <= MAX_KEY_COUNT:
            raise UserError(f"{file} must have 1 to {MAX_KEY_COUNT:,} columns; got {len(keys):,}.")
        return create_sheet_from_columns(
            file, {key: [record.get(key) for record in records] for key in keys}
        )
    except UserError:
        raise
    except json.JSONDecodeError as error:
        raise UserError(f"{file}, line {error.lineno}: invalid JSON: {error.msg}.") from error
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
        raise UserError(
            f'{file} is not a JSON table. Write one object for each image, as in {{"file_name": '
            '"1.jpg", "label": "cat"}.'
        ) from error


def _iterate_documents(text: str) -> Iterator[Any]:
    decoder, offset = json.JSONDecoder(), 0
    while start := _VALUE_START.search(text, offset):
        document, offset = decoder.raw_decode(text, start.start())
        yield document


def _is_row(document: Any, score_header: HeaderScorer) -> bool:
    """Whether the only document of a file is a single row."""
    return is_label_studio_task(document) or (
        isinstance(document, dict)
        and score_header([key for key, value in document.items() if isinstance(value, str)]) > 1
    )


def _list_records(content: Any, score_header: HeaderScorer) -> list[Record]:
    """Raises a built-in error if `content` has none of the known structures."""
    if isinstance(content, list):
        return [_convert_item(item) for item in content]
    if is_coco(content):
        return convert_coco(content)
    if {"columns", "data"} <= content.keys():  # pandas' orient="split"
        return [dict(zip(content["columns"], row, strict=True)) for row in content["data"]]
    nested = {key: value for key, value in content.items() if isinstance(value, list | dict)}
    if nested and all(map(parse_split_name, nested)):
        return [
            {**record, "split": split}
            for split, value in nested.items()
            for record in _list_records(value, score_header)
        ]
    if len(nested) == len(content) and score_header(list(content)) > 1:  # by column
        columns = [
            value if isinstance(value, dict) else dict(enumerate(value))
            for value in nested.values()
        ]
        indices = dict.fromkeys(index for column in columns for index in column)
        return [
            {key: column.get(index) for key, column in zip(nested, columns, strict=True)}
            for index in indices
        ]
    lists = [value for value in nested.values() if isinstance(value, list) and value]
    tables = [value for value in lists if isinstance(value[0], dict | list)]
    if len(tables) == 1:  # such as {"version": 1, "data": [...]}
        return _list_records(tables[0], score_header)
    if len(lists) == len(content) and _are_paths_by_class(content):
        return [{"path": path, "label": key} for key, paths in content.items() for path in paths]
    return [
        {"name": key, **value} if isinstance(value, dict) else {"path": key, "label": value}
        for key, value in content.items()
    ]


def _are_paths_by_class(content: dict[str, list[Any]]) -> bool:
    """As opposed to lists of labels by path."""
    if any(map(has_image_suffix, content)):
        return False
    items = [str(item) for values in content.values() for item in values]
    return len(items) > 2 * len(content) or all(
        "/" in item or has_image_suffix(item) for item in items
    )


def _convert_item(item: Any) -> Record:
    if is_label_studio_task(item):
        return convert_label_studio_task(item)
    if isinstance(item, dict):
        return item
    if isinstance(item, str):
        return {"path": item}
    path, label = item
    return {"path": path, "label": label}


def _flatten(record: Record, prefix: str = "") -> Record:
    """Nested objects become columns with dotted names."""
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict) and "choices" in value:  # Label Studio's JSON-MIN
            value = value["choices"]
        if isinstance(value, dict):
            flat.update(_flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat
