"""The encoder that a checkpoint of timm holds.

Its config.json names a function of timm. The tensors' shapes give most of what that function sets,
and the name gives the rest. A name or an argument that is not known here is refused.
"""

import re
from collections.abc import Mapping
from typing import Any

from s3_jax.models.checkpoints.description import (
    Description,
    UnsupportedArchitectureError,
    create_preprocessing,
    parse_count,
    parse_square_size,
)
from s3_jax.models.checkpoints.files import CheckpointFiles
from s3_jax.models.checkpoints.weights import Shape, StoredTensors
from s3_jax.models.encoders.resnet import ResNetConfig
from s3_jax.models.encoders.vision_transformer import TransformerConfig

_HEAD_COUNTS = {
    **{"tiny": 3, "xsmall": 4, "wee": 4, "little": 5, "small": 6, "medium": 8, "mediumd": 8},
    **{"betwixt": 10, "base": 12, "large": 16, "huge": 16, "giant": 16, "gigantic": 16},
}
_GIANT_DINOV2_HEAD_COUNT = 24
_TRANSFORMER_NAME = re.compile(
    rf"(?:vit|deit3?)_(?P<size>{'|'.join(_HEAD_COUNTS)})_patch\d+_"
    r"(?:(?:clip_|clip_quickgelu_|reg\d_gap_)?\d+(?:_miil)?|(?:reg4_)?dinov2)"
)
_RESNET_NAME = re.compile(r"resnet\d+|wide_resnet\d+_2")
# Those of `model_args` that are read, that show in the shapes, or that inference ignores.
_KNOWN_ARGUMENTS = {
    *("num_heads", "global_pool", "img_size", "dynamic_img_size", "num_classes", "in_chans"),
    *("patch_size", "embed_dim", "depth", "mlp_ratio", "qkv_bias", "init_values", "fc_norm"),
    *("class_token", "reg_tokens", "no_embed_class", "pre_norm", "layers", "channels"),
    *("base_width", "drop_rate", "drop_path_rate", "attn_drop_rate", "proj_drop_rate"),
}
_POOLINGS = {"token": "token", "avg": "mean"}


def describe_timm_checkpoint(files: CheckpointFiles, config: Mapping[str, Any]) -> Description:
    name, arguments = str(config["architecture"]), dict(config.get("model_args") or {})
    match = _TRANSFORMER_NAME.fullmatch(name)
    if not match and not _RESNET_NAME.fullmatch(name):
        raise UnsupportedArchitectureError(f"timm's {name}")
    default_pooling = "token" if match and "_gap_" not in name else "avg"
    pooling = arguments.get("global_pool") or config.get("global_pool") or default_pooling
    unsupported = {key: arguments[key] for key in sorted(arguments.keys() - _KNOWN_ARGUMENTS)}
    if pooling not in (_POOLINGS if match else ("avg",)):
        unsupported["global_pool"] = pooling
    inputs = config.get("pretrained_cfg", config)  # early configs are flat
    channel_count, *size = inputs["input_size"]
    if arguments.get("in_chans", channel_count) != 3:
        unsupported["in_chans"] = arguments.get("in_chans", channel_count)
    if unsupported:
        raise UnsupportedArchitectureError(f"timm's {name} with {unsupported}")

    image_size = parse_square_size("input_size", arguments.get("img_size") or size)
    preprocessing = create_preprocessing(inputs["mean"], inputs["std"], 1 / 255, image_size)
    tensors = StoredTensors(files)
    prefix = tensors.find_prefix(["pos_embed" if match else "conv1.weight"])
    shapes = {key.removeprefix(prefix): shape for key, shape in tensors.shapes.items()}
    if not match:
        return Description(_parse_resnet(shapes), preprocessing)
    is_gated = match["size"] == "giant" and name.endswith("dinov2")
    head_count = _GIANT_DINOV2_HEAD_COUNT if is_gated else _HEAD_COUNTS[match["size"]]
    options = {
        "head_count": parse_count("num_heads", arguments.get("num_heads", head_count)),
        "epsilon": 1e-5 if "_clip_" in name else 1e-6,
        "activation": "silu" if is_gated else "quick_gelu" if "quickgelu" in name else "gelu",
        "is_gated": is_gated,
        "pooling": _POOLINGS[pooling],
    }
    return Description(_parse_transformer(shapes, image_size, options), preprocessing)


def _parse_transformer(
    shapes: Mapping[str, Shape], image_size: int, options: Mapping[str, Any]
) -> TransformerConfig:
    feature_count, _, patch_size, _ = shapes["patch_embed.proj.weight"]
    grid_size = image_size // patch_size
    config = TransformerConfig(
        family="timm",
        feature_count=feature_count,
        block_count=_count_blocks(shapes, "blocks"),
        hidden_count=shapes["blocks.0.mlp.fc2.weight"][1],
        patch_size=patch_size,
        grid_size=grid_size,
        has_qkv_bias="blocks.0.attn.qkv.bias" in shapes,
        has_layer_scale="blocks.0.ls1.gamma" in shapes,
        has_pre_norm="norm_pre.weight" in shapes,
        has_class_token="cls_token" in shapes,
        register_count=shapes["reg_token"][1] if "reg_token" in shapes else 0,
        prefix_position_count=shapes["pos_embed"][1] - grid_size**2,
        antialiases_positions=True,
        normalizes_after_pooling="fc_norm.weight" in shapes,
        **options,
    )
    if config.prefix_position_count not in (0, config.prefix_count):
        raise ValueError(f"pos_embed {shapes['pos_embed']} does not fit input_size {image_size}.")
    return config


def _parse_resnet(shapes: Mapping[str, Shape]) -> ResNetConfig:
    stages = [f"layer{number}" for number in (1, 2, 3, 4)]

    def get_widths(layer: str) -> tuple[int, ...]:
        return tuple(shapes[f"{stage}.0.{layer}.weight"][0] for stage in stages)

    is_bottleneck = "layer1.0.conv3.weight" in shapes
    return ResNetConfig(
        family="timm",
        stem_width=shapes["conv1.weight"][0],
        depths=tuple(_count_blocks(shapes, stage) for stage in stages),
        widths=get_widths("conv3" if is_bottleneck else "conv2"),
        bottleneck_widths=get_widths("conv2") if is_bottleneck else (),
    )


def _count_blocks(shapes: Mapping[str, Shape], module: str) -> int:
    return len({name.split(".")[1] for name in shapes if name.startswith(f"{module}.")})
