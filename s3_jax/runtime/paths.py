"""User-supplied paths, and the cache directories that all runs share."""

import os
import re
from pathlib import Path

from s3_jax.errors import UserError

# pathlib collapses the two slashes of a URL. A scheme of one letter is a Windows drive.
_URL_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")


def parse_user_path(path: str | os.PathLike[str]) -> Path:
    """Validate `path` and expand `~`. As in a shell, `~name` of an unknown user is unchanged."""
    if "\0" in os.fspath(path):
        raise UserError(f"{os.fspath(path)!r} is not a valid path: it contains a null byte.")
    if _URL_SCHEME.match(os.fspath(path)):
        raise UserError(
            f"{os.fspath(path)} is a URL, and only local paths are supported. Mount the storage, "
            "or use a local directory and copy it."
        )
    return Path(os.path.expanduser(path))


def validate_output_file(path: Path, parameter_name: str, *suffixes: str) -> Path:
    if path.suffix.lower() not in suffixes or path.is_dir() or not path.parent.is_dir():
        raise UserError(
            f"{parameter_name} must name a file that ends in {suffixes[0]}, in an existing "
            f"directory; got {path}."
        )
    return path


def get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "s3-jax"


def get_download_directory() -> Path:
    """S3_JAX_DOWNLOAD_DIR, if set: datasets can then be on Drive without the compilation cache."""
    configured = os.environ.get("S3_JAX_DOWNLOAD_DIR")
    return parse_user_path(configured) if configured else get_cache_directory()
