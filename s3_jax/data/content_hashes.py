"""Hashes of the encoded images, which identify a file by its content."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np

from s3_jax.data.image_formats import ImageSource
from s3_jax.runtime.messages import create_progress_bar
from s3_jax.runtime.prefetch import map_prefetched, split_into_tasks

_TASK_SIZE = 128  # a small file takes less time than dispatching a task does
_CHUNK_BYTES = 2**18


def hash_contents(sources: Sequence[ImageSource] | np.ndarray) -> list[bytes]:
    """16 bytes of each SHA-256, or b"" if the source cannot be opened, which decoding reports."""
    hashes: list[bytes] = []
    with create_progress_bar(len(sources), "reading") as bar:
        for batch in map_prefetched(_hash_batch, split_into_tasks(sources, _TASK_SIZE)):
            hashes += batch
            bar.update(len(batch))
    return hashes


def _hash_batch(sources: Iterable[ImageSource]) -> list[bytes]:
    buffer = memoryview(bytearray(_CHUNK_BYTES))  # `hashlib.file_digest` allocates one per file
    return [_hash_content(source, buffer) for source in sources]


def _hash_content(source: ImageSource, buffer: memoryview) -> bytes:
    try:
        if isinstance(source, str):
            digest = hashlib.sha256()
            with open(source, "rb", buffering=0) as file:
                while byte_count := file.readinto(buffer):
                    digest.update(buffer[:byte_count])
            return digest.digest()[:16]
        content = source()
    except (OSError, ValueError):
        return b""
    if isinstance(content, np.ndarray):
        content = f"{content.dtype}{content.shape}".encode() + content.tobytes()
    return hashlib.sha256(content).digest()[:16]
