"""The standard encoders in PyTorch. Each function takes and returns NumPy arrays, channels last."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import nn

from s3_jax.models.pretrained import fetch_hub_file  # for its retries


def standardize_images(images):
    """With the ImageNet mean and standard deviation from the models' preprocessor configs."""
    x = (images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return torch.tensor(x, dtype=torch.float32).permute(0, 3, 1, 2)


def compute_resnet_features(repository, images):
    """The architecture is inferred from the parameter names in timm's checkpoint."""
    weights = load_file(fetch_hub_file(repository, "model.safetensors"))

    def apply_conv_norm(x, conv, norm, stride=1):
        kernel = weights[f"{conv}.weight"]
        x = F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return F.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    x = F.max_pool2d(apply_conv_norm(standardize_images(images), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for prefix in sorted(
        {name[: len("layer1.0.")] for name in weights if name.startswith("layer")}
    ):
        stride = 2 if prefix in ("layer2.0.", "layer3.0.", "layer4.0.") else 1
        if prefix + "conv3.weight" in weights:
            y = apply_conv_norm(x, prefix + "conv1", prefix + "bn1").relu()
            y = apply_conv_norm(y, prefix + "conv2", prefix + "bn2", stride).relu()
            y = apply_conv_norm(y, prefix + "conv3", prefix + "bn3")
        else:
            y = apply_conv_norm(x, prefix + "conv1", prefix + "bn1", stride).relu()
            y = apply_conv_norm(y, prefix + "conv2", prefix + "bn2")
        if prefix + "downsample.0.weight" in weights:
            x = apply_conv_norm(x, prefix + "downsample.0", prefix + "downsample.1", stride)
        x = (x + y).relu()
    return x.mean((2, 3)).numpy()


@torch.no_grad()
def compute_dinov2_features(repository, images):
    from transformers import Dinov2Model  # slow to import

    files = [fetch_hub_file(repository, name) for name in ("config.json", "model.safetensors")]
    model = Dinov2Model.from_pretrained(Path(files[0]).parent, use_safetensors=True).eval()
    return model(standardize_images(images)).pooler_output.numpy()


@torch.no_grad()
def compute_vgg19_features(params, width, images):
    """With BatchNorm on the batch's own statistics, and no dropout."""
    layers = []
    input_channels = 3
    for stage in ([1] * 2, [2] * 2, [4] * 4, [8] * 4, [8] * 4):
        for output_channels in (width * multiplier for multiplier in stage):
            conv = nn.Conv2d(input_channels, output_channels, 3, padding=1, bias=False)
            layers += [conv, nn.BatchNorm2d(output_channels), nn.ReLU()]
            input_channels = output_channels
        layers.append(nn.MaxPool2d(2))
    dense1 = nn.Linear(input_channels * 49, 64 * width)
    dense2 = nn.Linear(64 * width, 64 * width)
    model = nn.Sequential(
        *layers, nn.AdaptiveAvgPool2d(7), nn.Flatten(), dense1, nn.ReLU(), dense2, nn.ReLU()
    )

    def copy_parameter(parameter, array):
        assert parameter.shape == array.shape
        parameter.copy_(torch.tensor(np.array(array)))

    convs = [layer for layer in layers if isinstance(layer, nn.Conv2d)]
    for conv, name in zip(convs, sorted(name for name in params if "conv" in name), strict=True):
        copy_parameter(conv.weight, params[name]["kernel"].transpose(3, 2, 0, 1))
    # PyTorch flattens channels first.
    kernel = params["dense1"]["kernel"].reshape(49, input_channels, -1).transpose(2, 1, 0)
    copy_parameter(dense1.weight, kernel.reshape(len(kernel), -1))
    copy_parameter(dense2.weight, params["dense2"]["kernel"].T)
    copy_parameter(dense1.bias, params["dense1"]["bias"])
    copy_parameter(dense2.bias, params["dense2"]["bias"])
    return model(standardize_images(images)).numpy()
