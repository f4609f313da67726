import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from sklearn.mixture import GaussianMixture

from s3_jax.data.loader import ResidentImages
from s3_jax.inference.predictor import Outputs
from s3_jax.inference.views import create_inference_view
from s3_jax.method.baselines import (
    compute_interpolated_contrastive_loss,
    compute_small_loss_probability,
)
from s3_jax.method.losses import compute_l2_consistency
from s3_jax.training.step import create_batch
from tests.support.oracles import equations
from tests.support.samples import create_clusters, create_tiny_config, create_trainer


@pytest.mark.parametrize("noise_rate", [0.1, 0.5, 0.8])
def test_loss_mixture_matches_scikit_learns(noise_rate):
    random = np.random.default_rng(0)
    truth = random.integers(10, size=2000)
    labels = np.where(random.random(2000) < noise_rate, random.integers(10, size=2000), truth)
    probabilities = softmax(3 * np.eye(10)[truth] + 0.7 * random.normal(size=(2000, 10)), axis=1)
    losses = -np.log(probabilities[np.arange(2000), labels, None])
    losses = (losses - losses.min()) / np.ptp(losses)
    mixture = GaussianMixture(2, tol=1e-6, reg_covar=5e-4, random_state=0).fit(losses)
    expected = mixture.predict_proba(losses)[:, mixture.means_.argmin()]
    actual = compute_small_loss_probability(jnp.asarray(probabilities), jnp.asarray(labels))
    np.testing.assert_allclose(actual, expected, atol=0.02)


def test_contrastive_and_l2_losses_match_numpy():
    random = np.random.default_rng(0)
    projections, targets = random.normal(size=(2, 12, 5)).astype(np.float32)
    labels, partners = np.tile(random.integers(3, size=6), 2), random.permutation(12)
    similarity, expected = equations.compute_cosine_similarities(projections) / 0.1, 0
    for index in range(12):
        log_probabilities = log_softmax(np.delete(similarity[index], index))
        for weight, label in [(0.7, labels[index]), (0.3, labels[partners[index]])]:
            expected -= weight * log_probabilities[np.delete(labels, index) == label].mean() / 12
    mixed = 0.7 * np.eye(4)[labels] + 0.3 * np.eye(4)[labels[partners]]
    assert compute_interpolated_contrastive_loss(projections, labels, mixed) == pytest.approx(
        expected, rel=1e-5
    )
    squared = np.mean((projections - targets) ** 2)
    assert compute_l2_consistency(projections, targets) == pytest.approx(squared, rel=1e-5)


def test_moit_trains_on_every_sample_with_pseudo_labels_for_noisy_ones(single_device_mesh):
    trainer = create_trainer(
        create_tiny_config(name="digits:moit_training,no_mixup"), single_device_mesh
    )
    state = trainer.create_initial_state().replace(clean=np.arange(100) < 50)
    schedule = jax.device_get(trainer.create_schedule(trainer.replicate(state), 0))
    assert len(np.unique(schedule.sample_indices)) == schedule.sample_indices.size == 96
    inputs = jax.tree.map(lambda steps: steps[0], schedule)
    images = ResidentImages(trainer.dataset.train.images)
    batch = create_batch(
        state, inputs, images, trainer.selector, trainer.objective, single_device_mesh
    )

    def apply(*arguments, method=None):
        return trainer.network.apply(
            state.variables, *arguments, method=method, mutable="batch_stats"
        )[0]

    pseudo_labels = softmax(apply(batch.weak, True)[1], axis=1)
    targets = np.where(
        inputs.sample_indices[:, None] < 50,
        np.eye(10)[state.labels[inputs.sample_indices]],
        pseudo_labels,
    )
    expected = equations.compute_cross_entropy(
        np.asarray(apply(batch.images, True)[1]), targets.repeat(2, axis=0)
    )
    output = apply(method=lambda network: trainer.objective.compute_losses(network, batch, None))
    assert output.supervised_loss == pytest.approx(expected, rel=1e-5)


def test_majority_class_dominates_votes_and_sampling_without_balancing(single_device_mesh):
    features, _, _ = create_clusters(0, 100, 2, feature_count=16)
    labels = (np.arange(100) < 15).astype(np.int32)
    neighbours = equations.find_neighbours(features, 5)
    config = create_tiny_config(
        {"noise.kind": "none", "relabel.threshold": 1}, "digits:no_balancing"
    )
    config.data.validation_share = 0
    trainer = create_trainer(config, single_device_mesh, (np.zeros((100, 8, 8), np.uint8), labels))
    outputs = Outputs(features, np.ones((100, 2), np.float32))
    state = trainer.select(trainer.replicate(trainer.create_initial_state()), 1, lambda: outputs)

    majority = labels[neighbours].mean(axis=1).round() == labels
    np.testing.assert_array_equal(state.clean, majority)
    assert np.any(majority != equations.compute_clean_mask(neighbours, labels, 2, 1))
    schedule = trainer.create_schedule(state.replace(clean=np.ones(100, bool)), 0)
    assert np.mean(schedule.labels) == pytest.approx(0.15, abs=0.04)


def test_selection_uses_the_configured_view():
    images = np.random.default_rng(0).integers(200, size=(50, 6, 6, 3), dtype=np.uint8)

    def count_crop_offsets(view):
        changes = {"augment.pad": 0, "data.margin": 1, "augment.policy": "imagenet"}
        views = create_inference_view(
            jax.random.key(0), images, create_tiny_config({**changes, "augment.selection": view})
        )
        windows = np.lib.stride_tricks.sliding_window_view(images, (4, 4, 3), axis=(1, 2, 3))
        return np.all(windows[:, :, :, 0] == np.asarray(views)[:, None, None], axis=(3, 4, 5)).sum(
            axis=0
        )

    np.testing.assert_array_equal(count_crop_offsets("none"), [[0, 0, 0], [0, 50, 0], [0, 0, 0]])
    assert count_crop_offsets("weak").sum() == 50
    assert count_crop_offsets("weak").min() > 0
    assert count_crop_offsets("strong").sum() < 25


def test_step_schedule_drops_halfway(single_device_mesh):
    changes = {"epochs": 80, "optimizer.schedule": "step", "optimizer.final_fraction": 0.1}
    trainer = create_trainer(create_tiny_config({**changes, "mixup.alpha": 0}), single_device_mesh)
    state = trainer.replicate(trainer.create_initial_state())
    rates = [trainer.create_schedule(state, epoch).learning_rate[0] for epoch in (0, 39, 40, 79)]
    np.testing.assert_allclose(rates, [0.1, 0.1, 0.01, 0.01], rtol=1e-6)
