"""A PyTorch model under ONNX Runtime, as a user who tunes inference would run it."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from onnxruntime import InferenceSession
from onnxruntime.quantization import quantize_dynamic


def create_sessions(model: torch.nn.Module, pixels: np.ndarray) -> list[InferenceSession]:
    """One in float32, and one with int8 matrix products, for inputs of the shape of `pixels`."""
    with tempfile.TemporaryDirectory() as directory:
        paths = Path(directory, "float32.onnx"), Path(directory, "int8.onnx")
        arguments = (torch.as_tensor(pixels),)
        torch.onnx.export(model, arguments, paths[0], input_names=["pixels"], verbose=False)
        quantize_dynamic(*paths, op_types_to_quantize=["MatMul"], per_channel=True)
        return [InferenceSession(path) for path in paths]
