"""The parts of other methods that Table 3 puts in the place of S3's."""

import jax
import jax.numpy as jnp
from jax.scipy.stats import norm

from s3_jax.method.normalization import normalize_l2

# DivideMix's and MOIT's own settings.
_ITERATION_COUNT = 10
_ADDED_VARIANCE = 5e-4
_TEMPERATURE = 0.1


def compute_small_loss_probability(probabilities: jax.Array, labels: jax.Array) -> jax.Array:
    """In place of Eq. 1 and 2, DivideMix's selection (Li et al., 2020): [N, K], [N] -> [N].

    Two Gaussians are fitted to the losses, scaled to [0, 1]. The result is each sample's
    probability of belonging to the lower one.
    """
    label_probabilities = jnp.take_along_axis(probabilities, labels[:, None], axis=1)
    losses = -jnp.log(jnp.maximum(label_probabilities, jnp.finfo(label_probabilities.dtype).tiny))
    losses = (losses - losses.min()) / jnp.maximum(jnp.ptp(losses), 1e-12)

    def compute_sizes_and_means(responsibilities: jax.Array) -> tuple[jax.Array, jax.Array]:
        sizes = responsibilities.sum(axis=0, keepdims=True) + 1e-12
        return sizes, (responsibilities * losses).sum(axis=0, keepdims=True) / sizes

    def run_k_means_step(_: int, responsibilities: jax.Array) -> jax.Array:
        return jax.nn.one_hot(
            jnp.abs(losses - compute_sizes_and_means(responsibilities)[1]).argmin(axis=1), 2
        )

    def run_em_step(_: int, responsibilities: jax.Array) -> jax.Array:
        sizes, means = compute_sizes_and_means(responsibilities)
        variances = (responsibilities * (losses - means) ** 2).sum(axis=0, keepdims=True) / sizes
        scores = norm.logpdf(losses, means, jnp.sqrt(variances + _ADDED_VARIANCE))
        return jax.nn.softmax(scores + jnp.log(sizes), axis=1)

    responsibilities = jax.nn.one_hot((losses[:, 0] > losses.mean()).astype(jnp.int32), 2)
    responsibilities = jax.lax.fori_loop(0, _ITERATION_COUNT, run_k_means_step, responsibilities)
    return jax.lax.fori_loop(0, _ITERATION_COUNT, run_em_step, responsibilities)[:, 0]


def compute_interpolated_contrastive_loss(
    projections: jax.Array, labels: jax.Array, mixed_targets: jax.Array
) -> jax.Array:
    """In place of Eq. 7, MOIT's contrastive loss (Ortego et al., 2021), within one batch.

    A mixed view [B, D] is pulled towards the other views whose main label [B] is one of its two
    labels, by that label's weight in `mixed_targets` [B, K].
    """
    normalized = normalize_l2(projections)
    is_other = ~jnp.eye(len(normalized), dtype=bool)
    log_probabilities = jax.nn.log_softmax(
        normalized @ normalized.T / _TEMPERATURE, axis=1, where=is_other
    )
    one_hot_labels = jax.nn.one_hot(labels, mixed_targets.shape[1])
    positive_counts = jnp.maximum(one_hot_labels.sum(axis=0, keepdims=True) - one_hot_labels, 1)
    weights = (mixed_targets / positive_counts)[:, labels]
    return -jnp.mean(jnp.sum(weights * jnp.where(is_other, log_probabilities, 0), axis=1))
