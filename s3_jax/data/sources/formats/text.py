"""The text of a table file, whose encoding is not known."""

from typing import BinaryIO

from s3_jax.data.sources.sheet import validate_row_count
from s3_jax.data.sources.walk import is_legacy_run
from s3_jax.errors import UserError
from s3_jax.runtime.messages import logger

_BLOCK_BYTES = 2**20
_UNICODE_ENCODINGS = ["utf_8", "utf_16", "utf_32"]


def read_text(file: str, stream: BinaryIO) -> str:
    import chardetng_py  # only tables need these
    import charset_normalizer

    content = _read_bytes(file, stream)
    # A Western domain makes Windows-1252 win unless the text is implausible in it.
    code_page = (
        "cp1252" if is_legacy_run() else chardetng_py.detect(content[:_BLOCK_BYTES], tld=b"fr")
    )
    # With chunk_size=0 the first encoding that is valid wins. Statistics on a sample of a table
    # misread UTF-8 and Windows-1252, because paths and labels are not prose.
    match = charset_normalizer.from_bytes(
        content,
        steps=1,
        chunk_size=0,
        cp_isolation=[*_UNICODE_ENCODINGS, code_page],
        preemptive_behaviour=False,
    ).best()
    if match is None or "\0" in str(match):
        raise _create_not_text_error(file)
    if not match.encoding.startswith(("utf", "ascii")):
        logger.info(f"{file} is not Unicode, and is read as {match.encoding}.")
    return str(match)


def _read_bytes(file: str, stream: BinaryIO) -> bytes:
    line_count = 0
    # The first pass stores nothing, so rejecting a large file takes no memory.
    while block := stream.read(_BLOCK_BYTES):
        if bytes(8) in block:
            raise _create_not_text_error(file)
        line_count += max(block.count(b"\n"), block.count(b"\r"))
        validate_row_count(file, line_count - 1)
    stream.seek(0)
    return stream.read()


def _create_not_text_error(file: str) -> UserError:
    return UserError(
        f"{file} is not a table in plain text (UTF-8, UTF-16 or a Windows code page). "
        "Save it as CSV UTF-8."
    )
