"""The label posterior from a moving average of the weights, which sees no strong view."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh

from s3_jax.config import Config
from s3_jax.errors import UserError
from s3_jax.method.label_posterior import (
    compute_label_informativeness,
    compute_over_relaxation,
    infer_label_posterior,
)
from s3_jax.method.sampling import sample_weighted
from s3_jax.models.initialization import Variables
from s3_jax.training.objectives.base import Objective
from s3_jax.training.recipe import LONG_RUN_TFLOP
from s3_jax.training.selectors.base import SelectionInputs, Selector, register_selector
from s3_jax.training.selectors.posterior import LabelPosterior, create_posterior_update
from s3_jax.training.state import StateUpdate, TrainState

_CONFIDENCE_EXPONENT = 3  # of the factor on `sampler.floor`
_AVERAGED_FRACTION = 0.04  # of the run's steps
_MAX_NOISE_RAMP_EPOCHS = 64  # a slower ramp would leave time to memorize


class _Settings(NamedTuple):
    epochs_per_pass: int
    confident_fraction: float  # of each class, on which the noise matrix is counted
    sharpening_exponent: int  # in a long run, a soft target lets a wrong label be learnt again
    over_relaxation_gain: float


_SHORT_RUN, _LONG_RUN = _Settings(2, 0.5, 1, 2.5), _Settings(3, 0.25, 2, 0)


@register_selector("teacher")
class TeacherPosterior(Selector):
    """`TrainState.selector_state` is the average, and `TrainState.beliefs` the posterior."""

    fields = (*LabelPosterior.fields, "augment.selection")

    def __init__(self, config: Config, class_count: int, mesh: Mesh) -> None:
        super().__init__(config, class_count, mesh)
        self._settings = _LONG_RUN if (config.tflop or 0) >= LONG_RUN_TFLOP else _SHORT_RUN
        # There is no pass during the ramp.
        self.inference_pass_count = 1 / (self._settings.epochs_per_pass + 1)

    def sample_indices(
        self, key: jax.Array, state: TrainState, given_labels: jax.Array, draw_count: int
    ) -> jax.Array:
        informativeness = compute_label_informativeness(state.beliefs, given_labels)
        floor = self.config.sampler.floor * state.beliefs.max(axis=1) ** _CONFIDENCE_EXPONENT
        return sample_weighted(key, informativeness + floor, draw_count)

    def compute_targets(
        self, state: TrainState, sample_indices: jax.Array, labels: jax.Array, clean: jax.Array
    ) -> jax.Array:
        return state.beliefs[sample_indices] + state.target_offsets[sample_indices]

    def validate(self, objective: Objective) -> None:
        if self.config.data.epoch_size or "sampler.floor" in objective.overridden_fields:
            raise UserError(
                "select.method=teacher cannot be combined with data.epoch_size, or an objective "
                "that replaces the sampler, such as moit."
            )

    def create_state(self, sample_count: int) -> StateUpdate:
        shape = (sample_count, self.class_count)
        return {name: np.zeros(shape, np.float32) for name in ("beliefs", "target_offsets")}

    def copy_variables(self, variables: Variables) -> StateUpdate:
        return {"selector_state": jax.tree.map(lambda leaf: leaf.copy(), variables)}

    def select(self, state: TrainState, inputs: SelectionInputs) -> StateUpdate:
        epochs_since_ramp = inputs.epoch - max(self.config.select.ramp_epochs, 1)
        if epochs_since_ramp < 0:
            return create_posterior_update(inputs, self.class_count)
        if epochs_since_ramp % self._settings.epochs_per_pass:
            return {"labels": state.labels}
        inference = infer_label_posterior(
            np.asarray(inputs.infer(state.selector_state).probabilities),
            inputs.given_labels,
            progress=inputs.epoch / min(self.config.epochs, _MAX_NOISE_RAMP_EPOCHS),
            confident_fraction=self._settings.confident_fraction,
        )
        sharpened = inference.posterior**self._settings.sharpening_exponent
        sharpened /= sharpened.sum(axis=1, keepdims=True)
        offsets = compute_over_relaxation(inference, inputs.given_labels)
        offsets *= self._settings.over_relaxation_gain
        offsets[inputs.reviewed] = 0
        update = create_posterior_update(inputs, self.class_count, sharpened)
        return update | {"target_offsets": offsets}

    def update_state(
        self, state: TrainState, sample_indices: jax.Array, logits: jax.Array
    ) -> StateUpdate:
        step_count = self.config.epochs * len(state.labels) / self.config.batch_size
        # The first term forgets the initial weights.
        rate = jnp.maximum(4 / (state.step + 4), min(1 / (_AVERAGED_FRACTION * step_count), 1))
        average = optax.incremental_update(state.variables, state.selector_state, rate)
        return {"selector_state": average}
