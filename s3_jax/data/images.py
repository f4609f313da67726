"""Images that are decoded only when they are read."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np

from s3_jax.data.activation_cache import ActivationCache
from s3_jax.data.decoding import ORIGINAL, read_image, read_image_and_original
from s3_jax.data.decoding_settings import DEFAULT_DECODING, DecodingSettings
from s3_jax.data.fingerprints import FINGERPRINT, compute_fingerprints
from s3_jax.data.image_formats import ImageSource, UnreadableImageError
from s3_jax.errors import UserError
from s3_jax.runtime.messages import create_progress_bar
from s3_jax.runtime.prefetch import map_prefetched, split_into_tasks

type Failures = dict[int, str]  # by index, the reason why an image cannot be decoded


@dataclass(frozen=True)
class LazyImages:
    """A substitute for a uint8 array [N, H, W, 3] that holds no pixels."""

    ids: Sequence[Any] | np.ndarray  # for error messages
    sources: Sequence[ImageSource]
    size: tuple[int, int] = (0, 0)  # (height, width)
    decoding: DecodingSettings = DEFAULT_DECODING

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, indices: np.ndarray) -> Self:
        selected = indices.tolist()
        ids = [self.ids[index] for index in selected]
        sources = [self.sources[index] for index in selected]
        return replace(self, ids=ids, sources=sources)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.size, 3)

    def decode(self, indices: Sequence[int]) -> tuple[np.ndarray, Failures]:
        """The pixels of those of `indices` that can be decoded, and the failures."""
        images, failures = self._read_each(read_image, indices)
        return self._stack(images), failures

    def decode_with_fingerprints(
        self, indices: Sequence[int], dtype: np.dtype
    ) -> tuple[np.ndarray, np.ndarray, Failures]:
        """As `decode`, with fingerprints of `dtype` after the pixels."""
        if dtype != FINGERPRINT:
            pixels, failures = self.decode(indices)
            return pixels, compute_fingerprints(pixels, dtype), failures
        pairs, failures = self._read_each(read_image_and_original, indices)
        pixels = self._stack([image for image, _ in pairs])
        originals = np.array([original for _, original in pairs], ORIGINAL)
        return pixels, compute_fingerprints(pixels, dtype, originals), failures

    def raise_first_failure(self, failures: Failures) -> None:
        for index, reason in failures.items():
            raise UserError(f"{self.ids[index]} cannot be read: {reason}.")

    def _read_each(self, read: Callable[..., Any], indices: Sequence[int]) -> tuple[list, Failures]:
        results, failures = [], {}
        for index in indices:
            try:
                results.append(read(self.sources[index], self.size, self.decoding))
            except UnreadableImageError as error:
                failures[index] = str(error)
        return results, failures

    def _stack(self, images: list[np.ndarray]) -> np.ndarray:
        return np.array(images, np.uint8).reshape(len(images), *self.size, 3)


type Images = np.ndarray | LazyImages


def resize_lazily(images: Images, size: tuple[int, int]) -> Images:
    """`images`, to be scaled and cropped to `size` when they are read."""
    if isinstance(images, LazyImages):
        return replace(images, size=size)
    return images if images.shape[1:3] == size else wrap_arrays(images, size)


def wrap_arrays(images: Iterable[np.ndarray], size: tuple[int, int]) -> LazyImages:
    sources = [image.view for image in images]
    return LazyImages(range(len(sources)), sources, size)


def gather_images(first: Images, second: Images, indices: np.ndarray) -> Images:
    """`indices` into the concatenation of `first` and `second`, which is never allocated."""
    if isinstance(first, LazyImages) and isinstance(second, LazyImages):
        sources = [*first.sources, *second.sources]
        return replace(first, ids=[*first.ids, *second.ids], sources=sources)[indices]
    assert isinstance(first, np.ndarray)
    assert isinstance(second, np.ndarray)
    views, pixels = [*first, *second], np.empty((len(indices), *first.shape[1:]), np.uint8)
    for offset, index in enumerate(indices.tolist()):
        pixels[offset] = views[index]
    return pixels


def decode_all(
    images: LazyImages, description: str, min_batch_size: int = 1
) -> Generator[tuple[np.ndarray, Failures], None, None]:
    """`images.decode` of consecutive batches, with a progress bar labelled `description`."""
    return _decode_batches(images.decode, len(images), description, min_batch_size)


def decode_all_with_fingerprints(
    images: LazyImages, description: str, dtype: np.dtype = FINGERPRINT, min_batch_size: int = 1
) -> Generator[tuple[np.ndarray, np.ndarray, Failures], None, None]:
    """As `decode_all`, with fingerprints of `dtype` after the pixels."""
    decode = partial(images.decode_with_fingerprints, dtype=dtype)
    return _decode_batches(decode, len(images), description, min_batch_size)


def read_batches(
    images: Images | ActivationCache, batch_indices: Sequence[np.ndarray] | np.ndarray
) -> Generator[np.ndarray, None, None]:
    """The pixels of each batch in turn. Files are decoded two batches ahead."""
    if not isinstance(images, LazyImages):
        yield from (images[indices] for indices in batch_indices)
        return

    def decode_task(indices: np.ndarray) -> np.ndarray:
        pixels, failures = images.decode(indices.tolist())
        images.raise_first_failure(failures)
        return pixels

    tasks_by_batch = [split_into_tasks(np.asarray(indices)) for indices in batch_indices]
    all_tasks = [task for tasks in tasks_by_batch for task in tasks]
    prefetch_count = 2 * max(map(len, tasks_by_batch), default=0)
    with closing(map_prefetched(decode_task, all_tasks, prefetch_count)) as results:
        for tasks in tasks_by_batch:
            yield np.concatenate([next(results) for _ in tasks])


def _decode_batches(
    decode: Callable[[Sequence[int]], tuple], count: int, description: str, min_batch_size: int
) -> Generator[Any, None, None]:
    """`decode` returns arrays with a row for each readable image, and then the failures."""
    tasks = split_into_tasks(range(count))
    with (
        create_progress_bar(count, description) as bar,
        closing(map_prefetched(decode, tasks)) as results,
    ):
        tasks_per_batch = -(-min_batch_size // len(tasks[0])) if tasks else 0
        while batch := list(islice(results, tasks_per_batch)):
            *columns, task_failures = zip(*batch, strict=True)
            arrays = [np.concatenate(column) for column in columns]
            failures = {index: text for failed in task_failures for index, text in failed.items()}
            bar.update(len(arrays[0]) + len(failures))
            yield *arrays, failures
