import jax
import numpy as np
import pytest
from scipy import stats

from s3_jax.method.losses import (
    compute_cosine_consistency,
    compute_cross_entropy,
    compute_total_loss,
)
from s3_jax.method.mixup import sample_mixing
from tests.support.oracles import equations


def test_mixup_interpolates_each_view_with_its_partner():
    images = np.random.default_rng(0).integers(256, size=(9, 2, 2, 3), dtype=np.uint8)
    mixing = sample_mixing(jax.random.key(0), 4.0, 9)
    weight, partners = float(mixing.weight), np.asarray(mixing.partners)
    assert sorted(partners) == list(range(9)) != partners.tolist()
    expected = weight * images + (1 - weight) * images[partners]
    np.testing.assert_allclose(mixing.apply(images), expected, rtol=1e-5)


@pytest.mark.parametrize("alpha", [0.5, 4.0])
def test_weight_is_a_folded_beta(alpha):
    keys = jax.random.split(jax.random.key(0), 4000)
    weights = np.asarray(jax.vmap(lambda key: sample_mixing(key, alpha, 2).weight)(keys))
    assert weights.min() >= 0.5
    assert stats.kstest(weights, lambda x: 2 * stats.beta.cdf(x, alpha, alpha) - 1).pvalue > 0.01


def test_losses_match_numpy():
    random = np.random.default_rng(0)
    logits, predictions, projections = random.normal(size=(3, 12, 5)).astype(np.float32)
    targets = random.dirichlet(np.ones(5), size=12).astype(np.float32)
    actual = (
        compute_cross_entropy(logits, targets),
        compute_cosine_consistency(predictions, projections),
    )
    reference_values = (
        equations.compute_cross_entropy(logits, targets),
        equations.compute_consistency_loss(predictions, projections),
    )
    np.testing.assert_allclose(actual, reference_values, rtol=1e-5)
    assert compute_total_loss(*actual, 0.3) == pytest.approx(
        reference_values[0] + 0.3 * reference_values[1], rel=1e-5
    )


def test_no_gradient_reaches_the_projection():
    prediction, projection = np.random.default_rng(0).normal(size=(2, 4, 3)).astype(np.float32)
    to_prediction, to_projection = jax.grad(compute_cosine_consistency, (0, 1))(
        prediction, projection
    )
    assert np.all(to_prediction != 0)
    assert np.all(to_projection == 0)
