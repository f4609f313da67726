"""Relabelling from the classifier's recent predictions (Eq. 3, 4)."""

import jax
import jax.numpy as jnp


def record_predictions(history: jax.Array, predictions: jax.Array, epoch: jax.Array) -> jax.Array:
    """Write z^t of Eq. 3, [N, K], to the zero-initialized ring buffer `history` [L, N, K]."""
    return jax.lax.dynamic_update_index_in_dim(history, predictions, epoch % len(history), axis=0)


def compute_mean_prediction(history: jax.Array, epoch: jax.Array) -> jax.Array:
    """q_i of Eq. 3, [N, K]: the mean of the last min(`epoch` + 1, L) entries of `history`."""
    return history.sum(axis=0) / jnp.minimum(epoch + 1, len(history)).astype(history.dtype)


def compute_working_labels(mean: jax.Array, given_labels: jax.Array, threshold: float) -> jax.Array:
    """l_i^t of Eq. 4, [N]: the predicted class where q_i exceeds θr, elsewhere the given label."""
    # Rounding can raise a mean of probabilities above 1, and θr = 1 must relabel nothing.
    is_confident = jnp.minimum(mean.max(axis=1), 1.0) > threshold
    return jnp.where(is_confident, mean.argmax(axis=1).astype(given_labels.dtype), given_labels)
