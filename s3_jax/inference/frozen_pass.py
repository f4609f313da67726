"""Passes of a `BlockNetwork`'s pretrained encoder over a split, before it is fine-tuned."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from s3_jax.config import Config
from s3_jax.data.activation_cache import ActivationCache
from s3_jax.data.images import Images, read_batches
from s3_jax.inference.predictor import HostPredictor, get_embedding_batch_size
from s3_jax.inference.views import create_inference_view
from s3_jax.models.initialization import Variables
from s3_jax.models.network import Network
from s3_jax.runtime.devices import (
    create_local_mesh,
    get_image_memory_budget,
    get_replicated_sharding,
)
from s3_jax.runtime.messages import create_progress_bar
from s3_jax.runtime.prefetch import split_into_tasks


class FrozenPass:
    """It uses this process's devices only."""

    def __init__(self, network: Network, config: Config, variables: Variables) -> None:
        mesh = create_local_mesh()
        self._variables = jax.device_put(variables, get_replicated_sharding(mesh))
        self._free_bytes = get_image_memory_budget(mesh)
        self._batch_size = get_embedding_batch_size(config.data.image_size or 1, mesh)

        def extract_layers(variables: Variables, inputs: jax.Array) -> Any:
            views = create_inference_view(None, inputs, config)
            return network.apply(variables, views, method="extract_layers")

        functions: dict[str, Callable[..., Any]] = {
            "activations": partial(network.apply, method="compute_activations"),
            "layers": lambda *arguments: jnp.hstack(extract_layers(*arguments)),
            "summaries": lambda *arguments: extract_layers(*arguments)[1],  # skips the top blocks
        }
        self._predictors = {
            name: HostPredictor(function, mesh, self._batch_size)
            for name, function in functions.items()
        }

    def cache_activations(self, images: Images) -> ActivationCache:
        """All caches of one `FrozenPass` share the memory budget of resident images."""
        batches = self._iterate_outputs("activations", images, np.arange(len(images)))
        cache = ActivationCache(batches, len(images), self._free_bytes)
        self._free_bytes -= cache.resident_bytes
        return cache

    def extract_layers(
        self, inputs: Images | ActivationCache, known_outputs: list[np.ndarray | None]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The encoder's outputs [N, D], and the float16 summaries [N, S] of its probed blocks.

        `known_outputs` [N] are the outputs that need not be computed, or None.
        """
        summary_count, feature_count = self._variables["params"]["mixer"]["axes"].shape
        outputs = np.empty((len(inputs), feature_count), np.float32)
        summaries = np.empty((len(inputs), summary_count), np.float16)
        is_known = np.array([output is not None for output in known_outputs])
        for name, mask in (("layers", ~is_known), ("summaries", is_known)):
            indices = np.flatnonzero(mask)
            rows = (row for batch in self._iterate_outputs(name, inputs, indices) for row in batch)
            for index, row in zip(indices.tolist(), rows, strict=True):
                known_output = known_outputs[index]
                outputs[index] = row[:feature_count] if known_output is None else known_output
                summaries[index] = row[-summary_count:]
        return outputs, summaries

    def _iterate_outputs(
        self, name: str, inputs: Images | ActivationCache, indices: np.ndarray
    ) -> Iterator[np.ndarray]:
        chunks = read_batches(inputs, split_into_tasks(indices, max(self._batch_size, 16)))
        batches = self._predictors[name].predict_batches(self._variables, chunks, self._batch_size)
        with create_progress_bar(len(indices), "embedding") as bar:
            for batch in batches:
                bar.update(len(batch))
                yield batch
