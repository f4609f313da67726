"""Early-learning regularization (Liu et al. 2020), without the additions of ELR+."""

import jax
import jax.numpy as jnp
import numpy as np

from s3_jax.method.losses import compute_cross_entropy
from s3_jax.models.network import Network
from s3_jax.training.objectives.base import Batch, Objective, ObjectiveOutput, register_objective

_EPSILON = 1e-4  # probabilities are clipped as in the authors' code, so the logarithm is finite


@register_objective("elr")
class EarlyLearningRegularization(Objective):
    """Cross-entropy + λ·log(1 - ⟨p, t⟩). Its state t, [N, K], is each sample's EMA of p."""

    fields = ("elr.weight", "elr.momentum")

    def create_state(self, sample_count: int) -> np.ndarray:
        return np.zeros((sample_count, self.class_count), np.float32)

    def compute_losses(self, network: Network, batch: Batch, state: jax.Array) -> ObjectiveOutput:
        settings, indices = self.config.elr, batch.sample_indices
        _, logits = network(batch.images, train=True)
        probabilities = jnp.clip(jax.nn.softmax(logits), _EPSILON, 1 - _EPSILON)
        normalized = jax.lax.stop_gradient(probabilities / probabilities.sum(axis=1, keepdims=True))
        ema = settings.momentum * state[indices] + (1 - settings.momentum) * normalized
        regularizer = jnp.log1p(-jnp.sum(ema * probabilities, axis=1)).mean()

        # Of several views of one sample, the first is stored: a scatter would keep any of them.
        first_views = jnp.argmax(indices[:, None] == indices[None, :], axis=1)
        state = state.at[indices].set(ema[first_views])
        cross_entropy = compute_cross_entropy(logits, batch.targets)
        return ObjectiveOutput(logits, cross_entropy, regularizer, settings.weight, state)
