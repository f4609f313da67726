"""The rules for operations that select or rearrange elements."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import jax
import numpy as np
from jax.core import ShapedArray

from s3_jax.onnx_lowering.graph import Graph, Shape, UnsupportedOperationError, Value


def _lower_reshape(graph: Graph, output: ShapedArray, x: Value, **parameters: Any) -> Value:
    if axes := parameters["dimensions"]:
        x = graph.transpose(x, axes)
    return graph.reshape(x, output.shape)


def _lower_broadcast(
    graph: Graph, output: ShapedArray, x: Value, *, broadcast_dimensions: Sequence[int], **_: Any
) -> Value:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    x = graph.reshape(x, [sizes.get(axis, 1) for axis in range(output.ndim)])
    if x.shape == output.shape:
        return x
    return graph.add_node("Expand", [x, graph.evaluate_shape(output.shape)], output.shape)


def _slice(
    graph: Graph, x: Value, starts: Shape, limits: Shape, strides: Sequence[int] | None = None
) -> Value:
    shape, bounds = [], []
    steps = strides or [1] * len(x.shape)
    for axis, (size, start, limit, step) in enumerate(
        zip(x.shape, starts, limits, steps, strict=True)
    ):
        shape.append((limit - start + step - 1) // step)
        if (start, limit, step) != (0, size, 1):
            bounds.append((_convert_bound(start, size), _convert_bound(limit, size), axis, step))
    return graph.add_node("Slice", [x, *zip(*bounds, strict=True)], shape) if bounds else x


def _convert_bound(index: Any, size: Any) -> int:
    """A symbolic `index` is counted from the end of the axis, which has `size` elements."""
    if not jax.export.is_symbolic_dim(index):
        return index
    if jax.export.is_symbolic_dim(index - size):
        raise UnsupportedOperationError(f"a slice at the index {index}")
    return index - size or np.iinfo(np.int64).max


def _lower_slice(graph: Graph, _: ShapedArray, x: Value, **parameters: Any) -> Value:
    return _slice(
        graph, x, parameters["start_indices"], parameters["limit_indices"], parameters["strides"]
    )


def _lower_dynamic_slice(
    graph: Graph, output: ShapedArray, x: Value, *indices: Any, slice_sizes: Shape
) -> Value:
    if not all(isinstance(index, np.ndarray | int) for index in indices):
        raise UnsupportedOperationError("a slice at an index that depends on the input")
    starts = [
        jax.core.min_dim(max(int(index), 0), size - length)  # XLA clamps them
        for index, size, length in zip(indices, x.shape, slice_sizes, strict=True)
    ]
    limits = [start + length for start, length in zip(starts, slice_sizes, strict=True)]
    return graph.reshape(_slice(graph, x, starts, limits), output.shape)


def _lower_gather(
    graph: Graph, output: ShapedArray, x: Value, indices: Value, **parameters: Any
) -> Value:
    """Constant `indices` only. This is how JAX slices an array of symbolic shape."""
    numbers, sizes = parameters["dimension_numbers"], parameters["slice_sizes"]
    if not isinstance(indices, np.ndarray) or numbers.operand_batching_dims:
        raise UnsupportedOperationError("indices that depend on the input")
    starts = dict(zip(numbers.start_index_map, np.moveaxis(indices, -1, 0), strict=True))
    if indices.ndim == 1:
        window_starts = (np.asarray(starts.get(axis, 0)) for axis in range(len(x.shape)))
        return _lower_dynamic_slice(graph, output, x, *window_starts, slice_sizes=sizes)

    # What remains is `x[:, rows, :, columns]`, where each index array varies along its own axis.
    index_axes = [axis for axis in range(output.ndim) if axis not in numbers.offset_dims]
    indexed_axes = sorted(numbers.collapsed_slice_dims)
    if index_axes != indexed_axes:
        raise UnsupportedOperationError("indexing with a multidimensional array")
    for axis, start in starts.items():
        if axis not in indexed_axes and np.ptp(start):
            raise UnsupportedOperationError("a gather of several windows")
    window = [x.shape[axis] if axis in indexed_axes else size for axis, size in enumerate(sizes)]
    offsets = [
        0 if axis in indexed_axes else int(np.min(starts.get(axis, 0)))
        for axis in range(len(window))
    ]
    x = _lower_dynamic_slice(
        graph, ShapedArray(window, output.dtype), x, *offsets, slice_sizes=window
    )
    for offset, axis in enumerate(indexed_axes):
        rows = np.moveaxis(starts[axis], offset, 0).reshape(output.shape[axis], -1)
        if np.ptp(rows, axis=1).any() or not 0 <= rows.min() <= rows.max() < x.shape[axis]:
            raise UnsupportedOperationError("indices that are paired or out of bounds")
        shape = [*x.shape[:axis], len(rows), *x.shape[axis + 1 :]]
        x = graph.add_node("Gather", [x, rows[:, 0]], shape, axis=axis)
    return x


def _lower_split(graph: Graph, _: ShapedArray, x: Value, *, sizes: Shape, axis: int) -> list[Value]:
    def slice_axis(start: Any, stop: Any) -> Value:
        starts, limits = [0] * len(x.shape), list(x.shape)
        starts[axis], limits[axis] = start, stop
        return _slice(graph, x, starts, limits)

    return [slice_axis(*bounds) for bounds in pairwise(accumulate(sizes, initial=0))]


def _lower_unstack(graph: Graph, output: ShapedArray, x: Value, *, axis: int) -> list[Value]:
    parts = _lower_split(graph, output, x, sizes=[1] * x.shape[axis], axis=axis)
    return [graph.reshape(part, output.shape) for part in parts]


def _lower_concatenate(graph: Graph, output: ShapedArray, *parts: Value, dimension: int) -> Value:
    nonempty = [part for part in parts if part.shape[dimension] != 0] or parts
    return graph.add_node("Concat", nonempty, output.shape, axis=dimension)


def _lower_stack(graph: Graph, output: ShapedArray, *parts: Value, axis: int) -> Value:
    shape = [*output.shape[:axis], 1, *output.shape[axis + 1 :]]
    expanded = (graph.reshape(part, shape) for part in parts)
    return _lower_concatenate(graph, output, *expanded, dimension=axis)


def _lower_reverse(
    graph: Graph, output: ShapedArray, x: Value, *, dimensions: Sequence[int]
) -> Value:
    steps = [-1] * len(dimensions)
    stops = [np.iinfo(np.int64).min] * len(dimensions)
    return graph.add_node("Slice", [x, steps, stops, dimensions, steps], output.shape)


def _lower_pad(
    graph: Graph, output: ShapedArray, x: Value, fill_value: Value, *, padding_config: Any
) -> Value:
    before, after, interior = zip(*padding_config, strict=True)
    if any(interior):
        raise UnsupportedOperationError("padding between elements")
    return graph.add_node("Pad", [x, before + after, fill_value], output.shape)


RULES: dict[str, Any] = {
    "broadcast_in_dim": _lower_broadcast,
    "concatenate": _lower_concatenate,
    "dynamic_slice": _lower_dynamic_slice,
    "gather": _lower_gather,
    "pad": _lower_pad,
    "reshape": _lower_reshape,
    "rev": _lower_reverse,
    "slice": _lower_slice,
    "split": _lower_split,
    "squeeze": lambda graph, output, x, **_: graph.reshape(x, output.shape),
    "stack": _lower_stack,
    "transpose": lambda graph, _, x, permutation: graph.transpose(x, permutation),
    "unstack": _lower_unstack,
}
