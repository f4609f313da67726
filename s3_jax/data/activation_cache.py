"""Activations of an encoder's frozen blocks, which replace the images in each epoch."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from s3_jax.errors import UserError
from s3_jax.storage.files import convert_write_errors
from s3_jax.storage.row_file import RowFile, find_scratch_directory, get_free_bytes

_DTYPE = np.dtype(np.float16)


class ActivationCache:
    """A substitute for a float16 array [N, ...], in memory or else in an unnamed temporary file."""

    def __init__(self, batches: Iterable[np.ndarray], sample_count: int, max_bytes: float) -> None:
        """`batches` hold `sample_count` rows. They stay in memory if they fit in `max_bytes`."""
        batches = iter(batches)
        first_batch = next(batches)
        batches = chain([first_batch], batches)
        self.shape = (sample_count, *first_batch.shape[1:])
        total_bytes = math.prod(self.shape) * _DTYPE.itemsize
        self.resident_bytes = total_bytes if total_bytes <= max_bytes else 0
        self._rows: np.ndarray | RowFile
        if self.resident_bytes:
            self._rows = np.empty(self.shape, _DTYPE)
            for index, row in enumerate(chain.from_iterable(batches)):
                self._rows[index] = row
        else:
            self._rows = _write_batches(batches, total_bytes)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        if isinstance(self._rows, np.ndarray):
            return self._rows[indices]
        rows = np.empty((len(indices), *self.shape[1:]), _DTYPE)
        for row, index in zip(rows, indices.tolist(), strict=True):
            self._rows.read_row(index, row)
        return rows


def _write_batches(batches: Iterator[np.ndarray], total_bytes: int) -> RowFile:
    directory = find_scratch_directory() or Path(tempfile.gettempdir())
    if total_bytes > (free_bytes := get_free_bytes(directory)):
        raise UserError(
            f"The activations of the frozen blocks take {total_bytes / 1e9:,.1f} GB, and "
            f"{directory} has {free_bytes / 1e9:,.1f} GB free. Set TMPDIR to a directory on a "
            "larger disk, or lower data.image_size."
        )
    with convert_write_errors(directory):
        file = RowFile(directory)
        for batch in batches:
            file.append_rows(batch.astype(_DTYPE))
    return file
