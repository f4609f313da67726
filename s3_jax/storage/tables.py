"""CSV output with escaped cells, and the table of skipped samples."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from s3_jax.storage.cells import escape_cell

_EXAMPLE_COUNT = 3


def format_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    writer.writerows(map(escape_cell, row) for row in rows)
    # A file name need not be valid UTF-8, and its bytes must be preserved.
    return text.getvalue().encode(errors="surrogateescape")


def format_skipped_table(skipped: Sequence[tuple[str, str]]) -> bytes | None:
    return format_csv(("id", "reason"), skipped) if skipped else None


def describe_skipped(skipped: Sequence[tuple[str, str]]) -> str:
    """A log message with the length of `skipped` and its first (id, reason) pairs."""
    examples = [f"{sample_id!r}: {reason}" for sample_id, reason in skipped[:_EXAMPLE_COUNT]]
    if len(skipped) > _EXAMPLE_COUNT:
        examples.append("...")
    return f"Skipped {len(skipped):,} ({'; '.join(examples)})."
