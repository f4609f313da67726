"""What an audit has computed for each image, keyed by its content and not by its name.

A file's content hash leads to its fingerprint, and the pixel hash in that to its embeddings.
The pixels depend on the decoding settings, so what a content hash leads to is kept apart by them.
"""

import io
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from s3_jax.data.decoding import read_thumbnail, read_thumbnail_or_placeholder
from s3_jax.data.decoding_settings import DEFAULT_DECODING, DecodingSettings
from s3_jax.data.fingerprints import FINGERPRINT
from s3_jax.data.image_formats import ImageSource, UnreadableImageError
from s3_jax.data.sample_table import SampleTable
from s3_jax.runtime.prefetch import map_prefetched, split_into_tasks
from s3_jax.storage.key_value_store import KeyValueStore

_FINGERPRINTS, _THUMBNAILS = "pixels at ", "thumbnail"  # prefixes of namespaces
_FINGERPRINT_VERSION = 2  # raise it when FINGERPRINT, or how a field is computed, changes
_THUMBNAIL_SIZE = 128
_MIN_CACHED_FILE_BYTES = 100_000  # a smaller file decodes as quickly as its thumbnail


class EmbeddingCache:
    def __init__(self, path: Path) -> None:
        self._store = KeyValueStore(path)

    def get_fingerprints(
        self,
        content_hashes: Iterable[bytes],
        image_size: int,
        decoding: DecodingSettings = DEFAULT_DECODING,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Records [N] of FINGERPRINT, and a mask [N] of those that were in the cache."""
        values = self._store.get(_get_fingerprint_namespace(image_size, decoding), content_hashes)
        empty = bytes(FINGERPRINT.itemsize)
        fingerprints = np.frombuffer(bytearray().join(v or empty for v in values), FINGERPRINT)
        return fingerprints, np.array([value is not None for value in values], bool)

    def put_fingerprints(
        self,
        content_hashes: Iterable[bytes],
        image_size: int,
        fingerprints: np.ndarray,
        decoding: DecodingSettings = DEFAULT_DECODING,
    ) -> None:
        items = zip(content_hashes, fingerprints, strict=True)
        namespace = _get_fingerprint_namespace(image_size, decoding)
        self._store.put(namespace, ((key, record.tobytes()) for key, record in items if key))

    def get_embeddings(self, model_name: str, pixel_hashes: np.ndarray) -> list[np.ndarray | None]:
        values = self._store.get(model_name, _encode_keys(pixel_hashes))
        return [None if value is None else np.frombuffer(value, "<f4") for value in values]

    def put_embeddings(
        self, model_name: str, pixel_hashes: np.ndarray, features: np.ndarray
    ) -> None:
        values = (row.tobytes() for row in features.astype("<f4", copy=False))
        self._store.put(model_name, zip(_encode_keys(pixel_hashes), values, strict=True))

    def list_content_hashes(self) -> set[bytes]:
        return self._store.list_keys(_FINGERPRINTS)

    def read_thumbnails(self, samples: SampleTable, size: int) -> list[np.ndarray]:
        """An image of at most `size` pixels a side for each row."""
        namespace = _get_namespace(_THUMBNAILS, samples.decoding)
        cached = self._store.get(namespace, samples.content_hashes)

        def read_one(index: int) -> tuple[np.ndarray, bytes | None]:
            source = samples.get_source(index)
            jpeg = cached[index] or _encode_thumbnail(source, samples.decoding)
            smallest = (lambda: jpeg) if jpeg else source
            return read_thumbnail_or_placeholder(smallest, size, samples.decoding), jpeg

        tasks = split_into_tasks(range(len(samples)))
        results = map_prefetched(lambda indices: list(map(read_one, indices)), tasks)
        thumbnails = [thumbnail for result in results for thumbnail in result]
        rows = zip(samples.content_hashes, cached, thumbnails, strict=True)
        self._store.put(namespace, ((key, new) for key, old, (_, new) in rows if new and not old))
        return [pixels for pixels, _ in thumbnails]


def _get_fingerprint_namespace(image_size: int, decoding: DecodingSettings) -> str:
    return _get_namespace(f"{_FINGERPRINTS}{image_size} v{_FINGERPRINT_VERSION}", decoding)


def _get_namespace(prefix: str, decoding: DecodingSettings) -> str:
    return prefix if decoding.is_legacy else f"{prefix} {tuple(decoding)}"


def _encode_keys(pixel_hashes: np.ndarray) -> list[bytes]:
    return [value.to_bytes(8, "little") for value in pixel_hashes.tolist()]


def _encode_thumbnail(source: ImageSource, decoding: DecodingSettings) -> bytes | None:
    """A JPEG, if `source` is a large file that can still be read."""
    with suppress(OSError, UnreadableImageError):
        if isinstance(source, str) and os.path.getsize(source) > _MIN_CACHED_FILE_BYTES:
            buffer = io.BytesIO()
            pixels = read_thumbnail(source, _THUMBNAIL_SIZE, decoding)
            Image.fromarray(pixels).save(buffer, "JPEG", quality=92)
            return buffer.getvalue()
    return None
