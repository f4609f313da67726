"""Overflows in the forward pass, which no loss scale prevents."""

import jax
import numpy as np
import pytest

import s3_jax
from s3_jax.training.trainer import Trainer
from tests.support.samples import create_tiny_config, create_trainer, run_first_step


def scale_encoder(state, factor):
    """A power of two, so that the inverse restores the parameters exactly."""
    encoder = jax.tree.map(lambda leaf: leaf * np.float32(factor), state.params["encoder"])
    return state.replace(params={**state.params, "encoder": encoder})


def test_forward_overflow_changes_only_the_step_count(single_device_mesh):
    posterior = {"precision": "float16", "select.method": "posterior", "mixup.alpha": 0}
    trainer = create_trainer(create_tiny_config(posterior), single_device_mesh)
    initial = trainer.select(
        trainer.replicate(scale_encoder(trainer.create_initial_state(), 2**20)), 0, None
    )
    expected = jax.tree.map(np.array, initial).replace(step=1)
    state, loss = run_first_step(trainer, initial)
    assert not np.isfinite(loss)
    jax.tree.map(np.testing.assert_array_equal, state, expected)


def test_run_continues_after_an_overflow_in_a_step_and_in_an_inference_pass(
    tmp_path, monkeypatch, single_device
):
    step, run_inference = Trainer.train_step, Trainer.run_inference

    def overflow_third_step(trainer, state, *arguments):
        if state.step != 2:
            return step(trainer, state, *arguments)
        state, loss = step(trainer, scale_encoder(state, 2**20), *arguments)
        return scale_encoder(state, 2**-20), loss

    def overflow_first_inference(trainer, state, epoch, *arguments):
        return run_inference(
            trainer, scale_encoder(state, 1 if epoch else 2**20), epoch, *arguments
        )

    monkeypatch.setattr(Trainer, "train_step", overflow_third_step)
    monkeypatch.setattr(Trainer, "run_inference", overflow_first_inference)
    run = s3_jax.train(create_tiny_config({"precision": "float16"}), tmp_path)
    assert np.isfinite([row["loss"] for row in run.metrics]).tolist() == [True] * 3


def test_epoch_of_overflows_is_reported_as_diverged(tmp_path, monkeypatch, single_device):
    initial_state = Trainer.create_initial_state
    monkeypatch.setattr(
        Trainer,
        "create_initial_state",
        lambda trainer: scale_encoder(initial_state(trainer), 2**20),
    )
    with pytest.raises(s3_jax.UserError, match="diverged in epoch 1"):
        s3_jax.train(create_tiny_config({"precision": "float16"}), tmp_path)
