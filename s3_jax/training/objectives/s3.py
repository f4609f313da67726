"""S3's objective: cross-entropy under MixUp, and feature consistency (Eq. 5 to 8)."""

import jax.numpy as jnp

from s3_jax.config import Config
from s3_jax.method.losses import (
    compute_cosine_consistency,
    compute_cross_entropy,
    compute_l2_consistency,
)
from s3_jax.models.network import Network
from s3_jax.training.objectives.base import Batch, Objective, ObjectiveOutput, register_objective

_DISTANCES = {"cosine": compute_cosine_consistency, "l2": compute_l2_consistency}


@register_objective("s3")
class S3(Objective):
    fields = ("mixup.alpha", "label_smoothing", "consistency.weight", "consistency.distance")

    def __init__(self, config: Config, class_count: int) -> None:
        super().__init__(config, class_count)
        if config.consistency.weight > 0:
            self.strong_views = self.weak_views = ("shuffled",)
        else:
            self.frozen_heads = ("projector", "predictor")

    def compute_losses(self, network: Network, batch: Batch, state: None) -> ObjectiveOutput:
        targets, settings = batch.targets, self.config.consistency
        if smoothing := self.config.label_smoothing:
            targets += smoothing * (targets.mean(axis=1, keepdims=True) - targets)
        if settings.weight > 0:
            logits, prediction, projection = network.classify_and_compare(
                batch.images, batch.strong, batch.weak
            )
            consistency = _DISTANCES[settings.distance](prediction, projection)
        else:
            _, logits = network(batch.images, train=True)
            consistency = jnp.zeros(())
        cross_entropy = compute_cross_entropy(logits, batch.mixing.apply(targets))
        return ObjectiveOutput(logits, cross_entropy, consistency, settings.weight)
