"""The standard ResNets (He et al. 2016), as torchvision, timm and transformers lay them out."""

import math
import re
from dataclasses import dataclass
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from s3_jax.models.batch_norm import NORM_EPSILON, TrainMode
from s3_jax.models.encoders.registry import register_encoder, round_image_size
from s3_jax.models.layers import average_pool, conv, norm, norm_relu
from s3_jax.models.pretrained import (
    LEAF_NAMES,
    FlatVariables,
    Preprocessing,
    Pretrained,
    VariablePath,
)

# The template of a block's name, and the names of the layers.
_TIMM_BLOCK = "layer{stage_number}.{block_index}"
_TIMM_NAMES = {
    "stem": "conv1",
    "stem_norm": "bn1",
    "shortcut": "downsample.0",
    "shortcut_norm": "downsample.1",
    **{f"norm{number}": f"bn{number}" for number in (1, 2, 3)},
}
_TRANSFORMERS_BLOCK = "encoder.stages.{stage_index}.layers.{block_index}"
_TRANSFORMERS_NAMES = {
    "stem": "embedder.embedder.convolution",
    "stem_norm": "embedder.embedder.normalization",
    "shortcut": "shortcut.convolution",
    "shortcut_norm": "shortcut.normalization",
    **{f"conv{index + 1}": f"layer.{index}.convolution" for index in range(3)},
    **{f"norm{index + 1}": f"layer.{index}.normalization" for index in range(3)},
}


@dataclass(frozen=True)
class ResNetConfig:
    """The field names are keys in encoders.json. The tuples have one value for each stage."""

    family: str  # "timm", or "resnet" for transformers' names
    stem_width: int
    depths: tuple[int, ...]
    widths: tuple[int, ...]
    bottleneck_widths: tuple[int, ...] = ()  # empty for basic blocks
    strides_first_stage: bool = False
    strides_first_layer: bool = False  # of a bottleneck, in place of its 3 x 3 layer

    def list_layers(self, stage: int, stride: int) -> tuple[tuple[int, int, int], ...]:
        """The width, kernel size and stride of each convolution in a block of `stage`."""
        width = self.widths[stage]
        if not self.bottleneck_widths:
            return (width, 3, stride), (width, 3, 1)
        inner_width = self.bottleneck_widths[stage]
        first, second = (stride, 1) if self.strides_first_layer else (1, stride)
        return (inner_width, 1, first), (inner_width, 3, second), (width, 1, 1)


class ResidualBlock(nn.Module):
    config: ResNetConfig
    stage: int
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array, train: TrainMode) -> jax.Array:
        y, layers = x, self.config.list_layers(self.stage, self.stride)
        for number, (features, size, stride) in enumerate(layers, start=1):
            y = conv(features, size, stride, x.dtype, f"conv{number}")(y)
            y = (norm_relu if number < len(layers) else norm)(y, train, f"norm{number}")
        if self.stride != 1 or x.shape[-1] != y.shape[-1]:
            x = conv(y.shape[-1], 1, self.stride, x.dtype, "shortcut")(x)
            x = norm(x, train, "shortcut_norm")
        return nn.relu(x + y)


class ResNet(nn.Module):
    config: ResNetConfig

    @nn.compact
    def __call__(self, x: jax.Array, train: TrainMode) -> jax.Array:
        config = self.config
        x = norm_relu(conv(config.stem_width, 7, 2, x.dtype, "stem")(x), train, "stem_norm")
        x = nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
        for stage, depth in enumerate(config.depths):
            for block in range(depth):
                stride = 2 if block == 0 and (stage > 0 or config.strides_first_stage) else 1
                name = f"stage{stage + 1}_block{block + 1}"
                x = ResidualBlock(config, stage, stride, name=name)(x, train)
        return average_pool(x)


def get_he_normal_std(path: VariablePath, kernel_shape: tuple[int, ...]) -> float | None:
    """√(2 / fan_out) for a convolution, as in torchvision. None for any other layer."""
    if len(kernel_shape) != 4:
        return None
    height, width, _, output_count = kernel_shape
    return math.sqrt(2 / (height * width * output_count))


def get_resnet_tensor_name(family: str, path: VariablePath) -> str:
    """For timm, ("stage2_block1", "norm1", "scale") -> "layer2.0.bn1.weight"."""
    is_timm = family == "timm"
    names = LEAF_NAMES | (_TIMM_NAMES if is_timm else _TRANSFORMERS_NAMES)

    def translate(name: str) -> str:
        if match := re.fullmatch(r"stage(\d+)_block(\d+)", name):
            stage, block = map(int, match.groups())
            template = _TIMM_BLOCK if is_timm else _TRANSFORMERS_BLOCK
            return template.format(stage_number=stage, stage_index=stage - 1, block_index=block - 1)
        return names.get(name, name)

    return ".".join(map(translate, path))


def _limit_filter_norms(variables: FlatVariables) -> FlatVariables:
    """The same function, with every filter but the stem's scaled to a norm of at most 1.

    Ahead of a BatchNorm, a filter's effective learning rate falls with its squared norm. timm's
    optimizer left norms up to fourteen times those of SGD, so the deep layers would hardly learn.
    """
    for path in [path for path in variables if path[-1] == "kernel" and "stem" not in path]:
        *block, layer = path[1:-1]
        norm_name = "shortcut_norm" if layer == "shortcut" else layer.replace("conv", "norm")
        mean, variance = (("batch_stats", *block, norm_name, name) for name in ("mean", "var"))
        factor = 1 / np.maximum(np.sqrt(np.sum(variables[path] ** 2, axis=(0, 1, 2))), 1)
        variables[path] = variables[path] * factor
        variables[mean] = variables[mean] * factor
        variables[variance] = (variables[variance] + NORM_EPSILON) * factor**2 - NORM_EPSILON
    return variables


def get_resnet_options(
    family: str, repository: str, revision: str, width: int | None, preprocessing: Preprocessing
) -> dict[str, Any]:
    """The fields of `EncoderSpec`. The arguments after `family` are those of `Pretrained`."""
    get_tensor_name = partial(get_resnet_tensor_name, family)
    return {
        "pretrained": Pretrained(
            repository, width, get_tensor_name, _limit_filter_norms, revision, preprocessing
        ),
        "get_initial_std": get_he_normal_std,
        "supports_interleaving": True,
        "get_image_size": round_image_size,
    }


def _get_timm_options(repository: str, revision: str) -> dict[str, Any]:
    return get_resnet_options("timm", repository, revision, 64, Preprocessing())


def _list_widths(first_width: int) -> tuple[int, ...]:
    return tuple(first_width * 2**stage for stage in range(4))


@register_encoder(
    "resnet18",
    default_for=("large",),
    **_get_timm_options("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"),
)
def create_resnet18(width: int) -> ResNet:
    """[B, H, W, 3] -> [B, 8·width]. The standard width is 64."""
    return ResNet(ResNetConfig("timm", width, (2, 2, 2, 2), _list_widths(width)))


@register_encoder(
    "resnet50",
    **_get_timm_options("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef"),
)
def create_resnet50(width: int) -> ResNet:
    """[B, H, W, 3] -> [B, 32·width]. The standard width is 64."""
    widths = _list_widths(4 * width), _list_widths(width)
    return ResNet(ResNetConfig("timm", width, (3, 4, 6, 3), *widths))
