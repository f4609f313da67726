"""Device meshes, array shardings, and the choice of the compute dtype."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import psutil
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib.xla_client import make_cpu_client

BATCH_AXIS = "batch"

# CPU programs then run on the calling thread, and only the main thread's heap can retain a step's
# scratch memory (allocator.py). JAX reads this once, when it initializes its backends, so it
# cannot be undone, and is only for a process that s3-jax owns.
SYNCHRONOUS_DISPATCH = {"jax_cpu_enable_async_dispatch": False}


@contextmanager
def override_jax_config(settings: Mapping[str, object]) -> Iterator[None]:
    """Set JAX's options for all threads until the block exits."""
    previous = jax.config.values
    with ExitStack() as stack:
        for name, value in settings.items():
            stack.callback(jax.config.update, name, previous[name])
            jax.config.update(name, value)
        yield


def create_local_mesh(device_count: int | None = None) -> Mesh:
    """A mesh along BATCH_AXIS of the first `device_count` local devices, by default of all."""
    return _create_mesh(jax.local_devices()[:device_count])


def create_global_mesh() -> Mesh:
    """A mesh along BATCH_AXIS of the devices of all processes of `jax.distributed`."""
    return _create_mesh(jax.devices())


def _create_mesh(devices: Sequence[Any]) -> Mesh:
    mesh = Mesh(np.array(devices), (BATCH_AXIS,))
    is_asynchronous = jax.config.values["jax_cpu_enable_async_dispatch"]
    if is_single_cpu(mesh) and is_asynchronous and jax.process_count() == 1:
        return Mesh(np.array([_get_synchronous_cpu()]), (BATCH_AXIS,))
    return mesh


@cache
def _get_synchronous_cpu() -> Any:
    """The device of a second CPU client, so that the host's client keeps asynchronous dispatch."""
    client: Any = make_cpu_client(asynchronous=False, num_devices=1)
    return client.devices()[0]


def replicate_tree(tree: Any, mesh: Mesh) -> Any:
    """Replicate `tree`, which must be identical in all processes, on every device of `mesh`.

    `device_put` would transfer the arrays between the processes to verify that they are equal.
    """
    sharding = get_replicated_sharding(mesh)
    return jax.tree.map(
        lambda leaf: jax.make_array_from_process_local_data(sharding, leaf, np.shape(leaf)), tree
    )


def get_local_indices(sharding: NamedSharding, batch_size: int) -> np.ndarray:
    """The sorted indices into a batch that `sharding` assigns to this process's devices."""
    shards = sharding.addressable_devices_indices_map((batch_size,)).values()
    indices = np.arange(batch_size)
    return np.unique(np.concatenate([indices[shard] for shard in shards]))


def get_replicated_sharding(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def get_batch_sharding(mesh: Mesh, batch_size: int) -> NamedSharding:
    """Sharded if the device count divides `batch_size`, else replicated.

    Outside `jit`, JAX supports only shards of equal size.
    """
    if batch_size % mesh.size:
        return get_replicated_sharding(mesh)
    return NamedSharding(mesh, PartitionSpec(BATCH_AXIS))


def shard_batch(batch: jax.Array, mesh: Mesh) -> jax.Array:
    """Inside `jit`, shard axis 0 of `batch`. XLA propagates the sharding to later operations."""
    return jax.lax.with_sharding_constraint(batch, NamedSharding(mesh, PartitionSpec(BATCH_AXIS)))


def is_cpu(mesh: Mesh) -> bool:
    return mesh.devices.flat[0].platform == "cpu"


def is_single_cpu(mesh: Mesh) -> bool:
    return is_cpu(mesh) and mesh.size == 1


def wait_if_simulated(result: Any, mesh: Mesh) -> Any:
    """Block on `result` if `mesh` has several CPU devices, which can deadlock on a long queue."""
    return jax.block_until_ready(result) if is_cpu(mesh) and mesh.size > 1 else result


def get_image_memory_budget(mesh: Mesh) -> float:
    """The bytes of resident images per device. Host memory limits it too: it stages the images."""
    stats = mesh.devices.flat[0].memory_stats() or {}
    device_bytes = stats.get("bytes_limit", np.inf)
    host_bytes = psutil.virtual_memory().total
    return min(0.4 * device_bytes, 0.25 * host_bytes)


def describe_devices(mesh: Mesh) -> str:
    process_count = len({device.process_index for device in mesh.devices.flat})
    suffix = f" in {process_count} processes" if process_count > 1 else ""
    return f"{mesh.size} x {mesh.devices.flat[0].device_kind}{suffix}"


def resolve_dtype(precision: str, device: Any) -> np.dtype:
    """The dtype of activations: `precision`, or for "auto" the fastest one on `device`."""
    return jnp.dtype(_get_fastest_dtype(device) if precision == "auto" else precision)


def is_ampere_or_later(device: Any) -> bool:
    """Whether `device` is a GPU whose tensor cores support bfloat16."""
    return device.platform == "gpu" and _get_fastest_dtype(device) == "bfloat16"


def _get_fastest_dtype(device: Any) -> str:
    if device.platform == "cpu":
        return "float32"
    # Tensor cores support float16 from compute capability 7 (V100, T4), bfloat16 from 8 (A100).
    major_version = str(getattr(device, "compute_capability", "")).partition(".")[0]
    if not major_version.isdigit() or int(major_version) >= 8:
        return "bfloat16"
    return "float16" if major_version == "7" else "float32"
