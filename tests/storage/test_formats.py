"""Backward compatibility with a frozen workdir of each format version."""

import json
import shutil

import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import s3_jax
from s3_jax.data.dataset import Dataset
from s3_jax.data.sources.digits import load_digits
from s3_jax.models.factory import build_feature_extractor
from s3_jax.models.initialization import load_extractor_variables
from s3_jax.storage.array_files import write_arrays
from s3_jax.storage.formats import FORMAT_VERSION
from tests.support.paths import WORKDIRS
from tests.support.scenes import CLASS_NAMES, create_scene, save_image


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_interrupted_run_of_every_format_version_predicts_and_resumes(version, tmp_path):
    workdir = shutil.copytree(WORKDIRS / f"format{version}", tmp_path / "run")
    run = s3_jax.load(workdir)
    lines = (workdir / "metrics.jsonl").read_text().splitlines()
    stored_metrics = [json.loads(line) for line in lines]
    expected = np.loadtxt(WORKDIRS / f"format{version}.probabilities.txt")
    images = Dataset.from_table(load_digits()).test.images[:4]
    np.testing.assert_allclose(run.probabilities(images), expected, atol=1e-4)

    resumed = s3_jax.train(run.config, workdir)
    assert resumed.metrics[:-1] == stored_metrics
    assert (len(resumed.metrics), len(resumed.labels)) == (3, 100)


def test_audit_of_format_1_predicts_and_evaluates(tmp_path, monkeypatch):
    """The fixture omits the pretrained weights, which format 1 stored beside unused heads."""
    workdir = shutil.copytree(WORKDIRS / "format1_audit", tmp_path / "run")
    variables = load_extractor_variables(build_feature_extractor("resnet18", np.float32), 32)
    head = {"params/classifier/kernel": np.zeros((512, 2), np.float32)}
    write_arrays(workdir / "resnet18.safetensors", flatten_dict(variables, sep="/") | head)
    monkeypatch.chdir(tmp_path)
    paths = [tmp_path / f"scenes/{CLASS_NAMES[index % 3]}/{index}.png" for index in range(36)]
    for index, path in enumerate(paths):
        save_image(create_scene(index, index % 3, size=32), path)

    run = s3_jax.load(workdir)
    scores = run.evaluate()
    assert (scores["split"], scores["test_size"], len(run.labels)) == ("held-out", 3, 36)
    expected = np.loadtxt(WORKDIRS / "format1_audit.probabilities.txt")
    np.testing.assert_allclose(run.probabilities(paths[:3]), expected, atol=1e-4)
    (workdir / "cache.sqlite").unlink()
    np.testing.assert_allclose(run.probabilities(paths[:3]), expected, atol=1e-3)
