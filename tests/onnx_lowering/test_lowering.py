"""ONNX Runtime on a lowered function, against JAX on the function itself."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest

import s3_jax
from s3_jax.config.schema import validate_config
from s3_jax.inference.predictor import classify_images
from s3_jax.models.encoders.registry import ENCODERS
from s3_jax.models.factory import build_network_without_data
from s3_jax.models.initialization import get_variable_shapes
from s3_jax.onnx_lowering import UnsupportedOperationError, lower_to_onnx

KERNEL = np.random.default_rng(0).normal(size=(3, 2, 2, 6)).astype(np.float32)
LAYOUT = ("NHWC", "HWIO", "NHWC")
FUNCTIONS = {
    "activations": lambda x: nn.elu(x) + nn.silu(x) + nn.leaky_relu(x) + nn.relu6(4 * x),
    "gelu": lambda x: nn.gelu(x) + nn.gelu(-x, approximate=False) + jax.lax.erf(x),
    "unary": lambda x: jnp.log1p(abs(x)) + jnp.sin(x) * jnp.cos(2 * x) * jnp.sign(x) + x**3,
    "powers": lambda x: jnp.log(abs(x) ** 1.5 + 1) + jnp.sqrt(x**2) + (2 + abs(x)) ** -1,
    "comparisons": lambda x: (
        (x.astype(int) == 0)
        + 2.0 * (x.astype(int) != 1)
        + (x <= 0) * ~(x < -1)
        + ((x > 1) | (x < -2))
    ),
    "reductions": lambda x: x.min((1, 3)) + nn.logsumexp(x, (1, 3)) + x.var((1, 3)),
    "batch mean": lambda x: x - x.mean(0, keepdims=True),
    "two batch axes": lambda x: jnp.einsum("ahwc,bhwc->abh", x, x),
    "einsum": lambda x: jnp.einsum("nhwc,nvwd->ncwvhd", x, 1 - x),
    "slices": lambda x: (
        x[:, 1:6:2, ::-1, 1:3] + x[:, -1:, :, :2] + x[:, np.array([4, 0, 4]), :, 2:]
    ),
    "index": lambda x: x[:, 2, :, -1] + jnp.roll(x, 2, 2)[:, 0].sum(2),
    "padding": lambda x: (
        jnp.pad(x, ((0, 0), (1, 2), (2, 0), (0, 0)), "reflect")
        + jnp.pad(x, ((0, 0), (3, 0), (1, 1), (0, 0)), constant_values=0.5)
    ),
    "reshape": lambda x: jax.lax.reshape(x, (x.shape[0], 42, 4), (0, 2, 1, 3)),
    "stack": lambda x: jnp.stack(jnp.unstack(x, axis=3)[::-1], axis=1),
    "pooling": lambda x: (
        nn.avg_pool(x, (3, 2), (2, 1), "SAME") + nn.max_pool(x - 9, (2, 3), (2, 1), "SAME")
    ),
    "convolution": lambda x: jax.lax.conv_general_dilated(
        x, KERNEL, (2, 1), ((1, 0), (2, 1)), None, (1, 2), LAYOUT, feature_group_count=2
    ),
    "checkpoint": jax.checkpoint(lambda x: jax.lax.stop_gradient(x) * 2),
}


def lower(function, images):
    shape = (*jax.export.symbolic_shape("N"), *images.shape[1:])
    program = jax.make_jaxpr(function)(jax.ShapeDtypeStruct(shape, images.dtype))
    return lower_to_onnx(program, "x", "y")


def run_model(model, images):
    onnx.checker.check_model(model, full_check=True)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": images})[0]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_matches_jax(name):
    images = np.random.default_rng(0).normal(size=(3, 7, 6, 4)).astype(np.float32)
    expected = jax.jit(FUNCTIONS[name])(images)
    actual = run_model(lower(FUNCTIONS[name], images), images)
    np.testing.assert_allclose(actual, expected, 1e-5, 1e-5, strict=True)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: jnp.sort(x, axis=1), "primitive 'sort'"),
        (lambda x: x[:, np.array([0, 1]), np.array([1, 0])], "index"),
        (lambda x: jax.lax.pad(x, 0.0, [(0, 0, 0), (0, 0, 1), (0, 0, 0)]), "between elements"),
    ],
)
def test_unsupported_operation_is_named(function, message):
    with pytest.raises(UnsupportedOperationError, match=message):
        lower(function, np.zeros((2, 3, 3), np.float32))


def test_weights_that_are_applied_twice_are_stored_once():
    kernel = np.random.default_rng(0).normal(size=(100, 100)).astype(np.float32)
    model = lower(lambda x: x @ kernel.T + jnp.tanh(x) @ kernel.T, kernel)
    assert kernel.nbytes < model.ByteSize() < 1.1 * kernel.nbytes


# The tests of the export cover these two with their pretrained weights.
@pytest.mark.parametrize("encoder", sorted(set(ENCODERS) - {"dinov2_small", "resnet18"}))
def test_encoder_matches_jax(encoder, single_device_mesh):
    fields = {"model.encoder": encoder, "model.width": 4}
    if encoder == "small_convnet":
        fields |= {"data.margin": 2, "augment.flip": True, "augment.test_mirror": True}
    config = validate_config(s3_jax.get_config("digits", fields))
    network = build_network_without_data(config, 3, single_device_mesh)
    random = np.random.default_rng(0)

    def create_variable(path, spec):
        if path[-1].key in ("var", "scale"):
            return random.uniform(0.5, 1.5, spec.shape).astype(np.float32)
        std = np.prod(spec.shape[:-1]) ** -0.5 if spec.ndim > 1 else 0.1
        return random.normal(0, std, spec.shape).astype(np.float32)

    variables = jax.tree.map_with_path(
        create_variable, get_variable_shapes(network, (33, 33, 3), 0)
    )
    images = random.integers(256, size=(3, 33, 33, 3), dtype=np.uint8)

    def compute_outputs(x):
        return jnp.hstack(classify_images(variables, x, None, network, config))

    expected = np.asarray(jax.jit(compute_outputs)(images))
    tolerance = 1e-5 * abs(expected).max()
    assert np.ptp(expected, axis=0).max() > 10 * tolerance  # the output depends on the image
    np.testing.assert_allclose(
        run_model(lower(compute_outputs, images), images), expected, atol=tolerance
    )
