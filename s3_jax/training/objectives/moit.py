"""MOIT's objective (Ortego et al. 2021), for Table 3."""

import jax
import jax.numpy as jnp

from s3_jax.method.baselines import compute_interpolated_contrastive_loss
from s3_jax.method.losses import compute_cross_entropy
from s3_jax.models.network import Network
from s3_jax.training.objectives.base import Batch, Objective, ObjectiveOutput, register_objective


@register_objective("moit")
class Moit(Objective):
    """It trains on every sample. One that is not clean gets a pseudo-label from its weak view."""

    fields = ("mixup.alpha", "consistency.weight")
    overridden_fields = ("sampler.balanced", "sampler.floor")
    weak_views = ("supervised",)

    def choose_supervised_indices(self, selected: jax.Array, shuffled: jax.Array) -> jax.Array:
        return shuffled

    def compute_losses(self, network: Network, batch: Batch, state: None) -> ObjectiveOutput:
        _, weak_logits = network(batch.weak, train=True)
        pseudo_labels = jax.nn.softmax(jax.lax.stop_gradient(weak_logits))
        pseudo_labels = pseudo_labels.repeat(self.config.augment.views, axis=0)
        one_hot_labels = jax.nn.one_hot(batch.labels, self.class_count)
        targets = jnp.where(batch.clean[:, None], one_hot_labels, pseudo_labels)

        features, logits = network(batch.images, train=True)
        contrastive = compute_interpolated_contrastive_loss(
            network.projector(features), batch.labels, batch.mixing.apply(one_hot_labels)
        )
        cross_entropy = compute_cross_entropy(logits, batch.mixing.apply(targets))
        return ObjectiveOutput(logits, cross_entropy, contrastive, self.config.consistency.weight)
