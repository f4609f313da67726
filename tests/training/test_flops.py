import re

import numpy as np
import pytest

import s3_jax
from s3_jax.api.training import prepare_training
from s3_jax.config.schema import validate_config
from s3_jax.data.loading import open_dataset
from s3_jax.models.factory import build_network_without_data
from s3_jax.training import summary
from s3_jax.training.auto_fields import resolve_auto_fields
from s3_jax.training.flops import count_epoch_flops
from tests.support.samples import create_tiny_config

CIFAR = (50_000, 32, 32, 3)


def resolve_for_shape(config, shape, class_count, mesh):
    requested = validate_config(config, {"data.source": "arrays", "data.validation_share": 0})
    data = np.zeros(shape, np.uint8), np.arange(shape[0]) % class_count
    return resolve_auto_fields(requested, open_dataset(requested, data), mesh)


def count_flops(name, mesh, changes=None):
    config = resolve_for_shape(s3_jax.get_config(name, changes), CIFAR, 10, mesh)
    return count_epoch_flops(
        config, build_network_without_data(config, 10, mesh), CIFAR[1:], CIFAR[0]
    )


def test_flop_count_is_within_5_percent_of_the_analytic_count(single_device_mesh):
    layers = [(32, 24, 32), (16, 32, 64), (8, 64, 96), (8, 96, 128), (4, 128, 128)]
    # Products with the padding are not counted, and the first layer's input needs no gradient.
    forward = [2 * (3 * size - 2) ** 2 * inputs * outputs for size, inputs, outputs in layers]
    newton_schulz = sum(3 * (4 * 9 * i * o * o + 2 * o**3) for _, i, o in layers)
    expected = 195 * (256 * (3 * sum(forward) - forward[0]) + newton_schulz)
    changes = {"epochs": 1, "model.encoder": "quick_convnet", "select.method": "posterior"}
    assert expected < count_flops("cifar10:cpu", single_device_mesh, changes) < 1.05 * expected


def test_inference_pass_and_search_are_counted(four_devices):
    small = {"model.encoder": "small_convnet", "model.width": 8, "augment.policy": "none"}
    both, inference, neither = (
        count_flops("cifar10", four_devices, small | changes)
        for changes in (
            {},
            {"select.threshold": 0},
            {"select.threshold": 0, "relabel.threshold": 1},
        )
    )
    assert both - inference == pytest.approx(2 * 50_000**2 * 32, rel=0.05)
    forward = 2 * (94**2 * 3 * 8 + 47**2 * 8 * 16 + 23**2 * 16 * 32)
    assert inference - neither == pytest.approx(50_000 * forward, rel=0.1)


def test_epoch_count_is_the_largest_within_the_flop_budget(
    tmp_path, capsys, monkeypatch, single_device
):
    def create_config(tflop):
        return s3_jax.get_config(
            "digits:cpu",
            {"tflop": tflop, "model.encoder": "small_convnet", "model.width": 4, "data.limit": 300},
        )

    monkeypatch.setattr(summary, "_MIN_COUNTED_SECONDS", 0)
    run = s3_jax.train(create_config(0.0003), tmp_path)
    planned, spent = map(float, re.findall(r"([\d.]+) GFLOP", capsys.readouterr().err))
    assert spent == pytest.approx(planned, rel=0.01)
    assert planned <= 0.3 < planned * (1 + 1 / len(run.metrics))
    assert prepare_training(validate_config(create_config(100)))[0].config.epochs == 40
    with pytest.raises(s3_jax.UserError, match=r"One epoch takes .* GFLOP, and tflop is 1e-06"):
        s3_jax.train(create_config(1e-6), tmp_path / "none")


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((400, 48, 64), (32, 40, "neighbours")), ((50_000, 32, 32), (32, 14, "teacher"))],
)
def test_cpu_variant_resolves_for_custom_images(single_device_mesh, capsys, shape, expected):
    requested = s3_jax.get_config("custom:cpu", {"batch_size": 256})
    config = resolve_for_shape(requested, (*shape, 3), 10, single_device_mesh)
    assert (config.data.image_size, config.epochs, config.select.method) == expected
    assert ("training from scratch usually" in capsys.readouterr().err) == (shape[0] == 400)


def test_fast_variant_takes_just_under_18_pflop(single_device_mesh):
    config = resolve_for_shape(s3_jax.get_config("cifar100:fast"), CIFAR, 100, single_device_mesh)
    network = build_network_without_data(config, 100, single_device_mesh)
    assert (
        17.5e15 < config.epochs * count_epoch_flops(config, network, CIFAR[1:], CIFAR[0]) <= 18e15
    )
    assert (config.model.encoder, config.optimizer.kind) == ("preact_resnet18", "muon")


def test_fast_keeps_a_pretrained_network_for_a_users_few_photographs(single_device_mesh):
    config = resolve_for_shape(
        s3_jax.get_config("custom:fast"), (400, 96, 96, 3), 4, single_device_mesh
    )
    assert (config.model.pretrained, config.optimizer.kind, config.epochs) == (True, "adamw", 8)


@pytest.mark.parametrize("change", [{"data.epoch_size": 50}, {"mixup.alpha": 1}])
def test_posterior_rejects_mixup_and_epoch_size(tmp_path, change):
    changes = {"select.method": "posterior", "mixup.alpha": 0, **change}
    with pytest.raises(s3_jax.UserError, match=r"cannot be combined with data\.epoch_size"):
        s3_jax.train(create_tiny_config(changes), tmp_path)
