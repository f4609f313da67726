import json
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file

import s3_jax
from s3_jax.cli import main
from s3_jax.config.schema import validate_config
from s3_jax.data.sources.digits import load_digits
from s3_jax.models.encoders.registry import ENCODERS
from s3_jax.models.factory import build_network_without_data
from s3_jax.models.initialization import get_variable_shapes
from tests.support.onnx_runtime import assert_onnx_export_matches
from tests.support.paths import WORKDIRS
from tests.support.samples import write_images

STANDALONE_SCRIPT = """
import json, sys
from pathlib import Path
sys.modules["s3_jax"] = sys.modules["flax"] = None  # importing either now fails
import jax, numpy as np
directory = Path(sys.argv[1])
serialized = bytearray((directory / "classifier.jaxexport").read_bytes())
classify = jax.export.deserialize(serialized).call
images = np.load(sys.argv[2])
print(json.dumps(np.vstack([classify(images[:1]), classify(images[1:])]).tolist()))
"""


def predict_standalone(directory, images):
    np.save(directory / "images.npy", images)
    command = [sys.executable, "-c", STANDALONE_SCRIPT, directory, directory / "images.npy"]
    return json.loads(subprocess.check_output(command))


@pytest.fixture
def workdir(tmp_path):
    return shutil.copytree(WORKDIRS / "format1", tmp_path / "run")


def test_export_predicts_the_same_without_s3_jax(workdir, tmp_path, capsys):
    assert main(["export", str(workdir)]) == 0
    directory = Path(capsys.readouterr().out.strip())
    run = s3_jax.load(workdir)
    images = load_digits().arrays["test"][:38]
    probabilities = predict_standalone(directory, images)
    np.testing.assert_allclose(probabilities, run.probabilities(images), atol=1e-5)

    metadata = json.loads((directory / "classifier.json").read_text())
    assert (metadata["height"], metadata["width"], 3) == images.shape[1:]
    assert [metadata["class_names"][index] for index in np.argmax(probabilities, 1)] == list(
        run.predict(images)
    )

    weights = load_file(directory / "weights.safetensors")
    logits = run.features(images) @ weights["params/classifier/kernel"]
    logits += weights["params/classifier/bias"][None]
    np.testing.assert_allclose(jax.nn.softmax(logits), probabilities, atol=1e-5)
    assert {name.split("/")[1] for name in weights} == {"encoder", "classifier"}


def test_audit_is_exported_with_its_encoder(tmp_path):
    _, images, _ = write_images(tmp_path / "insects", image_size=32)
    run = s3_jax.audit_images(tmp_path / "insects", tmp_path / "audit", "resnet18", 32)
    blends = images[:8] // 2 + images[-8:] // 2  # so that the probabilities are not saturated
    probabilities = predict_standalone(run.export(), blends)
    np.testing.assert_allclose(probabilities, run.probabilities(blends), atol=1e-4)
    weights = load_file(tmp_path / "audit/export/weights.safetensors")
    assert {"audit/axes", "audit/bias"} < weights.keys()
    assert_onnx_export_matches(run, blends, tmp_path / "onnx")


def test_onnx_export_predicts_the_same_without_jax(workdir, tmp_path):
    assert_onnx_export_matches(s3_jax.load(workdir), load_digits().arrays["test"][:38], tmp_path)


def test_other_format_is_kept_until_the_classes_change(workdir):
    def export_and_list(format_name):
        assert main(["export", str(workdir), f"--format={format_name}"]) == 0
        return {path.suffix for path in (workdir / "export").iterdir()}

    assert export_and_list("jax") == {".json", ".jaxexport", ".safetensors"}
    assert export_and_list("onnx") == {".json", ".jaxexport", ".safetensors", ".onnx"}
    description = workdir / "export/classifier.json"
    stored = json.loads(description.read_text())
    assert stored["jax"] == jax.__version__
    description.write_text(json.dumps(stored | {"class_names": ["other"]}))
    assert export_and_list("onnx") == {".json", ".onnx"}


def test_unavailable_format_raises_user_error(workdir, monkeypatch):
    run = s3_jax.load(workdir)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(s3_jax.UserError, match=r'pip install "s3-jax\[onnx\]"'):
        run.export(format="onnx")
    with pytest.raises(s3_jax.UserError, match="no export format 'tflite'"):
        run.export(format="tflite")
    assert not (workdir / "export").exists()


def test_export_overwrites_only_an_earlier_export(workdir, tmp_path):
    run = s3_jax.load(workdir)
    user_file = tmp_path / "weights.safetensors"
    assert run.export() == run.export() == workdir / "export"
    user_file.write_text("mine")
    with pytest.raises(s3_jax.UserError, match="weights.safetensors already exists"):
        run.export(tmp_path)
    with pytest.raises(s3_jax.UserError, match="is a file"):
        run.export(user_file)
    assert user_file.read_text() == "mine"


@pytest.mark.parametrize("encoder", list(ENCODERS))
def test_every_encoder_accepts_a_symbolic_batch_size(encoder, single_device_mesh):
    config = validate_config(
        s3_jax.get_config("digits", {"model.encoder": encoder, "model.width": 64})
    )
    network = build_network_without_data(config, 3, single_device_mesh)
    images = jax.ShapeDtypeStruct(jax.export.symbolic_shape("N, 28, 28, 3"), np.uint8)
    logits = jax.eval_shape(
        lambda variables, x: network.apply(variables, x, train=False)[1],
        get_variable_shapes(network, (28, 28, 3), 0),
        images,
    )
    assert logits.shape == (images.shape[0], 3)
