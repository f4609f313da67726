"""Atomic file writes, and the conversion of I/O errors to UserError."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from s3_jax.errors import UserError


@contextmanager
def convert_read_errors(path: str | Path) -> Iterator[None]:
    """Convert an OSError from reading `path`, such as a missing permission, to a UserError."""
    try:
        yield
    except OSError as error:
        reason = error.strerror or str(error).rstrip(".")
        raise UserError(f"{error.filename or path} cannot be read: {reason}.") from error


@contextmanager
def convert_write_errors(
    path: Path, error_types: tuple[type[Exception], ...] = (OSError,)
) -> Iterator[None]:
    """Convert `error_types` from writing `path`, such as a full disk, to a UserError."""
    try:
        yield
    except error_types as error:
        # TensorStore embeds the operating system's error in a long message.
        reason = getattr(error, "strerror", None) or str(error).partition(" [source")[0]
        raise UserError(
            f"Cannot write to {path}: {reason}. Previously saved files are intact. Free some disk "
            "space, and run the same command to resume."
        ) from error


def replace_file(path: Path, content: bytes) -> None:
    """Write `content` to `path` atomically, by renaming a temporary file."""
    temporary_path = path.with_name(f".{path.name}.draft")
    with convert_write_errors(path):
        try:
            with temporary_path.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


def replace_or_remove(path: Path, content: bytes | None) -> None:
    """Write `content` atomically, or if it is None remove any stale file at `path`."""
    if content is None:
        path.unlink(missing_ok=True)
    else:
        replace_file(path, content)
