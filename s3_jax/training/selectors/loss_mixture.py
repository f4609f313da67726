"""DivideMix's selector (Li et al. 2020), for Table 3: a Gaussian mixture over the losses."""

from functools import cached_property
from typing import Any

import jax

from s3_jax.method.baselines import compute_small_loss_probability
from s3_jax.method.selection import compute_ramped_threshold
from s3_jax.runtime.devices import get_replicated_sharding
from s3_jax.training.selectors.base import SelectionInputs, register_selector
from s3_jax.training.selectors.relabelling import RelabellingSelector
from s3_jax.training.state import StateUpdate, TrainState


@register_selector("loss_mixture")
class LossMixture(RelabellingSelector):
    fields = (*RelabellingSelector.fields, "select.threshold", "select.ramp_epochs")

    def select(self, state: TrainState, inputs: SelectionInputs) -> StateUpdate:
        probabilities = inputs.infer().probabilities
        update = self.relabel(state, inputs, probabilities)
        clean = self._compiled_mask(probabilities, update["labels"], inputs.reviewed, inputs.epoch)
        return {**update, "clean": clean}

    @cached_property
    def _compiled_mask(self) -> Any:
        return jax.jit(self._compute_mask, out_shardings=get_replicated_sharding(self.mesh))

    def _compute_mask(
        self, probabilities: jax.Array, labels: jax.Array, reviewed: jax.Array, epoch: jax.Array
    ) -> jax.Array:
        settings = self.config.select
        threshold = compute_ramped_threshold(settings.threshold, epoch, settings.ramp_epochs)
        return reviewed | (compute_small_loss_probability(probabilities, labels) >= threshold)
