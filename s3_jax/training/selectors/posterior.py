"""Soft targets from the label posterior. The steps' own predictions replace the inference pass."""

import jax
import numpy as np

from s3_jax.config import Config
from s3_jax.errors import UserError
from s3_jax.method.label_posterior import compute_label_informativeness, infer_label_posterior
from s3_jax.method.sampling import sample_weighted
from s3_jax.training.objectives.base import Objective
from s3_jax.training.selectors.base import SelectionInputs, Selector, register_selector
from s3_jax.training.state import StateUpdate, TrainState

_EMA_DECAY = 0.7


@register_selector("posterior")
class LabelPosterior(Selector):
    """`TrainState.predictions` is its prediction EMA, and `TrainState.beliefs` the posterior."""

    fields = ("select.ramp_epochs", "sampler.floor")
    inference_pass_count = 0

    def validate(self, objective: Objective) -> None:
        if not supports_posterior(self.config, objective):
            raise UserError(
                "select.method=posterior cannot be combined with data.epoch_size, mixup.alpha "
                "above 0, or an objective that replaces the sampler, such as moit."
            )

    def create_state(self, sample_count: int) -> StateUpdate:
        shape = (sample_count, self.class_count)
        return {
            "predictions": np.full(shape, 1 / self.class_count, np.float32),
            "beliefs": np.zeros(shape, np.float32),
        }

    def select(self, state: TrainState, inputs: SelectionInputs) -> StateUpdate:
        """During the first `select.ramp_epochs`, and where reviewed, the given label is kept."""
        if inputs.epoch < max(self.config.select.ramp_epochs, 1):
            return create_posterior_update(inputs, self.class_count)
        progress = inputs.epoch / self.config.epochs
        _, inferred = infer_label_posterior(
            np.asarray(state.predictions), inputs.given_labels, progress
        )
        return create_posterior_update(inputs, self.class_count, inferred)

    def sample_indices(
        self, key: jax.Array, state: TrainState, given_labels: jax.Array, draw_count: int
    ) -> jax.Array:
        # Without the floor, a sample of weight 0 would never have its prediction updated.
        informativeness = compute_label_informativeness(state.beliefs, given_labels)
        return sample_weighted(key, informativeness + self.config.sampler.floor, draw_count)

    def compute_targets(
        self, state: TrainState, sample_indices: jax.Array, labels: jax.Array, clean: jax.Array
    ) -> jax.Array:
        return state.beliefs[sample_indices]

    def update_state(
        self, state: TrainState, sample_indices: jax.Array, logits: jax.Array
    ) -> StateUpdate:
        return {"predictions": update_prediction_ema(state.predictions, sample_indices, logits)}


def create_posterior_update(
    inputs: SelectionInputs, class_count: int, inferred: np.ndarray | None = None
) -> StateUpdate:
    """The targets are `inferred` [N, K], or the given labels where reviewed or if it is None."""
    posterior = (inputs.given_labels[:, None] == np.arange(class_count)).astype(np.float32)
    if inferred is not None:
        posterior = np.where(inputs.reviewed[:, None], posterior, inferred)
    return {
        "beliefs": posterior,
        "labels": posterior.argmax(axis=1).astype(np.int32),
        "clean": posterior.max(axis=1) > 0.5,
    }


def supports_posterior(config: Config, objective: Objective) -> bool:
    """Whether its prediction EMA works: no MixUp, no sampler override and no `data.epoch_size`."""
    replaces_sampler = "sampler.floor" in objective.overridden_fields
    return not (objective.mixup_alpha or replaces_sampler or config.data.epoch_size)


def update_prediction_ema(
    prediction_ema: jax.Array, sample_indices: jax.Array, logits: jax.Array
) -> jax.Array:
    """`prediction_ema` [N, K], moved towards the softmax of `logits` [B, K] at `sample_indices`."""
    probabilities = jax.nn.softmax(logits)
    updated = probabilities + _EMA_DECAY * (prediction_ema[sample_indices] - probabilities)
    # An index may occur twice, and a GPU's scatter would keep either value. `max` is deterministic.
    return prediction_ema.at[sample_indices].set(0).at[sample_indices].max(updated)
