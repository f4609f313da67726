"""The ANIMAL-10N, WebVision and Clothing1M configs, scaled down, on synthetic directory trees."""

import numpy as np
import pytest
from PIL import Image

import s3_jax
from tests.support.samples import MINIMAL_STEP

pytestmark = pytest.mark.usefixtures("single_device")

SMALL_OVERRIDES = {
    "epochs": 2,
    "batch_size": 8,
    "model.width": 2,
    "model.pretrained": False,
    "augment.policy": "none",
    "select.k": 3,
    **MINIMAL_STEP,
}


def write_random_image(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    seed = len(list(path.parent.iterdir()))
    pixels = np.random.default_rng(seed).integers(256, size=(40, 50, 3))
    Image.fromarray(pixels.astype(np.uint8)).save(path)


def test_animal10n_trains_and_evaluates(tmp_path):
    for split in ("training", "testing"):
        for index in range(20):
            write_random_image(tmp_path / split / f"{index % 10}_img_{index}.jpg")
    size_overrides = {**SMALL_OVERRIDES, "data.path": tmp_path, "data.image_size": 32}
    run = s3_jax.train(s3_jax.get_config("animal10n", size_overrides), tmp_path / "run")
    assert run.config.model.encoder == "vgg19"
    assert len(run.labels) == run.evaluate()["test_size"] == 20
    assert run.evaluate()["test_accuracy"] == run.metrics[-1]["test_accuracy"]


def test_webvision_is_scored_on_ilsvrc12_too(tmp_path):
    (tmp_path / "info").mkdir()
    lists = [("train_filelist_google", "", "google/"), ("val_filelist", "val_images_256", "val")]
    for name, directory, prefix in lists:
        lines = [f"{prefix}{label}.jpg {label}" for label in range(40, 60)]
        (tmp_path / "info" / f"{name}.txt").write_text("\n".join(lines))
        for line in lines:
            write_random_image(tmp_path / directory / line.split()[0])
    for index in range(52):
        write_random_image(tmp_path / "imagenet" / f"n{1440764 + index:08}" / "a.JPEG")
    paths = {"data.path": tmp_path, "data.ilsvrc12_path": tmp_path / "imagenet"}
    size_overrides = {
        **SMALL_OVERRIDES,
        "data.image_size": 16,
        "data.margin": 2,
        "model.encoder": "small_convnet",
    }
    table = s3_jax.reproduce("table6", tmp_path / "runs", [0], overrides=paths | size_overrides)
    (workdir,) = (tmp_path / "runs").iterdir()
    scores = s3_jax.load(workdir).evaluate()
    assert (scores["test_size"], scores["ilsvrc12"]["test_size"]) == (10, 50)
    assert f"{100 * scores['ilsvrc12']['top5_accuracy']:.1f} (91.3)" in table


@pytest.mark.parametrize("variant", ["", "cross_entropy"])
def test_clothing1m_trains_on_epoch_subsets_and_audits_all_samples(tmp_path, variant):
    files = [f"images/0/00/{index},1.jpg" for index in range(70)]
    for file in files:
        write_random_image(tmp_path / file)
    pairs = [f"{file} {index % 14}" for index, file in enumerate(files)]
    for name, lines in {
        "noisy_label_kv": pairs[:56],
        "clean_label_kv": pairs[56:],
        "noisy_train_key_list": files[:56],
        "clean_val_key_list": files[56:60],
        "clean_test_key_list": files[60:],
        "category_names_eng": [f"Garment {index}" for index in range(14)],
    }.items():
        (tmp_path / f"{name}.txt").write_text("\n".join(lines))
    size_overrides = {
        **SMALL_OVERRIDES,
        "data.image_size": 16,
        "data.margin": 2,
        "model.encoder": "small_convnet",
    }
    overrides = {**size_overrides, "data.path": tmp_path, "data.epoch_size": 28}
    config = s3_jax.get_config(f"clothing1m:{variant}", overrides)
    run = s3_jax.train(config, tmp_path / "run")
    assert all(0 < row["selected"] <= 28 and row["relabelled"] == 0 for row in run.metrics)
    assert {row["id"] for row in run.labels} == set(files[:56])
    assert (run.evaluate()["test_size"], run.evaluate()["validation"]["test_size"]) == (10, 4)
