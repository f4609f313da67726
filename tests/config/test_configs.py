import re
from pathlib import Path

import numpy as np
import pytest

import s3_jax
from s3_jax.augment.policies import POLICIES
from s3_jax.config import FIELDS
from s3_jax.config.schema import flatten_config, validate_config
from s3_jax.models.encoders.registry import ENCODERS
from tests.support.paths import ROOT


@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_cifar_configs_have_the_papers_settings(name):
    papers = {
        "data.source": name,
        "noise.kind": "symmetric",
        "noise.rate": 0.5,
        "epochs": 300,
        "batch_size": 128,
        "model.encoder": "preact_resnet18",
        "model.width": 64,
        "select.k": 200,
        "select.threshold": 1,
        "select.ramp_epochs": 20,
        "relabel.threshold": 0.8,
        "relabel.history": 10,
        "mixup.alpha": 4,
        "consistency.weight": 1,
        "optimizer.learning_rate": 0.02,
        "optimizer.momentum": 0.9,
        "optimizer.weight_decay": 5e-4,
    }
    assert papers.items() <= flatten_config(s3_jax.get_config(name)).items()
    assert s3_jax.get_config(ROOT / "configs" / f"{name}.py") == s3_jax.get_config(name)


@pytest.mark.parametrize(
    ("name", "overrides", "threshold"),
    [
        ("cifar10:ssr", {}, 0.9),
        ("cifar100:ssr", {}, 0.8),
        ("cifar100:ssr", {"noise.rate": 0.2}, 0.9),
        ("cifar100:ssr", {"relabel.threshold": 0.7}, 0.7),
        ("cifar100:ssr,cross_entropy", {}, 1.0),
    ],
)
def test_variants_read_the_overrides_and_overrides_take_precedence(name, overrides, threshold):
    config = s3_jax.get_config(name, overrides)
    assert (config.relabel.threshold, config.relabel.history) == (threshold, 1)
    assert config.select.ramp_epochs == 0


def test_users_file_builds_on_a_shipped_config(tmp_path):
    file = tmp_path / "a:b" / "mine.py"
    file.parent.mkdir()
    file.write_text("import s3_jax\nget_config = lambda: s3_jax.get_config('digits', {'seed': 5})")
    assert s3_jax.get_config(file).seed == 5
    assert s3_jax.get_config(f"{file}:ssr") == s3_jax.get_config("digits:ssr", {"seed": 5})
    file.write_text("import s3_jax\ndef get_config():\n    s3_jax.get_config('digits').sed = 1")
    with pytest.raises(s3_jax.UserError, match=r"mine.py failed.*sed"):
        s3_jax.get_config(file)


def test_python_values_are_converted_or_rejected():
    config = s3_jax.get_config("digits")
    config.epochs, config.noise.rate, config.noise.file = np.int64(3), 1, Path("a")
    plain = validate_config(config)
    assert [repr(v) for v in (plain.epochs, plain.noise.rate, plain.noise.file)] == [
        "3",
        "1.0",
        "'a'",
    ]
    for wrong in (2.5, "3", True, None, 0):
        config.epochs = wrong
        with pytest.raises(s3_jax.UserError, match="epochs must be a whole number from 1"):
            validate_config(config)


def test_every_choice_exists():
    assert FIELDS["model.encoder"].default in set(ENCODERS)
    assert set(FIELDS["augment.policy"].choices) == set(POLICIES)


def test_manual_gives_every_field_with_its_default():
    manual = (ROOT / "docs/reference/configs.md").read_text()
    rows = re.findall(r"^\| `([\w.]+)` \| ([\w.]+) \|", manual, re.MULTILINE)
    documented = {name: FIELDS[name].parse(name, text.replace("unset", "")) for name, text in rows}
    assert documented == {name: spec.default for name, spec in FIELDS.items()}
