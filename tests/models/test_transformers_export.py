"""Each family's export, with a random head, through the lines of the manual."""

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from s3_jax import UserError
from s3_jax.config.record import Record
from s3_jax.config.schema import validate_config
from s3_jax.inference.predictor import classify_images
from s3_jax.models.checkpoints.transformers_files import HEAD_FILE, create_transformers_files
from s3_jax.models.factory import build_network
from s3_jax.models.initialization import initialize_variables
from tests.support.checkpoints import classify_with_transformers, create_images, pin_name
from tests.support.oracles.torch_checkpoints import save_checkpoint


def create_record(fields, image_shape=(48, 48, 3)):
    return Record(validate_config(fields), ["a", "b", 3], {"image_shape": image_shape})


@pytest.mark.parametrize(
    ("name", "head", "is_stock"),
    [
        ("vit", "linear", True),
        ("registers", "linear", True),
        ("clip", "linear", False),
        ("siglip", "probe", False),
        ("resnet", "linear", True),
    ],
)
def test_export_has_the_networks_probabilities(name, head, is_stock, tmp_path, single_device_mesh):
    """The crop of 40 pixels is not the checkpoint's size."""
    save_checkpoint(name, tmp_path / "source")
    model = {"encoder": pin_name(tmp_path / "source"), "pretrained": True, "head": head}
    record = create_record({"model": model, "data.margin": 4})
    network, images = build_network(record, single_device_mesh), create_images(3, 48, 48)
    variables = initialize_variables(network, images.shape[1:], 0, pretrained=True, margin=4)
    random = np.random.default_rng(0)
    for module in {"classifier", "mixer"} & variables["params"].keys():
        for array in variables["params"][module].values():
            array += random.normal(0, 0.003 if module == "classifier" else 0.3, array.shape)

    for file_name, content in create_transformers_files(
        record, flatten_dict(variables, sep="/")
    ).items():
        (tmp_path / file_name).write_bytes(content)

    classify = jax.jit(lambda v, x: classify_images(v, x, None, network, record.config))
    expected = np.asarray(classify(variables, images).probabilities)
    assert (tmp_path / HEAD_FILE).exists() != is_stock
    assert np.ptp(expected, axis=0).max() > 0.002
    np.testing.assert_allclose(classify_with_transformers(tmp_path, images), expected, 0, 2e-5)


@pytest.mark.parametrize(
    ("fields", "image_shape", "message"),
    [
        ({"model.encoder": "small_convnet"}, (8, 8, 3), "no model for the encoder small_convnet"),
        ({"model.encoder": "resnet18"}, (8, 9, 3), "square images.*got 8 x 9"),
        ({"model.encoder": "resnet18", "augment.test_mirror": True}, (8, 8, 3), "test_mirror"),
    ],
)
def test_run_that_transformers_cannot_express_is_refused(fields, image_shape, message):
    with pytest.raises(UserError, match=f"{message}.*--format=onnx"):
        create_transformers_files(create_record(fields, image_shape), {})
