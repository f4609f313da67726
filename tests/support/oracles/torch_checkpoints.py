"""Small random checkpoints that transformers and timm save, and the features that they compute."""

import json

import numpy as np
import torch

MEAN, STD = [0.3, 0.5, 0.6], [0.2, 0.4, 0.3]  # of no family, so they must be read from the files
_SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 8}
_VIT = _SIZES | {"intermediate_size": 24, "image_size": 32}
_DINOV2 = _SIZES | {"image_size": 56}
_TEXT = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 4}
_TOWERS = {"vision_config": _VIT, "text_config": _TEXT | {"intermediate_size": 24}}
_RESNET = {"embedding_size": 6, "hidden_sizes": [8, 16], "depths": [2, 1]}
_TIMM_VIT = {"depth": 1, "patch_size": 8, "img_size": 32, "dynamic_img_size": True}

# A class of transformers and the arguments of its config.
TRANSFORMERS_MODELS = {
    "vit": ("ViTForImageClassification", _VIT | {"qkv_bias": False, "num_hidden_layers": 1}),
    "dinov2": ("Dinov2Model", _DINOV2 | {"mlp_ratio": 2, "num_hidden_layers": 1}),
    "registers": (
        "Dinov2WithRegistersForImageClassification",
        _DINOV2 | {"use_swiglu_ffn": True, "num_register_tokens": 3},
    ),
    "clip": ("CLIPModel", _TOWERS),
    "clip_tower": ("CLIPVisionModel", _VIT | {"hidden_act": "gelu", "num_hidden_layers": 1}),
    "siglip": ("SiglipModel", _TOWERS),
    "resnet": ("ResNetForImageClassification", _RESNET | {"downsample_in_bottleneck": True}),
    "basic_resnet": (
        "ResNetModel",
        _RESNET | {"layer_type": "basic", "downsample_in_first_stage": True},
    ),
}
# A name of timm and its arguments. The number of heads is left to the name.
TIMM_MODELS = {
    "timm_vit": ("vit_tiny_patch16_224", _TIMM_VIT | {"embed_dim": 12, "depth": 2}),
    "timm_clip": ("vit_base_patch32_clip_quickgelu_224", _TIMM_VIT | {"embed_dim": 24}),
    "timm_giant": ("vit_giant_patch14_reg4_dinov2", _TIMM_VIT | {"embed_dim": 48}),
    "timm_mean": ("vit_wee_patch16_reg1_gap_256", _TIMM_VIT | {"embed_dim": 8}),
    "timm_no_fc_norm": (
        "deit3_small_patch16_224",
        _TIMM_VIT | {"embed_dim": 12, "global_pool": "avg", "fc_norm": False},
    ),
    "timm_resnet": (
        "wide_resnet50_2",
        {"layers": (1, 1, 1, 1), "channels": (4, 4, 8, 8)},
    ),
}


def save_checkpoint(name, directory, seed=0, dtype=torch.float32, **save_options):
    """Returns the model, in float32."""
    torch.manual_seed(seed)
    if name in TIMM_MODELS:
        import timm  # slow to import

        architecture, arguments = TIMM_MODELS[name]
        statistics = {"mean": MEAN, "std": STD}
        model = timm.create_model(architecture, pretrained_cfg_overlay=statistics, **arguments)
        timm.models.save_for_hf(_randomize(model), directory, safe_serialization=True)
        return model
    import transformers  # slow to import

    class_name, arguments = TRANSFORMERS_MODELS[name]
    model_class = getattr(transformers, class_name)
    model = _randomize(model_class(model_class.config_class(**arguments)))
    model.to(dtype).save_pretrained(directory, **save_options)
    processor = {"image_mean": MEAN, "image_std": STD, "crop_size": {"height": 32, "width": 32}}
    (directory / "preprocessor_config.json").write_text(json.dumps(processor))
    return model.float()


@torch.no_grad()
def compute_features(model, images, mean=MEAN, std=STD):
    """The model's pooled output, before any projection or classifier, for uint8 [B, H, W, 3]."""
    x = torch.tensor((images / 255 - mean) / np.array(std), dtype=torch.float32).permute(0, 3, 1, 2)
    if hasattr(model, "forward_head"):
        return model.forward_head(model.forward_features(x), pre_logits=True).numpy()
    family = model.config.model_type
    if family == "vit":
        return model.base_model(x, interpolate_pos_encoding=True).last_hidden_state[:, 0].numpy()
    if "clip" in family or "siglip" in family:
        tower = getattr(model, "vision_model", model)
        return tower(x, interpolate_pos_encoding=True).pooler_output.numpy()
    return model.base_model(x).pooler_output.flatten(1).numpy()


@torch.no_grad()
def _randomize(model):
    """Initial biases are 0 and scales 1 or tiny, which would hide a variable that is misplaced."""
    for name, tensor in model.state_dict().items():
        if tensor.ndim > 1 and name.endswith("weight") and "position" not in name:
            tensor.normal_(0, 1.5 * tensor[0].numel() ** -0.5)
        elif name.endswith(("weight", "running_var", "gamma", "lambda1")):
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point():
            tensor.normal_(0, 0.5)
    return model.eval()
