"""An epoch's batch indices, MixUp pairs and learning rates, so that the step sorts nothing."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from s3_jax.config import Config
from s3_jax.method.mixup import Mixing, NoMixing, sample_mixing
from s3_jax.method.sampling import sample_shuffled
from s3_jax.training.objectives.base import Objective
from s3_jax.training.optimizers import compute_learning_rates
from s3_jax.training.selectors.base import Selector
from s3_jax.training.state import TrainState


class StepInputs(NamedTuple):
    """The inputs of one step. An epoch schedule is the same, with a leading axis for the steps."""

    sample_indices: jax.Array  # into the training split: B for each of `Objective.sources`
    labels: jax.Array  # [B] the working labels of the first B
    clean: jax.Array  # [B] their entries in the clean mask
    mixing: Mixing | NoMixing
    learning_rate: jax.Array  # []


def count_steps_per_epoch(config: Config, sample_count: int) -> int:
    return max(1, sample_count // config.batch_size)


def is_tested_after(config: Config, epoch_count: int) -> bool:
    return epoch_count % config.test_interval == 0 or epoch_count == config.epochs


def sample_epoch_mixings(
    key: jax.Array, alpha: float, step_count: int, view_count: int
) -> Mixing | NoMixing:
    """The Beta sampler takes seconds to compile, so it is a program that many configs share."""
    keys = jax.random.split(jax.random.split(key, 3)[2], step_count)
    return jax.vmap(lambda key: sample_mixing(key, alpha, view_count))(keys)


def create_epoch_schedule(
    key: jax.Array,
    epoch_indices: jax.Array,
    given_labels: jax.Array,
    state: TrainState,
    epoch: jax.Array,
    *,
    config: Config,
    selector: Selector,
    objective: Objective,
) -> StepInputs:
    """`epoch_indices` [N] are the epoch's samples in the training split, with `given_labels`.

    The result has no MixUp pairs. `sample_epoch_mixings` gives those for the same `key`.
    """
    step_count = count_steps_per_epoch(config, len(epoch_indices))
    draw_count = step_count * config.batch_size
    selector_key, shuffle_key, _ = jax.random.split(key, 3)
    shuffled = sample_shuffled(shuffle_key, len(epoch_indices), draw_count)
    selected = selector.sample_indices(selector_key, state, given_labels, draw_count)
    supervised = objective.choose_supervised_indices(selected, shuffled).reshape(step_count, -1)
    batches = {"supervised": supervised, "shuffled": shuffled.reshape(step_count, -1)}
    indices = jnp.hstack([batches[source] for source in objective.sources])
    return StepInputs(
        sample_indices=epoch_indices[indices],
        labels=state.labels[supervised],
        clean=state.clean[supervised],
        mixing=NoMixing(),
        learning_rate=compute_learning_rates(config, epoch, step_count),
    )
