"""An audit's encoder, which embeds no image twice."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from s3_jax.data.fingerprints import compute_pixel_hashes
from s3_jax.data.images import Failures, decode_all_with_fingerprints
from s3_jax.data.sample_table import SampleTable
from s3_jax.inference.cache import EmbeddingCache
from s3_jax.inference.predictor import HostPredictor, get_embedding_batch_size
from s3_jax.models.factory import build_feature_extractor
from s3_jax.models.initialization import Variables, load_extractor_variables
from s3_jax.runtime.devices import (
    create_local_mesh,
    describe_devices,
    get_replicated_sharding,
    resolve_dtype,
)
from s3_jax.runtime.messages import logger
from s3_jax.storage.array_files import read_arrays, write_arrays
from s3_jax.storage.workdir import Workdir


class Embeddings(NamedTuple):
    indices: np.ndarray  # [N] the rows of the sample table whose images can be read
    features: np.ndarray  # [N, D]
    fingerprints: np.ndarray  # [N]
    failures: Failures  # of the other rows


def get_model_name(encoder_name: str, image_size: int) -> str:
    """The namespace of its embeddings in the cache."""
    return f"{encoder_name} at {image_size}"


class Embedder:
    """A pretrained encoder at one image size, with its weights and its cache in `workdir`."""

    def __init__(
        self, workdir: Workdir, encoder_name: str, image_size: int, precision: str
    ) -> None:
        self._encoder_name, self._image_size = encoder_name, image_size
        self._weights_path = workdir.get_encoder_path(encoder_name)
        self._cache = EmbeddingCache(workdir.cache)
        self._model_name = get_model_name(encoder_name, image_size)

        self._mesh = create_local_mesh()
        dtype = resolve_dtype(precision, self._mesh.devices.flat[0])
        self.extractor = build_feature_extractor(encoder_name, dtype)
        self._batch_size = get_embedding_batch_size(image_size, self._mesh)
        self._predictor = HostPredictor(self.extractor.apply, self._mesh, self._batch_size)

    def fetch_weights(self) -> None:
        """Copy them into the workdir, which then needs neither the hub nor its cache."""
        if not self._weights_path.exists():
            variables = load_extractor_variables(self.extractor, self._image_size)
            write_arrays(self._weights_path, flatten_dict(variables, sep="/"))

    def embed_table(self, table: SampleTable) -> Embeddings:
        """`table` must have its content hashes. Every few batches are cached as they finish."""
        fingerprints, is_cached = self._cache.get_fingerprints(
            table.content_hashes, self._image_size, table.decoding
        )
        features = self._cache.get_embeddings(self._model_name, fingerprints["hash"])
        missing = np.flatnonzero(~is_cached | [vector is None for vector in features])
        if len(missing):
            logger.info(
                f"Embedding {len(missing):,} of {len(table):,} images with {self._model_name} "
                f"pixels, on {describe_devices(self._mesh)}"
            )

        images = replace(table.get_lazy_images(missing), size=(self._image_size, self._image_size))
        failures: Failures = {}
        start = 0
        for pixels, batch, batch_failures in decode_all_with_fingerprints(
            images, "embedding", min_batch_size=4 * self._batch_size
        ):
            failures |= {int(missing[offset]): reason for offset, reason in batch_failures.items()}
            stop = start + len(pixels) + len(batch_failures)
            indices = [index for index in missing[start:stop].tolist() if index not in failures]
            start = stop
            if not indices:
                continue
            fingerprints[indices] = batch
            vectors = self._embed(pixels, batch["hash"])
            self._cache.put_embeddings(self._model_name, batch["hash"], vectors)
            self._cache.put_fingerprints(
                table.content_hashes[indices], self._image_size, batch, table.decoding
            )
            for index, vector in zip(indices, vectors, strict=True):
                features[index] = vector

        readable = np.delete(np.arange(len(table)), list(failures))
        matrix = np.array([features[index] for index in readable.tolist()], np.float32)
        return Embeddings(readable, matrix, fingerprints[readable], failures)

    def embed(self, pixels: np.ndarray) -> np.ndarray:
        """[N, D] for uint8 [N, H, W, 3]. It reads the cache, but adds nothing to it."""
        return self._embed(pixels, compute_pixel_hashes(pixels))

    def _embed(self, pixels: np.ndarray, pixel_hashes: np.ndarray) -> np.ndarray:
        vectors = self._cache.get_embeddings(self._model_name, pixel_hashes)
        if missing := [index for index, vector in enumerate(vectors) if vector is None]:
            batches = self._predictor.predict_batches(
                self.variables, [pixels[missing]], self._batch_size
            )
            for index, vector in zip(missing, np.concatenate(list(batches)), strict=True):
                vectors[index] = vector
        return np.array(vectors, np.float32)

    @cached_property
    def variables(self) -> Variables:
        variables = unflatten_dict(read_arrays(self._weights_path), sep="/")
        return jax.device_put(variables, get_replicated_sharding(self._mesh))
