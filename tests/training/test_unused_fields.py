"""A field that the user sets takes effect or is an error, for any selector and objective."""

import copy
import runpy

import numpy as np
import pytest
from ml_collections import ConfigDict

import s3_jax
from s3_jax.api import training
from s3_jax.config.changed_fields import find_changed_fields
from s3_jax.config.loading import list_shipped_configs
from s3_jax.config.schema import validate_config
from s3_jax.data.dataset import Dataset
from s3_jax.data.sample_table import SampleTable
from s3_jax.reproduction.experiments import EXPERIMENTS
from s3_jax.training import validation
from tests.support.paths import ROOT

CHANGES = {
    "relabel.threshold": 1.0,
    "relabel.history": 2,
    "select.balanced": False,
    "sampler.balanced": False,
    "select.k": 7,
    "select.threshold": 0.5,
    "augment.selection": "none",
}
POSTERIOR = {"select.method": "posterior", "epochs": 2, "model.width": 4, "data.limit": 100}
CONFIGS = ROOT / "configs"


class Resolved(Exception):
    """Carries the config that `train` would use."""


@pytest.fixture
def resolve_config(tmp_path, monkeypatch, single_device):
    """On 20,000 images, from which `auto` may choose the teacher."""

    def stop(config, *_):
        raise Resolved(config)

    def resolve(config):
        data = np.zeros((20_000, 8, 8, 3), np.uint8), np.arange(20_000) % 10
        config.epochs, config.data.validation_share = 8, 0
        with pytest.raises(Resolved) as raised:
            s3_jax.train(config, tmp_path / "run", data)
        return raised.value.args[0]

    monkeypatch.setattr(training, "load_dataset", stop)
    return resolve


@pytest.mark.parametrize(("name", "value"), CHANGES.items())
def test_explicit_posterior_rejects_an_unused_field(name, value, tmp_path):
    overridden = s3_jax.get_config("digits:cpu", POSTERIOR | {name: value})
    assigned = s3_jax.get_config("digits:cpu", POSTERIOR)
    assigned.update_from_flattened_dict({name: value})
    for config in (overridden, assigned):
        with pytest.raises(s3_jax.UserError, match=f"posterior does not use {name}={value}\\."):
            s3_jax.train(config, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_explicit_posterior_rejects_a_variant_without_effect(tmp_path):
    config = s3_jax.get_config("digits:no_mixup,no_balancing", POSTERIOR)
    with pytest.raises(s3_jax.UserError, match="select.balanced=False, sampler.balanced=False"):
        s3_jax.train(config, tmp_path)


@pytest.mark.parametrize(("name", "value"), CHANGES.items())
def test_auto_chooses_the_method_that_uses_the_field(name, value, resolve_config):
    config = resolve_config(s3_jax.get_config("cifar10:cpu", {name: value}))
    assert (config.select.method, config[name]) == ("neighbours", value)


@pytest.mark.parametrize(("threshold", "expected"), [(0.8, "teacher"), (1, "neighbours")])
def test_config_file_counts_as_the_users(threshold, expected, resolve_config, tmp_path):
    (file := tmp_path / "mine.py").write_text(
        "import s3_jax\ndef get_config():\n    config = s3_jax.get_config('cifar10:cpu')\n"
        f"    config.relabel.threshold = {threshold}\n    return config\n"
    )
    assert resolve_config(s3_jax.get_config(file)).select.method == expected


@pytest.mark.parametrize(
    "name",
    [
        *("cifar10:cpu", "custom:cpu", "cifar10:no_mixup,cpu", "cifar10:fast,cpu"),
        f"{CONFIGS}/animal10n.py:cpu",
    ],
)
def test_shipped_variants_choose_the_teacher(name, resolve_config):
    assert resolve_config(copy.deepcopy(s3_jax.get_config(name))).select.method == "teacher"


@pytest.mark.parametrize("name", ["cifar10:cpu,ssr", "cifar10:no_balancing,cpu"])
def test_variant_of_the_vote_chooses_the_neighbours(name, resolve_config):
    assert resolve_config(s3_jax.get_config(name)).select.method == "neighbours"


def test_stored_run_with_unused_fields_resumes(tmp_path, monkeypatch, single_device):
    def stop(_):
        raise InterruptedError

    config = s3_jax.get_config("digits:cpu", POSTERIOR | CHANGES)
    with monkeypatch.context() as patch:
        patch.setattr(training, "find_changed_fields", lambda _: {})
        with pytest.raises(InterruptedError):
            s3_jax.train(config, tmp_path / "stopped", on_epoch=stop)
    resumed = s3_jax.train(config, tmp_path / "stopped")
    expected = s3_jax.train(s3_jax.get_config("digits:cpu", POSTERIOR), tmp_path / "expected")
    assert [row["loss"] for row in resumed.metrics] == [row["loss"] for row in expected.metrics]


@pytest.mark.parametrize("name", ["custom:fast,no_mixup", "custom:cpu,cross_entropy", "custom:elr"])
def test_resolved_config_can_start_another_run(name, resolve_config):
    resolved = resolve_config(s3_jax.get_config(name))
    assert resolve_config(ConfigDict(resolved)) == resolved


@pytest.fixture
def validate(monkeypatch, single_device_mesh):
    """What `train` does with a config once the data is open."""
    monkeypatch.setattr("s3_jax.training.auto_fields.count_epoch_flops", lambda *_: 1e12)
    images = np.broadcast_to(np.uint8(0), (20_000, 32, 32, 3))
    splits = {"train": (images, np.arange(20_000) % 10)}
    dataset = Dataset.from_table(SampleTable.from_arrays(splits, range(10)))

    def validate(name, overrides=None):
        config = validate_config(s3_jax.get_config(name, overrides))
        return validation.resolve_config(
            config, dataset, single_device_mesh, find_changed_fields(config)
        )

    return validate


@pytest.mark.parametrize(
    ("variant", "name", "value"),
    [
        ("", "sampler.floor", 0.5),
        ("", "gce.q", 0.5),
        ("cross_entropy", "sampler.floor", 0.5),
        ("dividemix_selection", "select.k", 7),
        ("dividemix_selection", "select.balanced", False),
        ("moit_training", "label_smoothing", 0.1),
        ("moit_training", "consistency.distance", "l2"),
        ("moit_training", "sampler.balanced", False),
        ("gce", "mixup.alpha", 1.0),
        ("sce", "consistency.weight", 2.0),
        ("elr", "sce.alpha", 1.0),
    ],
)
def test_unused_field_raises_user_error(variant, name, value, validate):
    with pytest.raises(s3_jax.UserError, match=f"does not use {name}={value}\\. Leave {name}="):
        validate(f"digits:{variant}", {name: value})


@pytest.mark.parametrize("variant", ["cross_entropy", "gce", "ssr,cross_entropy"])
def test_baseline_can_share_the_settings_of_s3(variant, validate):
    overrides = {"select.k": 7, "select.ramp_epochs": 3, "relabel.history": 2}
    assert validate(f"digits:{variant}", overrides).select.threshold == 0


def test_learning_rate_schedule_uses_the_ramp_without_a_selector(validate):
    overrides = {"optimizer.schedule": "twice", "select.ramp_epochs": 3}
    assert validate("digits:cross_entropy", overrides).select.ramp_epochs == 3


@pytest.mark.parametrize("name", list_shipped_configs())
def test_every_variant_applies_to_every_shipped_config(name, validate):
    for variant in runpy.run_path(CONFIGS / "variants.py")["VARIANTS"]:
        validate(f"{name}:{variant}")


@pytest.mark.parametrize("budget", ["cpu", "fast"])
def test_every_variant_applies_after_a_flop_budget(budget, validate):
    for variant in runpy.run_path(CONFIGS / "variants.py")["VARIANTS"]:
        validate(f"cifar10:{budget},{variant}")


def test_every_experiment_is_valid(validate):
    for panel in (panel for panels in EXPERIMENTS.values() for panel in panels):
        for name in {setting.config for setting in panel.settings}:
            for method in panel.methods:
                validate(f"{name}:{method.variants}", method.overrides)


def test_reproduce_passes_a_shared_field_to_a_row_that_ignores_it(tmp_path, monkeypatch):
    def stop(config, *_):
        raise Resolved(config)

    monkeypatch.setattr(training, "load_dataset", stop)
    with pytest.raises(Resolved) as raised:
        s3_jax.reproduce("table4", tmp_path, [0], "digits", [0.5], {"sampler.floor": 0.5})
    assert raised.value.args[0].sampler.floor == 0.5
