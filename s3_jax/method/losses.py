"""The training objective (Eq. 6, 7, 8)."""

import jax
import jax.numpy as jnp
import optax

from s3_jax.method.normalization import normalize_l2


def compute_cross_entropy(logits: jax.Array, targets: jax.Array) -> jax.Array:
    """L_ce of Eq. 6, the mean over logits and soft targets [B, K]. Zero targets give zero."""
    return jnp.mean(optax.softmax_cross_entropy(logits, targets))


def compute_cosine_consistency(prediction: jax.Array, projection: jax.Array) -> jax.Array:
    """L_sc of Eq. 7: the mean negative cosine of two [B, D]. No gradient reaches `projection`."""
    target = normalize_l2(jax.lax.stop_gradient(projection))
    return -jnp.mean(jnp.sum(normalize_l2(prediction) * target, axis=1))


def compute_l2_consistency(prediction: jax.Array, projection: jax.Array) -> jax.Array:
    """Eq. 7 with Appendix D's L2 distance: the mean squared difference of two [B, D]."""
    target = jax.lax.stop_gradient(projection).astype(jnp.float32)
    return jnp.mean(jnp.square(prediction.astype(jnp.float32) - target))


def compute_total_loss(supervised: jax.Array, auxiliary: jax.Array, weight: float) -> jax.Array:
    """L of Eq. 8, where `supervised` is L_ce and `auxiliary` is L_sc."""
    return supervised + weight * auxiliary
