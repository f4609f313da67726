import numpy as np
import pytest

import s3_jax
from s3_jax.cli import main
from s3_jax.data.sources import SOURCES
from tests.support.samples import MINIMAL_STEP, TINY_OVERRIDES, write_images

CONFIG_FILE = """
from pathlib import Path

import s3_jax


@s3_jax.register_source("by_directory")
def list_samples(config):
    for index, path in enumerate(sorted(Path(config.data.path).glob("*/*.png"))):
        split = "train" if index % 5 else "Test"
        yield s3_jax.Sample(path.name, path.parent.name, path, split)


def get_config():
    return s3_jax.get_config("custom", {"data.source": "by_directory"})
"""


def test_config_file_registers_a_source(tmp_path, monkeypatch, single_device):
    monkeypatch.setattr(SOURCES, "_entries", dict(SOURCES._entries))
    write_images(tmp_path / "data")
    (tmp_path / "mine.py").write_text(CONFIG_FILE)
    fields = {**TINY_OVERRIDES, **MINIMAL_STEP, "data.path": tmp_path / "data", "data.limit": None}
    flags = [f"--config.{name}={value}" for name, value in fields.items()]
    assert main([f"--config={tmp_path}/mine.py", f"--workdir={tmp_path}/run", *flags]) == 0
    run = s3_jax.load(tmp_path / "run")
    assert (run.class_names, len(run.labels)) == (["ant", "bee"], 48)
    assert run.evaluate()["test_size"] == 12

    del SOURCES._entries["by_directory"]
    with pytest.raises(s3_jax.UserError, match=r"register_source\('by_directory'\)"):
        run.evaluate()
    assert run.evaluate(tmp_path / "data")["test_size"] == 12


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([("a", 0, "a.png")], "must yield s3_jax.Sample"),
        ([s3_jax.Sample("a", np.float32(0.5), "a.png")], "neither a string nor an integer"),
        ([s3_jax.Sample("a", 0, "a.png"), s3_jax.Sample("a", 1, "b.png")], "two samples the id"),
        ([], "no training split"),
    ],
)
def test_invalid_samples_raise_user_error(samples, message):
    s3_jax.register_source("invalid")(lambda config: samples)
    with pytest.raises(s3_jax.UserError, match=message):
        s3_jax.examples(s3_jax.get_config("custom", {"data.source": "invalid"}))


def test_built_in_name_cannot_be_replaced():
    with pytest.raises(s3_jax.UserError, match="built in"):
        s3_jax.register_source("cifar10")(lambda config: [])
