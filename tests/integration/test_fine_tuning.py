"""`custom` with the pretrained DINOv2, on images of four patches."""

import csv
import json

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from PIL import Image

import s3_jax
from s3_jax.data.loading import open_table
from s3_jax.storage.array_files import read_arrays
from s3_jax.storage.workdir import Workdir
from s3_jax.training.checkpoints import MODEL, read_checkpoint
from tests.support.onnx_runtime import assert_onnx_export_matches

pytestmark = pytest.mark.usefixtures("single_device")

COLOURS = {"blue": (40, 40, 190), "green": (40, 190, 40), "red": (190, 40, 40)}
TRUE_LABELS = np.resize(list(COLOURS), 180)
WRONG_INDICES = range(0, 120, 7)
UNLABELLED_INDICES = range(120, 132)
# Each trained block adds seconds of compilation.
OVERRIDES = {"data.image_size": 28, "epochs": 2, "model.frozen_blocks": 11}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    directory, random = tmp_path_factory.mktemp("colours"), np.random.default_rng(0)
    for index, name in enumerate(TRUE_LABELS):
        pixels = np.uint8(COLOURS[name] + random.integers(-40, 40, (28, 28, 3)))
        Image.fromarray(pixels).save(directory / f"{index}.png")
    return directory


def create_config(root, name, splits, overrides=None, scramble_test=False):
    """A table of the first len(`splits`) images, with wrong and empty labels among them."""
    labels = TRUE_LABELS.copy()
    labels[WRONG_INDICES] = TRUE_LABELS[np.array(WRONG_INDICES) + 1]
    labels[UNLABELLED_INDICES] = ""
    if scramble_test:
        labels[156:] = np.roll(labels[156:], 1)
    with (root / f"{name}.csv").open("w", newline="") as file:
        rows = [(f"{index}.png", labels[index], split) for index, split in enumerate(splits)]
        csv.writer(file).writerows([("path", "label", "split"), *rows])
    fields = {"data.path": root / f"{name}.csv", **OVERRIDES, **(overrides or {})}
    return s3_jax.get_config("custom", fields)


def read_comparison(workdir):
    return json.loads((workdir / "comparison.json").read_text())


def read_weights(workdir):
    return flatten_dict(read_checkpoint(Workdir(workdir), MODEL)[0], sep="/")


def test_run_audits_every_image_trains_the_top_block_and_exports(root, tmp_path, capsys):
    config = create_config(root, "train", ["train"] * 132)
    run = s3_jax.train(config, tmp_path / "whole")
    assert "fine-tuned," in capsys.readouterr().err
    assert read_comparison(run.workdir)["deciding_split"] == "held-out"
    rows = {int(row["id"].removesuffix(".png")): row for row in run.labels}
    assert [rows[index]["suggested_label"] for index in range(132)] == list(TRUE_LABELS[:132])
    expected = dict.fromkeys(range(120), "ok") | dict.fromkeys(WRONG_INDICES, "mislabelled")
    expected |= dict.fromkeys(UNLABELLED_INDICES, "unlabelled")
    assert {index: row["verdict"] for index, row in rows.items()} == expected
    assert [row["pseudo_labelled"] for row in run.metrics] == [12, 12]
    assert ["test_accuracy" in row for row in run.metrics] == [False, True]

    weights, frozen = read_weights(run.workdir), read_arrays(run.workdir / "frozen.safetensors")
    changed = {name for name in weights if not np.array_equal(weights[name], frozen[name])}
    assert {name.split("/")[2] for name in changed} == {"block12", "norm", "kernel", "bias"}

    files = [root / f"{index}.png" for index in range(132, 148)]
    loaded = s3_jax.load(run.workdir)
    assert loaded.predict(files).tolist() == list(TRUE_LABELS[132:148])
    assert loaded.evaluate()["test_accuracy"] == run.metrics[-1]["test_accuracy"]
    program = jax.export.deserialize(
        bytearray((loaded.export() / "classifier.jaxexport").read_bytes())
    )
    pixels = np.stack([np.asarray(Image.open(file)) for file in files])
    np.testing.assert_allclose(program.call(pixels), loaded.probabilities(files), atol=1e-4)
    assert_onnx_export_matches(loaded, pixels[:8] // 2 + pixels[8:] // 2, tmp_path / "onnx")


def test_failed_fine_tuning_delivers_the_frozen_model_whatever_the_test_labels(
    root, tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    splits = ["train"] * 132 + ["validation"] * 24 + ["test"] * 24
    config = create_config(root, "splits", splits, {"optimizer.learning_rate": 30}, True)
    s3_jax.audit_images(config.data.path, size=28)
    run = s3_jax.train(config, "run")
    messages = capsys.readouterr().err
    assert "Reusing 120 embeddings" in messages
    assert "delivers the frozen model" in messages

    comparison = read_comparison(run.workdir)
    assert (comparison["delivered"], comparison["deciding_split"]) == ("frozen", "validation")
    test_accuracies = comparison["accuracies"]["test"]
    assert test_accuracies["frozen"] == 0 < test_accuracies["fine_tuned"]
    files = [root / f"{index}.png" for index in range(132, 156)]
    for each in (run, s3_jax.load("run")):
        assert each.predict(files).tolist() == list(TRUE_LABELS[132:156])


def test_images_that_a_corrected_table_leaves_out_are_not_pseudo_labelled(root):
    rows = "0.png,blue,train{0}\n1.png,green,train{0}\n2.png,,train{0}\n"
    for header, cell, expected in (("", "", ["2.png"]), (",reviewed", ",no", [])):
        (root / "few.csv").write_text(f"path,label,split{header}\n{rows.format(cell)}")
        table = open_table(s3_jax.get_config("custom", {"data.path": root / "few.csv"}))
        assert table.unlabelled.ids.tolist() == expected
