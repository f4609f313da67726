"""Sample selection by balanced neighbour voting (Eq. 1, 2)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

BLOCK_ELEMENTS = 2**24


class Votes(NamedTuple):
    """Eq. 1 before its division, so that Eq. 2 can be decided exactly."""

    counts: jax.Array  # [N, K] k·p'_i: the neighbours that carry each label
    class_sizes: jax.Array  # [K] π, with 1 for an empty class, which has no votes anyway


def count_votes(
    neighbours: jax.Array, labels: jax.Array, class_count: int, balanced: bool = True
) -> Votes:
    """p'_i and π of Eq. 1, from neighbours [N, k] and working labels [N]. Unbalanced, π is flat."""
    counts = jax.vmap(
        lambda neighbour_indices: jnp.bincount(neighbour_indices, length=class_count)
    )(labels[neighbours])
    sizes = jnp.bincount(labels, length=class_count)
    class_sizes = jnp.maximum(sizes, 1) if balanced else jnp.ones_like(sizes)
    return Votes(counts.astype(jnp.float32), class_sizes.astype(jnp.float32))


def compute_clean_mask(votes: Votes, labels: jax.Array, threshold: ArrayLike) -> jax.Array:
    """c_i >= θs of Eq. 2, [N]: the vote for the label is at least θs times every other vote.

    Both sides are multiplied out, because a rounded quotient breaks ties by backend.
    """
    label_count = jnp.take_along_axis(votes.counts, labels[:, None], axis=1)
    label_class_size = votes.class_sizes[labels][:, None]
    # float32 may round a θs such as 0.55 up, which would fail a tie with it.
    threshold = jnp.asarray(threshold, jnp.float32)
    threshold = jnp.where(threshold < 1, threshold * (1 - 2.0**-22), threshold)
    label_votes = label_count * votes.class_sizes[None, :]
    other_votes = votes.counts * label_class_size
    return jnp.all(label_votes >= threshold * other_votes, axis=1)


def select_clean(
    neighbours: jax.Array,
    labels: jax.Array,
    class_count: int,
    threshold: ArrayLike,
    balanced: bool = True,
) -> jax.Array:
    """Eq. 1 and 2, [N], for a block of samples at a time: all their votes would take N·K."""

    def is_clean(sample: tuple[jax.Array, jax.Array]) -> jax.Array:
        neighbour_indices, label = sample
        votes = count_votes(neighbour_indices[None], labels, class_count, balanced)
        return compute_clean_mask(votes, label[None], threshold)[0]

    block_size = max(BLOCK_ELEMENTS // (class_count + neighbours.shape[1]), 1)
    return jax.lax.map(is_clean, (neighbours, labels), batch_size=block_size)


def compute_ramped_threshold(threshold: float, epoch: jax.Array, ramp_epochs: int) -> jax.Array:
    """θs for Eq. 2 in an epoch counted from 0: it rises linearly from 0, then stays."""
    fraction = epoch.astype(jnp.float32) / max(ramp_epochs, 1)
    return jnp.where(epoch >= ramp_epochs, threshold, threshold * fraction)
