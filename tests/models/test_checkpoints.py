"""Checkpoints of transformers and timm as encoders, against the library that saved each."""

import json
import shutil

import jax
import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

from s3_jax import UserError
from s3_jax.models.encoders.registry import ENCODERS
from tests.support.checkpoints import compute_features, create_images, pin_name
from tests.support.oracles import torch_checkpoints
from tests.support.oracles.torch_checkpoints import TIMM_MODELS, TRANSFORMERS_MODELS


@pytest.fixture(scope="module")
def saved_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("saved")
    torch_checkpoints.save_checkpoint("dinov2", directory)
    return directory


@pytest.fixture
def directory(saved_directory, tmp_path):
    return shutil.copytree(saved_directory, tmp_path / "model")


def update_json(path, values):
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


def assert_same_features(directory, model, images):
    expected = torch_checkpoints.compute_features(model, images)
    assert np.abs(expected[0] - expected[1]).max() > 0.02
    np.testing.assert_allclose(compute_features(pin_name(directory), images), expected, 0, 1e-4)


@pytest.mark.parametrize("name", [*TRANSFORMERS_MODELS, *TIMM_MODELS])
def test_features_are_the_oracles(name, tmp_path):
    """At this size the positions shrink along one axis and grow along the other."""
    model = torch_checkpoints.save_checkpoint(name, tmp_path)
    assert_same_features(tmp_path, model, create_images(2, 24, 64))


def test_sharded_bfloat16_weights_are_read(tmp_path):
    options = {"dtype": torch.bfloat16, "max_shard_size": "4KB"}
    model = torch_checkpoints.save_checkpoint("vit", tmp_path, **options)
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    assert_same_features(tmp_path, model, create_images(2, 24, 64))


@pytest.mark.parametrize(
    ("processor", "expected"),
    [
        ({"size": {"shortest_edge": 256}, "crop_size": 200}, (123.675, 58.395, 200)),
        ({"size": 96, "crop_size": 64, "do_center_crop": False}, (123.675, 58.395, 96)),
        ({"size": {"height": 48, "width": 48}, "do_normalize": False}, (0, 255, 48)),
        ({"image_mean": 100, "image_std": 50, "do_rescale": False}, (100, 50, 224)),
        ({"image_mean": [1] * 3, "image_std": [1] * 3, "rescale_factor": 0.01}, (100, 100, 224)),
    ],
)
@pytest.mark.parametrize("is_nested", [False, True])
def test_preprocessing_is_the_image_processors(directory, processor, expected, is_nested):
    (directory / "preprocessor_config.json").unlink()
    file_name = "processor_config.json" if is_nested else "preprocessor_config.json"
    values = {"image_processor": processor} if is_nested else processor
    (directory / file_name).write_text(json.dumps(values))
    mean, std, size = ENCODERS[pin_name(directory)].preprocessing
    assert (mean[0], std[0], size) == pytest.approx(expected)


def test_missing_image_processor_is_reported(directory, capsys):
    (directory / "preprocessor_config.json").unlink()
    assert ENCODERS[pin_name(directory)].preprocessing.image_size == 224
    assert "has no preprocessor_config.json" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("values", "name"),
    [
        ({"model_type": "swin"}, "model_type=swin"),
        ({"hidden_act": "mish"}, "hidden_act=mish"),
        ({"num_channels": 1}, "num_channels=1"),
        ({"patch_size": [8, 4]}, "patch_size"),
        ({"auto_map": {"AutoModel": "modeling.Model"}}, "remote code"),
        ({"model_type": None, "architecture": "resnet50d"}, "resnet50d"),
        ({"model_type": None, "architecture": "vit_base_patch16_rope_224"}, "rope"),
        (
            {
                "model_type": None,
                "architecture": "vit_base_patch16_224",
                "model_args": {"qk_norm": True},
                "input_size": [3, 224, 224],
            },
            "qk_norm",
        ),
    ],
)
def test_unsupported_architecture_is_refused_by_name(directory, values, name):
    update_json(directory / "config.json", values)
    with pytest.raises(UserError, match=f"not supported: .*{name}.*--embeddings"):
        pin_name(directory)


@pytest.mark.parametrize(
    ("file_name", "values", "message"),
    [
        ("config.json", {"num_hidden_layers": 10**9}, "num_hidden_layers must be"),
        ("config.json", {"hidden_size": "wide"}, "hidden_size must be"),
        ("config.json", {"num_attention_heads": 3}, "must divide"),
        ("config.json", {"num_hidden_layers": 2}, "has no encoder.layer.1"),
        ("config.json", {"mlp_ratio": 3}, r"expected shape \(16, 48\), got \(16, 32\)"),
        ("preprocessor_config.json", {"image_std": [0, 1, 1]}, "std must be"),
        ("preprocessor_config.json", {"image_mean": [0.5]}, "mean must have 3 values"),
    ],
)
def test_invalid_value_raises_user_error(directory, file_name, values, message):
    update_json(directory / file_name, values)
    with pytest.raises(UserError, match=message):
        compute_features(pin_name(directory), create_images(1, 8, 8))


def test_only_floating_point_safetensors_in_the_directory_are_read(directory):
    weights = directory / "model.safetensors"
    save_file(jax.tree.map(np.int8, load_file(weights)), weights)
    with pytest.raises(UserError, match="Quantized"):
        compute_features(pin_name(directory), create_images(1, 8, 8))
    weights.rename(directory / "pytorch_model.bin")
    with pytest.raises(UserError, match="neither model.safetensors.*pytorch_model.bin"):
        pin_name(directory)
    index = {"weight_map": {"weight": "../model.safetensors"}}
    (directory / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(UserError, match="in the same directory"):
        pin_name(directory)


def test_weights_that_change_after_pinning_are_refused(directory):
    name = pin_name(directory)
    torch_checkpoints.save_checkpoint("dinov2", directory, seed=1)
    with pytest.raises(UserError, match="has changed"):
        compute_features(name, create_images(1, 8, 8))


@pytest.mark.parametrize("name", ["./missing", "a/b/c", "/missing/model@1234"])
def test_missing_directory_raises_user_error(name, tmp_path):
    with pytest.raises(UserError, match="neither a directory nor a Hugging Face id"):
        pin_name(name, tmp_path)


@pytest.mark.parametrize("content", ["{", "[]", '{"name": {}}', '{"a@b": {"source": "a"}}'])
def test_corrupt_record_of_encoders_raises_user_error(directory, content):
    (directory / "encoders.json").write_text(content)
    with pytest.raises(UserError, match="encoders.json is corrupt"):
        pin_name(directory)
