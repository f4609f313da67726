"""Evaluates a jaxpr: constants at once, and all that depends on the input as ONNX nodes."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from s3_jax.onnx_lowering import arithmetic, indexing, windows
from s3_jax.onnx_lowering.graph import Graph, UnsupportedOperationError, Value

# A rule takes the graph, the output's type, and the primitive's operands and parameters.
_RULES: dict[str, Any] = arithmetic.RULES | indexing.RULES | windows.RULES
_IDENTITIES = ("copy", "name", "optimization_barrier", "sharding_constraint", "stop_gradient")
_CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}
_NUMPY_RULES = ("reshape", "squeeze", "transpose")  # these fold a constant without compiling


def lower_to_onnx(program: ClosedJaxpr, input_name: str, output_name: str) -> onnx.ModelProto:
    """`program` has one input, whose first size is symbolic, and one output."""
    types: list[Any] = [*program.in_avals, *program.out_avals]
    input_type, output_type = types
    graph = Graph(input_name, jax.ShapeDtypeStruct(input_type.shape, input_type.dtype))
    (output,) = _lower_jaxpr(graph, program, [graph.input])
    return graph.create_model(output, output_name, output_type.dtype)


def _lower_jaxpr(graph: Graph, program: Any, arguments: Sequence[Value]) -> list[Value]:
    jaxpr, constants = getattr(program, "jaxpr", program), getattr(program, "consts", ())
    values: dict[Any, Value] = dict(zip(jaxpr.constvars, map(np.asarray, constants), strict=True))
    values.update(zip(jaxpr.invars, arguments, strict=True))

    def read_value(atom: Any) -> Value:
        dtype = atom.aval.dtype
        return np.asarray(atom.val, dtype) if isinstance(atom, Literal) else values[atom]

    for equation in jaxpr.eqns:
        outputs = _lower_equation(graph, equation, list(map(read_value, equation.invars)))
        values.update(zip(equation.outvars, outputs, strict=True))
    return list(map(read_value, jaxpr.outvars))


def _lower_equation(graph: Graph, equation: JaxprEqn, operands: list[Any]) -> Sequence[Value]:
    primitive, parameters = equation.primitive, equation.params
    name = primitive.name
    if name in _IDENTITIES:
        return operands
    if name in _CALLS:
        return _lower_jaxpr(graph, parameters[_CALLS[name]], operands)
    if name == "platform_index":  # the default branch is not specific to one of XLA's back ends
        return [np.array(parameters["platforms"].index(None))]
    if name == "cond" and isinstance(operands[0], np.ndarray):
        return _lower_jaxpr(graph, parameters["branches"][operands[0]], operands[1:])

    output: Any = equation.outvars[0].aval
    if 0 in output.shape and not primitive.multiple_results:  # only `concatenate` reads these
        sizes = [1 if jax.export.is_symbolic_dim(size) else size for size in output.shape]
        return [np.empty(sizes, output.dtype)]
    if name not in _NUMPY_RULES and _is_constant(equation, operands):
        results = primitive.bind(*operands, **parameters)
        return list(map(np.asarray, results if primitive.multiple_results else [results]))
    if name not in _RULES:
        raise UnsupportedOperationError(f"the JAX primitive {name!r}")
    results = _RULES[name](graph, output, *operands, **parameters)
    return results if primitive.multiple_results else [results]


def _is_constant(equation: JaxprEqn, operands: list[Value]) -> bool:
    outputs: list[Any] = [variable.aval for variable in equation.outvars]
    sizes = (size for output in outputs for size in output.shape)
    return (
        all(isinstance(operand, np.ndarray) for operand in operands)
        and not any(map(jax.export.is_symbolic_dim, sizes))
        and equation.primitive.name != "dim_as_value"
    )
