from types import SimpleNamespace

import jax
import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import softmax
from sklearn.datasets import load_sample_image

import s3_jax
from s3_jax.config.schema import validate_config
from s3_jax.method.label_posterior import (
    compute_label_informativeness,
    compute_label_posterior,
    correct_asymmetric_confusion,
    get_noise_scale,
)
from s3_jax.models.encoders import quick_convnet
from s3_jax.runtime.interrupts import Interrupted
from s3_jax.training.optimizers import compute_learning_rates, create_optimizer
from s3_jax.training.selectors.all_samples import AllSamples
from s3_jax.training.selectors.posterior import LabelPosterior, update_prediction_ema
from s3_jax.training.trainer import Trainer
from tests.support.samples import assert_same_run

SHORT = {"epochs": 6, "batch_size": 32, "model.width": 8, "data.limit": 600}
SYMMETRIC = 0.5 * np.eye(5) + 0.1
ONE_WAY = np.eye(5) + 0.4 * np.outer(np.eye(5)[0], np.eye(5)[1] - np.eye(5)[0])
RING = 0.6 * np.eye(5) + 0.4 * np.roll(np.eye(5), 1, axis=1)
SWAP = 0.6 * np.eye(5) + 0.4 * np.eye(5)[[1, 0, 2, 3, 4]]


@pytest.mark.parametrize("noise", [np.eye(5), SYMMETRIC, ONE_WAY], ids=["none", "even", "one way"])
@pytest.mark.parametrize("temperature", [1, 3])
def test_posterior_approximates_bayes_rule_with_the_true_transition_matrix(noise, temperature):
    random = np.random.default_rng(0)
    truth = random.integers(5, size=5000)
    scores = 3 * (3 * np.eye(5)[truth] + random.normal(size=(5000, 5)))
    given = np.array([random.choice(5, p=noise[label]) for label in truth])
    expected = softmax(scores, axis=1) * noise.T[given]
    expected /= expected.sum(axis=1, keepdims=True)
    _, posterior = compute_label_posterior(
        softmax(scores / temperature, axis=1).astype(np.float32), given, noise_scale=1
    )
    assert np.abs(posterior - expected).sum(axis=1).mean() < 0.05


def test_uninformative_predictions_do_not_replace_the_labels():
    random = np.random.default_rng(0)
    predictions, given = softmax(random.normal(size=(2000, 10)), axis=1), np.arange(2000) % 10
    _, posterior = compute_label_posterior(predictions, given, get_noise_scale(0.25))
    assert np.mean(posterior.argmax(axis=1) == given) > 0.9


@pytest.mark.parametrize(
    ("noise", "expected_noise"),
    [(ONE_WAY, np.eye(5)), (RING, np.eye(5)), (SYMMETRIC, SYMMETRIC), (SWAP, SWAP)],
    ids=["one way", "ring", "even", "both ways"],
)
def test_only_asymmetric_confusion_is_corrected(noise, expected_noise):
    random, truth = np.random.default_rng(0), np.arange(20_000) % 5
    classes = softmax(3 * (3 * np.eye(5)[truth] + random.normal(size=(20_000, 5))), axis=1)
    given = random.multinomial(1, noise[truth]).argmax(axis=1)
    corrected = correct_asymmetric_confusion((classes @ noise).astype(np.float32), given)
    # A tenth of the confusion stays, and the significance margin. Uncorrected, the ring has 0.8.
    assert np.abs(corrected - classes @ expected_noise).sum(axis=1).mean() < 0.2


@pytest.mark.parametrize("bias", [RING, np.full((5, 5), 0.2)], ids=["biased", "blank"])
def test_confusion_that_the_labels_do_not_confirm_is_not_corrected(bias):
    truth = np.arange(500) % 5
    given = np.random.default_rng(0).multinomial(1, SYMMETRIC[truth]).argmax(axis=1)
    predictions = bias[truth].astype(np.float32)
    np.testing.assert_allclose(
        correct_asymmetric_confusion(predictions, given), predictions, atol=1e-6
    )


@pytest.mark.parametrize(("noise", "expected"), [(SYMMETRIC, 0), (ONE_WAY, (0.4 / 0.6) ** 0.5)])
def test_wrong_label_is_informative_only_if_the_confusion_is_frequent(noise, expected):
    cells = np.repeat(np.arange(25), np.rint(100 * noise).astype(int).ravel())
    truth, given = np.divmod(cells, 5)
    posterior = np.eye(6, dtype=np.float32)[truth]  # the last class has no samples
    informativeness = compute_label_informativeness(
        jax.device_put(posterior), jax.device_put(given)
    )
    np.testing.assert_allclose(informativeness, np.where(given == truth, 1, expected), atol=1e-6)


def test_given_labels_are_kept_during_warm_up_and_where_reviewed(single_device_mesh):
    truth = np.arange(300) % 3
    given, reviewed = np.where(np.arange(300) < 60, (truth + 1) % 3, truth), np.arange(300) < 5
    predictions = softmax(4 * np.eye(3)[truth] + np.random.default_rng(0).random((300, 3)), axis=1)
    config = validate_config({"select.ramp_epochs": 2, "epochs": 3})
    selector = LabelPosterior(config, 3, single_device_mesh)
    state = SimpleNamespace(predictions=predictions)
    early, late = (
        selector.select(state, s3_jax.SelectionInputs(epoch, given, reviewed, None))
        for epoch in (1, 2)
    )
    np.testing.assert_array_equal(early["beliefs"], np.eye(3)[given])
    np.testing.assert_array_equal(late["labels"], np.where(reviewed, given, truth))


def test_prediction_ema_is_independent_of_the_order_of_repeated_indices():
    before = jax.device_put(np.full((4, 2), 0.5, np.float32))
    indices, logits = np.array([1, 3, 3]), np.log([[0.9, 0.1], [0.2, 0.8], [0.4, 0.6]])
    after = update_prediction_ema(before, indices, logits)
    np.testing.assert_array_equal(after, update_prediction_ema(before, indices[::-1], logits[::-1]))
    np.testing.assert_allclose(after[:3], [[0.5, 0.5], [0.62, 0.38], [0.5, 0.5]], rtol=1e-6)


def test_muon_update_is_the_orthogonal_factor_of_the_gradient():
    random = np.random.default_rng(0)
    params, gradient = (
        {"kernel": random.normal(size=(3, 3, 4, 6)), "bias": random.normal(size=6)} for _ in "ab"
    )
    gradient["kernel"] *= np.geomspace(1, 8, 6)
    params, gradient = jax.device_put((params, gradient))
    muon = create_optimizer(
        validate_config({"optimizer.kind": "muon", "optimizer.weight_decay": 0})
    )
    direction, _ = muon.update(gradient, muon.init(params), params)
    left, _, right = np.linalg.svd(gradient["kernel"].reshape(36, 6), full_matrices=False)
    step = np.ravel(direction["kernel"]) / np.linalg.norm(params["kernel"])
    assert np.linalg.norm(step) == pytest.approx(1, abs=1e-4)
    assert step @ np.ravel(left @ right) / 6**0.5 > 0.97
    np.testing.assert_allclose(direction["bias"], 0.4 * np.sign(gradient["bias"]), rtol=1e-3)


def test_linear_schedule_decays_with_every_step():
    config = validate_config({"optimizer.schedule": "linear", "epochs": 3})
    rates = np.concatenate(
        [compute_learning_rates(config, np.int32(epoch), 4) for epoch in range(3)]
    )
    np.testing.assert_allclose(rates, np.linspace(0.02, 0.0004, 13)[:-1], rtol=1e-5)


@pytest.mark.parametrize(
    ("warm_up", "decays"),
    [(1, [(1, 0.1, 4), (0.7, 0.02, 8)]), (0, [(1, 0.02, 12)]), (3, [(1, 0.02, 12)])],
)
def test_learning_rate_decays_twice_if_the_warm_up_ends_within_the_run(warm_up, decays):
    config = validate_config(
        {"optimizer.schedule": "twice", "epochs": 3, "select.ramp_epochs": warm_up}
    )
    rates = np.concatenate(
        [compute_learning_rates(config, np.int32(epoch), 4) for epoch in range(3)]
    )
    fractions = np.concatenate([np.linspace(*decay, endpoint=False) for decay in decays])
    np.testing.assert_allclose(rates, 0.02 * fractions, rtol=1e-5)


def test_fixed_filters_decorrelate_a_photograph():
    photo = load_sample_image("china.jpg")[None, ::4, ::4].astype(np.float32)
    patterns = np.asarray(quick_convnet._apply_fixed_filters(photo))[..., :12].reshape(-1, 12)
    pixels = sliding_window_view(photo, (2, 2), (1, 2)).reshape(-1, 12)
    actual, raw = (np.abs(np.corrcoef(x.T) - np.eye(12)).mean() for x in (patterns, pixels))
    assert actual < raw / 10


@pytest.mark.parametrize("size", [(6, 4), (5, 7), (1, 3)])
def test_pooling_is_pytorchs(size):
    x = np.random.default_rng(0).normal(size=(2, *size, 3)).astype(np.float32)
    window = [min(length, 2) for length in size]
    expected = torch.nn.functional.max_pool2d(torch.tensor(x).permute(0, 3, 1, 2), window)
    np.testing.assert_array_equal(
        quick_convnet._max_pool(jax.device_put(x)), expected.permute(0, 2, 3, 1)
    )


def test_small_set_is_corrected_and_not_memorized(tmp_path, single_device, optimized_compilation):
    config = s3_jax.get_config("digits:cpu", {**SHORT, "epochs": 20, "model.width": 16})
    last = s3_jax.train(config, tmp_path).metrics[-1]
    assert last["selection_precision"] > 0.9
    assert last["test_accuracy"] > 0.9


@pytest.mark.parametrize(
    ("pad", "sample_count", "epochs", "expected"),
    [(3, 50_000, 9, 9), (3, 20_000, 24, 8), (3, 3000, 40, 3), (3, 100, 40, 2), (0, 20_000, 300, 2)],
)
def test_snapshot_epoch_grows_with_the_sample_count_under_random_crops(
    pad, sample_count, epochs, expected
):
    changes = {"augment.pad": pad, "epochs": epochs, "optimizer.kind": "muon"}
    selector = AllSamples(validate_config(changes), 10, mesh=None)
    assert selector.get_snapshot_epoch(sample_count) == expected


def test_posterior_learns_from_the_steps_and_resumes_bit_for_bit(
    tmp_path, monkeypatch, single_device, optimized_compilation
):
    changes = {"select.method": "posterior", "data.limit": None, "select.ramp_epochs": 2}
    config = s3_jax.get_config("digits:cpu", SHORT | changes)
    first, *_, last = s3_jax.train(config, tmp_path / "whole").metrics
    assert last["label_accuracy"] > first["label_accuracy"] + 0.15

    def interrupt_fourth_epoch(trainer, state, *arguments, step=Trainer.train_step):
        if state.step == 3 * trainer.steps_per_epoch + 20:
            raise Interrupted
        return step(trainer, state, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "train_step", interrupt_fourth_epoch)
        with pytest.raises(Interrupted):
            s3_jax.train(config, tmp_path / "stopped")
    s3_jax.train(config, tmp_path / "stopped")
    assert_same_run(tmp_path / "stopped", tmp_path / "whole")


def test_mirrored_image_gets_the_same_prediction(tmp_path, single_device):
    changes = {**SHORT, "epochs": 1, "augment.flip": True}
    run = s3_jax.train(s3_jax.get_config("digits:cpu,cross_entropy", changes), tmp_path)
    images = np.random.default_rng(0).integers(256, size=(4, 8, 8, 3), dtype=np.uint8)
    mirrored = images[:, :, ::-1]
    np.testing.assert_allclose(run.probabilities(images), run.probabilities(mirrored), atol=1e-6)
    assert not np.allclose(run.features(images), run.features(mirrored), atol=1e-3)
