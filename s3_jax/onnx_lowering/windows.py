"""The rules for convolution and pooling. ONNX has the channels ahead of the spatial axes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from jax.core import ShapedArray

from s3_jax.onnx_lowering.graph import Graph, UnsupportedOperationError, Value


def _lower_convolution(
    graph: Graph, output: ShapedArray, x: Value, kernel: Value, **parameters: Any
) -> Value:
    if set(parameters["lhs_dilation"]) != {1} or parameters["batch_group_count"] != 1:
        raise UnsupportedOperationError("a transposed or batch-grouped convolution")
    input_axes, kernel_axes, output_axes = parameters["dimension_numbers"]
    result = graph.add_node(
        "Conv",
        [graph.transpose(x, input_axes), graph.transpose(kernel, kernel_axes)],
        [output.shape[axis] for axis in output_axes],
        strides=parameters["window_strides"],
        pads=_flatten_padding(parameters["padding"]),
        dilations=parameters["rhs_dilation"],
        group=parameters["feature_group_count"],
    )
    return graph.transpose(result, np.argsort(output_axes).tolist())


def _lower_pooling(
    graph: Graph, output: ShapedArray, x: Value, *, is_sum: bool, **parameters: Any
) -> Value:
    sizes, strides = parameters["window_dimensions"], parameters["window_strides"]
    padding = parameters["padding"]
    windows = list(zip(sizes, strides, padding, strict=True))
    is_dilated = {*parameters["base_dilation"], *parameters["window_dilation"]} != {1}
    if is_dilated or len(windows) < 3 or {windows[0], windows[-1]} != {(1, 1, (0, 0))}:
        raise UnsupportedOperationError("pooling that is dilated, or not over the spatial axes")
    axes = [0, output.ndim - 1, *range(1, output.ndim - 1)]
    result = graph.add_node(
        "AveragePool" if is_sum else "MaxPool",
        [graph.transpose(x, axes)],
        [output.shape[axis] for axis in axes],
        kernel_shape=sizes[1:-1],
        strides=strides[1:-1],
        pads=_flatten_padding(padding[1:-1]),
        **({"count_include_pad": 1} if is_sum else {}),
    )
    if is_sum:
        window_size = np.array(math.prod(sizes), output.dtype)
        result = graph.add_node("Mul", [result, window_size], result.shape)
    return graph.transpose(result, np.argsort(axes).tolist())


def _flatten_padding(padding: Sequence[tuple[int, int]]) -> list[int]:
    before, after = zip(*padding, strict=True)
    return [*before, *after]


RULES: dict[str, Any] = {
    "conv_general_dilated": _lower_convolution,
    "reduce_window_max": partial(_lower_pooling, is_sum=False),
    "reduce_window_sum": partial(_lower_pooling, is_sum=True),
}
