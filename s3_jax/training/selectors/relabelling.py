"""Relabelling from the mean of recent predictions (Eq. 3, 4), alone or ahead of a selection."""

from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from s3_jax.errors import UserError
from s3_jax.method.relabelling import (
    compute_mean_prediction,
    compute_working_labels,
    record_predictions,
)
from s3_jax.runtime.devices import get_replicated_sharding
from s3_jax.training.objectives.base import Objective
from s3_jax.training.selectors.all_samples import AllSamples
from s3_jax.training.selectors.base import SelectionInputs, Selector, register_selector
from s3_jax.training.state import StateUpdate, TrainState


class RelabellingSelector(Selector):
    """The base class of the selectors that keep `TrainState.history`."""

    fields: tuple[str, ...] = (*Selector.fields, "relabel.threshold", "relabel.history")

    def validate(self, objective: Objective) -> None:
        relabel = self.config.relabel
        if self.config.data.epoch_size and relabel.history > 1 and relabel.threshold < 1:
            raise UserError(
                "With data.epoch_size each epoch has other samples: set relabel.history to 1."
            )

    def create_state(self, sample_count: int) -> StateUpdate:
        if self.config.relabel.threshold == 1:
            return {}
        shape = (self.config.relabel.history, sample_count, self.class_count)
        return {"history": np.zeros(shape, np.float32)}

    def relabel(
        self, state: TrainState, inputs: SelectionInputs, probabilities: jax.Array
    ) -> StateUpdate:
        """The working `labels` and the new `history`. It donates `state.history`."""
        if self.config.relabel.threshold == 1:
            return {"labels": inputs.given_labels}
        return self._compiled_relabel(
            state.history, probabilities, inputs.given_labels, inputs.reviewed, inputs.epoch
        )

    @cached_property
    def _compiled_relabel(self) -> Any:
        sharding = get_replicated_sharding(self.mesh)
        return jax.jit(self._relabel, donate_argnums=0, out_shardings=sharding)

    def _relabel(
        self,
        history: jax.Array,
        probabilities: jax.Array,
        given_labels: jax.Array,
        reviewed: jax.Array,
        epoch: jax.Array,
    ) -> StateUpdate:
        history = record_predictions(history, probabilities, epoch)
        mean = compute_mean_prediction(history, epoch)
        labels = compute_working_labels(mean, given_labels, self.config.relabel.threshold)
        return {"history": history, "labels": jnp.where(reviewed, given_labels, labels)}


@register_selector("relabel_only")
class RelabelOnly(RelabellingSelector):
    """Every sample, with its working label."""

    get_snapshot_epoch = AllSamples.get_snapshot_epoch

    def select(self, state: TrainState, inputs: SelectionInputs) -> StateUpdate:
        return self.relabel(state, inputs, inputs.infer().probabilities)
