"""Dispatches the exact neighbour search to the host or the device implementation."""

import jax
import numpy as np
from jax.sharding import Mesh

from s3_jax.neighbours.device import search_on_device
from s3_jax.neighbours.host import search_on_host
from s3_jax.runtime.devices import is_single_cpu

search_on_device_jitted = jax.jit(search_on_device, static_argnums=(1, 2))


def find_neighbours(features: jax.Array | np.ndarray, k: int, mesh: Mesh) -> jax.Array | np.ndarray:
    """N_i of Eq. 1 for `features` [N, D]: indices [N, min(k, N)]. Not for use under `jit`."""
    if is_single_cpu(mesh):
        return search_on_host(np.asarray(features), k)[0]
    return search_on_device_jitted(features, k, mesh)
