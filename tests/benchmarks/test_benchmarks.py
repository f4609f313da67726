import json

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

import s3_jax
from benchmarks import config_timing, gpu, search_precision, streaming
from s3_jax.data.decoding import read_image
from tests.support.samples import MINIMAL_FLAGS, MINIMAL_STEP, create_tiny_config

pytestmark = pytest.mark.usefixtures("single_device")

FAST_FLAGS = [*MINIMAL_FLAGS, "--stage-seconds=0.1"]


def test_gpu_benchmark_reports_every_stage_on_random_data(capsys):
    gpu.main([*FAST_FLAGS, "--config=cifar100", "--config.model.encoder=small_convnet"])
    report = json.loads(capsys.readouterr().out)
    assert report["random_data"]
    assert list(report["stages"]) == ["sweep", "select", "plan", "steps", "test"]
    stage_seconds = [stage["seconds_an_epoch"] for stage in report["stages"].values()]
    assert report["seconds_an_epoch"] == pytest.approx(sum(stage_seconds), abs=1e-3)
    assert len(report["whole_run"]["epoch_seconds"]) == config_timing.WHOLE_RUN_EPOCHS
    assert report["peak_host_bytes"] > 2**27


def test_train_seconds_trains_on_real_images_and_rejects_random_data(capsys):
    gpu.main([*FAST_FLAGS, "--train-seconds=600"])
    training = json.loads(capsys.readouterr().out)["training"]
    assert training["last_epoch"]["epoch"] == training["epochs_planned"] == 3
    assert training["test_accuracy"] == training["last_epoch"]["test_accuracy"]
    with pytest.raises(s3_jax.UserError, match="needs real images"):
        gpu.main(["--train-seconds=5"])


def test_lower_precision_changes_more_selections(tmp_path):
    s3_jax.train(create_tiny_config(MINIMAL_STEP | {"epochs": 1, "data.limit": None}), tmp_path)
    sample_count, selected_count, tensorfloat32_changes, bfloat16_changes = search_precision.main(
        str(tmp_path)
    ).values()
    assert 0 < selected_count < sample_count == 1437
    assert tensorfloat32_changes < bfloat16_changes < sample_count


def test_streaming_peer_decodes_the_same_pixels(tmp_path):
    photo = Image.fromarray(load_sample_image("flower.jpg")[:300, :450])
    photo.save(tmp_path / "photo.jpg")
    expected = streaming.TorchStyleDataset([tmp_path / "photo.jpg"], 100, draft=False)[0]
    actual = read_image(str(tmp_path / "photo.jpg"), (100, 100))
    assert np.abs(actual.astype(int) - expected).mean() < 3
