import os
import shutil
import signal

import jax
import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import s3_jax
from benchmarks.kills import read_metrics
from s3_jax.data.dataset import Dataset
from s3_jax.data.sources.digits import load_digits
from s3_jax.training.trainer import Trainer
from tests.support.samples import assert_same_run, create_tiny_config


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return s3_jax.train(create_tiny_config(), tmp_path_factory.mktemp("finished"))


def test_run_writes_metrics_and_labels(finished):
    assert read_metrics(finished.workdir) == finished.metrics
    assert [row["epoch"] for row in finished.metrics] == [1, 2, 3]
    with np.load(finished.workdir / "noise.npz") as noise:
        given, truth = noise["noisy_labels"], noise["original_labels"]
    # The ramp starts at zero, so the first epoch keeps every sample.
    first, right = finished.metrics[0], finished.metrics[0]["label_accuracy"]
    assert first["selected"] == 100 > finished.metrics[-1]["selected"]
    assert abs(right - np.mean(given == truth)) <= first["relabelled"] / 100
    assert first["selection_f1"] == pytest.approx(2 * right / (1 + right))
    assert first["loss"] == pytest.approx(first["cross_entropy_loss"] + first["consistency_loss"])
    assert finished.metrics[-1]["relabelled"] > 0

    assert {row["id"]: row["given_label"] for row in finished.labels} == dict(enumerate(given))
    error_probabilities = [row["error_probability"] for row in finished.labels]
    assert error_probabilities == sorted(error_probabilities, reverse=True)


def test_tensorboard_events_match_the_metrics(finished):
    (file,) = finished.workdir.glob("events.out.tfevents.*")
    content, losses = file.read_bytes(), {}
    while content:
        length = int.from_bytes(content[:8], "little")
        event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
        for value in event.summary.value:
            if value.tag == "loss":
                losses[event.step] = value.simple_value
    assert losses == pytest.approx({row["epoch"]: row["loss"] for row in finished.metrics})


def test_moved_workdir_loads_and_predicts(finished, tmp_path):
    run = s3_jax.load(shutil.copytree(finished.workdir, tmp_path / "moved"))
    split = Dataset.from_table(load_digits()).test
    images, labels = split.images, split.labels
    accuracy = finished.metrics[-1]["test_accuracy"]
    assert {
        "test_accuracy": accuracy,
        "test_size": 20,
        "epoch": 3,
    }.items() <= run.evaluate().items()
    assert np.mean(run.predict(images[:20]) == labels[:20]) == accuracy
    probabilities = run.probabilities(images)
    np.testing.assert_allclose(probabilities[-1:], finished.probabilities(images[-1:]), atol=1e-6)
    assert (run.features(images[:3]).shape, run.predict(images[:0]).shape) == ((3, 16), (0,))
    assert (run.labels, run.config) == (finished.labels, finished.config)
    with pytest.raises(s3_jax.UserError, match="looks like one image"):
        run.predict(images[0])


@pytest.mark.parametrize("steps", [1, 9, 12], ids=["first step", "mid-epoch", "before testing"])
def test_ctrl_c_saves_and_the_resumed_run_ends_bit_for_bit_the_same(
    finished, tmp_path, monkeypatch, steps
):
    step_calls, step = [], Trainer.train_step

    def step_and_signal(*arguments):
        step_calls.append(None)
        if len(step_calls) == steps:
            os.kill(os.getpid(), signal.SIGINT)
        return step(*arguments)

    monkeypatch.setattr(Trainer, "train_step", step_and_signal)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            s3_jax.train(create_tiny_config(), tmp_path)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert len(step_calls) == steps
    s3_jax.train(create_tiny_config(), tmp_path)
    assert len(step_calls) == 18
    assert_same_run(tmp_path, finished.workdir)


def test_callback_exception_saves_and_stops_the_run(finished, tmp_path):
    epochs = []

    def stop_at_two(row):
        epochs.append(row["epoch"])
        if row["epoch"] == 2:
            raise LookupError

    with pytest.raises(LookupError):
        s3_jax.train(create_tiny_config(), tmp_path, on_epoch=stop_at_two)
    assert s3_jax.load(tmp_path).evaluate()["epoch"] == 2
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"epoch": 3, "sec')  # as a kill would leave it
    for _ in range(2):
        s3_jax.train(create_tiny_config({"checkpoint_seconds": 0}), tmp_path, on_epoch=stop_at_two)
    assert epochs == [1, 2, 3]
    assert len(list((tmp_path / "checkpoints").iterdir())) == 2
    assert_same_run(tmp_path, finished.workdir)


def test_nothing_compiles_after_the_first_epoch(tmp_path, caplog):
    counts = []

    def count(row):
        counts.append(caplog.text.count("Compiling"))

    with jax.log_compiles():
        s3_jax.train(create_tiny_config(), tmp_path, on_epoch=count)
    assert counts[0] == counts[2] > 0


def test_arrays_with_text_labels_train_as_the_baseline(tmp_path):
    split = Dataset.from_table(load_digits()).train
    images, digits = split.images, split.labels
    names = np.array(["even", "odd"])[digits % 2]
    overrides = {"noise.kind": "none", "epochs": 3, "batch_size": 16, "model.width": 4}
    config = s3_jax.get_config("digits:cross_entropy", overrides)
    run = s3_jax.train(config, tmp_path, data=(images[:1000], names[:1000]))
    last = run.metrics[-1]
    assert (last["selected"], last["relabelled"], last["consistency_loss"]) == (900, 0, 0)
    assert "selection_f1" not in last
    assert (run.evaluate()["split"], run.evaluate()["test_accuracy"]) == (
        "held-out",
        last["test_accuracy"],
    )
    assert all(row["given_label"] == names[row["id"]] for row in run.labels)
    assert set(run.predict(images)) == {"even", "odd"}
    assert s3_jax.load(tmp_path).evaluate((images[1000:], names[1000:]))["test_accuracy"] > 0.75
    with pytest.raises(s3_jax.UserError, match=r"run.evaluate\(\(images, labels\)\)"):
        s3_jax.load(tmp_path).evaluate()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (({"epochs": 1}, "run"), "A dict is not a config"),
        ((create_tiny_config(), ([], [])), "got tuple"),
        ((create_tiny_config(), "run", None, 3), "must be a function"),
    ],
)
def test_invalid_arguments_raise_user_error(arguments, cause):
    with pytest.raises(s3_jax.UserError, match=cause):
        s3_jax.train(*arguments)


def test_run_that_diverges_stops_and_saves_nothing(tmp_path):
    config = create_tiny_config(
        {"optimizer.learning_rate": 1000, "optimizer.weight_decay": 1, "batch_size": 4}
    )
    with pytest.raises(s3_jax.UserError, match="diverged in epoch 1"):
        s3_jax.train(config, tmp_path)
    with pytest.raises(s3_jax.UserError, match="has no checkpoint"):
        s3_jax.load(tmp_path)


def test_wrong_labels_are_flagged_although_the_network_memorizes_them(tmp_path):
    changes = {"data.limit": 300, "epochs": 30, "batch_size": 32}
    run = s3_jax.train(s3_jax.get_config("digits:cross_entropy", changes), tmp_path)
    with np.load(tmp_path / "noise.npz") as noise:
        given, wrong = noise["noisy_labels"], noise["noisy_labels"] != noise["original_labels"]
    assert (
        np.mean(run.predict(Dataset.from_table(load_digits()).train.images[:300]) == given) > 0.95
    )
    agreement = [wrong[row["id"]] == (row["verdict"] != "ok") for row in run.labels]
    assert np.mean(agreement) > 0.85
    assert "cross_entropy_loss" in (tmp_path / "report.html").read_text()
