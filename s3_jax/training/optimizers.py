"""The direction of a step, and the learning rate that it is multiplied by."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from s3_jax.config import Config
from s3_jax.training.muon import scale_by_muon

_ADAM_RATE_FRACTION = 0.4  # of Muon's learning rate
_MAX_FAN_IN_AT_FULL_RATE = 128
_WARM_UP_FRACTION = 0.1  # of the steps
_FIRST_DECAY_END, _SECOND_DECAY_START = 0.1, 0.7  # as fractions of the initial rate


def create_optimizer(config: Config) -> optax.GradientTransformation:
    """SGD and AdamW are as PyTorch has them."""
    settings = config.optimizer
    decay = optax.add_decayed_weights(settings.weight_decay)
    if settings.kind == "sgd":
        return optax.chain(decay, optax.trace(settings.momentum))
    scaling = _create_muon if settings.kind == "muon" else optax.scale_by_adam
    return optax.chain(scaling(settings.momentum), decay)


def _create_muon(momentum: float) -> optax.GradientTransformation:
    """Orthogonalized updates for convolutions, each with its kernel's norm. Adam for the rest."""
    adam = optax.scale_by_adam(momentum, b2=0.99)
    return optax.partition(
        {
            "kernel": scale_by_muon(momentum),
            "other": optax.chain(adam, optax.stateless_with_tree_map(_scale_adam_update)),
        },
        lambda params: jax.tree.map(lambda leaf: "kernel" if leaf.ndim == 4 else "other", params),
    )


def _scale_adam_update(step: Any, _: Any) -> jax.Array:
    """Adam moves all weights equally, so a dense layer's outputs change with its fan-in."""
    fan_in = len(step) if step.ndim == 2 else 1
    return step * (_ADAM_RATE_FRACTION * min(_MAX_FAN_IN_AT_FULL_RATE / fan_in, 1))


def compute_learning_rates(config: Config, epoch: jax.Array, step_count: int) -> jax.Array:
    """[step_count]: the learning rate of each step of `epoch`, which counts from 0."""
    initial_rate, fraction = config.optimizer.learning_rate, config.optimizer.final_fraction
    if config.optimizer.schedule in ("linear", "twice", "warmup"):
        fractions = _create_linear_decays(config, step_count)(
            epoch * step_count + jnp.arange(step_count)
        )
        return jnp.asarray(initial_rate * fractions, jnp.float32)
    if config.optimizer.schedule == "cosine":
        schedule = optax.cosine_decay_schedule(initial_rate, config.epochs, fraction)
    else:
        schedule = optax.piecewise_constant_schedule(
            initial_rate, {(config.epochs + 1) // 2: fraction}
        )
    return jnp.full(step_count, schedule(epoch), jnp.float32)


def _create_linear_decays(config: Config, step_count: int) -> optax.Schedule:
    """With `twice`, the network has converged once before its predictions are first used."""
    total_steps, warm_up_steps = config.epochs * step_count, config.select.ramp_epochs * step_count
    final_fraction = config.optimizer.final_fraction
    if config.optimizer.schedule == "warmup":
        decay = optax.linear_schedule(1, final_fraction, total_steps)
        rise_steps = _WARM_UP_FRACTION * total_steps
        return lambda step: decay(step) * jnp.minimum((step + 1) / rise_steps, 1)
    if config.optimizer.schedule == "linear" or not 0 < warm_up_steps < total_steps:
        return optax.linear_schedule(1, final_fraction, total_steps)
    first = optax.linear_schedule(1, _FIRST_DECAY_END, warm_up_steps)
    second = optax.linear_schedule(_SECOND_DECAY_START, final_fraction, total_steps - warm_up_steps)
    return optax.join_schedules([first, second], [warm_up_steps])
