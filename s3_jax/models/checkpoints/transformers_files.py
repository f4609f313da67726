"""A run's classifier as a directory that transformers' `from_pretrained` loads.

If a stock ...ForImageClassification computes the run's head, the directory holds that. Otherwise it
holds the stock backbone, and head.safetensors for the lines in docs/guides/encoders.md.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from safetensors.numpy import save

from s3_jax.config.record import Record
from s3_jax.errors import UserError
from s3_jax.models.checkpoints.files import CONFIG_FILE, PREPROCESSOR_FILE, WEIGHTS_FILE
from s3_jax.models.checkpoints.transformers_backbone import Backbone, convert_backbone
from s3_jax.models.encoders.registry import ENCODERS, Blocks
from s3_jax.models.factory import get_pixel_statistics
from s3_jax.models.probe_network import CLASSIFIER_GAIN

HEAD_FILE = "head.safetensors"

type _Tensors = dict[str, np.ndarray]

_CLASS_PREFIXES = {
    "vit": "ViT",
    "dinov2": "Dinov2",
    "dinov2_with_registers": "Dinov2WithRegisters",
    "clip_vision_model": "CLIPVision",
    "siglip_vision_model": "SiglipVision",
    "resnet": "ResNet",
}
_BILINEAR = 2  # Pillow's number for the filter


def create_transformers_files(
    record: Record, weights: Mapping[str, np.ndarray]
) -> dict[str, bytes]:
    """The content of each file, by name. `weights` are those of `ExportableClassifier`."""
    config, (height, width, _) = record.config, record.data["image_shape"]
    image_size = height - 2 * config.data.margin
    advice = "Use --format=onnx or --format=jax."
    if height != width or (config.augment.flip and config.augment.test_mirror):
        raise UserError(
            "--format=transformers needs square images and augment.test_mirror=false; got "
            f"{height} x {width} pixels and {config.augment.test_mirror}. {advice}"
        )
    spec = ENCODERS[config.model.encoder]
    paths = {tuple(name.split("/")): array for name, array in weights.items()}
    variables = {path: array for path, array in paths.items() if path[1] == "encoder"}
    backbone = convert_backbone(spec.create_module(config.model.width), variables, image_size)
    if backbone is None:
        raise UserError(
            f"transformers has no model for the encoder {config.model.encoder}. {advice}"
        )

    head = {path[-1]: array for path, array in paths.items() if path[0] == "audit"}
    if head:
        head["kernel"] = head.pop("axes")
    else:
        head = {path[-1]: array for path, array in paths.items() if path[1] == "classifier"}
    if config.model.head == "probe":
        assert spec.blocks is not None
        head |= {name: CLASSIFIER_GAIN * head[name] for name in ("kernel", "bias")}
        head |= {name: paths["params", "mixer", name] for name in ("mean", "axes")}
        head |= _describe_summaries(spec.blocks, (image_size // backbone.config["patch_size"]) ** 2)

    # The stock classifiers of CLIP and SigLIP read the mean patch token, not the pooled output.
    is_stock = "landmarks" not in head and "_vision_" not in backbone.config["model_type"]
    model = _add_classifier(backbone, head) if is_stock else _complete_backbone(backbone)
    labels = {"id2label": dict(enumerate(map(str, record.class_names)))}
    labels_by_name = {"label2id": {name: index for index, name in labels["id2label"].items()}}
    return {
        PREPROCESSOR_FILE: _encode_json(_describe_image_processor(record, height, image_size)),
        CONFIG_FILE: _encode_json(model.config | labels | labels_by_name),
        **({} if is_stock else {HEAD_FILE: _encode_tensors(head)}),
        WEIGHTS_FILE: _encode_tensors(model.tensors),
    }


def _describe_summaries(blocks: Blocks, patch_count: int) -> _Tensors:
    """The probed blocks, and the weights [S, T] of the tokens in each of a block's summaries."""
    indices = np.arange(blocks.prefix_count + patch_count)
    class_token = [indices == 0] if blocks.has_class_token else []
    token_weights = np.stack([*class_token, (indices >= blocks.prefix_count) / patch_count])
    return {"blocks": np.array(blocks.probed), "token_weights": token_weights}


def _add_classifier(backbone: Backbone, head: _Tensors) -> Backbone:
    family, weight = backbone.config["model_type"], head["kernel"].T
    if "dinov2" in family:  # its classifier also reads the mean patch token
        weight = np.hstack([weight, np.zeros_like(weight)])
    layer = "classifier.1" if family == "resnet" else "classifier"
    tensors = {f"{family}.{name}": tensor for name, tensor in backbone.tensors.items()}
    return Backbone(
        backbone.config | {"architectures": [f"{_CLASS_PREFIXES[family]}ForImageClassification"]},
        tensors | {f"{layer}.weight": weight, f"{layer}.bias": head["bias"]},
    )


def _complete_backbone(backbone: Backbone) -> Backbone:
    """A model whose `pooler_output` is the encoder's output."""
    family = backbone.config["model_type"]
    config = backbone.config | {"architectures": [f"{_CLASS_PREFIXES[family]}Model"]}
    if family != "vit":
        return Backbone(config, backbone.tensors)
    size = backbone.config["hidden_size"]
    identity = {"pooler.dense.weight": np.eye(size), "pooler.dense.bias": np.zeros(size)}
    return Backbone(config | {"pooler_act": "linear"}, backbone.tensors | identity)


def _describe_image_processor(record: Record, resized_size: int, crop_size: int) -> dict[str, Any]:
    mean, std = get_pixel_statistics(record)
    return {
        "image_processor_type": "BitImageProcessor",
        "do_convert_rgb": True,
        "do_resize": True,
        "size": {"shortest_edge": resized_size},
        "resample": _BILINEAR,
        "do_center_crop": True,
        "crop_size": {"height": crop_size, "width": crop_size},
        "do_rescale": True,
        "rescale_factor": 1 / 255,
        "do_normalize": True,
        "image_mean": [value / 255 for value in mean],
        "image_std": [value / 255 for value in std],
    }


def _encode_json(values: Mapping[str, Any]) -> bytes:
    return f"{json.dumps(values, indent=2)}\n".encode()


def _encode_tensors(tensors: _Tensors) -> bytes:
    contiguous = {
        name: np.ascontiguousarray(tensor, np.int64 if name == "blocks" else np.float32)
        for name, tensor in tensors.items()
    }
    return save(contiguous, metadata={"format": "pt"})
