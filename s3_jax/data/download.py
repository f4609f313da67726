"""Filling the download directory from the first source that is fast and passes verification."""

import hashlib
import math
import shutil
import tarfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import filelock

from s3_jax.errors import UserError
from s3_jax.runtime.messages import logger
from s3_jax.runtime.paths import get_download_directory
from s3_jax.storage.files import convert_write_errors

MIN_BYTES_PER_SECOND = 500_000  # CIFAR takes under 6 minutes at this throughput


class VerificationError(Exception):
    """Downloaded files do not have the expected content."""


class Source(NamedTuple):
    urls: tuple[str, ...]
    # (one file for each URL, output_directory). Raises VerificationError.
    unpack: Callable[[Sequence[Path], Path], None]


def create_file_source(url: str, sha256: str, name: str) -> Source:
    def unpack(files: Sequence[Path], output_directory: Path) -> None:
        _verify_sha256(files[0], sha256)
        files[0].replace(output_directory / name)

    return Source((url,), unpack)


def create_tar_source(url: str, sha256: str) -> Source:
    def unpack(files: Sequence[Path], output_directory: Path) -> None:
        _verify_sha256(files[0], sha256)
        with tarfile.open(files[0]) as tar:
            tar.extractall(output_directory, filter="data")

    return Source((url,), unpack)


def ensure_downloaded(
    paths: Sequence[Path], create_sources: Callable[[], Sequence[Source]], advice: str
) -> Path:
    """Return the download directory, once it contains all of the relative `paths`.

    `create_sources` is called only if one is missing. It returns sources in order of preference,
    each of which produces all `paths`. `advice` completes the error message's "Try again, or".
    """
    directory, name = get_download_directory(), paths[0].parts[0]

    def is_complete() -> bool:
        return all((directory / path).is_file() for path in paths)

    with convert_write_errors(directory):
        if is_complete():
            return directory
        with _acquire_lock(directory / f".{name}.lock"):
            if not is_complete():  # the previous lock holder may have downloaded them
                staging_directory = directory / f".{name}.partial"
                output_directory = _download_any_source(create_sources(), staging_directory, advice)
                for path in paths:
                    (directory / path).parent.mkdir(exist_ok=True)
                    (output_directory / path).replace(directory / path)
                shutil.rmtree(staging_directory)
    return directory


@contextmanager
def _acquire_lock(path: Path) -> Iterator[None]:
    """Two processes must not append to the same partial file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        logger.info(f"Waiting for another process that is downloading to {path.parent}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _download_any_source(sources: Sequence[Source], staging_directory: Path, advice: str) -> Path:
    """A slow source is suspended, and resumed only if every other one is slower or fails."""
    # It imports requests, which only a download needs.
    from s3_jax.data.transfer import SlowTransferError, TransferError

    throughputs = dict.fromkeys(sources, math.inf)  # infinite until measured
    failures = []
    while throughputs:
        source = max(throughputs, key=throughputs.__getitem__)
        may_suspend = throughputs.pop(source) == math.inf and bool(throughputs)
        try:
            return _download_source(
                source, staging_directory, MIN_BYTES_PER_SECOND if may_suspend else 0
            )
        except SlowTransferError as error:
            throughputs[source] = error.bytes_per_second
            logger.warning(f"Suspended the download: {error}.")
        except (TransferError, VerificationError) as error:
            failures.append(f"{source.urls[0]}: {error}")
            if throughputs:
                logger.warning(f"The download failed: {error}.")
    raise UserError(f"Could not download {'; nor '.join(failures)}. Try again, or {advice}.")


def _download_source(source: Source, staging_directory: Path, min_bytes_per_second: float) -> Path:
    """Return the directory of the unpacked files."""
    from s3_jax.data.transfer import fetch_url

    output_directory = staging_directory / "output"
    shutil.rmtree(output_directory, ignore_errors=True)
    output_directory.mkdir(parents=True)
    files = [staging_directory / url.rpartition("/")[2] for url in source.urls]
    for url, file in zip(source.urls, files, strict=True):
        logger.info(f"Downloading {url} to {staging_directory.parent}")
        fetch_url(url, file, min_bytes_per_second)
    try:
        source.unpack(files, output_directory)
    except VerificationError:
        for file in files:  # or the next call would resume from corrupt bytes
            file.unlink()
        raise
    return output_directory


def _verify_sha256(path: Path, expected: str) -> None:
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != expected:
            raise VerificationError("its SHA-256 checksum is wrong")
