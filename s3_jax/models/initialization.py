"""A new network's variables: pretrained, from Flax's initializers, or as PyTorch draws them."""

import math
from functools import partial
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from s3_jax.errors import UserError
from s3_jax.models.checkpoints.weights import load_pretrained_variables
from s3_jax.models.encoders.registry import ENCODERS, find_pretrained, use_pytorch_default
from s3_jax.models.network import FeatureExtractor, Network
from s3_jax.models.pretrained import VariablePath

type Variables = dict[str, Any]  # "params" and "batch_stats"
type _Shapes = dict[VariablePath, tuple[int, ...]]


def get_variable_shapes(network: Network, image_shape: tuple[int, ...], margin: int) -> Variables:
    """`image_shape` is (height, width, 3) as stored, with `margin` extra pixels on each side."""
    images = jax.ShapeDtypeStruct(_get_input_shape(image_shape, margin), np.uint8)
    shapes = jax.eval_shape(partial(_initialize_with_flax, network, 0), images)
    if other_collections := sorted(shapes.keys() - {"params", "batch_stats"}):
        raise UserError(
            f"The encoder {network.encoder_name!r} has variables in {other_collections}. "
            "Only the collections 'params' and 'batch_stats' are trained and saved."
        )
    return shapes


def initialize_variables(
    network: Network,
    image_shape: tuple[int, ...],
    seed: int,
    pretrained: bool = False,
    head_std: float | None = None,
    margin: int = 0,
) -> Variables:
    """The variables before the first step.

    The encoder's are loaded if `pretrained`, else come from its `get_initial_std`, else from its
    Flax initializers. PyTorch's default is uniform in ±1/√fan_in for kernels and biases, and the
    identity for normalizations. With `head_std`, the heads' kernels are N(0, `head_std`).

    NumPy does the sampling, because compiling one random draw for each layer takes ten seconds.
    """
    spec = ENCODERS[network.encoder_name]
    shapes = _flatten_shapes(get_variable_shapes(network, image_shape, margin))
    values = {}
    if pretrained:
        values = _load_encoder(network.encoder_name, network.width, shapes)
    elif spec.get_initial_std is None:
        images = np.zeros(_get_input_shape(image_shape, margin), np.uint8)
        variables = jax.jit(partial(_initialize_with_flax, network, seed))(images)
        values = _filter_encoder(flatten_dict(jax.device_get(variables)))

    random = np.random.default_rng(seed)
    get_initial_std = spec.get_initial_std or use_pytorch_default
    for path in sorted(shapes.keys() - values.keys()):
        kernel_shape = shapes.get((*path[:-1], "kernel"), ())
        std = get_initial_std(path, kernel_shape)
        if kernel_shape and path[1] != "encoder" and head_std is not None:
            std = head_std
        values[path] = _sample_variable(random, path[-1], shapes[path], kernel_shape, std)
    return unflatten_dict(dict(sorted(values.items())))


def load_extractor_variables(extractor: FeatureExtractor, image_size: int) -> Variables:
    """The pretrained weights of `extractor`, for square images of `image_size` pixels."""
    images = jax.ShapeDtypeStruct((1, image_size, image_size, 3), np.uint8)
    shapes = _flatten_shapes(jax.eval_shape(lambda x: extractor.init(jax.random.key(0), x), images))
    return unflatten_dict(_load_encoder(extractor.encoder_name, extractor.width, shapes))


def drop_heads(variables: Variables, *head_names: str) -> Variables:
    return {
        collection: {name: module for name, module in modules.items() if name not in head_names}
        for collection, modules in variables.items()
    }


def _get_input_shape(image_shape: tuple[int, ...], margin: int) -> tuple[int, ...]:
    height, width, _ = image_shape
    return 1, height - 2 * margin, width - 2 * margin, 3


def _initialize_with_flax(network: Network, seed: int, images: jax.Array) -> Any:
    return network.init(jax.random.key(seed), images, method="call_all_modules")


def _flatten_shapes(variables: Any) -> _Shapes:
    return {path: leaf.shape for path, leaf in flatten_dict(variables).items()}


def _filter_encoder[T](values: dict[VariablePath, T]) -> dict[VariablePath, T]:
    return {path: value for path, value in values.items() if path[1] == "encoder"}


def _load_encoder(encoder_name: str, width: int, shapes: _Shapes) -> dict[VariablePath, np.ndarray]:
    return load_pretrained_variables(find_pretrained(encoder_name, width), _filter_encoder(shapes))


def _sample_variable(
    random: np.random.Generator,
    name: str,
    shape: tuple[int, ...],
    kernel_shape: tuple[int, ...],
    std: float | None,
) -> np.ndarray:
    """With `std`, a bias is zero and any other variable is normal. Else PyTorch's default."""
    if std is not None and name == "bias":
        return np.zeros(shape, np.float32)
    if std is not None:
        return random.standard_normal(shape, np.float32) * np.float32(std)
    if not kernel_shape:
        return np.full(shape, name in ("scale", "var"), np.float32)
    bound = math.prod(kernel_shape[:-1]) ** -0.5
    return random.uniform(-bound, bound, shape).astype(np.float32)
