"""Encoded thumbnails by the content of their images, which take most of a report's time."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from s3_jax.data.content_hashes import hash_contents
from s3_jax.data.sample_table import SampleTable
from s3_jax.report.thumbnails import encode_thumbnails
from s3_jax.storage.digests import digest_code, digest_values
from s3_jax.storage.key_value_store import KeyValueStore

type _Read = Callable[[np.ndarray, int], Iterable[np.ndarray]]


class Thumbnail(NamedTuple):
    encoding: str  # base64 WebP
    shape: Sequence[int]  # of the pixels that were encoded


class CachingReader:
    """A `ReadThumbnails` for `samples`, whose encodings are kept in the store at `path`."""

    def __init__(self, read: _Read, samples: SampleTable, path: Path) -> None:
        self._read, self._samples, self._store = read, samples, KeyValueStore(path)
        # A prefix of each value and not of its key, so that an outdated entry is overwritten.
        self._version = digest_values(digest_code(), samples.decoding)[:8]

    def __call__(self, indices: np.ndarray, size: int) -> Iterable[np.ndarray]:
        return self._read(indices, size)

    def read_encoded(self, indices: Sequence[int], size: int) -> list[Thumbnail]:
        namespace, keys = f"encoded thumbnail at {size}", self._samples.content_hashes
        entries = self._store.get(namespace, keys[list(indices)])
        thumbnails = {
            index: Thumbnail(*json.loads(entry.removeprefix(self._version)))
            for index, entry in zip(indices, entries, strict=True)
            if entry and entry.startswith(self._version)
        }
        if missing := [index for index in indices if index not in thumbnails]:
            thumbnails |= zip(missing, _read_and_encode(self._read, missing, size), strict=True)
            # A file that was removed or changed after it was hashed has another thumbnail.
            current_hashes = hash_contents(list(map(self._samples.get_source, missing)))
            items = (
                (key, self._version + json.dumps(thumbnails[index]).encode())
                for index, key in zip(missing, current_hashes, strict=True)
                if key and key == keys[index]
            )
            self._store.put(namespace, items)
        return [thumbnails[index] for index in indices]


def read_encoded_thumbnails(read: _Read, indices: Sequence[int], size: int) -> list[Thumbnail]:
    if isinstance(read, CachingReader):
        return read.read_encoded(indices, size)
    return _read_and_encode(read, indices, size)


def _read_and_encode(read: _Read, indices: Sequence[int], size: int) -> list[Thumbnail]:
    images = list(read(np.array(indices), size))
    return list(map(Thumbnail, encode_thumbnails(images, size), map(np.shape, images)))
