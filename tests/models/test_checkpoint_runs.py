"""Audits and training runs whose encoder is a checkpoint that later changes or disappears."""

import json
import shutil

import numpy as np
import pytest

import s3_jax
from s3_jax.cli import main
from s3_jax.models.checkpoints import pinning
from s3_jax.models.encoders.registry import ENCODERS
from tests.support.checkpoints import classify_with_transformers, create_images
from tests.support.oracles import torch_checkpoints
from tests.support.samples import assert_same_run
from tests.support.scenes import CLASS_NAMES, create_scene, save_image

pytestmark = pytest.mark.usefixtures("single_device")

IMAGES = create_images(4, 32, 32)


class Stop(Exception):
    pass


def raise_stop(*_):
    raise Stop


@pytest.fixture(autouse=True)
def scenes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for index in range(36):
        path = tmp_path / f"scenes/{CLASS_NAMES[index % 3]}/{index}.png"
        save_image(create_scene(index, index % 3, size=32), path)


def remove_checkpoint(directory):
    """Delete it, and what this process has read from it."""
    shutil.rmtree(directory)
    ENCODERS._unlisted_entries.clear()
    pinning._ENTRIES.clear()


def test_audit_follows_a_changed_directory_and_outlives_it(tmp_path, monkeypatch):
    directory, command = tmp_path / "My@Model", ["audit", "scenes", "--encoder=./My@Model"]
    audited = np.stack([create_scene(index, index % 3, size=32) for index in range(4)])
    torch_checkpoints.save_checkpoint("vit", directory)
    first = s3_jax.audit_images("scenes", encoder=directory)
    first_features = first.features(audited)

    model = torch_checkpoints.save_checkpoint("vit", directory, seed=1)
    with monkeypatch.context() as patch:
        patch.setattr("s3_jax.inference.embedding.Embedder.embed_table", raise_stop)
        with pytest.raises(Stop):
            main(command)
    remove_checkpoint(directory)
    np.testing.assert_array_equal(s3_jax.load(first.workdir).features(audited), first_features)
    assert main(command) == 0

    run = s3_jax.load(first.workdir)
    assert run.config.model.encoder != first.config.model.encoder
    assert run.config.data.image_size == 32
    expected = torch_checkpoints.compute_features(model, audited)
    np.testing.assert_allclose(run.features(audited), expected, 0, 1e-4)
    assert run.evaluate()["test_size"] == 3
    probabilities = classify_with_transformers(run.export(format="transformers"), IMAGES)
    np.testing.assert_allclose(probabilities, run.probabilities(IMAGES), 0, 1e-4)

    # An earlier export in another format does not make the workdir's config.json an export's.
    shutil.copy(run.workdir / "export/classifier.json", run.workdir)
    description = json.loads((run.workdir / "classifier.json").read_text())
    del description["transformers"]
    (run.workdir / "classifier.json").write_text(json.dumps(description))
    with pytest.raises(s3_jax.UserError, match="config.json already exists"):
        run.export(run.workdir, format="transformers")


def test_fine_tuning_resumes_and_exports_without_the_checkpoint(tmp_path):
    directory = tmp_path / "Tiny"
    torch_checkpoints.save_checkpoint("registers", directory)
    fields = {"data.path": "scenes", "model.encoder": "Tiny", "model.frozen_blocks": 1, "epochs": 2}
    config = s3_jax.get_config("custom", fields)
    s3_jax.train(config, "uninterrupted")
    with pytest.raises(Stop):
        s3_jax.train(config, "run", on_epoch=raise_stop)

    torch_checkpoints.save_checkpoint("registers", directory, seed=1)
    flags = [f"--config.{field}={value}" for field, value in fields.items()]
    command = ["--config=custom", *flags, "--workdir=run"]
    with pytest.raises(s3_jax.UserError, match="model.encoder is '.*Tiny@.*' there"):
        s3_jax.train(config, "run")
    remove_checkpoint(directory)
    assert main(command) == 0

    assert_same_run(tmp_path / "run", tmp_path / "uninterrupted")
    run = s3_jax.load("run")
    assert (run.config.model.head, len(run.metrics)) == ("probe", 2)
    assert (run.config.data.image_size, run.config.augment.patch_fraction) == (32, 0.25)
    probabilities = classify_with_transformers(run.export(format="transformers"), IMAGES)
    np.testing.assert_allclose(probabilities, run.probabilities(IMAGES), 0, 1e-4)
