"""S3's selector: relabelling, then a balanced vote of the k nearest neighbours (Eq. 1 to 4)."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import jax

from s3_jax.method.selection import compute_ramped_threshold, select_clean
from s3_jax.neighbours.device import search_on_device
from s3_jax.neighbours.search import find_neighbours
from s3_jax.runtime.devices import get_replicated_sharding
from s3_jax.training.selectors.base import SelectionInputs, register_selector
from s3_jax.training.selectors.relabelling import RelabellingSelector
from s3_jax.training.state import StateUpdate, TrainState


@register_selector("neighbours")
class NeighbourVote(RelabellingSelector):
    fields = (
        *RelabellingSelector.fields,
        *("select.k", "select.threshold", "select.ramp_epochs", "select.balanced"),
    )

    def select(self, state: TrainState, inputs: SelectionInputs) -> StateUpdate:
        features, probabilities = inputs.infer()
        neighbours = find_neighbours(features, self.config.select.k, self.mesh)
        update = self.relabel(state, inputs, probabilities)
        clean = self._compiled_vote(neighbours, update["labels"], inputs.reviewed, inputs.epoch)
        return {**update, "clean": clean}

    def count_flops(self, count: Callable[..., float], outputs: Any) -> float:
        # In one block, because the body of a loop is counted only once.
        options = {"k": self.config.select.k, "block_elements": len(outputs.features) ** 2}
        return count(partial(search_on_device, mesh=self.mesh, **options), outputs.features)

    @cached_property
    def _compiled_vote(self) -> Any:
        return jax.jit(self._vote, out_shardings=get_replicated_sharding(self.mesh))

    def _vote(
        self, neighbours: jax.Array, labels: jax.Array, reviewed: jax.Array, epoch: jax.Array
    ) -> jax.Array:
        settings = self.config.select
        threshold = compute_ramped_threshold(settings.threshold, epoch, settings.ramp_epochs)
        clean = select_clean(neighbours, labels, self.class_count, threshold, settings.balanced)
        return reviewed | clean
