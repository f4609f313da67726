"""A pass of the network over many images, with BatchNorm in inference mode."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from s3_jax.config import Config
from s3_jax.data.loader import DeviceImages, Loader
from s3_jax.inference.views import create_inference_view
from s3_jax.models.factory import uses_blocks
from s3_jax.models.initialization import Variables
from s3_jax.models.network import Network
from s3_jax.runtime.devices import (
    get_batch_sharding,
    get_replicated_sharding,
    is_cpu,
    is_single_cpu,
    shard_batch,
    wait_if_simulated,
)

# Called after each dispatch with its image count, and an array that is ready once it has run.
type OnBatch = Callable[[int, jax.Array], None]

_CPU_BATCH_PIXELS = 4 * 224**2  # a larger batch does not fit in the processor's cache
_MAX_CPU_BATCH_SIZE = 64
_ACCELERATOR_BATCH_SIZE = 128


def get_embedding_batch_size(image_size: int, mesh: Mesh) -> int:
    """The fastest power of two for inference on square images."""
    if not is_cpu(mesh):
        return _ACCELERATOR_BATCH_SIZE
    limit = min(max(_CPU_BATCH_PIXELS // image_size**2, 1), _MAX_CPU_BATCH_SIZE)
    return 2 ** (limit.bit_length() - 1)


class Outputs(NamedTuple):
    features: jax.Array  # [N, D]
    probabilities: jax.Array  # [N, K]


def classify_sharded(
    variables: Variables,
    images: jax.Array,
    key: jax.Array | None = None,
    *,
    network: Network,
    config: Config,
    mesh: Mesh,
) -> Outputs:
    """`classify_images`, with `images` sharded over `mesh`."""
    return classify_images(variables, shard_batch(images, mesh), key, network, config)


def classify_images(
    variables: Variables, images: jax.Array, key: jax.Array | None, network: Network, config: Config
) -> Outputs:
    """`images` [B, H, W, 3] in `augment.selection`'s view, or without `key` centre-cropped."""
    views = create_inference_view(key, images, config)
    apply: Any = partial(network.apply, variables, train=False)
    features, logits = apply(views)
    if key is None and config.augment.flip and config.augment.test_mirror:
        logits = (logits + apply(views[:, :, ::-1])[1]) / 2
    return Outputs(features, jax.nn.softmax(logits))


class HostPredictor:
    """Applies a function to images in host memory, a batch at a time. It needs no config.

    Args:
        apply: from variables and uint8 images [B, H, W, 3] to one array [B, ...]. It is jitted.
        max_batch_size: the largest B. The last batch is padded to the size of the others.
    """

    def __init__(
        self, apply: Callable[[Variables, jax.Array], Any], mesh: Mesh, max_batch_size: int
    ) -> None:
        self._mesh, self._max_batch_size = mesh, max_batch_size
        self._apply = jax.jit(
            lambda variables, images: apply(variables, shard_batch(images, mesh)),
            out_shardings=get_replicated_sharding(mesh),
        )

    def predict_batches(
        self, variables: Variables, chunks: Iterable[np.ndarray], image_count: int
    ) -> Iterator[np.ndarray]:
        """The outputs for the images of `chunks`, in order.

        `image_count` is an estimate of their number, and only limits the batch size.
        """
        # Batch sizes are powers of two, so that many different counts compile few programs.
        batch_size = min(self._max_batch_size, 1 << max(image_count - 1, 0).bit_length())

        def predict_batch(batch: np.ndarray) -> np.ndarray:
            padded = np.pad(batch, [(0, batch_size - len(batch))] + [(0, 0)] * (batch.ndim - 1))
            images = jax.device_put(padded, get_batch_sharding(self._mesh, batch_size))
            return np.asarray(self._apply(variables, images))[: len(batch)]

        # On a CPU, one batch's matrix products overlap the other's single-threaded operations.
        concurrency = 2 if is_single_cpu(self._mesh) else 1
        batches = _rebatch(chunks, batch_size)
        with ThreadPoolExecutor(concurrency) as executor:
            while group := list(islice(batches, concurrency)):
                yield from executor.map(predict_batch, group)


class Predictor:
    """The features and class probabilities of a `Network`, in the views that `config` sets."""

    def __init__(self, network: Network, config: Config, mesh: Mesh) -> None:
        self._classify = partial(classify_sharded, network=network, config=config, mesh=mesh)
        self._mesh = mesh
        self.batch_size = 4 * config.batch_size  # as many images as a step holds
        if uses_blocks(config):
            self.batch_size = get_embedding_batch_size(config.data.image_size or 1, mesh)
        jit = partial(jax.jit, out_shardings=get_replicated_sharding(mesh))
        self._compiled_write_batch = jit(self._write_batch, donate_argnums=0)
        self._compiled_create_zeros = jit(self._create_zeros, static_argnums=1)
        self._host_predictors = {
            name: HostPredictor(partial(self._compute_output, name), mesh, self.batch_size)
            for name in Outputs._fields
        }

    def predict_split(
        self,
        variables: Variables,
        loader: Loader,
        sample_indices: np.ndarray | None = None,
        key: jax.Array | None = None,
        on_batch: OnBatch | None = None,
    ) -> Outputs:
        """An inference pass over `sample_indices`, by default all. The result stays on the device.

        With `key` the view is that of `augment.selection`, and without it the centre crop.
        """
        if sample_indices is None:
            sample_indices = np.arange(loader.shape[0], dtype=np.int32)
        sample_count = len(sample_indices)
        batch_size = min(self.batch_size, sample_count)
        # The last batch overlaps the one before, so it needs no padding. If the compiler clamps
        # that offset, results land at the wrong indices on several devices (JAX 0.10).
        offsets = range(0, sample_count, batch_size)
        starts = [min(offset, sample_count - batch_size) for offset in offsets]
        batch_indices = np.stack([sample_indices[start : start + batch_size] for start in starts])

        outputs = self._compiled_create_zeros(variables, (sample_count, *loader.shape[1:]))
        with closing(loader.iterate_batches(batch_indices)) as batches:
            for index, images in enumerate(batches):
                outputs, pending_output = self._compiled_write_batch(
                    outputs, variables, images, batch_indices[index], starts[index], key
                )
                wait_if_simulated(pending_output, self._mesh)
                if on_batch is not None:
                    on_batch(min(batch_size, sample_count - offsets[index]), pending_output)
        return outputs

    def predict_from_host(
        self, variables: Variables, chunks: Iterable[np.ndarray], image_count: int, output_name: str
    ) -> Iterator[np.ndarray]:
        """The field `output_name` of `Outputs` for about `image_count` centre crops, by batch."""
        return self._host_predictors[output_name].predict_batches(variables, chunks, image_count)

    def create_empty_output(
        self, variables: Variables, image_size: tuple[int, ...], output_name: str
    ) -> np.ndarray:
        """The field `output_name` of `Outputs`, for zero images of `image_size` (height, width)."""
        outputs = self._compiled_create_zeros(variables, (0, *image_size, 3))
        return np.asarray(getattr(outputs, output_name))

    def _compute_output(self, name: str, variables: Variables, images: jax.Array) -> jax.Array:
        """The compiler eliminates the operations that only the other field needs."""
        return getattr(self._classify(variables, images), name)

    def _create_zeros(self, variables: Variables, images_shape: tuple[int, ...]) -> Outputs:
        images = jax.ShapeDtypeStruct(images_shape, np.uint8)
        shapes = jax.eval_shape(self._classify, variables, images)
        return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)

    def _write_batch(
        self,
        outputs: Outputs,
        variables: Variables,
        images: DeviceImages,
        sample_indices: jax.Array,
        start: jax.Array,
        key: jax.Array | None,
    ) -> tuple[Outputs, jax.Array]:
        """`outputs` with one batch written at `start`, and a scalar that the host can wait for."""
        key = None if key is None else jax.random.fold_in(key, start)
        batch_outputs = self._classify(variables, images.take(sample_indices), key)
        sharding = get_replicated_sharding(self._mesh)
        batch_outputs = jax.lax.with_sharding_constraint(batch_outputs, sharding)
        outputs = jax.tree.map(
            lambda array, update: jax.lax.dynamic_update_slice_in_dim(array, update, start, 0),
            outputs,
            batch_outputs,
        )
        return outputs, batch_outputs.probabilities[0, 0]


def _rebatch(chunks: Iterable[np.ndarray], batch_size: int) -> Iterator[np.ndarray]:
    """The images of `chunks`, in batches of `batch_size` and one last smaller batch."""
    buffered: list[np.ndarray] = []
    for chunk in chunks:
        buffered.append(chunk)
        if sum(map(len, buffered)) >= batch_size:
            joined = np.concatenate(buffered) if len(buffered) > 1 else chunk
            boundaries = range(batch_size, len(joined) + 1, batch_size)
            *full_batches, remainder = np.split(joined, boundaries)
            yield from full_batches
            buffered = [remainder] if len(remainder) else []
    if buffered:
        yield np.concatenate(buffered)
