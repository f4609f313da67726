"""Exact cosine neighbours: the index sets N_i of Eq. 1."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, PartitionSpec

from s3_jax.method.normalization import normalize_l2
from s3_jax.runtime.devices import is_ampere_or_later

# Similarities that one device holds at a time (256 MB), so memory grows with N and not N².
BLOCK_ELEMENTS = 2**26
_GROUP_SIZE = 5
_COLUMN_MULTIPLE = 8 * _GROUP_SIZE  # tensor cores need aligned matrix dimensions


def search_on_device(
    features: jax.Array, k: int, mesh: Mesh, block_elements: int = BLOCK_ELEMENTS
) -> jax.Array:
    """N_i of Eq. 1 for `features` [N, D]: indices [N, min(k, N)], by descending cosine similarity.

    Each sample is its own first neighbour. Each device holds all features, and processes its shard
    of the queries in blocks of about `block_elements` similarities.
    """
    sample_count = len(features)
    shard_size = -(-sample_count // mesh.size)
    block_count = -(-shard_size // max(1, block_elements // sample_count))
    block_size = -(-shard_size // block_count)
    # The queries are padded with the last index, and the padding is removed from the result.
    padded_count = mesh.size * block_count * block_size
    query_indices = jnp.minimum(jnp.arange(padded_count), sample_count - 1)

    k = min(k, sample_count)
    normalized = normalize_l2(features)
    # By default accelerators round the inputs to 8 or 11 bits, which reorders neighbours.
    precision = _get_exact_precision(mesh.devices.flat[0])

    def search_shard(query_blocks: jax.Array, normalized: jax.Array) -> jax.Array:
        padded = jnp.pad(normalized, ((0, -sample_count % _COLUMN_MULTIPLE), (0, 0)))

        def search_block(block: jax.Array) -> jax.Array:
            similarities = jnp.matmul(normalized[block], padded.T, precision=precision)
            # Above any cosine, so that a sample ranks first even if it is a duplicate or zero.
            similarities = similarities.at[jnp.arange(block_size), block].set(2.0)
            similarities = similarities.at[:, sample_count:].set(-jnp.inf)
            return _find_top_k_indices(similarities, k)

        return jax.lax.map(search_block, query_blocks)

    sharded, replicated = PartitionSpec(mesh.axis_names), PartitionSpec()
    search_shards = jax.shard_map(
        search_shard, mesh=mesh, in_specs=(sharded, replicated), out_specs=sharded
    )
    neighbour_indices = search_shards(query_indices.reshape(-1, block_size), normalized)
    return neighbour_indices.reshape(padded_count, -1)[:sample_count]


def _get_exact_precision(device: Any) -> Any:
    """Six bfloat16 products are as accurate as one in float32, and run on tensor cores."""
    if is_ampere_or_later(device):
        return jax.lax.DotAlgorithmPreset.BF16_BF16_F32_X6
    return jax.lax.Precision.HIGHEST


def _find_top_k_indices(values: jax.Array, k: int) -> jax.Array:
    """The indices that `top_k` gives, which on a GPU would sort each whole row.

    A row's k largest values lie in the k groups of adjacent columns with the largest maxima.
    """
    row_count, column_count = values.shape
    if column_count <= _GROUP_SIZE * k:
        return jax.lax.top_k(values, k)[1]
    padded = jnp.pad(values, ((0, 0), (0, -column_count % _GROUP_SIZE)), constant_values=-jnp.inf)
    groups = padded.reshape(row_count, -1, _GROUP_SIZE)
    best_groups = _find_top_k_indices(groups.max(axis=2), k)
    candidates = jnp.take_along_axis(groups, best_groups[..., None], 1, mode="promise_in_bounds")
    _, candidate_indices = jax.lax.top_k(candidates.reshape(row_count, -1), k)
    group_ranks, offsets = jnp.divmod(candidate_indices, _GROUP_SIZE)
    return jnp.take_along_axis(best_groups, group_ranks, 1) * _GROUP_SIZE + offsets
