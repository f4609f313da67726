"""Inputs over a documented limit, and out-of-range fields, are rejected before any computation."""

import json
import math
import os
import subprocess
import sys

import pytest

import s3_jax
from s3_jax.cli import main
from s3_jax.config import FIELDS
from tests.support.encoded_images import create_png_with_declared_size
from tests.support.paths import ROOT

# The rlimits allow 128 MB (less than long.csv) and 20 CPU seconds beyond what the imports use.
RESOURCE_LIMITED_SCRIPT = """
import json, resource, time
import charset_normalizer
import numpy as np, pillow_heif
from s3_jax import UserError, audit, audit_images
from s3_jax.data.decoding import read_image
from s3_jax.data.image_formats import UnreadableImageError

def create_inputs(sample_count, class_count, feature_count=1):
    features = np.ones((sample_count, feature_count), np.float32)
    return features, np.arange(sample_count) % class_count

calls = {
    "pixels": lambda: read_image("huge.png", (8, 8)),
    "rows": lambda: audit_images("long.csv"),
    "not text": lambda: audit_images("blank.h5"),
    "classes in a table": lambda: audit_images("classes.csv"),
    "classes": lambda: audit(*create_inputs(20_002, 10_001)),
    "cells": lambda: audit(*create_inputs(200_001, 10_000)),
    "features": lambda: audit(*create_inputs(100, 2, 8193)),
}
with open("/proc/self/statm") as status:
    used = int(status.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**27,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 20,) * 2)
for name, call in calls.items():
    try:
        call()
    except (UserError, UnreadableImageError) as error:
        print(json.dumps([name, str(error)]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_oversized_inputs_are_rejected_within_memory_and_cpu_limits(tmp_path):
    (tmp_path / "huge.png").write_bytes(create_png_with_declared_size(25_001, 20_000))
    rows = "".join(f"{row}.jpg,{row // 2}\n" for row in range(20_002))
    (tmp_path / "classes.csv").write_text(f"path,label\n{rows}")
    (tmp_path / "0.jpg").touch()
    with open(tmp_path / "long.csv", "wb") as table:
        table.writelines([b"path,label\n", *[b"1.jpg,a\n" * 100_000] * 200, b"2.jpg,b\n"])
    with open(tmp_path / "blank.h5", "wb") as sparse:
        sparse.truncate(2**30)

    process = subprocess.run(
        [sys.executable, "-c", RESOURCE_LIMITED_SCRIPT],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(ROOT), "HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
    )
    for file_name in ("long.csv", "blank.h5"):
        (tmp_path / file_name).unlink()
    assert process.returncode == 0, process.stderr
    messages = dict(map(json.loads, process.stdout.splitlines()))
    for name, expected in {
        "pixels": "more than 500,000,000 pixels",
        "rows": "more than 20,000,000 rows",
        "not text": "not a table in plain text",
        "classes in a table": "up to 10,000 classes, not 10,001",
        "classes": "up to 10,000 classes, not 10,001",
        "cells": "limit of 2,000,000,000",
        "features": "up to 8,192 features a sample, not 8,193",
    }.items():
        assert expected in messages[name]
    assert not (tmp_path / "runs").exists()


def list_invalid_values(spec):
    if spec.minimum is None:
        return ["other"] if spec.choices or spec.kind is bool else [3]
    if spec.kind is int:
        return [spec.minimum - 1, spec.maximum + 1, spec.minimum + 0.5]
    outside = math.nextafter(spec.minimum, -math.inf), math.nextafter(spec.maximum, math.inf)
    return [*outside, math.nan]


def test_every_numeric_field_has_a_finite_range():
    numeric_specs = [spec for spec in FIELDS.values() if spec.kind in (int, float)]
    assert all(spec.minimum < spec.maximum < math.inf for spec in numeric_specs)


@pytest.mark.parametrize("name", FIELDS)
def test_out_of_range_value_is_rejected_before_training(name, tmp_path, monkeypatch, capsys):
    # `prepare_training` is the first to read data or to compile.
    monkeypatch.setattr(
        "s3_jax.api.training.prepare_training",
        lambda *_: pytest.fail("prepare_training was called."),
    )
    spec = FIELDS[name]
    workdir = tmp_path / "run"
    config = s3_jax.get_config("digits")
    for value in list_invalid_values(spec):
        config.update_from_flattened_dict({name: value})
        with pytest.raises(s3_jax.UserError, match=f"^{name} must be"):
            s3_jax.train(config, workdir)
        if spec.kind is not str or spec.choices:  # every flag value is a valid string
            flags = ["--config=digits", f"--config.{name}={value}", f"--workdir={workdir}"]
            assert main(flags) == 2
            assert capsys.readouterr().err.startswith(f"error: {name} must be")
    assert not workdir.exists()
