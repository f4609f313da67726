"""Soft targets that start at the audit's posterior, and move towards the network's predictions."""

import jax
import jax.numpy as jnp
import numpy as np

from s3_jax.errors import UserError
from s3_jax.method.sampling import sample_weighted
from s3_jax.training.objectives.base import Objective
from s3_jax.training.selectors.base import SelectionInputs, Selector, register_selector
from s3_jax.training.selectors.posterior import LabelPosterior, supports_posterior
from s3_jax.training.state import StateUpdate, TrainState

# The network's predictions are in-sample, so they never outweigh the out-of-sample posterior.
_MAX_PREDICTION_WEIGHT = 0.5
_MIN_PSEUDO_LABEL_CONFIDENCE = 0.8
_MAX_OVERSAMPLING = 10  # of a rare class, relative to the largest


@register_selector("probe")
class ProbePosterior(Selector):
    """Self-adaptive training (Huang et al. 2020), anchored to the audit of the frozen features.

    `TrainState.selector_state` is that audit's posterior [N, K], whose rows sum to the probability
    of being in one of the classes. An unlabelled sample has the label -1, and a prediction there.
    """

    fields = ("sampler.balanced",)
    inference_pass_count = 0
    compute_targets = LabelPosterior.compute_targets
    update_state = LabelPosterior.update_state

    def validate(self, objective: Objective) -> None:
        if self.config.model.head != "probe" or not supports_posterior(self.config, objective):
            raise UserError(
                "select.method=probe needs model.head=probe. It cannot be combined with "
                "data.epoch_size, mixup.alpha above 0, or an objective that replaces the sampler."
            )

    def create_state(self, sample_count: int) -> StateUpdate:
        return self.start_from(np.zeros((sample_count, self.class_count), np.float32))

    def start_from(self, posterior: np.ndarray) -> StateUpdate:
        targets = _normalize_rows(posterior)
        return {"selector_state": posterior, "predictions": targets, "beliefs": targets.copy()}

    def select(self, state: TrainState, inputs: SelectionInputs) -> StateUpdate:
        posterior, predictions = np.asarray(state.selector_state), np.asarray(state.predictions)
        weight = _MAX_PREDICTION_WEIGHT * inputs.epoch / self.config.epochs * ~inputs.reviewed
        anchor = _normalize_rows(posterior)
        targets = anchor + weight[:, None] * (predictions - anchor)
        is_confident = targets.max(axis=1) > _MIN_PSEUDO_LABEL_CONFIDENCE
        is_in_set = posterior.sum(axis=1) > 0.5
        return {
            "beliefs": targets,
            "labels": targets.argmax(axis=1),
            "clean": is_in_set & (is_confident | (inputs.given_labels >= 0)),
        }

    def sample_indices(
        self, key: jax.Array, state: TrainState, given_labels: jax.Array, draw_count: int
    ) -> jax.Array:
        """Unlabelled samples get at most as many draws as labelled ones."""
        is_labelled, is_unlabelled = (state.clean & (given_labels >= 0), given_labels < 0)
        ratio = is_labelled.sum() / jnp.maximum(jnp.sum(state.clean & is_unlabelled), 1)
        weights = state.clean * jnp.where(is_unlabelled, jnp.minimum(ratio, 1), 1) + 1e-9
        if self.config.sampler.balanced:
            class_sizes = weights @ state.beliefs
            class_sizes = jnp.maximum(class_sizes, class_sizes.max() / _MAX_OVERSAMPLING)
            weights *= state.beliefs @ (1 / class_sizes)
        return sample_weighted(key, weights, draw_count)


def _normalize_rows(probabilities: np.ndarray) -> np.ndarray:
    smoothed = probabilities + np.float32(1e-12)
    return smoothed / smoothed.sum(axis=1, keepdims=True)
