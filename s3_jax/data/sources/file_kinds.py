"""Whether a file without an image's suffix is a text document, an image, or neither."""

import os
import re
from contextlib import suppress

from s3_jax.data.image_formats import (
    LEGACY_FORMAT_REASON,
    ImageSource,
    UnreadableImageError,
    open_source,
)

# Image formats without a decoder. Most raw files are TIFFs, of which Pillow would read the preview.
_UNSUPPORTED_SUFFIXES = (
    *(".jxl", ".svg", ".eps", ".dcm", ".dng", ".cr2", ".cr3", ".nef", ".nrw", ".arw", ".sr2"),
    *(".orf", ".pef", ".raf", ".rw2", ".srw", ".3fr", ".erf", ".iiq"),
)
# Documentation and annotations, which are not reported as skipped.
_TEXT_SUFFIXES = (
    *(".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".xmp", ".yaml", ".yml"),
    *(".py", ".ipynb"),
)
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_TEXT_PROBE_BYTES = 512


def is_text_document(name: str, source: ImageSource) -> bool:
    """Much quicker than trying each decoder, for sets with an annotation beside every image."""
    if not name.lower().endswith(_TEXT_SUFFIXES):
        return False
    if callable(source):  # in an archive, which would have to decompress all of it
        return True
    with suppress(OSError):
        if os.path.isfile(source):
            with open(source, "rb", buffering=0) as file:
                start = file.read(_TEXT_PROBE_BYTES)
            return start.startswith(_UTF16_MARKS) or not _CONTROL_BYTE.search(start)
    return False


def find_skip_reason(name: str, source: ImageSource, is_legacy: bool) -> str | None:
    """None if the file starts with the header of an image."""
    if name.lower().endswith(_UNSUPPORTED_SUFFIXES):
        return "its format is not supported; use PNG"
    if not callable(source) and not os.path.isfile(source):  # opening a pipe would block
        return "not a regular file"
    try:
        with open_source(source):
            return LEGACY_FORMAT_REASON if is_legacy else None
    except UnreadableImageError as error:
        return str(error)
