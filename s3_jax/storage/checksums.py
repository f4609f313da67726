"""CRC-32 checksums. Orbax, safetensors, SQLite and JAX's cache do not detect a changed byte."""

import zlib
from collections.abc import Buffer, Iterable

_CHECKSUM_BYTES = 4


def compute_checksum(chunks: Iterable[Buffer]) -> int:
    """The CRC-32 of the concatenation of `chunks`."""
    checksum = 0
    for chunk in chunks:
        checksum = zlib.crc32(chunk, checksum)
    return checksum


def append_checksum(key: bytes, value: bytes) -> bytes:
    """A cache entry: `value`, followed by the checksum of `key` and `value`."""
    return value + compute_checksum([key, value]).to_bytes(_CHECKSUM_BYTES)


def strip_checksum(key: bytes, entry: bytes) -> bytes | None:
    """The value in an `entry` from `append_checksum`, or None if the entry is corrupt."""
    value = entry[:-_CHECKSUM_BYTES]
    return value if entry == append_checksum(key, value) else None
