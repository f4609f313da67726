"""Generalized cross-entropy (Zhang and Sabuncu 2018): the L_q loss, without truncation."""

import jax
import jax.numpy as jnp

from s3_jax.models.network import Network
from s3_jax.training.objectives.base import Batch, Objective, ObjectiveOutput, register_objective


@register_objective("gce")
class GeneralizedCrossEntropy(Objective):
    """(1 - p_y^q) / q: cross-entropy as q tends to 0, and half the absolute error at q = 1."""

    fields = ("gce.q",)

    def compute_losses(self, network: Network, batch: Batch, state: None) -> ObjectiveOutput:
        q = self.config.gce.q
        _, logits = network(batch.images, train=True)
        # In log space, because the gradient of p**q is infinite where p underflows to 0.
        class_losses = -jnp.expm1(q * jax.nn.log_softmax(logits)) / q
        return ObjectiveOutput(logits, jnp.sum(batch.targets * class_losses, axis=1).mean())
