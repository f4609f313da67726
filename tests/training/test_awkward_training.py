"""Sets that are nothing like CIFAR, in `train`, on four devices."""

import jax
import numpy as np
import pytest

import s3_jax
from s3_jax import UserError
from tests.support.samples import MINIMAL_STEP, create_tiny_config, create_trainer, run_first_step

COLOURS = {-4: (220, 30, 30), 7: (30, 220, 30), 10: (30, 30, 220), 11: (220, 220, 30)}
COLOURS |= {500: (30, 220, 220), 10**6: (220, 30, 220)}
SMALL = {"model.width": 4, "model.head_hidden": 16, "model.head_output": 8, "epochs": 8}


def create_colour_images(labels, seed=0):
    noise = np.random.default_rng(seed).integers(-30, 30, size=(len(labels), 4, 4, 3))
    return np.uint8(np.array([COLOURS[label] for label in labels])[:, None, None] + noise)


def get_flagged(run):
    return {row["id"]: row["suggested_label"] for row in run.labels if row["verdict"] != "ok"}


@pytest.fixture(scope="module")
def long_tail(tmp_path_factory):
    """Trains on a 100:1 tail, where one class has two images, one has one, and one has none.

    The classes' numbers have gaps, and the devices divide neither the set nor the batch.
    """
    truth = np.repeat(list(COLOURS), [200, 60, 20, 2, 1, 0])
    images, test_labels = create_colour_images(truth), np.repeat(list(COLOURS), 5)
    images[100:120] = images[100]

    def train(labels, name="custom"):
        config = s3_jax.get_config(name, {**SMALL, "batch_size": 15})
        data = {
            "train": (images, labels),
            "test": (create_colour_images(test_labels, 1), test_labels),
        }
        return s3_jax.train(config, tmp_path_factory.mktemp("tail"), data)

    return train, truth


def test_wrong_labels_are_found_and_rare_classes_kept(long_tail):
    train, truth = long_tail
    labels = truth.copy()
    labels[[0, 1, 200]] = 7, 10, -4
    run = train(labels)
    assert get_flagged(run) == {0: -4, 1: -4, 200: 7}
    accuracies = run.evaluate()["per_class_accuracy"]
    assert [accuracies[name] for name in (-4, 7, 10, 11, 10**6)] == [1, 1, 1, 1, 0]


def test_accuracy_on_correct_labels_is_at_least_the_baselines(long_tail):
    train, truth = long_tail
    run, baseline = train(truth), train(truth, "custom:cross_entropy")
    assert get_flagged(run) == {}
    assert run.evaluate()["test_accuracy"] >= baseline.evaluate()["test_accuracy"] >= 0.5


def test_random_labels_log_a_warning(long_tail, capsys):
    train, truth = long_tail
    run = train(np.random.default_rng(0).permutation(truth))
    assert np.isfinite([row["loss"] for row in run.metrics]).all()
    assert "chance" in capsys.readouterr().err


def test_six_images_of_one_pixel_in_two_named_classes(tmp_path):
    images = np.uint8([10, 20, 30, 220, 230, 240]).reshape(6, 1, 1)
    labels = ["dark"] * 3 + ["light"] * 3
    config = s3_jax.get_config("custom", {**SMALL, "epochs": 40, "select.k": 200})
    run = s3_jax.train(config, tmp_path, (images, labels))
    assert run.predict(images).tolist() == labels
    assert get_flagged(run) == {}


def test_thousand_classes(single_device, tmp_path):
    random, labels = np.random.default_rng(0), np.arange(3000) // 3
    images = np.uint8(random.integers(250, size=(1000, 2, 2, 3))[labels])
    images += random.integers(5, size=images.shape, dtype=np.uint8)
    quick = {"epochs": 2, "model.width": 8, **MINIMAL_STEP}
    run = s3_jax.train(s3_jax.get_config("custom", SMALL | quick), tmp_path, (images, labels))
    assert run.metrics[-1]["selected"] > 2700
    assert len(get_flagged(run)) < 30


def test_epoch_with_nothing_selected_learns_from_no_label(four_devices):
    trainer = create_trainer(create_tiny_config(), four_devices)
    state = trainer.create_initial_state()
    state, loss = run_first_step(
        trainer, trainer.replicate(state.replace(clean=state.clean & False))
    )
    assert state.losses.compute()["cross_entropy_loss"] == 0
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((loss, state.params)))


def test_one_class_raises_user_error(tmp_path):
    with pytest.raises(UserError, match="two classes|2 classes"):
        s3_jax.train(
            s3_jax.get_config("custom"), tmp_path, (create_colour_images([7] * 9), [7] * 9)
        )
