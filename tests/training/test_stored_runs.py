"""A run with the posterior that version 0.1.0 stopped in step 3 of epoch 3. Never regenerate it."""

import json
import shutil

import pytest

import s3_jax
from tests.support.paths import WORKDIRS


def test_run_stopped_mid_epoch_resumes_as_the_code_that_wrote_it(tmp_path, single_device):
    workdir = shutil.copytree(WORKDIRS / "format1_posterior", tmp_path / "run")
    run = s3_jax.train(s3_jax.load(workdir).config, workdir)
    lines = (WORKDIRS / "format1_posterior.metrics.jsonl").read_text().splitlines()
    for actual, expected in zip(run.metrics, map(json.loads, lines), strict=True):
        assert actual | {"seconds": 0} == pytest.approx(expected | {"seconds": 0}, rel=1e-3)
