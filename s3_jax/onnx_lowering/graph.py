"""An ONNX graph under construction. Its one input has a symbolic batch size."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import onnx
from onnx import helper, numpy_helper

type Shape = Sequence[Any]  # of integers and JAX's symbolic dimensions

_OPSET = helper.make_opsetid("", 18)


class UnsupportedOperationError(Exception):
    """Its message names the operation."""


class Tensor(NamedTuple):
    """A value that depends on the graph's input."""

    name: str
    shape: tuple[Any, ...]


type Value = Tensor | np.ndarray


def get_onnx_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    def __init__(self, input_name: str, input_spec: jax.ShapeDtypeStruct) -> None:
        self.input, self._input_dtype = Tensor(input_name, input_spec.shape), input_spec.dtype
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, np.ndarray] = {}

    def add_node(
        self, operator: str, inputs: Sequence[Any], shape: Shape, **attributes: Any
    ) -> Tensor:
        """An input is a `Value`, or a list of integers. `shape` is that of the output."""
        name = f"{operator}_{len(self._nodes)}"
        names = [self._get_name(value) for value in inputs]
        self._nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return Tensor(name, tuple(shape))

    def transpose(self, value: Value, axes: Sequence[int]) -> Value:
        if isinstance(value, np.ndarray):
            return value.transpose(axes)
        if list(axes) == sorted(axes):
            return value
        return self.add_node("Transpose", [value], [value.shape[axis] for axis in axes], perm=axes)

    def reshape(self, value: Value, shape: Shape) -> Value:
        if tuple(shape) == value.shape:
            return value
        if isinstance(value, np.ndarray):
            return value.reshape(shape)
        sizes = [-1 if jax.export.is_symbolic_dim(size) else size for size in shape]
        target = sizes if sizes.count(-1) < 2 else self.evaluate_shape(shape)
        return self.add_node("Reshape", [value, target], shape)

    def evaluate_shape(self, shape: Shape) -> Tensor:
        """int64 [len(shape)]. Each size must be a constant or a multiple of the batch size."""
        symbol, rank = self.input.shape[0], [len(shape)]
        slopes = [size // symbol if jax.export.is_symbolic_dim(size) else 0 for size in shape]
        offsets = [size - slope * symbol for size, slope in zip(shape, slopes, strict=True)]
        if any(map(jax.export.is_symbolic_dim, (*slopes, *offsets))):
            raise UnsupportedOperationError(f"the shape {tuple(shape)}")
        batch_size = self.add_node("Shape", [self.input], [1], end=1)
        products = self.add_node("Mul", [batch_size, slopes], rank)
        return self.add_node("Add", [products, offsets], rank)

    def create_model(self, output: Value, output_name: str, output_dtype: Any) -> onnx.ModelProto:
        """It omits the nodes and constants on which `output` does not depend."""
        nodes = [helper.make_node("Identity", [self._get_name(output)], [output_name])]
        used_names = set(nodes[0].input)
        for node in reversed(self._nodes):
            if node.output[0] in used_names:
                nodes.append(node)
                used_names.update(node.input)
        graph = helper.make_graph(
            nodes[::-1],
            output_name,
            [_describe_tensor(self.input.name, self.input.shape, self._input_dtype)],
            [_describe_tensor(output_name, output.shape, output_dtype)],
        )
        model = helper.make_model_gen_version(graph, opset_imports=[_OPSET])
        model.graph.initializer.extend(
            numpy_helper.from_array(array, name)
            for name, array in self._constants.items()
            if name in used_names
        )
        return model

    def _get_name(self, value: Any) -> str:
        if isinstance(value, Tensor):
            return value.name
        array = np.asarray(value, None if isinstance(value, np.ndarray) else np.int64, order="C")
        # Named by content, so that a layer that is applied twice stores its weights once.
        digest = hashlib.sha256(f"{array.dtype} {array.shape}".encode())
        digest.update(array.data)
        name = f"constant_{digest.hexdigest()[:16]}"
        self._constants.setdefault(name, array)
        return name


def _describe_tensor(name: str, shape: Shape, dtype: Any) -> onnx.ValueInfoProto:
    sizes = [str(size) if jax.export.is_symbolic_dim(size) else size for size in shape]
    return helper.make_tensor_value_info(name, get_onnx_type(dtype), sizes)
