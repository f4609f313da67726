"""An encoder as the config and the tensors of transformers' model of its family."""

from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from s3_jax.models.checkpoints.transformers_configs import compute_dinov2_hidden_count
from s3_jax.models.checkpoints.weights import convert_to_tensors
from s3_jax.models.encoders.resnet import ResNet, ResNetConfig, get_resnet_tensor_name
from s3_jax.models.encoders.transformer_names import get_transformer_tensor_name
from s3_jax.models.encoders.vision_transformer import (
    TransformerConfig,
    VisionTransformer,
    resize_positions,
)
from s3_jax.models.pretrained import FlatVariables

_POSITIONS = ("params", "encoder", "positions")


class Backbone(NamedTuple):
    config: dict[str, Any]  # of config.json
    tensors: dict[str, np.ndarray]


def convert_backbone(
    module: nn.Module, variables: FlatVariables, image_size: int
) -> Backbone | None:
    """For square images of `image_size` pixels. None if transformers has no such model."""
    if isinstance(module, ResNet):
        return _convert_resnet(module.config, variables)
    if isinstance(module, VisionTransformer) and module.config.family != "timm":
        return _convert_transformer(module.config, variables, image_size)
    return None


def _convert_resnet(config: ResNetConfig, variables: FlatVariables) -> Backbone | None:
    if config.bottleneck_widths not in ((), tuple(width // 4 for width in config.widths)):
        return None
    values = {
        "model_type": "resnet",
        "embedding_size": config.stem_width,
        "hidden_sizes": config.widths,
        "depths": config.depths,
        "layer_type": "bottleneck" if config.bottleneck_widths else "basic",
        "downsample_in_first_stage": config.strides_first_stage,
        "downsample_in_bottleneck": config.strides_first_layer,
    }
    return Backbone(
        values, convert_to_tensors(variables, partial(get_resnet_tensor_name, "resnet"))
    )


def _convert_transformer(
    config: TransformerConfig, variables: FlatVariables, image_size: int
) -> Backbone:
    """The positions are resized here, since most families by default refuse another size."""
    grid_size, positions = image_size // config.patch_size, variables[_POSITIONS]
    grid = np.asarray(resize_positions(config, jnp.asarray(positions), grid_size, grid_size))
    parts = positions[:, : config.prefix_position_count], grid.reshape(1, grid_size**2, -1)
    variables = variables | {_POSITIONS: np.concatenate(parts, axis=1)}
    tensors = convert_to_tensors(variables, partial(get_transformer_tensor_name, config))
    values = {
        "model_type": config.family,
        "hidden_size": config.feature_count,
        "intermediate_size": config.hidden_count,
        "num_hidden_layers": config.block_count,
        "num_attention_heads": config.head_count,
        "image_size": image_size,
        "patch_size": config.patch_size,
        "hidden_act": config.activation,
        "layer_norm_eps": config.epsilon,
        "qkv_bias": config.has_qkv_bias,
    }
    if "dinov2" in config.family:
        values |= {"mlp_ratio": _find_mlp_ratio(config), "use_swiglu_ffn": config.is_gated}
        values |= {"num_register_tokens": config.register_count}
        tensors["embeddings.mask_token"] = np.zeros((1, config.feature_count), np.float32)
    for name, shape in [
        ("embeddings.class_embedding", (-1,)),
        ("embeddings.position_embedding.weight", (-1, config.feature_count)),
    ]:
        if name in tensors:
            tensors[name] = tensors[name].reshape(shape)
    return Backbone(values, tensors)


def _find_mlp_ratio(config: TransformerConfig) -> float:
    """A whole number if one gives `hidden_count`, since transformers' config requires one."""
    for ratio in range(1, 65):
        hidden_count = compute_dinov2_hidden_count(config.feature_count, ratio, config.is_gated)
        if hidden_count == config.hidden_count:
            return ratio
    return config.hidden_count / config.feature_count * (1.5 if config.is_gated else 1)
