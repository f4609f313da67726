"""The directory of a run: the paths of its files, and its write lock."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from s3_jax.errors import WORKDIR_ADVICE, UserError
from s3_jax.runtime.paths import parse_user_path
from s3_jax.storage.files import convert_read_errors


class Workdir:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise UserError(f"workdir must be a str or os.PathLike; got {type(path).__name__}.")
        self.path = parse_user_path(path).absolute()
        if "gs:/" in f"{self.path}/":  # Orbax rewrites this to gs:// anywhere in a path
            raise UserError(f"workdir={self.path} contains gs:/, which Orbax parses as a URL.")
        with convert_read_errors(self.path):
            if self.path.exists() and not self.path.is_dir():
                raise UserError(f"workdir={self.path} is a file, not a directory.")
        self.config = self.path / "config.json"
        self.checkpoints = self.path / "checkpoints"
        self.metrics = self.path / "metrics.jsonl"
        self.labels = self.path / "labels.csv"
        self.noise = self.path / "noise.npz"
        self.skipped = self.path / "skipped.csv"
        self.pixel_hashes = self.path / "fingerprints.bin"
        self.spectra = self.path / "spectra.safetensors"
        self.report = self.path / "report.html"
        self.content_hashes = self.path / "content_hashes.csv"
        self.duplicates = self.path / "duplicates.csv"
        self.quality = self.path / "quality.csv"
        self.features = self.path / "features.npy"
        self.frozen_model = self.path / "frozen.safetensors"
        self.comparison = self.path / "comparison.json"
        self.classifier = self.path / "classifier.safetensors"
        self.given_features = self.path / "given_features.safetensors"
        self.cache = self.path / "cache.sqlite"
        self.encoders = self.path / "encoders.json"

    def get_encoder_path(self, name: str) -> Path:
        return self.path / f"{Path(name).name}.safetensors"

    @property
    def checkpoint_numbers(self) -> list[int]:
        # Orbax renames a checkpoint's directory to its number when the write is complete.
        return [int(path.name) for path in self.checkpoints.glob("*") if path.name.isdecimal()]

    def validate_no_conflicting_files(self) -> None:
        """Raise if a new run would overwrite a file. Call it only if config.json is missing."""
        results = (self.checkpoints, self.metrics, self.labels, self.report, self.classifier)
        hashes = (self.pixel_hashes, self.spectra, self.content_hashes)
        fine_tuning = (self.frozen_model, self.comparison)
        tables = (self.skipped, self.duplicates, self.quality)
        for path in (*results, *hashes, *fine_tuning, *tables, self.noise, self.features):
            if os.path.exists(path):
                raise UserError(
                    f"workdir={self.path} contains {path.name} but no config.json. {WORKDIR_ADVICE}"
                )

    def has_results(self) -> bool:
        """False after a run that failed before any output, which must not block the next run."""
        has_metrics = self.metrics.exists() and self.metrics.stat().st_size > 0
        return bool(self.checkpoint_numbers) or has_metrics or self.labels.exists()

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Lock the directory exclusively. The operating system releases a dead process's lock."""
        lock = filelock.FileLock(self.path / ".lock")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(f"Another process holds the lock of workdir={self.path}.") from None
        except OSError as error:
            raise UserError(f"Cannot write to {self.path}: {error.strerror}.") from error
        try:
            yield
        finally:
            lock.release()
