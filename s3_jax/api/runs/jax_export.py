"""The `jax` format: a `jax.export` program, and the weights by their Flax paths."""

import jax
import numpy as np
import safetensors.numpy

from s3_jax.api.runs.exportable import ExportableClassifier, convert_tracing_errors

FILE_NAMES = ("weights.safetensors", "classifier.jaxexport")
DETAILS = {"jax": jax.__version__}
_PLATFORMS = ("cpu", "cuda", "rocm", "tpu")


def serialize_jax(classifier: ExportableClassifier) -> tuple[bytes, ...]:
    export = jax.export.export(jax.jit(classifier.compute_probabilities), platforms=_PLATFORMS)
    # An accelerator would round the inputs of matrix products.
    with convert_tracing_errors(classifier.record), jax.default_matmul_precision("float32"):
        program = export(classifier.input_spec)
    weights = {name: np.asarray(array, order="C") for name, array in classifier.weights.items()}
    return safetensors.numpy.save(weights), bytes(program.serialize())
