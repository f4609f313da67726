"""The encoder that a config.json and an image processor of transformers describe."""

import math
from collections.abc import Mapping
from typing import Any

from s3_jax.errors import UserError
from s3_jax.fields import Field
from s3_jax.models.checkpoints.description import (
    Description,
    UnsupportedArchitectureError,
    create_preprocessing,
    parse_count,
    parse_square_size,
)
from s3_jax.models.checkpoints.files import PREPROCESSOR_FILE, PROCESSOR_FILE, CheckpointFiles
from s3_jax.models.encoders.resnet import ResNetConfig
from s3_jax.models.encoders.vision_transformer import ACTIVATIONS, TransformerConfig
from s3_jax.models.pretrained import Preprocessing
from s3_jax.runtime.messages import logger

# A config.json may omit the values that are its class's defaults.
_VIT_DEFAULTS = {
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "image_size": 224,
    "patch_size": 16,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-6,
    "qkv_bias": True,
}
_DINOV2_DEFAULTS = _VIT_DEFAULTS | {"mlp_ratio": 4, "use_swiglu_ffn": False}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "vit": _VIT_DEFAULTS | {"layer_norm_eps": 1e-12},
    "dinov2": _DINOV2_DEFAULTS | {"patch_size": 14},
    "dinov2_with_registers": _DINOV2_DEFAULTS | {"num_register_tokens": 4},
    "clip_vision_model": _VIT_DEFAULTS
    | {"patch_size": 32, "hidden_act": "quick_gelu", "layer_norm_eps": 1e-5},
    "siglip_vision_model": _VIT_DEFAULTS | {"hidden_act": "gelu_pytorch_tanh"},
    "resnet": {
        "embedding_size": 64,
        "hidden_sizes": [256, 512, 1024, 2048],
        "depths": [3, 4, 6, 3],
        "layer_type": "bottleneck",
        "hidden_act": "relu",
        "downsample_in_first_stage": False,
        "downsample_in_bottleneck": False,
    },
}
_IMAGENET_STATISTICS = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_STATISTICS = {
    "vit": (0.5, 0.5),
    "siglip_vision_model": (0.5, 0.5),
    "clip_vision_model": (
        (0.48145466, 0.4578275, 0.40821073),
        (0.26862954, 0.26130258, 0.27577711),
    ),
}
_DEFAULT_IMAGE_SIZE = 224


def describe_transformers_checkpoint(
    files: CheckpointFiles, config: Mapping[str, Any]
) -> Description:
    family = str(config.get("model_type"))
    if family in ("clip", "siglip"):
        family = f"{family}_vision_model"
        # Early CLIP configs have both, and the second takes precedence.
        config = {**(config.get("vision_config") or {}), **(config.get("vision_config_dict") or {})}
    if family not in _DEFAULTS:
        raise UnsupportedArchitectureError(f"model_type={family}")
    values = _DEFAULTS[family] | dict(config)
    _validate_option(values, "num_channels", 3)
    if family == "resnet":
        return Description(_parse_resnet(values), _read_preprocessing(files, family, None))
    architecture = _parse_transformer(family, values)
    # DINOv2's image_size is that of its positions, and not that of its input.
    size = None if "dinov2" in family else parse_square_size("image_size", values["image_size"])
    return Description(architecture, _read_preprocessing(files, family, size))


def _validate_option(values: Mapping[str, Any], name: str, *supported: Any) -> None:
    if values.get(name, supported[0]) not in supported:
        raise UnsupportedArchitectureError(f"{name}={values[name]}")


def _parse_transformer(family: str, values: Mapping[str, Any]) -> TransformerConfig:
    _validate_option(values, "hidden_act", *ACTIVATIONS)
    _validate_option(values, "vision_use_head", True)
    feature_count = parse_count("hidden_size", values["hidden_size"])
    patch_size = parse_square_size("patch_size", values["patch_size"])
    is_dinov2, is_siglip = "dinov2" in family, "siglip" in family
    has_registers = family == "dinov2_with_registers"
    is_gated = is_dinov2 and bool(values["use_swiglu_ffn"])
    hidden_count = values["intermediate_size"]
    if is_dinov2:
        hidden_count = compute_dinov2_hidden_count(feature_count, values["mlp_ratio"], is_gated)
    register_count = values["num_register_tokens"] if has_registers else 0
    return TransformerConfig(
        family=family,
        feature_count=feature_count,
        block_count=parse_count("num_hidden_layers", values["num_hidden_layers"], 1000),
        head_count=parse_count("num_attention_heads", values["num_attention_heads"]),
        hidden_count=parse_count("intermediate_size", hidden_count),
        patch_size=patch_size,
        grid_size=parse_square_size("image_size", values["image_size"]) // patch_size,
        epsilon=Field(float, 0.0, 0, 1).validate("layer_norm_eps", values["layer_norm_eps"]),
        activation="silu" if is_gated else values["hidden_act"],
        is_gated=is_gated,
        has_qkv_bias=bool(values["qkv_bias"]),
        has_layer_scale=is_dinov2,
        has_pre_norm=family == "clip_vision_model",
        has_class_token=not is_siglip,
        register_count=parse_count("num_register_tokens", register_count, minimum=0),
        prefix_position_count=0 if is_siglip else 1,
        antialiases_positions=has_registers,
        pooling="attention" if is_siglip else "token",
    )


def compute_dinov2_hidden_count(feature_count: int, mlp_ratio: float, is_gated: bool) -> int:
    """SwiGLU has three matrices, so it gets two thirds of the width, in multiples of 8."""
    count = int(feature_count * Field(float, 0.0, 0, 1000).validate("mlp_ratio", mlp_ratio))
    return 8 * math.ceil((2 * count // 3) / 8) if is_gated else count


def _parse_resnet(values: Mapping[str, Any]) -> ResNetConfig:
    _validate_option(values, "hidden_act", "relu")
    _validate_option(values, "layer_type", "bottleneck", "basic")
    depths = tuple(parse_count("depths", depth, 1000) for depth in values["depths"])
    widths = tuple(parse_count("hidden_sizes", width) for width in values["hidden_sizes"])
    if not 0 < len(depths) == len(widths):
        raise UserError(f"depths={depths} and hidden_sizes={widths} must have the same length.")
    is_bottleneck = values["layer_type"] == "bottleneck"
    return ResNetConfig(
        family="resnet",
        stem_width=parse_count("embedding_size", values["embedding_size"]),
        depths=depths,
        widths=widths,
        bottleneck_widths=tuple(width // 4 for width in widths) if is_bottleneck else (),
        strides_first_stage=bool(values["downsample_in_first_stage"]),
        strides_first_layer=bool(values["downsample_in_bottleneck"]),
    )


def _read_preprocessing(files: CheckpointFiles, family: str, size: int | None) -> Preprocessing:
    """`size` is the one that the model requires, if any."""
    values = _read_image_processor(files)
    mean, std = _STATISTICS.get(family, _IMAGENET_STATISTICS)
    if not values:
        logger.warning(
            f"{files.source} has no {PREPROCESSOR_FILE}, so the defaults of {family} are used: "
            f"image_mean={mean}, image_std={std}."
        )
    mean, std = values.get("image_mean", mean), values.get("image_std", std)
    if not values.get("do_normalize", True):
        mean, std = 0, 1
    scale = values.get("rescale_factor", 1 / 255) if values.get("do_rescale", True) else 1
    scale = Field(float, 0.0, 1e-6, 1000).validate("rescale_factor", scale)
    return create_preprocessing(mean, std, scale, size or _get_output_size(values))


def _read_image_processor(files: CheckpointFiles) -> dict[str, Any]:
    if files.find_file(PREPROCESSOR_FILE):
        return files.read_json(PREPROCESSOR_FILE)
    if files.find_file(PROCESSOR_FILE):  # of a model with a tokenizer
        return files.read_json(PROCESSOR_FILE).get("image_processor", {})
    return {}


def _get_output_size(processor: Mapping[str, Any]) -> Any:
    size = processor.get("do_center_crop", True) and processor.get("crop_size")
    size = size or processor.get("size") or _DEFAULT_IMAGE_SIZE
    return size.get("shortest_edge") or size.get("height") if isinstance(size, dict) else size
