"""MixUp (Eq. 5)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class Mixing(NamedTuple):
    weight: jax.Array  # [] λ'
    partners: jax.Array  # [B] the index of the view that each view is mixed with

    def apply(self, values: jax.Array, partner_values: jax.Array | None = None) -> jax.Array:
        """x_m or y_m of Eq. 5, in float32, from images or targets `values` [B, ...].

        `partner_values` is `values[partners]`, if the caller has that already.
        """
        others = values[self.partners] if partner_values is None else partner_values
        weighted = self.weight * values.astype(jnp.float32)
        return weighted + (1 - self.weight) * others.astype(jnp.float32)

    def reorder(self, order: np.ndarray) -> tuple["Mixing", jax.Array]:
        """The same pairs for the batch `values[order]`, and `partners[order]`."""
        partner_indices = self.partners[order]
        new_partners = jnp.asarray(np.argsort(order))[partner_indices]
        return Mixing(self.weight, new_partners), partner_indices


class NoMixing(NamedTuple):
    """The identity, for α = 0. It has the methods of `Mixing`, and no view has a partner."""

    def apply(self, values: jax.Array, partner_values: jax.Array | None = None) -> jax.Array:
        return values.astype(jnp.float32)

    def reorder(self, order: np.ndarray) -> tuple["NoMixing", np.ndarray]:
        return self, order[:0]


def sample_mixing(key: jax.Array, alpha: float, view_count: int) -> Mixing | NoMixing:
    """λ' = max(λ, 1 - λ) of Eq. 5, with λ ~ Beta(α, α), and a permutation of `view_count` views."""
    if alpha == 0:
        return NoMixing()
    weight_key, partner_key = jax.random.split(key)
    weight = jax.random.beta(weight_key, alpha, alpha)
    return Mixing(jnp.maximum(weight, 1 - weight), jax.random.permutation(partner_key, view_count))
