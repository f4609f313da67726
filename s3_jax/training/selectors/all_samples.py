"""Every sample, with its given label: the selector of the baselines."""

import math

from s3_jax.training.scores import Metrics
from s3_jax.training.selectors.base import SelectionInputs, Selector, register_selector
from s3_jax.training.state import StateUpdate, TrainState


@register_selector("all")
class AllSamples(Selector):
    fields: tuple[str, ...] = ("sampler.balanced",)
    inference_pass_count = 0

    def select(self, state: TrainState, inputs: SelectionInputs) -> StateUpdate:
        return {}

    def get_snapshot_epoch(self, sample_count: int) -> int:
        """An early epoch, before the network has memorized the wrong labels."""
        config = self.config
        if config.optimizer.kind != "muon":
            return max(config.epochs // 20, 1)
        # Muon memorizes within a few epochs. Random crops delay that, the more so for a large N.
        has_random_crops = config.augment.pad or config.data.margin
        epoch_count = math.isqrt(sample_count) // 16 if has_random_crops else 0
        return min(max(epoch_count, 2), config.epochs)

    def format_metrics(self, metrics: Metrics) -> list[str]:
        return []
