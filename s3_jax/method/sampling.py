"""Which samples the steps of an epoch see (Section 3.4, "Balanced sampler")."""

import jax
import jax.numpy as jnp


def sample_balanced(
    key: jax.Array, labels: jax.Array, clean: jax.Array, class_count: int, draw_count: int
) -> jax.Array:
    """The x_1, x_2 of Eq. 5: `draw_count` indices into the clean mask [N], in random order.

    Every class with a clean sample is drawn equally often, to within one, and so is every
    sample within its class. With nothing clean the indices are valid but arbitrary.
    """
    sample_key, class_key, order_key = jax.random.split(key, 3)
    groups = jnp.where(clean, labels, class_count)
    sorted_indices = jnp.lexsort((jax.random.bits(sample_key, groups.shape), groups))
    sizes = jnp.bincount(groups, length=class_count + 1)[:class_count]
    starts = jnp.cumsum(sizes) - sizes

    # Round robin over the classes in a random order. Empty classes sort last and are never drawn.
    class_order = jnp.lexsort((jax.random.bits(class_key, sizes.shape), sizes == 0))
    nonempty_count = jnp.maximum(jnp.count_nonzero(sizes), 1)
    cycles, class_ranks = jnp.divmod(jax.random.permutation(order_key, draw_count), nonempty_count)
    drawn_classes = class_order[class_ranks]
    return sorted_indices[starts[drawn_classes] + cycles % jnp.maximum(sizes[drawn_classes], 1)]


def sample_shuffled(key: jax.Array, sample_count: int, draw_count: int) -> jax.Array:
    """The x_i of Eq. 7: `draw_count` indices from a permutation of all samples, repeated."""
    return jax.random.permutation(key, sample_count)[jnp.arange(draw_count) % sample_count]


def sample_weighted(key: jax.Array, weights: jax.Array, draw_count: int) -> jax.Array:
    """Systematic sampling: `draw_count` shuffled indices, in proportion to `weights` [N]."""
    start_key, order_key = jax.random.split(key)
    cumulative_weights = jnp.cumsum(weights) * (draw_count / weights.sum())
    positions = jax.random.permutation(order_key, draw_count) + jax.random.uniform(start_key)
    return jnp.minimum(
        jnp.searchsorted(cumulative_weights, positions, side="right"), len(weights) - 1
    )
