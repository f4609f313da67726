"""The name that each family's checkpoints have for each variable of `VisionTransformer`."""

import re

from s3_jax.models.encoders.vision_transformer import TransformerConfig
from s3_jax.models.pretrained import LEAF_NAMES, VariablePath


def _prefix_names(module: str, prefix: str, names: dict[str, str]) -> dict[str, str]:
    return {f"{module}/{layer}": prefix + name for layer, name in names.items()}


# From a variable's or a layer's path to a template of its tensor's name. Layers that have the same
# template share one fused tensor.
_VIT = {
    "class_token": "embeddings.cls_token",
    "registers": "embeddings.register_tokens",
    "positions": "embeddings.position_embeddings",
    "patches": "embeddings.patch_embeddings.projection.{leaf}",
    "norm": "layernorm.{leaf}",
    **_prefix_names(
        "block",
        "encoder.layer.{index}.",
        {
            "norm1": "layernorm_before.{leaf}",
            "query": "attention.attention.query.{leaf}",
            "key": "attention.attention.key.{leaf}",
            "value": "attention.attention.value.{leaf}",
            "attended": "attention.output.dense.{leaf}",
            "norm2": "layernorm_after.{leaf}",
            "hidden": "intermediate.dense.{leaf}",
            "output": "output.dense.{leaf}",
        },
    ),
}
_MLP = {"hidden": "mlp.fc1.{leaf}", "output": "mlp.fc2.{leaf}"}
_NORMS = {"norm1": "norm1.{leaf}", "norm2": "norm2.{leaf}"}
_QKV = ("query", "key", "value")
_DINOV2 = _VIT | _prefix_names(
    "block",
    "encoder.layer.{index}.",
    {"scale1": "layer_scale1.lambda1", "scale2": "layer_scale2.lambda1", **_NORMS, **_MLP},
)
_GATED_DINOV2 = _DINOV2 | _prefix_names(
    "block",
    "encoder.layer.{index}.mlp.",
    {"gate": "weights_in.{leaf}", "hidden": "weights_in.{leaf}", "output": "weights_out.{leaf}"},
)
_CLIP = {
    "class_token": "embeddings.class_embedding",
    "positions": "embeddings.position_embedding.weight",
    "patches": "embeddings.patch_embedding.{leaf}",
    "pre_norm": "pre_layrnorm.{leaf}",  # transformers' spelling
    "norm": "post_layernorm.{leaf}",
    **_prefix_names(
        "block",
        "encoder.layers.{index}.",
        {
            "norm1": "layer_norm1.{leaf}",
            **{layer: f"self_attn.{layer[0]}_proj.{{leaf}}" for layer in _QKV},
            "attended": "self_attn.out_proj.{leaf}",
            "norm2": "layer_norm2.{leaf}",
            **_MLP,
        },
    ),
}
_SIGLIP = _CLIP | _prefix_names(
    "pool",
    "head.",
    {
        "probe": "probe",
        **dict.fromkeys(_QKV, "attention.in_proj_{leaf}"),
        "attended": "attention.out_proj.{leaf}",
        "norm": "layernorm.{leaf}",
        **_MLP,
    },
)
_TIMM = {
    "class_token": "cls_token",
    "registers": "reg_token",
    "positions": "pos_embed",
    "patches": "patch_embed.proj.{leaf}",
    "pre_norm": "norm_pre.{leaf}",
    "norm": "norm.{leaf}",
    **_prefix_names(
        "block",
        "blocks.{index}.",
        {
            **dict.fromkeys(_QKV, "attn.qkv.{leaf}"),
            "attended": "attn.proj.{leaf}",
            "scale1": "ls1.gamma",
            "scale2": "ls2.gamma",
            "gate": "mlp.fc1.{leaf}",
            **_NORMS,
            **_MLP,
        },
    ),
}


def get_transformer_tensor_name(config: TransformerConfig, path: VariablePath) -> str:
    """For DINOv2, ("block1", "hidden", "kernel") -> "encoder.layer.0.mlp.fc1.weight"."""
    templates, index = _get_templates(config), None
    if match := re.fullmatch(r"block(\d+)", path[0]):
        path, index = ("block", *path[1:]), int(match[1]) - 1
    template = templates.get("/".join(path)) or templates["/".join(path[:-1])]
    return template.format(index=index, leaf=LEAF_NAMES.get(path[-1], path[-1]))


def _get_templates(config: TransformerConfig) -> dict[str, str]:
    dinov2 = _GATED_DINOV2 if config.is_gated else _DINOV2
    return {
        "vit": _VIT,
        "dinov2": dinov2,
        "dinov2_with_registers": dinov2,
        "clip_vision_model": _CLIP,
        "siglip_vision_model": _SIGLIP,
        "timm": _TIMM | {"norm": "fc_norm.{leaf}"} if config.normalizes_after_pooling else _TIMM,
    }[config.family]
