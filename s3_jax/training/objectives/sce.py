"""Symmetric cross-entropy (Wang et al. 2019)."""

import jax
import jax.numpy as jnp

from s3_jax.method.losses import compute_cross_entropy
from s3_jax.models.network import Network
from s3_jax.training.objectives.base import Batch, Objective, ObjectiveOutput, register_objective

_MIN_TARGET = 1e-4  # stands for 0 in the logarithm, as in the authors' code: A = log 1e-4


@register_objective("sce")
class SymmetricCrossEntropy(Objective):
    """α·H(targets, p) + β·H(p, targets), where H is the cross-entropy."""

    fields = ("sce.alpha", "sce.beta")

    def compute_losses(self, network: Network, batch: Batch, state: None) -> ObjectiveOutput:
        _, logits = network(batch.images, train=True)
        log_targets = jnp.log(jnp.maximum(batch.targets, _MIN_TARGET))
        reverse = -jnp.sum(jax.nn.softmax(logits) * log_targets, axis=1).mean()
        forward = compute_cross_entropy(logits, batch.targets)
        settings = self.config.sce
        return ObjectiveOutput(logits, settings.alpha * forward + settings.beta * reverse)
