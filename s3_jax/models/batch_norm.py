"""BatchNorm over one or several batches in one array, with a hand-written gradient.

Automatic differentiation reads each activation in more passes than the two that this needs.
"""

import math
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Interleaving:
    """The batches in one training pass. Each is normalized by its own statistics.

    Sample `i` belongs to batch `batch_indices[i % len(batch_indices)]`, so any split of the samples
    between devices gives each device an equal shard of every batch.

    The pass changes a running average to
    `momentum**decay_count * average + sum((1 - momentum) * momentum**age * statistic)`,
    with one of `update_ages` for each batch. Two passes can thus apply their updates in any order.
    """

    batch_indices: tuple[int, ...] = (0,)
    update_ages: tuple[int, ...] = (0,)
    decay_count: int = 1


type TrainMode = bool | Interleaving  # False for inference; True to train on a single batch
type _Pair = tuple[jax.Array, jax.Array]


class BatchNorm(nn.Module):
    """[N, ..., C] -> the same. Its variables are those of `flax.linen.BatchNorm`."""

    momentum: float = 0.9
    epsilon: float = NORM_EPSILON
    use_scale: bool = True
    use_bias: bool = True
    relu: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, train: TrainMode) -> jax.Array:
        shape = x.shape[-1:]
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_variance = self.variable("batch_stats", "var", jnp.ones, shape)
        scale, bias = jnp.ones(shape), jnp.zeros(shape)
        if self.use_scale:
            scale = self.param("scale", nn.initializers.ones, shape)
        if self.use_bias:
            bias = self.param("bias", nn.initializers.zeros, shape)

        averages = running_mean.value, running_variance.value
        if not train:
            return _normalize_for_inference(x, scale, bias, averages, self.epsilon, self.relu)

        layout = Interleaving() if train is True else train
        y, averages = _normalize_for_training(
            x, scale, bias, averages, layout, self.momentum, self.epsilon, self.relu
        )
        if not self.is_initializing():
            running_mean.value, running_variance.value = averages
        return y


# Both are jitted so that layers of one shape are traced once.
@partial(jax.jit, static_argnames=("epsilon", "relu"))
def _normalize_for_inference(
    x: jax.Array, scale: jax.Array, bias: jax.Array, averages: _Pair, epsilon: float, relu: bool
) -> jax.Array:
    mean, variance = averages
    gain = scale * jax.lax.rsqrt(variance + epsilon)
    mean, gain, bias = (jax.lax.broadcast_to_rank(each, x.ndim) for each in (mean, gain, bias))
    y = ((x.astype(jnp.float32) - mean) * gain + bias).astype(x.dtype)
    return nn.relu(y) if relu else y


@partial(jax.jit, static_argnames=("layout", "momentum", "epsilon", "relu"))
def _normalize_for_training(
    x: jax.Array,
    scale: jax.Array,
    bias: jax.Array,
    averages: _Pair,
    layout: Interleaving,
    momentum: float,
    epsilon: float,
    relu: bool,
) -> tuple[jax.Array, _Pair]:
    """The output, and the next running `averages` of the mean and the variance."""
    period = len(layout.batch_indices)
    grouped = x.reshape(len(x) // period, period, math.prod(x.shape[1:-1]), x.shape[-1])
    y, statistics = _normalize(grouped, scale, bias, layout.batch_indices, epsilon, relu)

    def update_average(average: jax.Array, statistic: jax.Array) -> jax.Array:
        average *= momentum**layout.decay_count
        for batch_index, age in enumerate(layout.update_ages):
            weight = (1 - momentum) * momentum**age
            average += weight * statistic[layout.batch_indices.index(batch_index)]
        return average

    return y.reshape(x.shape), jax.tree.map(update_average, averages, statistics)


@partial(jax.custom_vjp, nondiff_argnums=(3, 4, 5))
def _normalize(
    x: jax.Array, scale: jax.Array, bias: jax.Array, *settings: Any
) -> tuple[jax.Array, _Pair]:
    return _normalize_forward(x, scale, bias, *settings)[0]


def _normalize_forward(
    x: jax.Array,
    scale: jax.Array,
    bias: jax.Array,
    batch_indices: tuple[int, ...],
    epsilon: float,
    relu: bool,
) -> tuple[tuple[jax.Array, _Pair], tuple[jax.Array, ...]]:
    """For x [B, P, pixels, C]: the output, and the mean and variance [P, C] of each slot's batch.

    P is `len(batch_indices)`. No gradient flows back from the returned statistics.
    """
    values = x.astype(jnp.float32)
    mean, mean_square = _average_by_batch((values, values * values), batch_indices)
    variance = jnp.maximum(mean_square - mean * mean, 0)
    inverse_std = jax.lax.rsqrt(variance + epsilon)
    gain = scale[None] * inverse_std
    # If the gradient read `scale` and `bias` themselves, XLA would copy them before their update.
    gain, offset = jax.lax.optimization_barrier((gain, bias[None] - mean * gain))
    y = _apply_affine(x, gain, offset)
    return (nn.relu(y) if relu else y, (mean, variance)), (x, mean, inverse_std, gain, offset)


def _normalize_backward(
    batch_indices: tuple[int, ...],
    _: float,
    relu: bool,
    residuals: tuple[jax.Array, ...],
    cotangents: tuple[jax.Array, _Pair],
) -> tuple[jax.Array, jax.Array, jax.Array]:
    x, mean, inverse_std, gain, offset = residuals

    def recompute(x: jax.Array, gradient: jax.Array) -> _Pair:
        """The gradient ahead of the ReLU, and x less its mean."""
        if relu:
            gradient = jnp.where(_apply_affine(x, gain, offset) > 0, gradient, 0)
        return gradient.astype(jnp.float32), x.astype(jnp.float32) - _expand(mean)

    # The barriers stop XLA from storing these, which costs more than to compute them twice.
    gradient, centred = recompute(*jax.lax.optimization_barrier((x, cotangents[0])))
    mean_gradient, covariance = _average_by_batch((gradient, gradient * centred), batch_indices)
    gradient, centred = recompute(*jax.lax.optimization_barrier((x, cotangents[0], covariance))[:2])

    slope = covariance * inverse_std**2
    x_gradient = _expand(gain) * (gradient - _expand(mean_gradient) - centred * _expand(slope))
    slot_size = x.shape[0] * x.shape[2]
    scale_gradient, bias_gradient = (
        slot_size * reduce(jnp.add, jnp.unstack(each))  # fuses, where a `sum` would be a kernel
        for each in (covariance * inverse_std, mean_gradient)
    )
    return x_gradient.astype(x.dtype), scale_gradient, bias_gradient


_normalize.defvjp(_normalize_forward, _normalize_backward)


def _expand(statistic: jax.Array) -> jax.Array:
    return statistic[None, :, None]


def _apply_affine(x: jax.Array, gain: jax.Array, offset: jax.Array) -> jax.Array:
    return (x.astype(jnp.float32) * _expand(gain) + _expand(offset)).astype(x.dtype)


def _average_by_batch(pair: _Pair, batch_indices: tuple[int, ...]) -> _Pair:
    """Two [B, P, pixels, C] -> two [P, C]: in each slot, the mean over the batch that it is in."""
    period_count, _, pixel_count, _ = pair[0].shape
    slots = np.array(batch_indices)

    def pool(sums: jax.Array) -> jax.Array:
        means = {
            batch: sum(sums[slot] for slot in np.flatnonzero(slots == batch))
            / (batch_indices.count(batch) * period_count * pixel_count)
            for batch in batch_indices
        }
        return jnp.stack([means[batch] for batch in batch_indices])

    first, second = _sum_pair(_sum_pair(pair, axis=2), axis=0)
    return pool(first), pool(second)


def _sum_pair(pair: tuple[jax.Array, ...], axis: int) -> _Pair:
    """One reduction with two results is one kernel, which reads the inputs that they share once."""
    zero = np.float32(0)
    return jax.lax.reduce(pair, (zero, zero), lambda a, b: (a[0] + b[0], a[1] + b[1]), (axis,))
