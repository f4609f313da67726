"""How images reach the compiled programs: from the device's own memory, or streamed to it."""

import itertools
import math
from collections.abc import Generator
from contextlib import closing
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from s3_jax.config import Config
from s3_jax.data.activation_cache import ActivationCache
from s3_jax.data.dataset import Dataset
from s3_jax.data.image_cache import CachedImages
from s3_jax.data.images import Images, LazyImages, read_batches
from s3_jax.runtime.devices import (
    get_batch_sharding,
    get_image_memory_budget,
    get_local_indices,
    replicate_tree,
)


class ResidentImages(NamedTuple):
    """All images of a split."""

    images: jax.Array

    def take(self, sample_indices: jax.Array, order: jax.Array | slice = np.s_[:]) -> jax.Array:
        """The images of `sample_indices[order]`."""
        return self.images[sample_indices[order]]


class StreamedBatch(NamedTuple):
    """A prefetched batch. `take` ignores `sample_indices`: `images` is already in their order."""

    images: jax.Array

    def take(self, sample_indices: jax.Array, order: jax.Array | slice = np.s_[:]) -> jax.Array:
        return self.images[order]


type DeviceImages = ResidentImages | StreamedBatch


def should_stream(config: Config, dataset: Dataset, mesh: Mesh) -> bool:
    if config.data.placement != "auto":
        return config.data.placement == "stream"
    splits = filter(None, (dataset.train, dataset.test, dataset.validation, dataset.unlabelled))
    return sum(math.prod(split.images.shape) for split in splits) > get_image_memory_budget(mesh)


class Loader:
    def __init__(self, images: Images | ActivationCache, mesh: Mesh, is_streamed: bool) -> None:
        self.shape, self.images, self._mesh = images.shape, images, mesh
        self.is_streamed = is_streamed or not isinstance(images, np.ndarray)
        self._resident = None if self.is_streamed else ResidentImages(replicate_tree(images, mesh))
        self._streamed = CachedImages.wrap(images) if isinstance(images, LazyImages) else images

    def iterate_batches(
        self, batch_indices: jax.Array | np.ndarray, start: int = 0
    ) -> Generator[DeviceImages, None, None]:
        """The images for each row of `batch_indices` [batch_count, B], from row `start` on."""
        if self._resident is not None:
            yield from itertools.repeat(self._resident, len(batch_indices) - start)
            return
        shape = (batch_indices.shape[1], *self.shape[1:])
        sharding = get_batch_sharding(self._mesh, shape[0])
        local_indices = np.asarray(batch_indices)[start:, get_local_indices(sharding, shape[0])]
        with closing(read_batches(self._streamed, local_indices)) as batches:
            for batch in batches:
                yield StreamedBatch(jax.make_array_from_process_local_data(sharding, batch, shape))
