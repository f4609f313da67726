"""Scaled dot-product attention, fused into one kernel where cuDNN has one."""

from importlib.util import find_spec

import flax.linen as nn
import jax
import jax.numpy as jnp

from s3_jax.runtime.devices import is_ampere_or_later


def compute_attention(queries: jax.Array, keys: jax.Array, values: jax.Array) -> jax.Array:
    """Queries [B, Q, heads, D], and keys and values [B, T, heads, D] -> [B, Q, heads, D]."""
    # A single query has no large matrix of scores to avoid.
    if queries.dtype != jnp.bfloat16 or queries.shape[1] == 1 or not _supports_fused_attention():
        return _attend_unfused(queries, keys, values)
    return jax.lax.platform_dependent(
        queries, keys, values, cuda=_attend_fused, default=_attend_unfused
    )


def _attend_fused(queries: jax.Array, keys: jax.Array, values: jax.Array) -> jax.Array:
    """JAX takes cuDNN's gradient only for even lengths, so odd ones get a masked token."""
    padded = (
        jnp.pad(each, ((0, 0), (0, each.shape[1] % 2), (0, 0), (0, 0)))
        for each in (queries, keys, values)
    )
    lengths = jnp.full(len(keys), keys.shape[1], jnp.int32)
    attended = jax.nn.dot_product_attention(
        *padded, key_value_seq_lengths=lengths, implementation="cudnn"
    )
    return attended[:, : queries.shape[1]]


def _supports_fused_attention() -> bool:
    """It needs compute capability 8, and JAX cannot even trace it without the CUDA plugin.

    On several devices, JAX's rule does not shard the keys and their lengths with the queries.
    """
    device, *other_devices = jax.devices()
    if other_devices or (device.platform == "gpu" and not is_ampere_or_later(device)):
        return False
    return any(find_spec(f"jax_cuda{version}_plugin") for version in (12, 13))


def _attend_unfused(queries: jax.Array, keys: jax.Array, values: jax.Array) -> jax.Array:
    scores = jnp.einsum("bqhd,bkhd->bhqk", queries * queries.shape[-1] ** -0.5, keys)
    weights = nn.softmax(scores.astype(jnp.float32)).astype(values.dtype)
    return jnp.einsum("bhqk,bkhd->bqhd", weights, values)
