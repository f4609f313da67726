"""Scratch arrays on disk, in unnamed temporary files."""

import os
import shutil
import tempfile
import threading
import weakref
from pathlib import Path

import numpy as np
import psutil

_MEMORY_FILE_SYSTEMS = ("tmpfs", "ramfs")
_LARGE_FILE_DIRECTORY = "/var/tmp"  # on disk where /tmp is a tmpfs


def find_scratch_directory() -> Path | None:
    """The temporary directory, or /var/tmp if that is in RAM. None if neither is on a disk."""
    file_systems = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(True)}
    for name in (tempfile.gettempdir(), _LARGE_FILE_DIRECTORY):
        directory = Path(name).resolve()
        enclosing = (file_systems.get(path) for path in (directory, *directory.parents))
        is_in_memory = next(filter(None, enclosing), None) in _MEMORY_FILE_SYSTEMS
        if not is_in_memory and os.access(directory, os.W_OK):
            return directory
    return None


def get_free_bytes(directory: Path) -> int:
    return shutil.disk_usage(directory).free


class RowFile:
    """A thread-safe, append-only file of array rows that have one shape and dtype.

    It has no name, so the operating system frees it even if the process is killed. It is not
    memory-mapped: a full disk would then raise SIGBUS instead of OSError.
    """

    def __init__(self, directory: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=directory, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self.byte_count = 0

    def append_rows(self, rows: np.ndarray) -> range:
        """The indices of `rows` in the file. After an OSError the earlier rows are intact."""
        remaining = np.ascontiguousarray(rows).data.cast("B")
        with self._lock:
            self._file.seek(self.byte_count)
            while remaining:
                remaining = remaining[self._file.write(remaining) :]
            start = self.byte_count // rows[0].nbytes
            self.byte_count += rows.nbytes
        return range(start, start + len(rows))

    def read_row(self, index: int, output: np.ndarray) -> None:
        """Fill the contiguous array `output`, which has the shape and dtype of a row."""
        with self._lock:
            self._file.seek(index * output.nbytes)
            if self._file.readinto(output.data) != output.nbytes:
                raise OSError(f"Row {index} of a temporary file is incomplete.")
