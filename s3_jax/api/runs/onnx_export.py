"""The `onnx` format: one file, with the preprocessing and the class names in it."""

import json
from importlib.util import find_spec

import jax

import s3_jax
from s3_jax.api.runs.exportable import (
    WRITER,
    ExportableClassifier,
    convert_tracing_errors,
    describe_interface,
)
from s3_jax.errors import UserError

FILE_NAMES = ("classifier.onnx",)
_MAX_WEIGHT_BYTES = 2 * 10**9  # a Protocol Buffers message holds under 2 GiB


def serialize_onnx(classifier: ExportableClassifier) -> tuple[bytes, ...]:
    if find_spec("onnx") is None:
        raise UserError(
            'The onnx format needs an extra: pip install "s3-jax[onnx]", or in a checkout '
            'pip install -e ".[onnx]".'
        )
    from s3_jax.onnx_lowering import UnsupportedOperationError, lower_to_onnx

    record = classifier.record
    if (size := sum(array.nbytes for array in classifier.weights.values())) > _MAX_WEIGHT_BYTES:
        raise UserError(f"An ONNX file holds up to 2 GB of weights; got {size / 1e9:.1f} GB.")
    with convert_tracing_errors(record):
        program = jax.make_jaxpr(classifier.compute_probabilities)(classifier.input_spec)
    try:
        model = lower_to_onnx(program, "images", "probabilities")
    except UnsupportedOperationError as error:
        raise UserError(
            f"The encoder {record.config.model.encoder!r} uses {error}, which the onnx format "
            "does not support. Use --format=jax."
        ) from error
    model.producer_name, model.producer_version = WRITER, s3_jax.__version__
    for key, value in describe_interface(record).items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    return (model.SerializeToString(),)
