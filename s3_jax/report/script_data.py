"""Encodes user-supplied text for the page's JSON script elements."""

import json
from typing import Any

from s3_jax.storage.cells import escape_cell

_MAX_NAME_LENGTH = 500


def format_json(value: Any) -> str:
    """ASCII, so its length is its size in bytes, with no `<` that could end the script element."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def format_name(value: Any) -> str:
    """`value` as display text of up to 500 characters. Invalid UTF-8 bytes become U+FFFD."""
    return _encode_utf8(str(value)).decode(errors="replace")[:_MAX_NAME_LENGTH]


def format_byte_cell(value: Any) -> str:
    """`value` as an escaped CSV cell, with one character for each of its UTF-8 bytes."""
    return _encode_utf8(escape_cell(value)).decode("latin-1")


def _encode_utf8(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
