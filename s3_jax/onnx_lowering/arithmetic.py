"""The rules for elementwise operations, reductions and matrix products."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from jax.core import ShapedArray

from s3_jax.onnx_lowering.graph import Graph, UnsupportedOperationError, Value, get_onnx_type

_ELEMENTWISE_OPERATORS = {
    **{name: name.title() for name in ("abs", "add", "cos", "div", "erf", "exp", "log", "min")},
    **{name: name.title() for name in ("mul", "neg", "pow", "sign", "sin", "sqrt", "tanh")},
    "eq": "Equal",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "le": "LessOrEqual",
    "lt": "Less",
    "logistic": "Sigmoid",
}
_REDUCTIONS = {"reduce_max": "ReduceMax", "reduce_min": "ReduceMin", "reduce_sum": "ReduceSum"}


def _lower_elementwise(
    operator: str, graph: Graph, output: ShapedArray, *operands: Value, **_: Any
) -> Value:
    return graph.add_node(operator, operands, output.shape)


def _lower_logical(operator: str, graph: Graph, output: ShapedArray, *operands: Value) -> Value:
    if output.dtype != bool:
        raise UnsupportedOperationError("a bitwise operation on integers")
    return graph.add_node(operator, operands, output.shape)


def _lower_is_finite(graph: Graph, output: ShapedArray, x: Value) -> Value:
    masks = [graph.add_node(operator, [x], output.shape) for operator in ("IsInf", "IsNaN")]
    return _lower_composition("Not", "Or", graph, output, *masks)


def _lower_composition(
    outer: str, inner: str, graph: Graph, output: ShapedArray, *operands: Value, **_: Any
) -> Value:
    return graph.add_node(outer, [graph.add_node(inner, operands, output.shape)], output.shape)


def _lower_sub(graph: Graph, output: ShapedArray, x: Value, y: Value, **_: Any) -> Value:
    if isinstance(y, np.ndarray):  # runtimes fuse an Add into the convolution before it
        return graph.add_node("Add", [x, np.asarray(-y)], output.shape)
    return graph.add_node("Sub", [x, y], output.shape)


def _lower_max(graph: Graph, output: ShapedArray, x: Value, y: Value, **_: Any) -> Value:
    if isinstance(y, np.ndarray) and y.shape == () and y == 0 and y.dtype == np.float32:
        return graph.add_node("Relu", [x], output.shape)
    return graph.add_node("Max", [x, y], output.shape)


def _lower_erfc(graph: Graph, output: ShapedArray, x: Value, **_: Any) -> Value:
    erf = graph.add_node("Erf", [x], output.shape)
    return graph.add_node("Sub", [np.ones((), output.dtype), erf], output.shape)


def _lower_log1p(graph: Graph, output: ShapedArray, x: Value, **_: Any) -> Value:
    return _lower_composition("Log", "Add", graph, output, x, np.ones((), output.dtype))


def _lower_expm1(graph: Graph, output: ShapedArray, x: Value, **_: Any) -> Value:
    exponential = graph.add_node("Exp", [x], output.shape)
    return _lower_sub(graph, output, exponential, np.ones((), output.dtype))


def _lower_integer_pow(
    graph: Graph, output: ShapedArray, x: Value, *, y: int = 2, **_: Any
) -> Value:
    if y == 2:
        return graph.add_node("Mul", [x, x], output.shape)
    return graph.add_node("Pow", [x, np.array(y, output.dtype)], output.shape)


def _lower_convert(graph: Graph, output: ShapedArray, x: Value, **_: Any) -> Value:
    return graph.add_node("Cast", [x], output.shape, to=get_onnx_type(output.dtype))


def _lower_dimension(graph: Graph, output: ShapedArray, *, dim: Any) -> Value:
    return _lower_convert(graph, output, graph.reshape(graph.evaluate_shape([dim]), ()))


def _lower_select(graph: Graph, output: ShapedArray, condition: Value, *cases: Value) -> Value:
    if len(cases) != 2:
        raise UnsupportedOperationError(f"select_n with {len(cases)} cases")
    mask = graph.add_node("Cast", [condition], condition.shape, to=get_onnx_type(bool))
    return graph.add_node("Where", [mask, *cases[::-1]], output.shape)


def _lower_reduction(
    operator: str, graph: Graph, output: ShapedArray, x: Value, *, axes: Sequence[int], **_: Any
) -> Value:
    return graph.add_node(operator, [x, axes], output.shape, keepdims=0) if axes else x


def _lower_dot(
    graph: Graph, output: ShapedArray, x: Value, y: Value, *, dimension_numbers: Any, **_: Any
) -> Value:
    def convert_to_matrices(value: Value, batch: Any, contracted: Any, is_left: bool) -> Value:
        free = [axis for axis in range(len(value.shape)) if axis not in (*batch, *contracted)]
        rows, columns = (free, contracted) if is_left else (contracted, free)
        groups = (*([axis] for axis in batch), rows, columns)
        shape = [math.prod(value.shape[axis] for axis in group) for group in groups]
        return graph.reshape(graph.transpose(value, [*batch, *rows, *columns]), shape)

    (x_contracted, y_contracted), (x_batch, y_batch) = dimension_numbers
    x = convert_to_matrices(x, x_batch, x_contracted, is_left=True)
    y = convert_to_matrices(y, y_batch, y_contracted, is_left=False)
    product = graph.add_node("MatMul", [x, y], [*x.shape[:-1], y.shape[-1]])
    return graph.reshape(product, output.shape)


RULES: dict[str, Any] = {
    **{name: partial(_lower_elementwise, each) for name, each in _ELEMENTWISE_OPERATORS.items()},
    **{name: partial(_lower_reduction, each) for name, each in _REDUCTIONS.items()},
    **{name: partial(_lower_logical, name.title()) for name in ("and", "not", "or")},
    "convert_element_type": _lower_convert,
    "dim_as_value": _lower_dimension,
    "dot_general": _lower_dot,
    "erfc": _lower_erfc,
    "expm1": _lower_expm1,
    "integer_pow": _lower_integer_pow,
    "is_finite": _lower_is_finite,
    "log1p": _lower_log1p,
    "max": _lower_max,
    "ne": partial(_lower_composition, "Not", "Equal"),
    "rsqrt": partial(_lower_composition, "Reciprocal", "Sqrt"),
    "select_n": _lower_select,
    "square": _lower_integer_pow,
    "sub": _lower_sub,
}
