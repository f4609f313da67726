"""From a traced JAX function to an ONNX model. Importing it needs the `onnx` extra.

jax2onnx is not used because it cannot be installed beside this package: from 0.13.1 to 0.20.0 it
requires an Orbax older than 0.11.37, and 0.13.0 fails on the primitives of JAX 0.12.
"""

from s3_jax.onnx_lowering.graph import UnsupportedOperationError
from s3_jax.onnx_lowering.interpreter import lower_to_onnx

__all__ = ["UnsupportedOperationError", "lower_to_onnx"]
