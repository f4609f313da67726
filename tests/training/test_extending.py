"""Parts that a user registers, and the config file of docs/guides/extending.md."""

import json
import re
import subprocess
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import s3_jax
from s3_jax import UserError
from s3_jax.cli import main
from s3_jax.data.dataset import Dataset
from s3_jax.data.sources.digits import load_digits
from s3_jax.models.encoders.registry import ENCODERS
from s3_jax.runtime.interrupts import Interrupted
from s3_jax.training.objectives.base import OBJECTIVES
from s3_jax.training.selectors.base import SELECTORS
from s3_jax.training.trainer import Trainer
from tests.support.paths import ROOT
from tests.support.samples import (
    assert_same_run,
    create_tiny_config,
    create_trainer,
    run_first_step,
)

SMALL = {"epochs": 4, "batch_size": 32, "data.limit": 200, "augment.policy": "none"}


@pytest.fixture(autouse=True)
def restore_registries(monkeypatch):
    for registry in (ENCODERS, OBJECTIVES, SELECTORS):
        monkeypatch.setattr(registry, "_entries", dict(registry._entries))


@pytest.fixture
def config_file(tmp_path):
    guide = (ROOT / "docs/guides/extending.md").read_text()
    file = tmp_path / "mine.py"
    file.write_text(re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1])
    return file


def train_with_interruption(config, workdir, step_count, monkeypatch):
    def interrupt(trainer, state, *arguments, train_step=Trainer.train_step):
        if state.step == step_count:
            raise Interrupted
        return train_step(trainer, state, *arguments)

    with monkeypatch.context() as patch, pytest.raises(Interrupted):  # noqa: PT012
        patch.setattr(Trainer, "train_step", interrupt)
        s3_jax.train(config, workdir)
    return s3_jax.train(config, workdir)


def test_guide_example_trains_resumes_and_restores(config_file, tmp_path, monkeypatch):
    config = s3_jax.get_config(config_file, SMALL)
    run = s3_jax.train(config, tmp_path / "uninterrupted")
    assert [row["selected"] for row in run.metrics] == [200, 100, 100, 100]
    train_with_interruption(config, tmp_path / "resumed", 15, monkeypatch)
    assert_same_run(tmp_path / "resumed", run.workdir)

    command = [sys.executable, ROOT / "main.py", "evaluate", run.workdir]
    without_file = subprocess.run(command, capture_output=True, text=True)
    assert without_file.returncode == 2
    assert re.search(r"register_encoder\('my_convnet'\).*--config", without_file.stderr)
    output = subprocess.check_output([*command, f"--config={config_file}"])
    assert json.loads(output)["test_accuracy"] == run.metrics[-1]["test_accuracy"]

    del ENCODERS._entries["my_convnet"]
    assert main(["export", str(run.workdir), f"--config={config_file}"]) == 0
    program = jax.export.deserialize((run.workdir / "export/classifier.jaxexport").read_bytes())
    images = Dataset.from_table(load_digits()).test.images[:5]
    np.testing.assert_allclose(program.call(images), run.probabilities(images), atol=1e-5)


class PlainEncoder(nn.Module):
    @nn.compact
    def __call__(self, images, *, train):
        assert isinstance(train, bool)
        offset = self.param("offset", nn.initializers.constant(0.25), (1, 16))
        x = nn.BatchNorm(not train, momentum=0.5, name="norm")(images).reshape(images.shape[0], -1)
        x = nn.LayerNorm()(nn.Dense(16, kernel_init=nn.initializers.orthogonal(), name="dense")(x))
        return nn.Dropout(0.1, deterministic=not train)(nn.relu(x)) + offset


def test_plain_encoder_keeps_its_initializers_and_its_batch_statistics(single_device_mesh):
    s3_jax.register_encoder("plain")(PlainEncoder)
    trainer = create_trainer(create_tiny_config({"model.encoder": "plain"}), single_device_mesh)
    network, variables = trainer.network, trainer.create_initial_state().variables
    params = variables["params"]["encoder"]
    np.testing.assert_array_equal(params["offset"], 0.25)
    kernel = params["dense"]["kernel"]
    np.testing.assert_allclose(kernel.T @ kernel, np.eye(16), atol=1e-5)

    supervised, strong, weak = (np.full((n, 8, 8, 3), v) for n, v in [(8, 10), (4, 90), (4, 200)])
    _, mutated = network.apply(
        *(variables, supervised, strong, weak),
        method="classify_and_compare",
        mutable="batch_stats",
        rngs={"dropout": jax.random.key(0)},
    )
    expected = 0
    for value in (10, 200, 90):
        expected = (expected + (value - np.array(network.pixel_mean)) / network.pixel_std) / 2
    np.testing.assert_allclose(mutated["batch_stats"]["encoder"]["norm"]["mean"], expected, 1e-5)


@pytest.mark.parametrize(
    ("name", "overrides"), [("custom", {}), ("custom:cpu", {"augment.pad": 0})]
)
def test_plain_encoder_learns_with_auto_fields(name, overrides, tmp_path, single_device):
    s3_jax.register_encoder("plain", epoch_count=8)(PlainEncoder)
    config = s3_jax.get_config(name, {"model.encoder": "plain", **overrides})
    split = Dataset.from_table(load_digits()).train
    images, labels = split.images, split.labels
    run = s3_jax.train(config, tmp_path, (images[:600], labels[:600]))
    assert (run.config.epochs, run.config.model.pretrained) == (8, False)
    assert run.metrics[-1]["test_accuracy"] > 0.6


def test_objective_state_is_saved_and_must_keep_its_shape(tmp_path, monkeypatch, single_device):
    @s3_jax.register_objective("counting")
    class Counting(s3_jax.Objective):
        weak_views = ("supervised", "shuffled")

        def create_state(self, sample_count):
            return {"counts": (0, np.zeros(2))}

        def compute_losses(self, network, batch, state):
            assert (batch.weak.shape, batch.strong) == ((32, 8, 8, 3), None)
            _, logits = network(batch.images, train=True)
            state = jax.tree.map(lambda count: count + 1, state)
            step_count = state["counts"][0].astype(jnp.float32)
            return s3_jax.ObjectiveOutput(logits, jnp.mean(logits**2), step_count, state=state)

    config = create_tiny_config({"objective": "counting"})
    run = train_with_interruption(config, tmp_path, 8, monkeypatch)
    assert [row["consistency_loss"] for row in run.metrics] == [3.5, 9.5, 15.5]
    Counting.create_state = lambda self, sample_count: np.zeros(3)
    with pytest.raises(UserError, match=r"checkpoint has objective_state.*now gives \(3,\)"):
        s3_jax.train(config, tmp_path)


@pytest.mark.parametrize(
    ("field", "kind"),
    [("model.encoder", "encoder"), ("select.method", "selector"), ("objective", "objective")],
)
def test_unknown_name_is_reported_before_data_is_read(field, kind, tmp_path):
    config = s3_jax.get_config("custom", {field: "missing", "data.path": tmp_path / "absent"})
    with pytest.raises(UserError, match=rf"^{field}: There is no {kind} .*register_{kind}"):
        s3_jax.train(config, tmp_path / "run")


def test_invalid_registration_raises_user_error():
    class Incomplete(s3_jax.Objective):
        pass

    class Misspelt(s3_jax.Selector):
        fields = ("select.kk",)
        select = None

    for register, message in [
        (lambda: s3_jax.register_encoder(PlainEncoder), "needs a name"),
        (lambda: s3_jax.register_objective(Incomplete), "needs a name"),
        (lambda: s3_jax.register_encoder("resnet18")(PlainEncoder), "is built in"),
        (lambda: s3_jax.register_objective("mine")(Incomplete), "must define compute_losses"),
        (lambda: s3_jax.register_selector("mine")(Incomplete), "subclass of s3_jax.Selector"),
        (lambda: s3_jax.register_selector("mine")(Misspelt), "Did you mean 'select.k'"),
    ]:
        with pytest.raises(UserError, match=message):
            register()


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (np.ones(100, bool), "must return a dict"),
        ({"mask": np.ones(100, bool)}, r"got \['mask'\]"),
        ({"clean": np.arange(7)}, r"clean with shape \(7,\), but the state has \(100,\)"),
        ({"selector_state": np.zeros(2)}, "create_state"),
    ],
)
def test_invalid_selection_raises_user_error(result, message, single_device_mesh):
    @s3_jax.register_selector("invalid")
    class Invalid(s3_jax.Selector):
        def select(self, state, inputs):
            return result

    trainer = create_trainer(create_tiny_config({"select.method": "invalid"}), single_device_mesh)
    with pytest.raises(UserError, match=f"Invalid.select.*{message}"):
        trainer.select(trainer.create_initial_state(), 0, None)


def test_invalid_loss_and_features_raise_user_error(single_device_mesh):
    @s3_jax.register_objective("unreduced")
    class Unreduced(s3_jax.Objective):
        def compute_losses(self, network, batch, state):
            _, logits = network(batch.images, train=True)
            return s3_jax.ObjectiveOutput(logits, logits[:, 0])

    @s3_jax.register_encoder("unpooled")
    class Unpooled(nn.Module):
        def __call__(self, images, train):
            return images

    for changes, message in [
        ({"objective": "unreduced"}, "with scalar losses"),
        ({"model.encoder": "unpooled"}, r"shape \[B, D\]; got \(1, 8, 8, 3\)"),
    ]:
        trainer = create_trainer(create_tiny_config(changes), single_device_mesh)
        with pytest.raises(UserError, match=message):
            run_first_step(trainer, trainer.replicate(trainer.create_initial_state()))


def test_export_of_an_encoder_that_needs_the_batch_size_raises_user_error(tmp_path, single_device):
    @s3_jax.register_encoder("flat")
    class Flat(nn.Module):
        @nn.compact
        def __call__(self, images, train):
            return nn.Dense(8)(images.reshape(len(images), -1))

    config = create_tiny_config({"model.encoder": "flat", "epochs": 1}, "digits:gce")
    config.relabel.threshold = 1.0
    with pytest.raises(UserError, match="symbolic batch size"):
        s3_jax.train(config, tmp_path / "run").export()
