"""Escaping of CSV cells against formula injection, and the encoding of paths in cells."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

_FORMULA = re.compile(r"'*\s*[=+\-@]")


def escape_cell(value: Any) -> str:
    """`value` as text, prefixed with an apostrophe if a spreadsheet would evaluate it."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else str(value)


def unescape_cell(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def encode_table_path(path: str) -> str:
    """The absolute `path`, or its file: URI if the plain text would not survive a round trip."""
    has_literal_backslash = os.sep != "\\" and "\\" in path
    is_plain = path.isprintable() and path == path.strip() and not has_literal_backslash
    return path if is_plain else Path(path).as_uri()


def decode_table_path(cell: str) -> str:
    if not cell.startswith("file:///"):
        return os.path.expanduser(cell.replace("\\", "/"))
    path = os.fsdecode(unquote_to_bytes(cell.removeprefix("file://")))
    return path.removeprefix("/") if os.name == "nt" else path
