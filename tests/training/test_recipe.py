"""The recipe of `cpu` and `fast` on many images: its rule, network, views and selector."""

import shutil
from types import SimpleNamespace

import jax
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.special import softmax

import s3_jax
from s3_jax.augment.views import apply_cutout
from s3_jax.config.record import merge_stored_config, read_record, write_record
from s3_jax.config.schema import validate_config
from s3_jax.data.loading import open_dataset
from s3_jax.method.label_posterior import LabelInference, compute_over_relaxation
from s3_jax.models.encoders import quick_convnet
from s3_jax.storage.workdir import Workdir
from s3_jax.training.auto_fields import resolve_auto_fields
from s3_jax.training.selectors.teacher import TeacherPosterior
from tests.support.paths import WORKDIRS
from tests.support.samples import assert_same_run, create_tiny_config

RULE_FIELDS = ("model.encoder", "model.width", "batch_size", "augment.training", "select.method")
FAST_OF_VERSION_0_1_0 = {
    **{"tflop": 18_000, "epochs": 91, "batch_size": 512, "consistency.weight": 0},
    **{"augment.views": 1, "augment.test_mirror": True, "select.ramp_epochs": 4},
    **{"optimizer.kind": "muon", "optimizer.schedule": "linear", "optimizer.learning_rate": 0.028},
    **{"optimizer.momentum": 0.7, "optimizer.weight_decay": 0.01},
}


@pytest.mark.parametrize(
    ("tflop", "expected"),
    [
        (100, ("residual_convnet", 24, 256, "weak", "teacher")),
        (400, ("residual_convnet", 32, 512, "strong", "teacher")),
        (1500, ("residual_convnet", 48, 512, "strong", "teacher")),
        (2000, ("preact_resnet18", 64, 512, "strong", "neighbours")),
    ],
)
def test_both_variants_follow_the_documented_rule(tflop, expected, single_device_mesh):
    def resolve_variant(name):
        changes = {"tflop": tflop, "epochs": 20, "data.validation_share": 0}
        config = validate_config(s3_jax.get_config(name, changes), {"data.source": "arrays"})
        data = np.zeros((25_000, 32, 32, 3), np.uint8), np.arange(25_000) % 10
        return resolve_auto_fields(config, open_dataset(config, data), single_device_mesh)

    config = resolve_variant("cifar10:cpu")
    assert config == resolve_variant("cifar10:fast")
    assert tuple(config[name] for name in RULE_FIELDS) == expected


def test_fast_resumes_a_run_with_the_papers_network_and_views(tmp_path):
    workdir = Workdir(shutil.copytree(WORKDIRS / "format1_posterior", tmp_path / "run"))
    stored = validate_config(s3_jax.get_config("cifar10"), FAST_OF_VERSION_0_1_0)
    write_record(workdir, read_record(workdir)._replace(config=stored))
    assert (
        merge_stored_config(workdir, validate_config(s3_jax.get_config("cifar10:fast"))) == stored
    )


def test_residual_network_is_pytorchs():
    images = np.random.default_rng(0).normal(size=(3, 16, 16, 3)).astype(np.float32)
    module = quick_convnet.create_residual_convnet(2)
    variables = jax.jit(lambda: module.init(jax.random.key(0), images, False))()
    actual, _ = jax.jit(lambda: module.apply(variables, images, True, mutable="batch_stats"))()

    def convolve(x, number):
        kernel = torch.tensor(np.array(variables["params"][f"conv{number}"]["kernel"]))
        return F.conv2d(x, kernel.permute(3, 2, 0, 1), padding=1)

    def normalize(x, epsilon=1e-5):
        return F.batch_norm(x, None, None, training=True, eps=epsilon)

    x = torch.tensor(np.array(quick_convnet._apply_fixed_filters(images))).permute(0, 3, 1, 2)
    x = F.gelu(normalize(x, 5e-4), approximate="tanh")
    for first in (1, 4, 7):
        x = F.gelu(normalize(F.max_pool2d(convolve(x, first), 2)), approximate="tanh")
        hidden = F.gelu(normalize(convolve(x, first + 1)), approximate="tanh")
        x = F.gelu(x + normalize(convolve(hidden, first + 2)), approximate="tanh")
    np.testing.assert_allclose(actual, x.amax((2, 3)) / 8, atol=1e-4)


def test_cutout_covers_a_rectangle_that_is_clipped_at_the_edges():
    images, expected = np.zeros((2, 2, 8, 16, 3), np.uint8)
    expected[0, 2:6, 4:12] = expected[1, :2, 12:] = 128
    actual = apply_cutout(images, np.array([[0.5, 0.5], [0, 0.999]]), side_fraction=0.5)
    np.testing.assert_array_equal(actual, expected)


def test_teacher_predicts_with_the_average_in_every_third_epoch_after_the_ramp(single_device_mesh):
    truth = np.arange(300) % 3
    given, reviewed = np.where(np.arange(300) < 60, (truth + 1) % 3, truth), np.arange(300) < 5
    predictions = softmax(4 * np.eye(3)[truth] + np.random.default_rng(0).random((300, 3)), axis=1)
    config = validate_config({"select.ramp_epochs": 2, "epochs": 8, "tflop": 400})
    selector = TeacherPosterior(config, 3, single_device_mesh)
    state, passes = SimpleNamespace(selector_state="average", labels=given), []

    def infer(variables):
        passes.append((epoch, variables))
        return SimpleNamespace(probabilities=predictions)

    for epoch in range(8):
        update = selector.select(state, s3_jax.SelectionInputs(epoch, given, reviewed, infer))
        state.labels = update["labels"]
        np.testing.assert_array_equal(state.labels, np.where(reviewed | (epoch < 2), given, truth))
    assert passes == [(2, "average"), (5, "average")]


@pytest.mark.parametrize("noise_rate", [0.2, 0.5, 0.8])
@pytest.mark.parametrize("seed", range(3))
def test_over_relaxation_is_unbiased_and_accelerates_a_wrong_prior(noise_rate, seed):
    random = np.random.default_rng(seed)
    true_frequencies, wrong_prior = random.dirichlet(np.full(5, 5), size=2)
    transitions = (1 - noise_rate) * np.eye(5) + noise_rate / 5
    given = np.repeat(np.arange(5), np.round(20_000 * transitions @ true_frequencies).astype(int))

    def compute_mean_error_before_and_after(prior):
        posterior = prior * transitions[given]
        posterior /= posterior.sum(axis=1, keepdims=True)
        inference = LabelInference(np.tile(prior, (len(given), 1)), posterior)
        targets = np.stack([posterior, posterior + compute_over_relaxation(inference, given)])
        return np.abs(targets.mean(axis=1) - true_frequencies).sum(axis=1)

    assert compute_mean_error_before_and_after(true_frequencies).max() < 1e-3
    before, after = compute_mean_error_before_and_after(wrong_prior)
    assert after < 0.98 * before


@pytest.mark.parametrize(("tflop", "is_over_relaxed"), [(100, True), (400, False)])
def test_teacher_over_relaxes_unreviewed_targets_in_a_short_run(
    tflop, is_over_relaxed, single_device_mesh
):
    random, indices = np.random.default_rng(0), np.arange(600)
    truth, reviewed = indices % 3, indices < 20
    given = np.where(random.random(600) < 0.5, random.integers(3, size=600), truth)
    predictions = softmax(2 * np.eye(3)[truth] + random.normal(size=(600, 3)), axis=1)
    config = validate_config({"select.ramp_epochs": 4, "epochs": 8, "tflop": tflop})
    selector = TeacherPosterior(config, 3, single_device_mesh)
    inputs = s3_jax.SelectionInputs(
        4, given, reviewed, lambda _: SimpleNamespace(probabilities=predictions)
    )
    state = SimpleNamespace(**selector.select(SimpleNamespace(selector_state=None), inputs))
    targets = selector.compute_targets(state, indices, state.labels, state.clean)

    np.testing.assert_allclose(targets.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(targets[reviewed], np.eye(3)[given[reviewed]])
    favours_given_label = (targets - state.beliefs)[indices, given] > 0
    np.testing.assert_array_equal(favours_given_label, ~reviewed & is_over_relaxed)


def test_teacher_corrects_labels_and_resumes_bit_for_bit(
    tmp_path, single_device, optimized_compilation
):
    def stop_between_passes(metrics):
        if metrics["epoch"] == 3:
            raise InterruptedError

    changes = {"select.method": "teacher", "epochs": 6, "select.ramp_epochs": 2, "model.width": 8}
    config = s3_jax.get_config("digits:cpu", changes | {"augment.cutout": 0.2})
    first, *_, last = s3_jax.train(config, tmp_path / "whole").metrics
    assert last["label_accuracy"] > first["label_accuracy"] + 0.15
    with pytest.raises(InterruptedError):
        s3_jax.train(config, tmp_path / "stopped", on_epoch=stop_between_passes)
    s3_jax.train(config, tmp_path / "stopped")
    assert_same_run(tmp_path / "stopped", tmp_path / "whole")


def test_teacher_rejects_epoch_size(tmp_path):
    config = create_tiny_config({"select.method": "teacher", "data.epoch_size": 50})
    with pytest.raises(s3_jax.UserError, match=r"cannot be combined with data\.epoch_size"):
        s3_jax.train(config, tmp_path)
