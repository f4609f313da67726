import socket

import huggingface_hub
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from flax.traverse_util import flatten_dict
from huggingface_hub import constants as hub_settings  # now, while the cache is the lasting one
from PIL import Image
from safetensors.numpy import save
from sklearn.datasets import load_sample_images

from s3_jax.errors import UserError
from s3_jax.models.encoders.registry import ENCODERS
from s3_jax.models.initialization import initialize_variables
from s3_jax.models.network import Network
from s3_jax.models.pretrained import PIXEL_MEAN, PIXEL_STD, fetch_hub_file
from s3_jax.models.resizing import (
    compute_adaptive_average_weights,
    compute_antialiased_bicubic_weights,
    compute_bicubic_weights,
    resize_grid,
)
from tests.support.oracles import torch_encoders

SHAPE = (32, 32, 3)


def create_network(encoder, width=64, dtype=jnp.float32):
    return Network(encoder, width, 100, 64, 32, PIXEL_MEAN, PIXEL_STD, dtype)


def load_photographs(height, width):
    images = map(Image.fromarray, load_sample_images().images)
    return np.stack([image.resize((width, height)) for image in images])


def compute_features(network, variables, images):
    return jax.jit(lambda v, x: network.apply(v, x, train=False)[0])(variables, images)


def assert_normal(layer, std):
    kernel = layer["kernel"]
    assert kernel.std() == pytest.approx(std, rel=0.1)
    assert np.abs(kernel).max() > 2.5 * std  # a uniform draw ends at 1.73 deviations
    assert not np.any(layer.get("bias", 0))


def assert_uniform(layer):
    bound = np.prod(layer["kernel"].shape[:-1]) ** -0.5
    for values in layer.values():
        assert 0.8 * bound < np.abs(values).max() <= bound


@pytest.mark.parametrize(
    ("encoder", "repository", "oracle", "size"),
    [
        ("resnet18", "timm/resnet18.a1_in1k", torch_encoders.compute_resnet_features, (75, 98)),
        ("resnet50", "timm/resnet50.a1_in1k", torch_encoders.compute_resnet_features, (224, 224)),
        (
            "dinov2_small",
            "facebook/dinov2-small",
            torch_encoders.compute_dinov2_features,
            (224, 224),
        ),
        (
            "dinov2_small",
            "facebook/dinov2-small",
            torch_encoders.compute_dinov2_features,
            (45, 100),
        ),
    ],
)
def test_pretrained_features_are_pytorchs(encoder, repository, oracle, size):
    images, network = load_photographs(*size), create_network(encoder)
    variables = initialize_variables(network, images.shape[1:], 0, pretrained=True)
    expected = oracle(repository, images)
    assert np.abs(expected[0] - expected[1]).max() > 1
    np.testing.assert_allclose(compute_features(network, variables, images), expected, 0, 1e-3)


def test_vgg_is_pytorchs_with_a_fifth_of_the_features_dropped(monkeypatch):
    images, network = load_photographs(64, 100), create_network("vgg19", 4)
    variables = initialize_variables(network, images.shape[1:], 0)
    expected = torch_encoders.compute_vgg19_features(variables["params"]["encoder"], 4, images)

    def compute_training_features(variables, key):
        outputs, _ = network.apply(
            variables, images, train=True, mutable="batch_stats", rngs={"dropout": key}
        )
        return outputs[0]

    # With every unit of the last layer at 1, what comes out is dropout's own mask.
    ones = jax.tree.map(np.copy, variables)
    ones["params"]["encoder"]["dense2"]["kernel"][:] = 0
    ones["params"]["encoder"]["dense2"]["bias"][:] = 1
    keys = jax.random.split(jax.random.key(0), 20)
    masks = np.asarray(jax.jit(jax.vmap(compute_training_features, (None, 0)))(ones, keys))
    np.testing.assert_allclose(np.unique(masks), [0, 1.25])
    assert np.mean(masks == 0) == pytest.approx(0.2, abs=0.02)
    assert np.any(masks[0] != masks[1])

    monkeypatch.setattr("s3_jax.models.encoders.vgg.DROPOUT", 0.0)
    features = jax.jit(compute_training_features)(variables, keys[0])
    np.testing.assert_allclose(features, expected, 0, 1e-3 * expected.max())


@pytest.mark.parametrize(("old", "new"), [((37, 37), (1, 50)), ((2, 10), (7, 7)), ((7, 1), (7, 7))])
def test_resizing_is_pytorchs(old, new):
    grid = np.random.default_rng(0).standard_normal((2, *old, 3), np.float32)
    tensor = torch.tensor(grid).permute(0, 3, 1, 2)
    for weights, expected in [
        (compute_bicubic_weights, F.interpolate(tensor, new, mode="bicubic")),
        (
            compute_antialiased_bicubic_weights,
            F.interpolate(tensor, new, mode="bicubic", antialias=True),
        ),
        (compute_adaptive_average_weights, F.adaptive_avg_pool2d(tensor, new)),
    ]:
        np.testing.assert_allclose(
            resize_grid(grid, *new, weights), expected.movedim(1, 3), 0, 1e-4
        )


@pytest.mark.parametrize(
    ("encoder", "size", "features"),
    [
        ("resnet18", (1, 9), 512),
        ("resnet50", (8, 8), 2048),
        ("vgg19", (8, 40), 4096),
        ("dinov2_small", (14, 30), 384),
    ],
)
def test_encoder_computes_in_the_input_dtype_and_returns_float32(encoder, size, features):
    def run(x):
        return ENCODERS[encoder].create_module(64).init_with_output(jax.random.key(0), x, True)

    images = jax.ShapeDtypeStruct((2, *size, 3), jnp.bfloat16)
    program, (output, variables) = jax.make_jaxpr(run, return_shape=True)(images)
    assert (output.shape, output.dtype) == ((2, features), jnp.float32)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(variables)} == {"float32"}
    products = [
        step.outvars[0].aval.dtype.name
        for step in program.eqns
        if step.primitive.name in ("conv_general_dilated", "dot_general")
        and step.params["precision"] is None  # leaves out resizing
    ]
    assert set(products) == {"bfloat16"}


def test_dinov2_rejects_images_smaller_than_a_patch():
    with pytest.raises(UserError, match="at least 14 x 14 pixels; got 13 x 32"):
        initialize_variables(create_network("dinov2_small"), (13, 32, 3), 0)


def test_resnet_has_he_normal_initialization_and_default_heads():
    params = initialize_variables(create_network("resnet18", 16), SHAPE, 0)["params"]
    assert_normal(params["encoder"]["stem"], (2 / (49 * 16)) ** 0.5)
    assert_normal(params["encoder"]["stage4_block1"]["conv1"], (2 / (9 * 128)) ** 0.5)
    assert_uniform(params["classifier"])


def test_vgg_dense_layers_have_a_small_initial_std():
    params = initialize_variables(create_network("vgg19", 4), SHAPE, 0)["params"]
    assert_normal(params["encoder"]["stage4_conv1"], (2 / (9 * 32)) ** 0.5)
    for layer in (params["encoder"]["dense1"], params["encoder"]["dense2"], params["classifier"]):
        assert_normal(layer, 0.005)
    assert_uniform(params["projector"]["hidden"])


def test_head_std_sets_the_heads_alone():
    params = initialize_variables(create_network("small_convnet", 16), SHAPE, 0, head_std=0.001)[
        "params"
    ]
    assert_normal(params["classifier"], 0.001)
    for head in ("projector", "predictor"):
        assert_normal(params[head]["hidden"], 0.001)
        assert_normal(params[head]["output"], 0.001)
        assert np.all(params[head]["norm"]["scale"] == 1)
    assert_uniform(params["encoder"]["conv2"])


def test_dinov2_has_vit_initialization():
    params = initialize_variables(create_network("dinov2_small"), SHAPE, 0)["params"]
    for path, values in flatten_dict(params["encoder"]).items():
        if path[-1] in ("scale", "bias"):
            assert np.all(values == (path[-1] == "scale")), path
        else:
            assert values.std() == pytest.approx(0.02, rel=0.15), path
    assert_uniform(params["classifier"])


@pytest.mark.parametrize(
    ("encoder", "message"),
    [("small_convnet", "choose from: dinov2_small, resnet18"), ("resnet18", "model.width to 64")],
)
def test_missing_pretrained_weights_raise_user_error(encoder, message):
    with pytest.raises(UserError, match=message):
        initialize_variables(create_network(encoder, 8), SHAPE, 0, pretrained=True)


def test_cached_weights_need_no_network(monkeypatch):
    file = fetch_hub_file("timm/resnet18.a1_in1k", "model.safetensors")

    def fail_test(*arguments, **options):
        pytest.fail("The network was used.")

    monkeypatch.setattr(socket, "getaddrinfo", fail_test)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail_test)
    assert fetch_hub_file("timm/resnet18.a1_in1k", "model.safetensors") == file


@pytest.fixture
def empty_hub_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(hub_settings, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(hub_settings, "HF_HUB_OFFLINE", True)
    return tmp_path


def test_failed_download_error_gives_the_download_command(empty_hub_cache):
    with pytest.raises(UserError, match="hf download timm/resnet18.a1_in1k model.safetensors"):
        initialize_variables(create_network("resnet18"), SHAPE, 0, pretrained=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"truncated", "cannot be read"), (save({"other": np.zeros(1)}), "that fits the encoder")],
    ids=["corrupt", "foreign"],
)
def test_invalid_cached_file_raises_user_error(empty_hub_cache, content, message):
    commit = ENCODERS["resnet18"].pretrained.revision
    directory = empty_hub_cache / "models--timm--resnet18.a1_in1k" / "snapshots" / commit
    directory.mkdir(parents=True)
    (directory / "model.safetensors").write_bytes(content)
    with pytest.raises(UserError, match=f"{commit}.model.safetensors.*{message}.*Delete it"):
        initialize_variables(create_network("resnet18"), SHAPE, 0, pretrained=True)
