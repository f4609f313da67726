"""A run decodes images in one way, in every command. Never regenerate format1_decoding."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import s3_jax
from s3_jax.api.training import prepare_training
from s3_jax.config.loading import normalize_config
from s3_jax.config.record import validate_same_run, write_record
from s3_jax.data.content_hashes import hash_contents
from s3_jax.data.decoding_settings import LEGACY_DECODING, DecodingSettings
from s3_jax.data.sample_table import Sample, SampleTable
from s3_jax.inference.cache import EmbeddingCache
from s3_jax.storage.workdir import Workdir
from tests.support.legacy_images import write_legacy_images
from tests.support.paths import WORKDIRS
from tests.support.samples import create_tiny_config

pytestmark = pytest.mark.usefixtures("single_device")


def write_12_bit_images(root):
    """Returns the paths, and the pixels that a range of 0 to 4095 gives them."""
    values = np.random.default_rng(0).integers(900, size=(20, 32, 32), dtype=np.uint16)
    values[10:] += 3000
    paths = [root / ("dim", "bright")[index // 10] / f"{index:02}.png" for index in range(20)]
    for path, image in zip(paths, values, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return paths, np.rint(values / 4095 * 255).astype(np.uint8)


def test_a_run_of_version_0_1_0_evaluates_predicts_and_resumes_as_it_did(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_legacy_images(tmp_path / "images")
    workdir = shutil.copytree(WORKDIRS / "format1_decoding", tmp_path / "run")
    expected = json.loads((WORKDIRS / "format1_decoding.expected.json").read_text())
    run = s3_jax.load(workdir)
    assert expected["evaluation"].items() <= run.evaluate().items()
    for row in expected["predictions"]:
        assert run.predict_files(row["id"]) == [pytest.approx(row, abs=1e-5)]
    with pytest.raises(s3_jax.UserError, match="started by s3-jax 0.1.0"):
        run.predict(["images/dark/0-avif.jpg"])

    resumed = s3_jax.train(run.config, workdir)
    for actual, row in zip(resumed.metrics, expected["metrics"], strict=True):
        assert actual | {"seconds": 0} == pytest.approx(row | {"seconds": 0}, rel=1e-3)
    assert "decoding" not in json.loads((workdir / "config.json").read_text())["data"]


def test_a_new_run_reads_every_file_and_resumes_with_its_stored_range(tmp_path, monkeypatch):
    write_legacy_images(tmp_path / "images")
    overrides = {"data.path": tmp_path / "images", "model.encoder": "small_convnet"}
    config = normalize_config(create_tiny_config(overrides | {"data.image_size": 8}, "custom"))
    trainer, record, _ = prepare_training(config)
    assert (len(trainer.dataset.table), trainer.dataset.table.skipped) == (66, ())

    workdir = Workdir(tmp_path)
    write_record(workdir, record)
    monkeypatch.setattr("s3_jax.data.loading.choose_decoding_settings", None)
    validate_same_run(workdir, prepare_training(record.config, resumed_workdir=workdir)[1])


def test_an_audit_uses_its_current_range_everywhere(tmp_path, monkeypatch):
    paths, expected = write_12_bit_images(tmp_path / "data")
    thumbnails = []
    monkeypatch.setattr(
        "s3_jax.api.audit_images.write_results",
        lambda _, __, read_thumbnails: thumbnails.append(read_thumbnails(np.arange(20), 32)),
    )
    arguments = (tmp_path / "data", tmp_path / "run", "resnet18", 32)
    with monkeypatch.context() as patch:  # fills the cache with the pixels of another range
        other = DecodingSettings(integer_range=(0.0, 65535.0))
        patch.setattr("s3_jax.data.loading.choose_decoding_settings", lambda _: other)
        s3_jax.audit_images(*arguments)
    run = s3_jax.audit_images(*arguments)

    assert {image[..., 0].tobytes() for image in thumbnails[1]} == set(map(bytes, expected))
    np.testing.assert_array_equal(run.features(paths), run.features(expected))
    assert run.evaluate()["split"] == "held-out"  # found by their pixel hashes
    description = json.loads((run.export() / "classifier.json").read_text())
    assert (description["integer_range"], description["float_range"]) == ([0, 4095], None)
    assert "map 0 to 0 and 4095 to 255" in description["preprocessing"][1]


def test_cached_thumbnails_are_kept_apart_by_their_settings(tmp_path):
    path = str(tmp_path / "large.tif")
    Image.fromarray(np.full((300, 300), 2048, np.uint16)).save(path)
    table = SampleTable.from_samples([Sample("large", "cat", path)])
    table = replace(table, content_hashes=np.array(hash_contents([path]), object))
    cache = EmbeddingCache(tmp_path / "cache.sqlite")
    for decoding, expected in (
        (LEGACY_DECODING, 8),
        (DecodingSettings(integer_range=(0.0, 4095.0)), 128),
        (DecodingSettings(integer_range=(0.0, 8191.0)), 64),
    ):
        (thumbnail,) = cache.read_thumbnails(replace(table, decoding=decoding), 8)
        np.testing.assert_allclose(thumbnail, expected, atol=1)
