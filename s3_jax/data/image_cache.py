"""Decoded pixels of streamed images, kept on disk so that only the first pass decodes them."""

import math
import os
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Self

import numpy as np

from s3_jax.data.images import Failures, LazyImages
from s3_jax.errors import UserError
from s3_jax.runtime.messages import logger
from s3_jax.storage.row_file import RowFile, find_scratch_directory, get_free_bytes

LIMIT_VARIABLE = "S3_JAX_IMAGE_CACHE_GB"
_DEFAULT_LIMIT_GB = 32
_MIN_FREE_BYTES = 2e9  # for checkpoints, which may be on the same disk

# The limit applies to all splits of the process together.
_open_files: weakref.WeakSet[RowFile] = weakref.WeakSet()
_append_lock = threading.Lock()


class _PixelStore:
    """It never evicts: under shuffling, any subset of one size has the same hit rate."""

    def __init__(self) -> None:
        self._max_bytes = _get_max_bytes()
        self._directory = find_scratch_directory()
        self._file: RowFile | None = None
        self._row_indices: dict[int, int] = {}  # by sample index
        self._is_full = not self._max_bytes
        self._reserved_bytes = 0.0

    def read_image(self, index: int, output: np.ndarray) -> bool:
        """Whether the image is stored. If so, its pixels are written to `output`."""
        row_index = self._row_indices.get(index)
        if self._file is None or row_index is None:
            return False
        self._file.read_row(row_index, output)
        return True

    def add_images(self, images: dict[int, np.ndarray]) -> None:
        """`images` are by sample index. Another thread may have added some of them."""
        with _append_lock:
            indices = [index for index in images if index not in self._row_indices]
            if self._is_full or not indices:
                return
            try:
                row_indices = self._append_rows(np.stack([images[index] for index in indices]))
            except OSError as error:
                self._is_full = True
                logger.info(
                    f"The image cache stops at {len(self._row_indices):,} images: "
                    f"{error.strerror or error}. The others are decoded in each pass."
                )
            else:
                self._row_indices.update(zip(indices, row_indices, strict=True))

    def _append_rows(self, rows: np.ndarray) -> range:
        """Raises OSError if a limit is reached, as the disk does."""
        if self._directory is None:
            raise OSError("TMPDIR is in RAM")
        if sum(file.byte_count for file in _open_files) + rows.nbytes > self._max_bytes:
            raise OSError(f"{LIMIT_VARIABLE} is {self._max_bytes / 1e9:g}")
        # Measured at each write, because other processes fill the same disk.
        free_bytes = get_free_bytes(self._directory)
        if self._file is None:
            self._file = RowFile(self._directory)
            self._reserved_bytes = max(free_bytes / 2, _MIN_FREE_BYTES)
            _open_files.add(self._file)
        if free_bytes - rows.nbytes < self._reserved_bytes:
            raise OSError(f"{self._directory} has only {free_bytes / 1e9:,.1f} GB free")
        return self._file.append_rows(rows)


@dataclass(frozen=True)
class CachedImages(LazyImages):
    """`LazyImages` that are decoded once, as far as the disk limits allow."""

    # Not an argument, so a subset or a resized copy starts with an empty store.
    _store: _PixelStore = field(default_factory=_PixelStore, init=False, compare=False)

    @classmethod
    def wrap(cls, images: LazyImages) -> Self:
        return cls(**{each.name: getattr(images, each.name) for each in fields(LazyImages)})

    def decode(self, indices: Sequence[int]) -> tuple[np.ndarray, Failures]:
        pixels = np.empty((len(indices), *self.shape[1:]), np.uint8)
        missing = [
            (offset, index)
            for offset, index in enumerate(indices)
            if not self._store.read_image(index, pixels[offset])
        ]
        if not missing:
            return pixels, {}
        distinct = list(dict.fromkeys(index for _, index in missing))  # sampling repeats indices
        decoded, failures = super().decode(distinct)
        readable = (index for index in distinct if index not in failures)
        images = dict(zip(readable, decoded, strict=True))
        self._store.add_images(images)
        for offset, index in missing:
            pixels[offset] = images.get(index, 0)
        return pixels[~np.isin(indices, list(failures))] if failures else pixels, failures


def _get_max_bytes() -> float:
    text = os.environ.get(LIMIT_VARIABLE) or str(_DEFAULT_LIMIT_GB)
    try:
        gigabytes = float(text)
    except ValueError:
        gigabytes = math.nan
    if not gigabytes >= 0:
        raise UserError(f"{LIMIT_VARIABLE} must be a number of gigabytes, from 0; got {text!r}.")
    return gigabytes * 1e9
