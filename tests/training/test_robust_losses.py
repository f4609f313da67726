"""gce, sce and elr against their papers' equations, in NumPy."""

import jax
import numpy as np
import pytest
from scipy.special import softmax

import s3_jax
from s3_jax.config.schema import validate_config
from s3_jax.method.mixup import NoMixing
from s3_jax.training.objectives.base import create_objective
from tests.support.samples import create_trainer, run_first_step

LABELS = np.array([0, 3, 1, 1, 2, 0])
ONE_HOT = np.eye(4, dtype=np.float32)[LABELS]
INDICES = np.array([7, 2, 5, 0, 8, 3])
LOGITS = np.random.default_rng(0).normal(size=(2, 6, 4)).astype(np.float32)


def evaluate_objective(name, overrides, logits, state=None, indices=INDICES):
    """The loss, its gradient with respect to `logits`, and the next state."""
    objective = create_objective(validate_config(s3_jax.get_config(f"digits:{name}", overrides)), 4)
    batch = s3_jax.Batch(None, ONE_HOT, LABELS, np.ones(6, bool), indices, NoMixing(), None, None)
    state = jax.device_put(objective.create_state(10) if state is None else state)

    def compute_loss(logits):
        output = objective.compute_losses(lambda images, train: (None, logits), batch, state)
        loss = output.supervised_loss + output.auxiliary_weight * output.auxiliary_loss
        return loss, output.state

    (loss, next_state), gradient = jax.value_and_grad(compute_loss, has_aux=True)(logits)
    return loss, gradient, next_state


@pytest.mark.parametrize(("overrides", "q"), [({}, 0.7), ({"gce.q": 1}, 1), ({"gce.q": 0.1}, 0.1)])
def test_gce_is_the_lq_loss(overrides, q):
    probabilities = softmax(LOGITS[0].astype(float), axis=1)
    label_probabilities = probabilities[np.arange(6), LABELS, None]
    loss, gradient, _ = evaluate_objective("gce", overrides, LOGITS[0])
    assert loss == pytest.approx(np.mean((1 - label_probabilities**q) / q), rel=1e-5)
    # It is the gradient of cross-entropy, weighted by p_y^q.
    expected = label_probabilities**q * (probabilities - ONE_HOT) / 6
    np.testing.assert_allclose(gradient, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("overrides", "alpha", "beta"), [({}, 0.1, 1), ({"sce.alpha": 6, "sce.beta": 0.1}, 6, 0.1)]
)
def test_sce_adds_the_reverse_cross_entropy(overrides, alpha, beta):
    label_probabilities = softmax(LOGITS[0].astype(float), axis=1)[np.arange(6), LABELS]
    reverse = -np.log(1e-4) * (1 - label_probabilities)
    expected = np.mean(-alpha * np.log(label_probabilities) + beta * reverse)
    assert evaluate_objective("sce", overrides, LOGITS[0])[0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("overrides", "weight", "momentum"),
    [({}, 3, 0.7), ({"elr.weight": 7, "elr.momentum": 0.9}, 7, 0.9)],
)
def test_elr_regularizes_towards_the_prediction_ema(overrides, weight, momentum):
    state, expected_state = None, np.zeros((10, 4))
    for logits in LOGITS:
        loss, gradient, state = evaluate_objective("elr", overrides, logits, state)
        p = softmax(logits.astype(float), axis=1)
        expected_state[INDICES] = t = momentum * expected_state[INDICES] + (1 - momentum) * p
        inner_products = np.sum(p * t, axis=1, keepdims=True)
        cross_entropy = -np.log(p[np.arange(6), LABELS]).mean()
        expected = cross_entropy + weight * np.log(1 - inner_products).mean()
        assert loss == pytest.approx(expected, rel=1e-4)
        regularizer_gradient = p * (inner_products - t) / (1 - inner_products)
        expected_gradient = (p - ONE_HOT + weight * regularizer_gradient) / 6
        np.testing.assert_allclose(gradient, expected_gradient, atol=1e-6)
        np.testing.assert_allclose(state, expected_state, atol=1e-6)


def test_elr_stores_the_first_view_of_a_repeated_sample():
    state = evaluate_objective("elr", {}, LOGITS[0], indices=np.array([4, 4, 1, 1, 4, 4]))[2]
    expected = 0.3 * softmax(LOGITS[0], axis=1)[[0, 2]]
    np.testing.assert_allclose(np.asarray(state)[[4, 1]], expected, atol=1e-6)


@pytest.mark.parametrize("name", ["gce", "sce", "elr"])
def test_saturated_logits_give_a_finite_gradient(name):
    loss, gradient, _ = evaluate_objective(name, {}, 1000 * LOGITS[0])
    assert np.isfinite(loss)
    assert np.isfinite(gradient).all()


def test_elr_indexes_the_whole_split_if_an_epoch_is_a_subset(four_devices):
    overrides = {"data.limit": 100, "data.epoch_size": 40, "batch_size": 16, "model.width": 4}
    trainer = create_trainer(s3_jax.get_config("digits:elr", overrides), four_devices)
    state = trainer.replicate(trainer.create_initial_state())
    drawn_indices = np.asarray(trainer.create_schedule(state, 0).sample_indices[0])
    state, _ = run_first_step(trainer, state)
    expected = 0.3 * np.isin(np.arange(100), drawn_indices)
    np.testing.assert_allclose(np.sum(state.objective_state, axis=1), expected, atol=1e-6)
